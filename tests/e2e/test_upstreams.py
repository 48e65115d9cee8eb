"""The upstream leg: framings, TLS, what is sent, and every way in which a backend can fail."""

import json

import pytest

from tests.e2e.scripts import (
    COMPLETE,
    assert_completed,
    assert_failed,
    chat,
    counts,
    held,
    is_number,
    upstreams,
)
from tests.support import ROOT, Gateway, MockUpstream, events_of, free_port, numbered_text, text_of

API_KEY = "sk-key-of-the-operator"
ODD_STREAMS = json.loads((ROOT / "tests/protocols/odd-streams.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def secure():
    with MockUpstream(tls=True) as server:
        yield server


@pytest.fixture(scope="module")
def gateway(mode, module_upstream, secure):
    url = module_upstream.url
    more = {
        "secure": chat(secure.url, ca_file=secure.ca_file),
        "secure-task": {"dialect": "task", "url": f"{secure.url}/task", "ca_file": secure.ca_file},
        "untrusted": chat(secure.url),
        "down": chat(f"http://127.0.0.1:{free_port()}"),
        "by-query": {"dialect": "chat", "url": f"{url}/chat"},
        "keyed": chat(
            url,
            headers={"Authorization": "Bearer ${API_KEY}"},
            forward_headers=["Cookie"],
            defaults={"model": "small", "temperature": 0},
        ),
    }
    # Nothing listens at this proxy, so any request that obeyed the environment would fail.
    proxy = f"http://127.0.0.1:{free_port()}"
    env = {"API_KEY": API_KEY, "NO_PROXY": "", "no_proxy": ""}
    env |= dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"], proxy)
    with Gateway({"upstreams": upstreams(url) | more}, mode, env=env) as gateway:
        yield gateway


@pytest.mark.parametrize("name", ["chat", "secure"])
@pytest.mark.parametrize("gzip", [False, True], ids=["identity", "gzip"])
@pytest.mark.parametrize("framing", ["chunked", "sized", "close"])
def test_events_arrive_as_they_are_sent(client, upstream, secure, gate, name, framing, gzip):
    @(secure if name == "secure" else upstream).route("/chat")
    def answer(call):
        # The end event decides, so a length that is never reached serves for a sized body.
        call.start(framing=framing, length=10**6, gzip=gzip)
        held(gate, after=500)(call)

    stream = client.start(name)
    stream.until(is_number(2))
    gate.set()
    assert_completed(stream.finish(), numbered_text(503))


@pytest.mark.parametrize("name", ["task", "secure-task"])
def test_connections_are_kept_alive(client, upstream, secure, name, mode):
    # httpx's own transport reuses a connection only if the gateway read on to the body's end,
    # which it does for a document but not after a stream's end event.
    body = {"result": 1} if mode == "ordinary" else b"event: result\ndata: 1\n\n"
    server = secure if name == "secure-task" else upstream
    server.clear()
    server.route("/task", lambda call: call.respond(body))
    for _ in range(6):
        assert_completed(client.start(name).finish(), "")
    assert len({call.connection for call in server.calls}) < 6


def test_a_kept_connection_that_the_upstream_closed_is_not_used(client, upstream):
    upstream.route("/chat", lambda call: (counts(1)(call), call.end(), call.close()))
    for _ in range(3):
        assert_completed(client.start("chat").finish(), "0 ")


@pytest.mark.parametrize("case", ODD_STREAMS, ids=lambda case: case["name"])
def test_odd_streams_give_the_right_outcome(client, upstream, case):
    body, expected = case["body"].encode(), case["expect"]
    upstream.route("*", lambda call: [call.send(body[i : i + 7]) for i in range(0, len(body), 7)])
    stream = client.start(case["dialect"])
    stream.finish()
    state = client.status(stream.run_id)
    found = state | {
        "error": (state.get("error") or {}).get("code"),
        "tools": [[t["toolCallId"], t["toolName"], json.loads(t["args"])] for t in state["tools"]],
        "usage": [(state.get("usage") or {}).get(f"{way}_tokens") for way in ("input", "output")],
    }
    if "tools" in expected:
        expected = expected | {"tools": [[*t[:2], json.loads(t[2])] for t in expected["tools"]]}
    assert {name: found[name] for name in expected} == expected


def test_text_survives_a_bom_a_wrong_charset_odd_separators_and_a_lone_surrogate(client, upstream):
    @upstream.route("/chat")
    def answer(call):
        call.start(headers={"Content-Type": "text/event-stream; charset=iso-8859-1"})
        call.send('\ufeffdata: {"type":"text","content":"é\u2028\x85🌱"}\r\n\r\n'.encode())
        call.event({"type": "text", "content": "\udc00!\n\ndata: [DONE]\n\n"})
        call.event(COMPLETE)

    assert_completed(client.start("chat").finish(), "é\u2028\x85🌱\ufffd!\n\ndata: [DONE]\n\n")


def test_the_sse_dialect_keeps_every_frame_and_needs_a_proper_end(client, upstream):
    upstream.route("/sse", lambda call: (call.event({"a": 1}, "tick"), call.event("1.10")))
    frames = client.start("sse").finish()
    assert_completed(frames, "")
    assert [(event["name"], event["data"]) for event in events_of(frames, "custom")] == [
        ("tick", {"a": 1}),
        ("message", "1.10"),
    ]
    upstream.route("/sse", lambda call: (call.event("x"), call.close()))
    assert_failed(client.start("sse").finish(), "upstream_truncated")


def test_a_chat_gets_its_input_as_a_query_by_default(client, upstream):
    upstream.route("/chat", counts(1))
    client.start("by-query", {"message": "a&b=ü #\r\n"}).finish()
    (call,) = upstream.calls
    assert (call.method, call.query) == ("GET", {"message": "a&b=ü #\r\n"})


def test_an_upstream_gets_its_own_headers_and_defaults_and_only_listed_ones(client, upstream):
    upstream.route("/chat", counts(1))
    headers = {"Cookie": "session=mine", "Authorization": "Bearer mine", "X-Private": "mine"}
    client.start("keyed", {"temperature": 1}, headers=headers).finish()
    client.start("chat", headers=headers).finish()
    keyed, plain = upstream.calls
    assert keyed.json == {"model": "small", "temperature": 1}
    assert keyed.headers["authorization"] == f"Bearer {API_KEY}"
    assert [name for name, value in keyed.headers.items() if "mine" in value] == ["cookie"]
    assert "mine" not in str(plain.headers.raw)
    assert plain.headers["accept-encoding"] == "identity"


def test_a_cookie_from_one_answer_is_not_sent_with_the_next_request(client, upstream):
    upstream.route(
        "/chat", lambda call: call.respond(b"data: [DONE]\n\n", 200, {"Set-Cookie": "a=1"})
    )
    for _ in range(2):
        stream = client.start("chat")
        stream.finish()
        assert "set-cookie" not in stream.response.headers
    assert ["cookie" in call.headers for call in upstream.calls] == [False, False]


def test_a_redirect_is_not_followed(client, upstream):
    upstream.route("/chat", lambda call: call.respond(b"", 307, {"Location": "/elsewhere"}))
    assert "307" in assert_failed(client.start("keyed").finish(), "upstream_status")
    assert len(upstream.calls) == 1


def test_no_credential_query_or_content_reaches_an_event_or_the_log(gateway, client, upstream):
    upstream.route("/chat", lambda call: call.respond({"error": f"bad key {API_KEY}"}, 401))
    body = {"upstream": "keyed", "input": {"message": "my-private-words"}}
    headers = {"Cookie": "session=my-private-cookie", "X-Request-Id": "request-17"}
    stream = client.sse("POST", "/v1/runs?q=my-private-query", json=body, headers=headers)
    assert "bad key" in assert_failed(stream.finish(), "upstream_status")
    seen = f"{stream.raw}{client.status(stream.run_id)}{gateway.output}"
    assert API_KEY not in seen
    assert "my-private" not in seen
    assert any({stream.run_id, "request-17"} <= {*map(str, line.values())} for line in gateway.logs)


def test_more_than_a_hundred_streams_can_be_open_at_once(client, upstream, gate):
    upstream.route("/chat", lambda call: (gate.wait(60), counts(1)(call)))
    run_ids = [client.submit("chat").json()["run_id"] for _ in range(110)]
    upstream.wait_for_call(number=110)
    gate.set()
    assert {client.wait_for_end(run_id)["status"] for run_id in run_ids} == {"completed"}


@pytest.mark.parametrize(("name", "cause"), [("down", "refused"), ("untrusted", "certificate")])
def test_an_unreachable_upstream_fails_the_run_and_says_why(client, name, cause):
    assert cause in assert_failed(client.start(name).finish(), "upstream_unreachable")


@pytest.mark.parametrize(
    ("script", "code", "cause"),
    [
        (
            lambda call: call.respond({"error": {"message": "slow down"}}, 429),
            "status",
            "slow down",
        ),
        (lambda call: call.raw(b"\x00\xffnot HTTP\r\n\r\n"), "error", "HTTP"),
        (lambda call: call.respond(b"<p>", 200, {"Content-Type": "text/html"}), "error", "html"),
        (lambda call: call.respond(b"plain", 200, {"Content-Encoding": "gzip"}), "error", "gzip"),
        (lambda call: call.close(), "truncated", "closed"),
        (lambda call: call.reset(), "truncated", "closed"),
    ],
    ids=["refusal", "garbage", "web page", "false gzip", "close", "reset"],
)
def test_a_bad_answer_fails_the_run_and_is_never_retried(client, upstream, script, code, cause):
    upstream.route("/chat", script)
    assert cause in assert_failed(client.start("chat").finish(), f"upstream_{code}")
    assert len(upstream.calls) == 1


@pytest.mark.parametrize(
    ("framing", "fault", "code"),
    [
        ("chunked", lambda call: call.end(), "truncated"),
        ("chunked", lambda call: call.close(), "truncated"),
        ("chunked", lambda call: call.reset(), "truncated"),
        ("chunked", lambda call: call.raw(b"not a chunk\r\n"), "truncated"),
        ("chunked", lambda call: call.send(b'data: {"type":"text","con'), "truncated"),
        ("chunked", lambda call: call.send(b"data: {\xff\x00garbage\n\n"), "error"),
        ("chunked", lambda call: call.event({"type": "error", "content": "no"}), "error"),
        ("sized", lambda call: call.close(), "truncated"),
        ("close", lambda call: call.close(), "truncated"),
    ],
    ids=["end", "close", "reset", "bad chunk", "half event", "garbage", "error", "short", "eof"],
)
def test_a_fault_in_mid_stream_keeps_the_text_so_far(client, upstream, gate, framing, fault, code):
    @upstream.route("/chat")
    def answer(call):
        call.start(framing=framing, length=10**6)
        call.numbered(3)
        call.wait(gate)
        fault(call)

    stream = client.start("chat")
    stream.until(is_number(2))
    gate.set()
    assert_failed(stream.finish(), f"upstream_{code}", "0 1 2 ")
    assert client.status(stream.run_id)["text"] == text_of(stream.frames)
