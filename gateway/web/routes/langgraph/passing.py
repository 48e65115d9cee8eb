"""The requests that are not run streams: passed on, and answered piece by piece."""

import re
from collections.abc import AsyncGenerator
from contextlib import aclosing

import httpx
from quart import Response
from quart_trio.wrappers import TrioResponse

from gateway.errors import Fault, Refusal
from gateway.protocols.base import Call
from gateway.runs.feeds import Unfinished
from gateway.upstream import client
from gateway.upstream.backend import Reply
from gateway.upstream.langgraph.passage import Passage, needs_json
from gateway.upstream.langgraph.subscription import Subscription
from gateway.upstream.langgraph.thread import Server
from gateway.upstream.secrets import scrub
from gateway.web.asgi import current_request, until_disconnect
from gateway.web.core import STREAM_HEADERS, Core
from gateway.web.routes.base import passed_on

_ASKED = frozenset(("accept", "content-type", "last-event-id", "prefer"))
_ANSWERED = ("content-type", "content-disposition", "x-pagination-next", "x-pagination-total")
# The SDKs append a location to their `apiUrl`, so the upstream's host and prefix have to go.
_PLACE = re.compile(r"/(?:threads|runs)/.*")


async def pass_through(core: Core, server: Server, path: list[str]) -> Response:
    request = current_request()
    query, headers = list(request.args.items(multi=True)), request.some_headers(_ASKED)
    call = Call(request.method, server.url(path), query=query, headers=headers)
    content: bytes = await request.body
    if content and needs_json(request.method, path):
        call.json = await core.body()
        headers.pop("content-type", None)
    core.count_reader()
    passage = Passage(server, core.store.lock, path, call)
    async with until_disconnect(request.connection):
        answer = await passage.send(content)
        if isinstance(answer, httpx.Response):
            request.held.push_async_callback(answer.aclose)
    if isinstance(answer, httpx.Response) and not answer.is_success:
        answer = await server.backend.reply(answer, server.caller)
    if isinstance(answer, Reply):
        return passed_on(answer)
    body = _body(answer, server.backend.secrets(server.caller), passage.subscription)
    return TrioResponse(body, answer.status_code, _headers(answer.headers))


def _headers(theirs: httpx.Headers) -> dict[str, str]:
    headers = {"content-type": "application/octet-stream", "content-security-policy": "sandbox"}
    headers |= {name: theirs[name] for name in _ANSWERED if name in theirs}
    for name in ("location", "content-location"):
        if place := _PLACE.search(theirs.get(name, "")):
            headers[name] = place[0]
    return headers | STREAM_HEADERS


async def _body(
    answer: httpx.Response, secrets: tuple[bytes, ...], subscription: Subscription | None
) -> AsyncGenerator[bytes, None]:
    """Holds back nothing but what may be the beginning of a credential."""
    held = b""
    try:
        async with aclosing(client.pieces(answer)) as pieces:
            async for piece in pieces:
                if subscription:
                    await subscription.admit(piece)
                data = scrub(held + piece, secrets)
                cut = min((_start_of(secret, data) for secret in secrets), default=len(data))
                held = data[cut:]
                if cut:
                    yield data[:cut]
    except (httpx.TransportError, Fault, Refusal) as error:
        raise Unfinished from error
    if held:
        yield held


def _start_of(secret: bytes, data: bytes) -> int:
    """Where the longest end of `data` begins with which `secret` could begin."""
    at = max(0, len(data) - len(secret) + 1)
    while (at := data.find(secret[:1], at)) >= 0:
        if secret.startswith(data[at:]):
            return at
        at += 1
    return len(data)
