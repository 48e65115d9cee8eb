"""Size and count limits stop the offender and nobody else."""

import pytest

from tests.e2e.scripts import (
    assert_completed,
    assert_failed,
    assert_refused,
    connect,
    counts,
    ending,
    held,
    request_bytes,
    upstreams,
)
from tests.support import events_of, numbered_text, text_of, wait_until

LIMITS = {"request_bytes": 10_000, "event_bytes": 20_000, "run_bytes": 200_000, "live_runs": 3}


@pytest.fixture(scope="module")
def settings(module_upstream):
    return {"limits": LIMITS, "upstreams": upstreams(module_upstream.url)}


def test_a_request_over_the_limit_is_413(client, upstream):
    upstream.route("/chat", counts(1))
    assert "request_bytes" in assert_refused(client.submit("chat", {"a": "x" * 10_000}), 413)
    assert not upstream.calls
    assert_completed(client.start("chat", {"a": "x" * 9_900}).finish(), "0 ")


def test_a_chunked_request_is_refused_before_it_has_ended(gateway):
    head = request_bytes("/v1/runs", Transfer_Encoding="chunked", Content_Type="application/json")
    with connect(gateway.port) as sock:
        sock.sendall(head.replace(b"GET", b"POST") + (b"1000\r\n" + b" " * 4096 + b"\r\n") * 3)
        assert sock.recv(4096).startswith(b"HTTP/1.1 413")


@pytest.mark.parametrize("gzip", [False, True], ids=["identity", "gzip"])
@pytest.mark.parametrize("piece", [b"x" * 4096, b"data: x\n" * 512], ids=["one line", "many lines"])
def test_an_endless_event_fails_its_run(client, upstream, piece, gzip):
    @upstream.route("/chat")
    def answer(call):
        call.start(gzip=gzip)
        call.numbered(2)
        call.pause(0.05)
        for _ in range(100):
            call.send(piece)
        call.stall()

    assert "event_bytes" in assert_failed(client.start("chat").finish(), "too_large", "0 1 ")
    upstream.calls[0].wait_closed()


def test_a_run_over_the_limit_fails_keeps_its_front_and_harms_no_other(client, upstream, gate):
    upstream.route("/chat", lambda call: (call.numbered(20_000), call.stall()))
    upstream.route("/other", held(gate))
    bystander, stream = client.start("other"), client.start("chat")
    frames = stream.finish()

    kept = numbered_text(len(events_of(frames, "text")))
    assert "run_bytes" in assert_failed(frames, "too_large", kept)
    assert len(stream.raw) < LIMITS["run_bytes"] + 1000
    assert text_of(client.follow(stream.run_id).finish()) == kept
    gate.set()
    assert_completed(bystander.finish(), numbered_text(6))


def test_runs_past_live_runs_are_refused_until_one_ends(client, upstream, gate):
    upstream.route("/chat", held(gate))
    streams = [client.start("chat") for _ in range(3)]
    assert "live_runs" in assert_refused(client.submit("chat"), 503)
    gate.set()
    assert {ending(stream.finish())["status"] for stream in streams} == {"completed"}
    wait_until(lambda: client.submit("chat").status_code == 202, "room for a run")
