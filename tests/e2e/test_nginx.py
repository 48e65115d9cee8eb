"""Through real nginx, with the shipped nginx.conf and runwire.toml."""

import itertools
import tomllib

import httpx
import pytest
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st

from tests.e2e.scripts import (
    COMPLETE,
    assert_completed,
    assert_refused,
    counts,
    held,
    is_number,
    upstreams,
)
from tests.support import ROOT, Nginx, numbered_text, parse_sse, require, wait_until
from tests.support.environments import run

WORDS = [
    f"{n} {word}" for n, word in enumerate(["plain", "é🌱", "a\n\nb", "id: 7\n", "x" * 900] * 6)
]


@pytest.fixture(scope="module")
def settings(module_upstream):
    shipped = tomllib.loads((ROOT / "deploy/runwire.toml").read_text())
    return shipped | {"demo": False, "upstreams": upstreams(module_upstream.url)}


@pytest.fixture(scope="module")
def nginx(gateway):
    with Nginx(gateway.port) as proxy:
        yield proxy


def read_then_cut(stream, size):
    """The whole frames within the body's first `size` bytes, as a cut would leave them."""
    with stream:
        while len(stream.raw) < size and next(stream, None):
            pass
    return parse_sse(stream.raw[:size])


def test_cuts_at_random_bytes_always_end_with_exactly_the_uncut_stream(nginx, module_upstream):
    @module_upstream.route("/chat")
    def answer(call):
        for word in WORDS:
            call.event({"type": "text", "content": word})
            call.pause(0.002)
        call.event(COMPLETE)

    client, keys = nginx.client, itertools.count()

    @examples(max_examples=20)
    @given(cuts=st.lists(st.integers(0, 2500), min_size=1, max_size=8), repeat_start=st.booleans())
    def check(cuts, repeat_start):
        headers = {"Idempotency-Key": f"cut-{next(keys)}"}  # a cut may come before any id
        frames, calls = [], len(module_upstream.calls)
        for size in [*cuts, 10**9]:
            if frames and frames[-1].type in ("complete", "[DONE]"):
                break
            if frames:
                headers = {"Last-Event-ID": frames[-1].id}
            if frames and not repeat_start:
                stream = client.follow(frames[0].json["run_id"], frames[-1].id)
            else:
                stream = client.start("chat", headers=headers)
            frames += read_then_cut(stream, size)

        uncut = client.follow(frames[0].json["run_id"]).finish()
        assert_completed(uncut, "".join(WORDS))
        assert [frame.raw for frame in frames if frame.id] == [frame.raw for frame in uncut[:-1]]
        assert len(module_upstream.calls) == calls + 1

    check()


def test_events_are_neither_held_back_nor_compressed(nginx, upstream, gate):
    upstream.route("/chat", held(gate))
    stream = nginx.client.start("chat", headers={"Accept-Encoding": "gzip", "Origin": nginx.url})
    stream.until(is_number(2))
    assert "content-encoding" not in stream.response.headers
    gate.set()
    assert_completed(stream.finish(), numbered_text(6))


def test_browsers_get_http_2(nginx, upstream):
    upstream.route("/chat", counts(3))
    run_id = nginx.client.submit("chat").json()["run_id"]
    curl = [require("curl"), "-sS", "--noproxy", "*", "--cacert", nginx.ca_file, "--http2"]
    options = ["-u", f"ann:{nginx.password}", "-w", "%{http_version}"]
    output = run([*curl, *options, f"{nginx.url}/v1/runs/{run_id}/events"])
    assert output.endswith("data: [DONE]\n\n2")


def test_a_caller_cannot_choose_their_identity(nginx, upstream):
    upstream.route("/chat", counts(1))
    run = f"/v1/runs/{nginx.client.submit('chat').json()['run_id']}"
    assert_refused(nginx.new_client("bob").get(run, headers={"X-User": "ann"}), 403)
    for auth in (None, ("ann", "a guess")):
        assert nginx.client.get(run, auth=auth, headers={"X-User": "ann"}).status_code == 401
    assert nginx.client.get("/readyz", auth=None).status_code == 200


def test_a_request_larger_than_nginxs_default_limit_passes(nginx, upstream):
    upstream.route("/chat", counts(1))
    assert_completed(nginx.client.start("chat", {"image": "x" * 2_000_000}).finish(), "0 ")


def test_a_dead_gateway_breaks_the_stream_and_no_query_reaches_a_log(
    gateway, nginx, upstream, gate
):
    upstream.route("/chat", held(gate))
    nginx.client.get("/v1/runs?key=private-words")
    stream = nginx.client.start("chat")
    stream.until(is_number(2))
    gateway.kill()
    stream.finish()
    assert stream.aborted
    assert nginx.client.get("/v1/runs?key=private-words").status_code == httpx.codes.BAD_GATEWAY
    wait_until(lambda: '"GET /v1/runs HTTP/1.1" 502' in nginx.logs, "the access log")
    assert "private-words" not in nginx.logs + gateway.output
    gateway.start()
