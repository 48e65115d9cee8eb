"""The tuned HTTP/1.1 transport: non-blocking sockets and httptools, with TLS and keep-alive."""

import socket
import ssl
from collections import deque
from contextlib import suppress
from functools import partial
from typing import cast

import httpx
import trio

from gateway import sockets
from gateway.poller import Poller
from gateway.turns import LARGE
from gateway.upstream.exchange import Exchange

# A start that may have arrived is never sent again, so a connection must not be reused just as its
# server closes it. The least patient of the common servers waits two seconds.
IDLE = 1.5
_MOST_IDLE = 256
_Origin = tuple[bytes, bytes, int]


class Transport(httpx.AsyncBaseTransport):
    def __init__(self, poller: Poller, tls: ssl.SSLContext | None) -> None:
        self._poller = poller
        self._tls = tls
        self._idle: dict[_Origin, deque[tuple[float, Exchange]]] = {}

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        url = request.url
        origin = url.raw_scheme, url.raw_host, url.port or (443 if url.scheme == "https" else 80)
        head, body = _head(request), b"".join(cast(httpx.ByteStream, request.stream))
        parts = [head, body] if len(body) > LARGE else [head + body]
        sock = self._reuse(origin) or await self._connect(origin, request)
        exchange = Exchange(
            sock, self._poller, partial(self._keep, origin), head=request.method == "HEAD"
        )
        try:
            # A server that refuses a large body may answer and close before it is all sent.
            with suppress(OSError):
                while parts:
                    await sockets.send_all(sock, parts.pop(0))
            await exchange.read_head()
        except BaseException:
            exchange.discard()
            raise
        headers, exchange.headers = exchange.headers, []
        return httpx.Response(exchange.status, headers=headers, stream=exchange)

    def expire(self, age: float = IDLE) -> None:
        """Closes the connections that have been idle for `age`."""
        oldest = trio.current_time() - age
        for idle in self._idle.values():
            while idle and idle[0][0] <= oldest:
                idle.popleft()[1].discard()

    async def aclose(self) -> None:
        self.expire(0)

    def _keep(self, origin: _Origin, exchange: Exchange) -> None:
        idle = self._idle.setdefault(origin, deque())
        idle.append((trio.current_time(), exchange))
        if len(idle) > _MOST_IDLE:
            idle.popleft()[1].discard()

    def _reuse(self, origin: _Origin) -> socket.socket | None:
        self.expire()
        idle = self._idle.get(origin)
        while idle:
            # The oldest has had the most time to receive the end of its last body.
            if sock := idle.popleft()[1].take_socket():
                return sock
        return None

    async def _connect(self, origin: _Origin, request: httpx.Request) -> socket.socket:
        scheme, host, port = origin
        try:
            with trio.fail_after(request.extensions["timeout"]["connect"]):
                stream = await trio.open_tcp_stream(host, port)
                sock = socket.socket(fileno=stream.socket.detach())
                sock.setblocking(False)
                return await self._secure(sock, host.decode()) if scheme == b"https" else sock
        except trio.TooSlowError as error:
            raise httpx.ConnectTimeout("timed out") from error
        except OSError as error:
            raise httpx.ConnectError(str(error)) from error

    async def _secure(self, plain: socket.socket, host: str) -> socket.socket:
        assert self._tls
        with plain:
            sock = self._tls.wrap_socket(plain, server_hostname=host, do_handshake_on_connect=False)
        try:
            await sockets.retry(sock, sock.do_handshake)
        except BaseException:
            sockets.close(sock)
            raise
        return sock


def _head(request: httpx.Request) -> bytes:
    lines = [b"%b %b HTTP/1.1" % (request.method.encode(), request.url.raw_path)]
    lines += [b"%b: %b" % header for header in request.headers.raw]
    head = b"\r\n".join(lines)
    if not head.count(b"\n") == head.count(b"\r") == len(lines) - 1:
        raise httpx.LocalProtocolError("a header holds a line break")
    return head + b"\r\n\r\n"
