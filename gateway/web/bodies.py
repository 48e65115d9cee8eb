"""JSON in and out."""

from typing import Any

import trio
from quart import Response
from quart_trio.wrappers import TrioResponse

from gateway.errors import bad_request
from gateway.protocols.jsontext import dumps, loads
from gateway.sse import BOM
from gateway.web.asgi import Request

_STEP = 20_000


async def read_object(request: Request, most_depth: int) -> tuple[dict[str, Any], int]:
    """The body as a JSON object, and its size. No body is an empty object."""
    data: bytes = await request.body
    too_deep = bad_request(f"The JSON is nested deeper than {most_depth} (limits.json_depth).")
    try:
        body = loads(data.removeprefix(BOM)) if data and not data.isspace() else {}
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise bad_request(f"The body is not JSON: {error}.") from None
    if not isinstance(body, dict):
        raise bad_request("The body must be a JSON object.")
    if len(data) > 2 * most_depth and await _deeper_than(body, most_depth):
        raise too_deep
    return body, len(data)


async def _deeper_than(value: Any, most: int) -> bool:
    level, seen = [value], 0
    for _ in range(most):
        inner: list[Any] = []
        for container in level:
            items = container.values() if type(container) is dict else container
            inner += [item for item in items if type(item) in (dict, list)]
            seen += 1 + len(items)
            if seen > _STEP:
                seen = 0
                await trio.lowlevel.checkpoint()
        if not (level := inner):
            return False
    return True


def json_response(value: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return TrioResponse(dumps(value), status, headers, content_type="application/json")


def no_content() -> Response:
    response = TrioResponse(b"", 204)
    del response.headers["Content-Type"], response.headers["Content-Length"]
    return response


def is_true(value: Any) -> bool:
    """A flag as queries and bodies spell it."""
    return value is True or str(value).lower() in ("1", "true", "yes", "on")
