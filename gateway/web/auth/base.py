"""What the modes share."""

import hashlib
from collections import OrderedDict
from collections.abc import Awaitable, Callable

import httpx
import trio

from gateway.errors import Fault, Refusal
from gateway.upstream import client
from gateway.web.asgi import Request

#: Gives a request's owner, or raises Refusal.
Identify = Callable[[Request], Awaitable[str]]

_TIMEOUT = 5
_ANSWER_BYTES = 1 << 20
_MOST_REMEMBERED = 50_000


def unauthorized(message: str) -> Refusal:
    return Refusal(401, "unauthorized", message)


def unavailable(what: str) -> Refusal:
    return Refusal(503, "auth_unavailable", f"{what} did not answer properly. Try again.")


class Remembered:
    """Owners by credential, each for a while. Only a hash of the credential is kept."""

    def __init__(self) -> None:
        self._owners: OrderedDict[bytes, tuple[str, float]] = OrderedDict()

    def get(self, credential: str) -> str | None:
        owner, until = self._owners.get(_hash(credential), (None, 0))
        return owner if trio.current_time() < until else None

    def put(self, credential: str, owner: str, seconds: float) -> None:
        key, owners, now = _hash(credential), self._owners, trio.current_time()
        owners.pop(key, None)
        owners[key] = owner, now + seconds
        while owners and (len(owners) > _MOST_REMEMBERED or next(iter(owners.values()))[1] <= now):
            owners.popitem(last=False)


def _hash(credential: str) -> bytes:
    return hashlib.sha256(credential.encode()).digest()


async def ask(
    transport: httpx.AsyncBaseTransport, url: str, headers: dict[str, str], what: str
) -> tuple[int, bytes]:
    """GETs `url`, without following a redirect. An outage is a 503 that names `what`."""
    raw = [(name.encode(), value.encode("latin-1")) for name, value in headers.items()]
    request = httpx.Request(
        "GET",
        url,
        headers=[(b"accept", b"application/json"), (b"user-agent", b"runwire"), *raw],
        extensions={"timeout": {"connect": _TIMEOUT}},
    )
    try:
        with trio.fail_after(_TIMEOUT):
            response = await transport.handle_async_request(request)
            return response.status_code, await client.read(response, _ANSWER_BYTES)
    except (httpx.TransportError, trio.TooSlowError, Fault):
        raise unavailable(what) from None
