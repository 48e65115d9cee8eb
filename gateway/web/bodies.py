"""JSON in and out."""

import json
from typing import Any

import msgspec
import trio
from quart import Response
from quart_trio.wrappers import TrioResponse

from gateway.config.settings import Limits
from gateway.errors import Refusal, bad_request
from gateway.protocols.jsontext import ANY, check_depth, count_values, dumps
from gateway.sse import BOM
from gateway.turns import breathe
from gateway.web.asgi import Request


async def read_object(request: Request, limits: Limits) -> tuple[dict[str, Any], int]:
    """The body as a JSON object, and its size. No body is an empty object."""
    data: bytes = await request.body
    if len(data) >= limits.total_bytes:  # the store's 503 would have it sent again, in vain
        raise Refusal(413, "too_large", "The body is larger than limits.total_bytes.")
    for count in count_values(data.removeprefix(BOM), limits.json_values):
        if count > limits.json_values:
            message = f"The JSON has more than {limits.json_values} values (limits.json_values)."
            raise Refusal(413, "too_large", message)
        await trio.lowlevel.checkpoint()
    await breathe(len(data))
    return parse_object(data, limits.json_depth), len(data)


def parse_object(data: bytes, most_depth: int) -> dict[str, Any]:
    try:
        body = _decode(data.removeprefix(BOM)) if data and not data.isspace() else {}
        check_depth(body, most_depth)
    except RecursionError:
        message = f"The JSON is nested deeper than {most_depth} (limits.json_depth)."
        raise bad_request(message) from None
    except UnicodeDecodeError:
        raise bad_request("The body is not UTF-8. Send JSON in UTF-8, uncompressed.") from None
    except ValueError as error:
        raise bad_request(f"The body is not JSON: {error}.") from None
    if not isinstance(body, dict):
        raise bad_request("The body must be a JSON object.")
    return body


def _decode(data: bytes) -> Any:
    try:
        return ANY.decode(data)
    except msgspec.ValidationError:  # a number that is out of range
        raise
    except ValueError:
        # A browser's substring() can leave half a surrogate pair. It becomes U+FFFD here, so that
        # nothing further in meets a string that cannot be encoded.
        return ANY.decode(dumps(json.loads(data.decode())))


def json_response(value: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return TrioResponse(dumps(value), status, headers, content_type="application/json")


def no_content() -> Response:
    response = TrioResponse(b"", 204)
    del response.headers["Content-Type"], response.headers["Content-Length"]
    return response


def is_true(value: Any) -> bool:
    """A flag as queries and bodies spell it."""
    return value is True or str(value).lower() in ("1", "true", "yes", "on")
