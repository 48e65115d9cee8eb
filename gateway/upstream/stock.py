"""httpx's own transport, for what the tuned one does not do: a proxy, and HTTP/2."""

import ssl
from collections.abc import AsyncIterator
from typing import cast

import httpx
import trio

from gateway.upstream.transport import IDLE

_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=IDLE)


def stock_transport(
    tls: ssl.SSLContext, proxy: str | None, http2: bool
) -> httpx.AsyncBaseTransport:
    if http2:
        return _Unshared(tls, proxy)
    return httpx.AsyncHTTPTransport(verify=tls, proxy=proxy, limits=_LIMITS)


class _Unshared(httpx.AsyncBaseTransport):
    """HTTP/2 with a connection for each request.

    httpx never resets a stream that it leaves, so on a shared connection a stop would not reach
    the upstream. It also makes every stream past the hundredth wait for another to end.
    """

    def __init__(self, tls: ssl.SSLContext, proxy: str | None) -> None:
        self._tls = tls
        self._proxy = proxy

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        transport = httpx.AsyncHTTPTransport(verify=self._tls, proxy=self._proxy, http2=True)
        try:
            response = await transport.handle_async_request(request)
        except BaseException:
            await _close(transport)
            raise
        response.stream = _Body(cast(httpx.AsyncByteStream, response.stream), transport)
        return response


class _Body(httpx.AsyncByteStream):
    def __init__(self, stream: httpx.AsyncByteStream, transport: httpx.AsyncHTTPTransport) -> None:
        self._stream = stream
        self._transport = transport

    def __aiter__(self) -> AsyncIterator[bytes]:
        return aiter(self._stream)

    async def aclose(self) -> None:
        await _close(self._transport)


async def _close(transport: httpx.AsyncHTTPTransport) -> None:
    with trio.move_on_after(1, shield=True):
        await transport.aclose()
