"""Floods against a gateway whose address space the kernel caps, beside another user's stream."""

import contextlib
import gzip
import select
import socket
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.limits.rig import (
    MB,
    assert_failed,
    assert_refused,
    bystander,
    connect,
    head,
    start_gateway,
    until_closed,
    user,
)
from tests.support import events_of, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")

LIMITS = {
    "request_bytes": 8 * MB,
    "event_bytes": 8 * MB,
    "run_bytes": 8 * MB,
    "total_bytes": 24 * MB,
    "live_runs": 21,
}
# Each flood is repeated until it has brought more than this, so that none of it may be kept.
HEADROOM = 80 * MB
REPEATS = 12
TINY_VALUES = b"[%b[]]" % (b"[]," * 2_500_000)


@pytest.fixture(scope="module")
def capped(mode, module_upstream):
    with start_gateway(module_upstream, mode, limits=LIMITS) as gateway:
        process = psutil.Process(gateway.pid)
        process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + HEADROOM,) * 2)
        yield gateway
        assert [line for line in gateway.logs if line["level"] == "error"] == []


@pytest.fixture
def gateway(capped):
    with bystander(capped):
        yield capped


def endless(first, again):
    def send(call):
        call.send(first)
        while True:
            call.send(again)

    return send


def assert_each_fails(gateway, upstream, handler, setting):
    upstream.route("/scripted", handler)
    client = user(gateway)
    for _ in range(REPEATS):
        assert_failed(client.start("scripted").finish(), "too_large", setting)
        upstream.calls_to("/scripted")[-1].wait_closed()


def test_an_endless_line(gateway, module_upstream):
    handler = endless(b"data: ", b"x" * MB)
    assert_each_fails(gateway, module_upstream, handler, "limits.event_bytes")


def test_an_endless_event_of_short_lines(gateway, module_upstream):
    handler = endless(b"", b"data: %b\n" % (b"x" * 1000) * 1000)
    assert_each_fails(gateway, module_upstream, handler, "limits.event_bytes")


def test_many_large_events_that_never_finish(gateway, module_upstream):
    def send(call):
        call.send(b"data: " + b"x" * (LIMITS["event_bytes"] - 100))
        call.stall()

    def running():
        return client.get("/v1/runs?status=running").json()["runs"]

    module_upstream.route("/scripted", send)
    client = user(gateway)
    for _ in range(REPEATS):
        client.submit("scripted", channel="flood").raise_for_status()
    # There is room for three of them.
    wait_until(lambda: len(running()) <= 3, "failures")
    client.post("/v1/channels/flood/cancel")
    failed = client.get("/v1/runs?status=failed").json()["runs"][0]["run_id"]
    assert_failed(client.follow(failed).finish(), "too_large", "unfinished events")
    whole = b'data: {"type":"text","content":"%b"}\n\ndata: [DONE]\n\n' % (b"x" * MB)
    module_upstream.route("/scripted", lambda call: call.respond(whole))
    assert events_of(client.start("scripted").finish())[-1]["status"] == "completed"


def test_an_endless_run(gateway, module_upstream):
    module_upstream.route(
        "/scripted", endless(b"", b'data: {"type":"text","content":"%b"}\n\n' % (b"x" * 50_000))
    )
    client = user(gateway)
    for _ in range(REPEATS):
        run_id = client.submit("scripted").json()["run_id"]
        wait_until(lambda: client.get("/v1/runs?status=running").json()["runs"] == [])
    assert_failed(client.follow(run_id).finish(), "too_large", "limits.run_bytes")


def test_gzip_that_inflates_to_a_gigabyte(gateway, module_upstream):
    bomb = gzip.compress(b"data: ") + gzip.compress(b"x" * 16 * MB) * 64

    def send(call):
        call.start(headers={"Content-Encoding": "gzip"})
        call.send(bomb)
        call.stall()

    assert_each_fails(gateway, module_upstream, send, "limits.event_bytes")


@pytest.mark.parametrize(
    ("kind", "form"), [("text/event-stream", b"data: %b\n\n"), ("application/json", b"%b")]
)
def test_an_event_that_would_grow_when_parsed(gateway, module_upstream, kind, form):
    def send(call):
        call.start(headers={"Content-Type": kind})
        call.send(form % (b'{"type":"result","result":%b}' % TINY_VALUES))

    module_upstream.route("/scripted", send)
    assert_failed(user(gateway).start("scripted").finish(), "too_large", "limits.json_values")


def upload_for_ever(gateway):
    chunk = b"%x\r\n%b\r\n" % (MB // 4, b" " * (MB // 4))
    with connect(gateway) as sock:
        sock.sendall(head(b"Transfer-Encoding: chunked"))
        with contextlib.suppress(ConnectionError):
            while not select.select([sock], [], [], 0)[0]:
                sock.sendall(chunk)
        sock.shutdown(socket.SHUT_WR)
        return until_closed(sock)


def test_an_oversized_chunked_body(gateway):
    for _ in range(REPEATS):
        answer = upload_for_ever(gateway)
        assert answer.startswith(b"HTTP/1.1 413") and b"limits.request_bytes" in answer


def test_a_declared_size_is_refused_before_the_body_is_sent(gateway):
    with connect(gateway) as sock:
        sock.sendall(head(b"Content-Length: %d" % 2**40))
        assert sock.recv(1000).startswith(b"HTTP/1.1 413")


def test_a_body_that_would_grow_when_parsed(gateway):
    body = b'{"upstream":"echo","input":{"v":%b}}' % TINY_VALUES
    answer = user(gateway).post("/v1/runs", content=body)
    assert_refused(answer, 413, "too_large", "limits.json_values")


def test_ten_times_the_run_limit(gateway):
    client, room = user(gateway), LIMITS["live_runs"] - 1

    def submit(_):
        return client.submit("echo", {"hold": True}, channel="flood")

    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(submit, range(10 * LIMITS["live_runs"])))
    assert Counter(answer.status_code for answer in answers) == {
        202: room,
        503: len(answers) - room,
    }
    assert_refused(answers[-1], 503, "overloaded", "limits.live_runs")
    assert len(client.post("/v1/channels/flood/cancel").json()["runs"]) == room


def test_large_bodies_that_never_finish(gateway):
    size, uploads = LIMITS["request_bytes"], []
    with contextlib.ExitStack() as stack:
        for _ in range(REPEATS):
            sock = stack.enter_context(connect(gateway))
            with contextlib.suppress(ConnectionError):
                sock.sendall(head(b"Content-Length: %d" % size) + b" " * (size - 1))
            uploads.append(sock)
        # There is room for two of them.
        wait_until(lambda: len(select.select(uploads, [], [], 0)[0]) >= REPEATS - 2, "refusals")
        for sock in select.select(uploads, [], [], 0)[0]:
            answer = sock.recv(1000)
            assert answer.startswith(b"HTTP/1.1 503") and b"retry-after: " in answer
        # Those two give way to another user's.
        body = b'{"upstream":"echo","stream":false}'.ljust(size // 2)
        assert user(gateway).post("/v1/runs", content=body).status_code == 202
