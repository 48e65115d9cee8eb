"""Slow requests, stalled readers and silent upstreams."""

import contextlib
import select
import socket
import time

import pytest

from tests.limits.rig import (
    MB,
    assert_failed,
    bystander,
    connect,
    finished,
    head,
    start_gateway,
    until_closed,
    user,
)
from tests.support import text_of, wait_until

TIMEOUT = 0.6
KEEP_ALIVE = 1.2
HEALTH = head(line=b"GET /healthz HTTP/1.1")


@pytest.fixture(scope="module")
def gateway(module_upstream):
    server = dict.fromkeys(("head_timeout", "body_timeout", "send_timeout"), TIMEOUT)
    scripted = {"dialect": "chat", "url": f"{module_upstream.url}/scripted"}
    upstreams = {
        "idle": scripted | {"idle_timeout": 0.3},
        "left": scripted | {"abandon_after": 0.3},
    }
    with start_gateway(
        module_upstream, upstreams=upstreams, server=server | {"keep_alive": KEEP_ALIVE}
    ) as gateway:
        yield gateway


def drip(sock):
    """Sends a byte now and then, and gives what the gateway says before it closes."""
    began = time.monotonic()
    with contextlib.suppress(ConnectionError):
        while not select.select([sock], [], [], 0.05)[0]:
            assert time.monotonic() - began < 15, "a steady drip kept the request alive"
            sock.sendall(b"a")
    return until_closed(sock)


def test_a_connection_that_says_nothing_is_closed(gateway):
    began = time.monotonic()
    with connect(gateway) as sock:
        assert until_closed(sock) == b""
    assert time.monotonic() - began >= TIMEOUT


def test_a_dripping_head_is_cut_off_on_a_new_and_on_a_used_connection(gateway):
    with bystander(gateway):
        for earlier in (b"", HEALTH):
            with connect(gateway) as sock:
                sock.sendall(earlier)
                assert not earlier or b"200" in sock.recv(1000)
                sock.sendall(b"GET /healthz HTTP/1.1\r\nHost: ")
                assert drip(sock) == b""


def test_a_dripping_body_gets_408_and_starts_nothing(gateway):
    with connect(gateway) as sock:
        sock.sendall(head(b"Content-Length: 9999") + b'{"upstream":"echo","key":"')
        answer = drip(sock)
    assert answer.startswith(b"HTTP/1.1 408") and b"server.body_timeout" in answer
    assert user(gateway, "raw").get("/v1/runs").json()["runs"] == []


def test_an_idle_connection_is_closed_after_keep_alive(gateway):
    began = time.monotonic()
    with connect(gateway) as sock:
        sock.sendall(HEALTH)
        assert until_closed(sock).startswith(b"HTTP/1.1 200")
    assert time.monotonic() - began >= KEEP_ALIVE


def test_a_reader_that_takes_nothing_is_dropped_and_can_come_again(gateway):
    client = user(gateway, "stalled")
    run_id = client.submit("echo", {"size": 8 * MB}).json()["run_id"]
    client.wait_for_end(run_id)
    with socket.socket() as sock:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        sock.connect(("127.0.0.1", gateway.port))
        sock.sendall(b"GET /v1/runs/%b/events HTTP/1.1\r\n" % run_id.encode())
        sock.sendall(b"Host: localhost\r\nX-User: stalled\r\n\r\n")
        wait_until(lambda: gateway.metrics()["runwire_dropped_readers_total"], "the drop")
    assert len(text_of(client.follow(run_id).finish())) == 8 * MB


def test_comments_do_not_keep_a_silent_upstream_alive(gateway, module_upstream):
    @module_upstream.route("/scripted")
    def comments(call):
        while True:
            call.send(b": ping\n\n")
            call.pause(0.05)

    assert_failed(user(gateway).start("idle").finish(), "upstream_timeout", "idle_timeout")
    module_upstream.calls_to("/scripted")[-1].wait_closed()


def test_a_run_that_nobody_reads_is_abandoned(gateway, module_upstream):
    module_upstream.route("/scripted", lambda call: call.stall())
    client = user(gateway)
    client.submit("left").raise_for_status()
    runs = wait_until(lambda: client.get("/v1/runs?status=cancelled").json()["runs"])
    assert runs[0]["reason"] == "abandoned"


def test_a_busy_run_ends_at_max_duration_and_a_finished_one_expires(module_upstream):
    with start_gateway(module_upstream, runs={"max_duration": 0.6, "ttl": 0.1}) as gateway:
        client = user(gateway)
        assert_failed(client.start("ticks").finish(), "upstream_timeout", "runs.max_duration")
        run_id = finished(client)
        wait_until(lambda: client.get(f"/v1/runs/{run_id}").status_code == 410, "the expiry")
        assert gateway.metrics()["runwire_stored_bytes"] == 0
