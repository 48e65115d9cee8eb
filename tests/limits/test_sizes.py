"""Bounds on the size and shape of what callers and upstreams send."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.protocols import FORMATS, jsontext
from gateway.protocols.jsontext import MOST_DEPTH
from tests.limits.rig import assert_failed, assert_refused, connect, head, start_gateway, user
from tests.support import events_of

LIMITS = {
    "request_bytes": 500_000,
    "event_bytes": 450_000,
    "json_depth": 20,
    "json_values": 200_000,
}


@pytest.fixture(scope="module")
def gateway(module_upstream):
    with start_gateway(module_upstream, limits=LIMITS) as gateway:
        yield gateway


def post(gateway, value):
    """Sends `value` two levels down."""
    body = b'{"stream":false,"upstream":"echo","input":{"v":%b}}' % value
    return user(gateway).post("/v1/runs", content=body)


def nested(depth):
    return b"[" * depth + b"]" * depth


def test_a_request_may_be_exactly_as_large_as_the_limit(gateway):
    body = b'{"stream":false,"upstream":"echo"}'.ljust(LIMITS["request_bytes"])
    client = user(gateway)
    for framed in (bytes, lambda data: iter([data])):
        assert client.post("/v1/runs", content=framed(body)).status_code == 202
        answer = client.post("/v1/runs", content=framed(body + b" "))
        assert_refused(answer, 413, "too_large", "limits.request_bytes")


def test_a_request_may_be_exactly_as_deep_as_the_limit(gateway):
    assert post(gateway, nested(18)).status_code == 202
    for value in (nested(19), b'{"a":' * 19 + b"1" + b"}" * 19, nested(900), nested(100_000)):
        assert_refused(post(gateway, value), 400, "bad_request", "limits.json_depth")


def test_brackets_and_commas_in_text_are_not_structure(gateway):
    assert post(gateway, json.dumps('\\"' + "[{," * 100_000).encode()).status_code == 202


def test_a_request_has_a_limit_of_values(gateway):
    assert post(gateway, b"[%b0]" % (b"0," * 199_000)).status_code == 202
    answer = post(gateway, b"[%b0]" % (b"0," * 200_000))
    assert_refused(answer, 413, "too_large", "limits.json_values")


TRICKY = st.text('"\\,[{}]a')
VALUES = st.recursive(
    TRICKY | st.integers(),
    lambda inner: st.lists(inner, min_size=1) | st.dictionaries(TRICKY, inner, min_size=1),
    max_leaves=8,
)


def count_inside(value):
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return sum(1 + count_inside(item) for item in inner)


@given(VALUES, st.integers(1, 9))
def test_values_are_counted_exactly_wherever_the_scan_pauses(value, step):
    data, count = json.dumps([value]).encode(), count_inside([value])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jsontext, "_SCAN", step)
        assert jsontext.more_values_than(data, count - 1)
        assert not jsontext.more_values_than(data, count)


def test_text_in_another_encoding_is_refused_and_not_garbled(gateway, module_upstream):
    assert_refused(post(gateway, '"café"'.encode("latin-1")), 400, "bad_request", "not UTF-8")
    body = json.dumps({"upstream": "echo", "input": {"v": "café"}}, ensure_ascii=False)
    client = user(gateway)
    assert_refused(
        client.post("/v1/runs", content=body.encode("utf-16")), 400, "bad_request", "UTF-8"
    )
    client.post("/v1/runs", content=body.encode("utf-8-sig")).raise_for_status()
    assert "café" in [call.json.get("v") for call in module_upstream.calls]


def test_a_number_out_of_range_is_refused_and_not_changed(gateway):
    assert_refused(post(gateway, b"1e999"), 400, "bad_request", "out of range")


def test_half_a_surrogate_pair_is_replaced_wherever_it_stands(gateway, module_upstream):
    body = rb'{"upstream":"echo","channel":"\ud83c","key":"\udf31","input":{"\ud83c":"a\ud83c"}}'
    client = user(gateway)
    stream = client.sse("POST", "/v1/runs", content=body)
    stream.finish()
    run = client.status(stream.run_id)
    assert (run["status"], run["channel"], run["key"]) == ("completed", "\ufffd", "\ufffd")
    assert "a\ufffd" in [call.json.get("\ufffd") for call in module_upstream.calls]


def scripted_result(upstream, value):
    body = b'data: {"type":"text","content":"a"}\n\ndata: {"type":"result","result":%b}\n\n' % value
    upstream.route("/scripted", lambda call: call.respond(body + b"data: [DONE]\n\n"))


def test_an_event_past_the_limit_fails_the_run_and_keeps_what_came_before(gateway, module_upstream):
    scripted_result(module_upstream, b'"%b"' % (b"x" * LIMITS["event_bytes"]))
    frames = user(gateway).start("scripted").finish()
    assert_failed(frames, "too_large", "limits.event_bytes")
    assert frames[1].json == {"type": "text", "content": "a"}


def test_an_event_has_a_limit_of_values_which_text_does_not_count_against(gateway, module_upstream):
    for value in (b"[%b0]" % (b"0," * 199_000), b'"%b"' % (b"0," * 210_000)):
        scripted_result(module_upstream, value)
        (event,) = events_of(user(gateway).start("scripted").finish(), "result")
        assert event["result"] == json.loads(value)
    scripted_result(module_upstream, b"[%b0]" % (b"0," * 200_000))
    frames = user(gateway).start("scripted").finish()
    assert_failed(frames, "too_large", "limits.json_values")
    assert frames[1].json == {"type": "text", "content": "a"}


def test_json_inside_a_string_stays_text_if_it_would_grow_when_parsed():
    assert jsontext.loads_inner(b"[[],[]]") == [[], []]
    text = f"[{'[],' * jsontext.MOST_VALUES}[]]"
    assert jsontext.loads_inner(text.encode()) == text


@pytest.mark.parametrize("depth", [255, 256, 966, 5_000, 100_000])
def test_a_deep_event_fails_its_run_which_stays_readable(gateway, module_upstream, depth):
    scripted_result(module_upstream, nested(depth))
    client = user(gateway)
    stream = client.start("scripted")
    frames = stream.finish()
    if depth < MOST_DEPTH:
        assert events_of(frames, "result")[0]["result"] == json.loads(nested(depth))
    else:
        assert_failed(frames, "upstream_error", "nested")
    assert client.status(stream.run_id)["text"] == "a"
    for format in FORMATS:
        replay = client.follow(stream.run_id, format=format)
        assert replay.finish() and not replay.aborted


def test_a_head_has_a_limit(gateway):
    with connect(gateway) as sock:
        sock.sendall(head(b"X-A: " + b"a" * 120_000, line=b"GET /healthz HTTP/1.1"))
        assert sock.recv(1000).startswith(b"HTTP/1.1 200")
        sock.sendall(b"GET /healthz?" + b"a" * 140_000)
        assert sock.recv(1000).startswith(b"HTTP/1.1 431")
