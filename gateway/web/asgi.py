"""Quart as the gateway needs it: bounded bodies, no time limit on a stream, and real aborts.

A view is never cancelled because its client has left, so it cannot half start a run. One that
may wait for long does so under `until_disconnect`.
"""

import time
from collections.abc import AsyncIterator, Container, Generator
from contextlib import AsyncExitStack, asynccontextmanager
from contextvars import ContextVar
from email.utils import formatdate
from functools import cached_property, lru_cache
from typing import Any, cast

import trio
from quart.wrappers.response import DataBody
from quart_trio import QuartTrio
from quart_trio.asgi import TrioASGIHTTPConnection
from quart_trio.wrappers import TrioRequest, TrioResponse
from werkzeug.datastructures import Headers

from gateway.caller import Caller
from gateway.config.settings import Limits
from gateway.errors import Refusal
from gateway.logs import log
from gateway.runs.feeds import Feed, Unfinished
from gateway.turns import breathe
from gateway.web.connection import Connection, Disconnected
from gateway.web.uploads import Upload, Uploads
from gateway.web.writer import Send, StreamWriter, body_message


class Traffic:
    """What all requests to an application share."""

    def __init__(self, limits: Limits, logged: bool) -> None:
        self.limits = limits
        self.logged = logged
        self.writers: set[StreamWriter] = set()
        self.uploads = Uploads(max(limits.total_bytes // 4, 2 * limits.request_bytes))


class _Body:
    """Read from the socket when it is awaited, and counted as it arrives."""

    connection: Connection
    traffic: Traffic

    def __init__(self, *_: object) -> None:
        self._data: bytes | None = None

    def __await__(self) -> Generator[Any, None, bytes]:
        return self._read().__await__()

    async def _read(self) -> bytes:
        if self._data is None:
            self._check(int(current_request().fields.get("content-length", 0)))
            data = bytearray()
            deadline = trio.current_time() + self.connection.settings.body_timeout
            if await self._take(data, deadline):
                await self._take_rest(data, deadline)
            self._data = bytes(data)
            del data
            await breathe(len(self._data))
        return self._data

    def discard(self) -> None:
        self._data = b""

    async def _take(self, data: bytearray, deadline: float) -> bool:
        """Adds the next piece. True if more is to come."""
        message = await self.connection.receive(deadline)
        if message is None:
            timeout = self.connection.settings.body_timeout
            late = f"The body did not arrive within {timeout:g} s (server.body_timeout)."
            raise Refusal(408, "request_timeout", late)
        data += message["body"]
        self._check(len(data))
        return bool(message["more_body"])

    async def _take_rest(self, data: bytearray, deadline: float) -> None:
        caller = getattr(current_request(), "caller", None)  # the demo's backends have none
        uploads, upload = self.traffic.uploads, Upload(caller.quota if caller else None)
        try:
            with upload.scope:
                uploads.grow(upload, len(data))
                while await self._take(data, deadline):
                    uploads.grow(upload, len(data))
                    await trio.lowlevel.checkpoint_if_cancelled()
                return
        finally:
            uploads.remove(upload)
        data.clear()  # the refusal's traceback holds it
        raise Refusal(503, "overloaded", "Too many large requests at once. Try again.")

    def _check(self, size: int) -> None:
        if size > (limit := self.traffic.limits.request_bytes):
            message = f"The body is larger than {limit} bytes (limits.request_bytes)."
            raise Refusal(413, "too_large", message)


class Request(TrioRequest):
    body_class = cast(Any, _Body)
    content_length = cast(Any, None)  # Quart reads it for the body, which looks for itself
    connection: Connection
    #: Left when the response is over, however that comes about.
    held: AsyncExitStack
    #: For the request's log line.
    notes: dict[str, Any]
    caller: Caller
    #: Headers that the response is to carry, whatever it turns out to be.
    reply_headers: dict[str, str]
    #: A Set-Cookie value that the response is to carry.
    cookie: str | None = None

    def __init__(self, scope: Any) -> None:
        line = scope["method"], scope["scheme"], scope["path"], scope["query_string"]
        none: Any = {}
        super().__init__(*line, none, "", scope["http_version"], scope, send_push_promise=none)
        del self.headers

    @cached_property
    def headers(self) -> Headers:  # type: ignore[override]
        """Made only when asked for, as by `cookies`. Most requests get by with `fields`."""
        return Headers(self.fields)

    @cached_property
    def fields(self) -> dict[str, str]:
        """The headers by lower-case name, with repeated ones joined."""
        found: dict[str, str] = {}
        for raw_name, raw_value in self.scope["headers"]:
            name, value = raw_name.decode(), raw_value.decode("latin-1")
            if name in found:
                value = found[name] + ("; " if name == "cookie" else ", ") + value
            found[name] = value
        return found

    def discard_body(self) -> None:
        """Frees a body that has been parsed, so that the upstream's request can take its room."""
        cast(_Body, self.body).discard()

    def some_headers(self, names: Container[str]) -> dict[str, str]:
        return {name: value for name, value in self.fields.items() if name in names}

    @property
    def blueprints(self) -> list[str]:
        """None is nested. Quart's own runs an import statement, three times a request."""
        return [name] if (name := self.blueprint) else []


_current: ContextVar[Request] = ContextVar("request")
#: `quart.request` with its type, and without the proxy that a start would cross a dozen times.
current_request = _current.get


class FeedResponse(TrioResponse):
    """An event stream. Unless `clean_close`, an unfinished one is aborted and not closed."""

    default_mimetype = cast(str, None)

    def __init__(self, feed: Feed, headers: dict[str, str], clean_close: bool = False) -> None:
        super().__init__(DataBody(b""))
        self.fields = {"Content-Type": "text/event-stream; charset=utf-8", **headers}
        self.feed = feed
        self.clean_close = clean_close


@asynccontextmanager
async def until_disconnect(connection: Connection) -> AsyncIterator[None]:
    """Raises Disconnected from the block if the client leaves. The body must have been read."""

    async def watch() -> None:
        while True:
            await connection.park()

    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(watch)
            yield
            nursery.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        raise group.exceptions[0] from None


@lru_cache(maxsize=1)
def _date(second: int) -> str:
    return formatdate(second, usegmt=True)


class _Handler(TrioASGIHTTPConnection):
    async def __call__(self, receive: Any, send: Any) -> None:
        connection: Connection = self.scope["state"]["connection"]
        traffic: Traffic = self.app.extensions["traffic"]
        notes: dict[str, Any] = {"method": self.scope["method"], "path": self.scope["path"][:200]}
        began = time.monotonic()
        try:
            async with AsyncExitStack() as held:
                response = await self._respond(send, connection, held, notes)
                if isinstance(response, FeedResponse):
                    feed, clean_close = response.feed, response.clean_close
                    del response  # only what the stream needs stays for as long as it does
                    await self._send_feed(send, connection, traffic, feed, clean_close)
                else:
                    await self._send_body(send, connection, response)
            await send(body_message(b"", more=False))
        except Unfinished:
            await connection.flush()
            # Without chunks, only a reset tells the client that this was not the end.
            if self.scope["http_version"] != "1.1":
                connection.reset()
            raise Disconnected from None
        finally:
            if traffic.logged:
                quiet = notes["path"] in ("/healthz", "/readyz", "/metrics")
                seconds = round(time.monotonic() - began, 3)
                (log.debug if quiet else log.info)("request", **notes, seconds=seconds)

    async def _respond(
        self, send: Send, connection: Connection, held: AsyncExitStack, notes: dict[str, Any]
    ) -> Any:
        request = Request(self.scope)
        request.connection, request.held, request.notes = connection, held, notes
        request.reply_headers = extra = {
            "Date": _date(int(time.time())),
            "X-Content-Type-Options": "nosniff",
        }
        body = cast(_Body, request.body)
        body.connection, body.traffic = connection, self.app.extensions["traffic"]
        token = _current.set(request)
        try:
            response = await self.app.handle_request(request)
        finally:
            _current.reset(token)
        headers = [(name.lower().encode(), value.encode()) for name, value in response.headers]
        if not connection.request_read:
            headers.append((b"connection", b"close"))
        if isinstance(response, FeedResponse):
            extra |= response.fields
        elif "Cache-Control" not in response.headers:
            extra["Cache-Control"] = "no-store"
        connection.add_to_head(extra)
        notes["status"] = response.status_code
        await send({"type": "http.response.start", "status": notes["status"], "headers": headers})
        self.scope["headers"] = []
        return response

    async def _send_feed(
        self, send: Send, connection: Connection, traffic: Traffic, feed: Feed, clean_close: bool
    ) -> None:
        direct = connection.settings.tuned and self.scope["http_version"] == "1.1"
        writer = StreamWriter(connection, send, feed, direct)
        traffic.writers.add(writer)
        try:
            await writer.run()
        except Unfinished:
            if not clean_close:
                raise
        finally:
            traffic.writers.remove(writer)

    async def _send_body(self, send: Send, connection: Connection, response: Any) -> None:
        body = response.response
        if isinstance(body, DataBody):
            data = body.data[body.begin : body.end]
            return await send(body_message(data))
        await connection.flush()
        async with until_disconnect(connection), body as pieces:
            async for piece in pieces:
                data = piece.encode() if isinstance(piece, str) else piece
                await send(body_message(data))
                await connection.flush()


def adapt(app: QuartTrio, traffic: Traffic) -> QuartTrio:
    """Makes `app` fit to be served by `Server`."""
    app.asgi_http_class = _Handler
    app.extensions["traffic"] = traffic
    return app
