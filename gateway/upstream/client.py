"""HTTP to the outside: which transport serves whom, and how a response's body is read.

Requests go straight to a transport and not through `httpx.AsyncClient`, whose cookie jar,
redirects, time-outs and proxies from the environment are all wrong for a gateway.
"""

import os
import socket
import ssl
import zlib
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from functools import cache
from typing import cast

import httpx
import trio

from gateway.errors import Fault
from gateway.poller import Poller
from gateway.upstream.exchange import Exchange, Sink
from gateway.upstream.stock import stock_transport
from gateway.upstream.transport import Transport

_INFLATE_STEP = 1 << 16
# The end of a body is usually just behind its dialect's end marker, and is awaited this long.
_TAIL = 0.02


class Client:
    def __init__(self, poller: Poller, tuned: bool) -> None:
        self._poller = poller
        self._tuned = tuned
        self._transports: list[httpx.AsyncBaseTransport] = []

    def transport(
        self, url: str, ca_file: str | None = None, proxy: str | None = None, http2: bool = False
    ) -> httpx.AsyncBaseTransport:
        """A transport for `url`, or for several URLs given as one string."""
        transport: httpx.AsyncBaseTransport
        if self._tuned and not proxy and not http2:
            tls = _tls(ca_file, False) if "https:" in url.lower() else None
            transport = Transport(self._poller, tls)
        else:
            transport = stock_transport(_tls(ca_file, http2), proxy, http2)
        self._transports.append(transport)
        return transport

    async def expire_idle(self) -> None:
        while True:
            await trio.sleep(0.5)
            for transport in self._transports:
                if isinstance(transport, Transport):
                    transport.expire()

    async def aclose(self) -> None:
        for transport in self._transports:
            await transport.aclose()
        self._poller.close()


@asynccontextmanager
async def open_client(tuned: bool, read_interval: float) -> AsyncIterator[Client]:
    poller = Poller(read_interval)
    async with aclosing(Client(poller, tuned)) as client, trio.open_nursery() as nursery:
        nursery.start_soon(poller.run)
        nursery.start_soon(client.expire_idle)
        yield client
        nursery.cancel_scope.cancel()


@cache
def _tls(ca_file: str | None, http2: bool) -> ssl.SSLContext:
    """Shared, because one takes 26 ms to make; but httpx sets the protocols on the one it gets."""
    return ssl.create_default_context(cafile=ca_file) if ca_file else httpx.create_ssl_context()


async def pour(response: httpx.Response, sink: Sink) -> None:
    """Gives the decoded body to `sink` until it has had enough, and closes the response."""
    stream = response.stream
    assert isinstance(stream, httpx.AsyncByteStream)
    try:
        if isinstance(stream, Exchange) and "content-encoding" not in response.headers:
            del response  # its headers need not stay for as long as the stream does
            await stream.push(sink)
        else:
            async with aclosing(pieces(response)) as body:
                async for piece in body:
                    if sink(piece):
                        await _skip_tail(body)
                        break
    finally:
        await stream.aclose()


async def _skip_tail(body: AsyncIterator[bytes]) -> None:
    """A connection serves again only if its response was read to the end."""
    with trio.move_on_after(_TAIL), suppress(httpx.TransportError, Fault):
        async for _ in body:
            pass


async def pieces(response: httpx.Response) -> AsyncGenerator[bytes, None]:
    """The decoded body. Compressed bytes are inflated in bounded steps, which httpx does not do."""
    coding = response.headers.get("content-encoding", "").strip().lower()
    if coding not in ("", "identity", "gzip", "x-gzip", "deflate"):
        raise Fault("upstream_error", f"The upstream's encoding, {coding[:40]!r}, is not gzip.")
    inflater = None if coding in ("", "identity") else zlib.decompressobj(zlib.MAX_WBITS | 32)
    raw = cast(AsyncGenerator[bytes, None], aiter(cast(httpx.AsyncByteStream, response.stream)))
    async with aclosing(raw):
        async for data in raw:
            if inflater is None:
                yield data
                continue
            while True:
                if inflater.eof and data:  # some servers write one gzip member per event
                    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
                try:
                    piece = inflater.decompress(data, _INFLATE_STEP)
                except zlib.error as error:
                    raise Fault("upstream_error", "The upstream's gzip is damaged.") from error
                data = inflater.unconsumed_tail or inflater.unused_data
                yield piece
                if not data and (inflater.eof or len(piece) < _INFLATE_STEP):
                    break
                await trio.lowlevel.checkpoint()
    if inflater and not inflater.eof:
        raise httpx.ReadError("the gzip stream is unfinished")


async def read(response: httpx.Response, limit: int) -> bytes:
    """The body, or a little more than `limit` bytes of it. Closes the response."""
    body = bytearray()

    def collect(piece: bytes) -> bool:
        body.extend(piece)
        return len(body) > limit

    await pour(response, collect)
    return bytes(body)


def cause(error: BaseException) -> str:
    """Why a connection failed, in words that hold no address, since callers get to read them."""
    if isinstance(error, httpx.TimeoutException):
        return "timed out"
    if isinstance(error, httpx.ProxyError):
        return f"its proxy answered {str(error)[:3]}"
    deepest = error
    while True:
        if isinstance(deepest, ssl.SSLCertVerificationError):
            return "its TLS certificate is not trusted for this name"
        if isinstance(deepest, ssl.SSLError):
            return f"TLS failed ({deepest.reason})"
        if isinstance(deepest, socket.gaierror):
            return "its name does not resolve"
        if isinstance(deepest, OSError) and deepest.errno:
            return os.strerror(deepest.errno).lower()
        inner = deepest.exceptions[0] if isinstance(deepest, BaseExceptionGroup) else None
        inner = inner or deepest.__cause__ or deepest.__context__
        if inner is None:
            return "the connection closed"
        deepest = inner
