"""A request that is not good HTTP/1.1 ends its own connection and nothing else."""

import contextlib
import random
import socket

import pytest

from tests.limits.rig import bystander, connect, head, start_gateway, until_closed

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
SETTINGS = bytes.fromhex("000000040000000000")
# POST with a path that is not ASCII, and then a body.
H2_REQUEST = bytes.fromhex("00000901040000000183860402 2fff 010178 000002000100000001 7b7d")
CHUNKED = b"Transfer-Encoding: chunked"
BODY = b'{"upstream":"echo"}'
GOOD = (
    head(CHUNKED, b"Last-Event-ID: -1", b"Expect: 100-continue") + b"13\r\n%b\r\n0\r\n\r\n" % BODY
)
MALFORMED = {
    "TLS": b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03",
    "no version": b"GET /healthz\r\n\r\n",
    "no host": b"GET /healthz HTTP/1.1\r\n\r\n",
    "raw non-ASCII path": head(line="GET /é HTTP/1.1".encode()),
    "NUL in a header": head(b"X-A: a\0b"),
    "space before a colon": head(b"X-A : b"),
    "endless head": b"GET / HTTP/1.1\r\nX-A: " + b"a" * 300_000,
    "negative length": head(b"Content-Length: -1"),
    "two lengths": head(b"Content-Length: 1", b"Content-Length: 2") + b"{}",
    "huge length": head(b"Content-Length: " + b"9" * 5000),
    "unknown coding": head(b"Transfer-Encoding: gzip"),
    "bad chunk size": head(CHUNKED) + b"zz\r\n{}\r\n",
    "chunk longer than it says": head(CHUNKED) + b"1\r\n{}}}}\r\n0\r\n\r\n",
    "CONNECT": head(line=b"CONNECT localhost:1 HTTP/1.1"),
    "h2c by prior knowledge": PREFACE + SETTINGS + H2_REQUEST,
    "h2c that is garbage": PREFACE + b"\xff" * 100,
}


@pytest.fixture(scope="module")
def gateway(module_upstream):
    with start_gateway(module_upstream) as gateway:
        with bystander(gateway):
            yield gateway
        assert [line for line in gateway.logs if line["level"] == "error"] == []


@pytest.mark.parametrize("name", MALFORMED)
def test_it_is_refused_and_the_gateway_closes_the_connection(gateway, name):
    with connect(gateway) as sock:
        sock.sendall(MALFORMED[name])
        answer = until_closed(sock)
    assert answer[:12] in [b"HTTP/1.1 %d" % status for status in (400, 413, 431, 501, 505)]
    assert answer.count(b"HTTP/1.1 ") == 1
    assert gateway.client.get("/healthz").status_code == 200


def test_an_upgrade_to_h2c_is_answered_in_http_1(gateway):
    upgrade = b"Connection: Upgrade, HTTP2-Settings", b"Upgrade: h2c", b"HTTP2-Settings: "
    request = head(*upgrade, line=b"GET /healthz HTTP/1.1")
    with connect(gateway) as sock:
        for _ in range(2):
            sock.sendall(request)
            assert sock.recv(1000).startswith(b"HTTP/1.1 200")
        sock.sendall(PREFACE + SETTINGS + H2_REQUEST)
        assert until_closed(sock).startswith(b"HTTP/1.1 505")


def test_a_body_behind_an_early_refusal_is_not_read_as_a_request(gateway):
    hidden = head(line=b"GET /healthz HTTP/1.1")
    with connect(gateway) as sock:
        sock.sendall(
            b"POST /v1/runs HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n" % len(hidden)
        )
        assert sock.recv(1000).startswith(b"HTTP/1.1 401")
        sock.sendall(hidden)
        assert until_closed(sock) == b""


def test_no_damage_to_a_good_request_crashes_anything(gateway):
    rng = random.Random(1)
    for _ in range(300):
        request = bytearray(GOOD)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(request))
            request[at : at + rng.randint(0, 2)] = rng.choice(
                [rng.randbytes(1), b"\r\n", b"%", b""]
            )
        with connect(gateway) as sock:
            sock.sendall(request)
            with contextlib.suppress(OSError):
                sock.shutdown(socket.SHUT_WR)
            assert b"HTTP/1.1 500" not in until_closed(sock), request
