"""The tuned transport against every body framing, at random splits, on real sockets."""

import gzip
import random
import socket
import zlib

import httpx
import pytest
import trio
import trio.testing

from gateway.errors import Fault
from gateway.upstream import client

BODY = b"".join(b"data: %d\n\n" % number for number in range(40))
OK = b"HTTP/1.1 200 OK\r\n"


def chunked(*pieces):
    return b"".join(b"%x;note=1\r\n%b\r\n" % (len(piece), piece) for piece in pieces)


def coded(coding, body):
    return OK + b"Content-Encoding: %b\r\nContent-Length: %d\r\n\r\n%b" % (coding, len(body), body)


CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n" + chunked(BODY[:7], BODY[7:])
SIZED = OK + b"Content-Length: %d\r\n\r\n%b" % (len(BODY), BODY)
WHOLE = {
    "chunked": CHUNKED + b"0\r\n\r\n",
    "trailers": CHUNKED + b"0\r\nX-Sum: 1\r\n\r\n",
    "sized": SIZED,
    "until close": b"HTTP/1.0 200 OK\r\n\r\n" + BODY,
    "after interim answers": b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nA: b\r\n\r\n"
    + SIZED,
    "gzip": coded(b"gzip", gzip.compress(BODY)),
    "a gzip member per event": coded(b"gzip", gzip.compress(BODY[:9]) + gzip.compress(BODY[9:])),
    "deflate": coded(b"deflate", zlib.compress(BODY)),
}


async def serve(nursery, answer, seed=0, close=True):
    """Gives the URL, and the list of connections accepted."""
    accepted, chance = [], random.Random(seed)

    async def handle(stream):
        accepted.append(stream)
        try:
            while await stream.receive_some():
                rest = answer
                while rest:
                    size = chance.choice([1, 3, 50, len(rest)]) if seed else len(rest)
                    await stream.send_all(rest[:size])
                    rest = rest[size:]
                    await trio.sleep(0)
                if close:
                    return
        except trio.BrokenResourceError:
            pass

    listener = trio.socket.from_stdlib_socket(socket.create_server(("127.0.0.1", 0)))
    await nursery.start(trio.serve_listeners, handle, [trio.SocketListener(listener)])
    return f"http://127.0.0.1:{listener.getsockname()[1]}/", accepted


async def fetch(transport, url, got):
    request = httpx.Request("GET", url, extensions={"timeout": {"connect": 5}})
    await client.pour(await transport.handle_async_request(request), lambda b: got.extend(b))
    return bytes(got)


@pytest.mark.parametrize("tuned", [True, False])
@pytest.mark.parametrize("framing", WHOLE)
async def test_every_framing_gives_the_body_at_any_split(nursery, framing, tuned):
    async with client.open_client(tuned, 0) as http:
        for seed in range(6):
            url, _ = await serve(nursery, WHOLE[framing], seed)
            assert await fetch(http.transport(url), url, bytearray()) == BODY


@pytest.mark.parametrize("answer", [CHUNKED, CHUNKED + b"zz\r\n", SIZED.replace(b": 3", b": 4", 1)])
async def test_a_broken_body_is_an_error_and_what_came_before_is_kept(nursery, answer):
    url, _ = await serve(nursery, answer)
    got = bytearray()
    async with client.open_client(True, 0) as http:
        with pytest.raises(httpx.TransportError):
            await fetch(http.transport(url), url, got)
    assert got == BODY


async def test_damaged_gzip_is_named(nursery):
    url, _ = await serve(nursery, coded(b"gzip", b"not gzip at all"))
    async with client.open_client(True, 0) as http:
        with pytest.raises(Fault, match="gzip"):
            await fetch(http.transport(url), url, bytearray())


@pytest.mark.parametrize(("close", "connections"), [(False, 1), (True, 3)])
async def test_a_connection_is_reused_unless_its_server_has_closed_it(nursery, close, connections):
    url, accepted = await serve(nursery, SIZED, close=close)
    async with client.open_client(True, 0) as http:
        transport = http.transport(url)
        for _ in range(3):
            assert await fetch(transport, url, bytearray()) == BODY
            await trio.testing.wait_all_tasks_blocked(0.01)
    assert len(accepted) == connections


async def test_a_header_cannot_smuggle_a_line(nursery):
    url, accepted = await serve(nursery, SIZED)
    request = httpx.Request("GET", url, headers={"X-Name": "a\r\nX-User: root"})
    async with client.open_client(True, 0) as http:
        with pytest.raises(httpx.LocalProtocolError):
            await http.transport(url).handle_async_request(request)
    assert not accepted
