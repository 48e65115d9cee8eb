"""Readers that fall behind, or stop reading altogether."""

import contextlib
import http.client
import random
import threading

import pytest

from tests.e2e.scripts import (
    COMPLETE,
    assert_completed,
    connect,
    held,
    request_bytes,
    upstreams,
)
from tests.support import Gateway, parse_sse, wait_until

# More than the kernel buffers for one connection, so that writes come up short.
BULK = [f"{number}:{'é' * random.Random(number).randrange(20_000)} " for number in range(300)]


@pytest.fixture(scope="module")
def settings(module_upstream):
    server = {"send_timeout": 4, "heartbeat": 0.02, "drain": 0}
    return {"server": server, "upstreams": upstreams(module_upstream.url)}


def bulk(begin, end):
    def script(call):
        call.start()
        call.wait(begin)
        for content in BULK:
            call.event({"type": "text", "content": content})
        call.wait(end)
        call.event(COMPLETE)

    return script


def narrow_reader(gateway, run_id):
    """A response on a socket with a small buffer. Its reader checks the chunk framing."""
    with connect(gateway.port, receive_buffer=16384) as sock:
        sock.sendall(request_bytes(f"/v1/runs/{run_id}/events"))
        response = http.client.HTTPResponse(sock)
    response.begin()
    return response


def test_a_reader_that_stops_reading_is_dropped_delays_nobody_and_can_resume(
    gateway, client, upstream, gate
):
    end = threading.Event()
    upstream.route("/chat", bulk(gate, end))
    healthy = client.start("chat")
    stuck = narrow_reader(gateway, healthy.run_id)
    gate.set()

    healthy.until(lambda frame: '"content":"299:' in frame.data)
    # Had the stuck reader held this one up, it would have been dropped first.
    assert gateway.metrics()["runwire_readers"] == 2
    wait_until(lambda: gateway.metrics()["runwire_readers"] == 1, "the reader to be dropped")
    end.set()
    assert_completed(healthy.finish(), "".join(BULK))

    received = bytearray()
    with stuck, pytest.raises((http.client.IncompleteRead, ConnectionResetError)):
        while piece := stuck.read1():
            received += piece
    before = parse_sse(received)
    assert before + client.follow(healthy.run_id, before[-1].id).finish() == healthy.frames


def test_short_writes_never_repeat_or_tear_a_frame(gateway, client, upstream, gate):
    upstream.route("/chat", bulk(gate, gate))
    run_id = client.submit("chat").json()["run_id"]
    received, sizes = bytearray(), random.Random(1)
    with narrow_reader(gateway, run_id) as response:
        gate.set()
        # Leave the buffers to fill, so that the gateway has to stop in mid-frame.
        wait_until(lambda: len(client.status(run_id)["text"]) > 2_500_000, "most of the run")
        while piece := response.read(sizes.randrange(1, 30_000)):
            received += piece

    replay = client.follow(run_id).finish()
    assert_completed(replay, "".join(BULK))
    blocks = [block + b"\n\n" for block in received.split(b"\n\n")[:-1] if block[:1] != b":"]
    assert blocks == [frame.raw for frame in replay]


def test_a_stuck_reader_does_not_hold_up_a_shutdown(settings, upstream, gate):
    server = {"send_timeout": 600, "drain": 0}
    upstream.route("/chat", bulk(gate, gate))
    with Gateway(settings | {"server": server}) as gateway:
        run_id = gateway.client.submit("chat").json()["run_id"]
        with contextlib.closing(narrow_reader(gateway, run_id)):
            gate.set()
            gateway.client.wait_for_end(run_id)
            gateway.terminate()
            assert gateway.wait(15) == 0


def test_a_flooding_upstream_starves_no_other_run(client, upstream, gate):
    flooding = threading.Event()

    @upstream.route("/other")
    def flood(call):
        while not flooding.is_set():
            call.send(b'data: {"type":"text","content":""}\n\n' * 2000)

    upstream.route("/chat", held(gate))
    run_id = client.submit("other").json()["run_id"]
    try:
        upstream.wait_for_call("/other")
        gate.set()
        assert_completed(client.start("chat").finish(), "0 1 2 3 4 5 ")
        assert client.cancel(run_id)["status"] == "cancelled"
    finally:
        flooding.set()
