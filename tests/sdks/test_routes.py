"""The routes over plain HTTP: every pair, every cursor, and each route's own rules."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import ANY

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.protocols import FORMATS
from gateway.protocols.jsontext import dumps
from tests.protocols.backends import (
    CALL,
    DONE,
    MODELS,
    PIECES,
    TEXT,
    THINKING,
    frame,
    script,
    typed,
)
from tests.protocols.conversations import CONVERSATION, greeting
from tests.protocols.harness import read
from tests.protocols.runs import EVENTS
from tests.sdks.stage import PAIRS, Stage, config
from tests.support import Gateway

SUFFIX = {"chat": "/stream", "openai": "/chat/completions", "langgraph": "/runs/stream"}
SDK_ROUTES = ["ai-sdk", "ag-ui", "openai"]


@pytest.fixture(scope="module")
def gateway(mode, module_upstream):
    auth = {"mode": "header", "trusted_proxies": ["127.0.0.1"]}
    with Gateway(config(module_upstream) | {"auth": auth}, mode) as gateway:
        yield gateway


@pytest.fixture
def client(gateway):
    """A user who has no runs yet."""
    return gateway.new_client(headers={"X-User": str(uuid.uuid4())})


def path(protocol, dialect):
    return f"/{protocol}/{dialect}{SUFFIX.get(protocol, '')}"


def send(client, protocol, dialect, body=None, **options):
    return client.sse("POST", path(protocol, dialect), json=body or greeting(protocol), **options)


def body_of(stream):
    return b"".join(frame.raw for frame in stream.finish())


def opened(stream):
    stream.until(lambda frame: f'"{PIECES[0]}"' in frame.data)
    return stream


def runs(client):
    return client.get("/v1/runs").json()["runs"]


@pytest.mark.parametrize(("protocol", "dialect"), PAIRS)
def test_every_route_serves_every_dialect_that_it_accepts(protocol, dialect, client, upstream):
    stage = Stage(upstream, dialect).play("text", "broken")
    body = body_of(send(client, protocol, dialect))
    outcome = read(protocol, body)
    assert outcome.status == "completed"
    assert b'"hi"' in stage.calls[0].body or stage.calls[0].query["message"] == "hi"
    if dialect in (*MODELS, "chat", "langgraph") and protocol != "task":
        assert (outcome.text, outcome.thinking) == (TEXT, THINKING)
    else:
        assert TEXT in str([outcome.text, outcome.result, outcome.custom])
    assert client.status(runs(client)[0]["run_id"])["status"] == "completed"

    cut = read(protocol, body_of(send(client, protocol, dialect, greeting(protocol, "other"))))
    assert cut.status == "failed"
    assert "The upstream closed its stream" in cut.message.removesuffix("before the end.")
    assert (
        cut.reason != "upstream_truncated" or protocol == "chat"
    )  # it was told, not left to guess


def assert_resumes_anywhere(whole, resume):
    *earlier, last = [at for at, sent in enumerate(whole) if sent.id]
    for at in earlier:
        assert body_of(resume(whole[at].id)) == b"".join(sent.raw for sent in whole[at + 1 :])
    with resume(whole[last].id) as stream:
        assert stream.response.status_code == 204


@settings(max_examples=12)
@given(events=st.lists(EVENTS, min_size=4, max_size=10), ending=st.sampled_from([DONE, b""]))
def test_every_format_resumed_at_any_id_gives_the_same_bytes(
    gateway, module_upstream, events, ending
):
    client = gateway.new_client(headers={"X-User": "ann"})
    body = b"".join(frame(dumps(event).decode()) for event in events) + ending
    module_upstream.route("/chat", lambda call: call.respond(body))
    run_id = client.submit("chat", {"message": "hi"}).json()["run_id"]
    for name in FORMATS:
        whole = client.follow(run_id, format=name).finish()
        assert_resumes_anywhere(whole, lambda at, name=name: client.follow(run_id, at, format=name))


@pytest.mark.parametrize("protocol", SDK_ROUTES)
@pytest.mark.parametrize("relayed", [True, False])
def test_a_start_repeated_with_any_id_resumes_and_starts_nothing(
    protocol, relayed, client, upstream
):
    stage = Stage(upstream, protocol if relayed else "gemini").play("tool")
    whole = send(client, protocol, stage.dialect).finish()
    assert_resumes_anywhere(
        whole, lambda at: send(client, protocol, stage.dialect, headers={"Last-Event-ID": at})
    )
    assert len(stage.calls) == 1


@pytest.mark.parametrize("protocol", SDK_ROUTES)
def test_the_same_protocol_passes_unchanged(protocol, client, upstream):
    stage = Stage(upstream, protocol).play("tool")
    body = greeting(protocol) | {"unheardOf": [1]}
    frames = send(client, protocol, protocol, body, params={"v": "a b"}).finish()
    scoped = {name: ANY for name in ("id", "threadId", "runId") if name in body}
    assert (stage.calls[0].json, stage.calls[0].query) == (body | scoped, {"v": "a b"})
    assert [frame(f.data) for f in frames] == script(protocol, call=True).frames


@pytest.mark.parametrize("protocol", SDK_ROUTES)
def test_an_upstreams_refusal_keeps_its_status(protocol, client, upstream):
    for dialect in (protocol, "gemini"):
        Stage(upstream, dialect).play("refusal")
        response = client.post(path(protocol, dialect), json=greeting(protocol, dialect))
        assert (response.status_code, response.headers["retry-after"]) == (429, "7")
        assert "slow down" in response.text


@pytest.mark.parametrize("protocol", SDK_ROUTES)
@pytest.mark.parametrize("content", [b"[]", b"{", b"{}", b'{"id": 1, "runId": [], "messages": 1}'])
def test_a_bad_request_is_a_400_and_starts_nothing(protocol, content, client):
    headers = {"Content-Type": "application/json"}
    response = client.post(path(protocol, "gemini"), content=content, headers=headers)
    error = response.json()["error"] if protocol == "openai" else response.json()
    assert (response.status_code, bool(error["message"]), runs(client)) == (400, True, [])


def test_an_ai_sdk_replay_is_compacted_and_for_its_owner_alone(gateway, client, upstream):
    Stage(upstream, "chat").play("text")
    assert client.get("/ai-sdk/chat/a%2Fb/stream").status_code == 204
    first = send(client, "ai-sdk", "chat", greeting("ai-sdk", "a/b")).finish()
    replay = client.sse("GET", "/ai-sdk/chat/a%2Fb/stream")
    assert [f.json["delta"] for f in replay.finish() if f.type == "text-delta"] == [TEXT]
    assert (replay.frames[0].json, replay.frames[-2:]) == (first[0].json, first[-2:])
    assert replay.response.headers["x-vercel-ai-ui-message-stream"] == "v1"
    other = gateway.new_client(headers={"X-User": "other"})
    assert other.get("/ai-sdk/chat/a%2Fb/stream").status_code == 204


def test_a_message_that_its_upstream_gave_no_id_gets_one_that_a_replay_keeps(client, upstream):
    frames = [typed("start"), *script("ai-sdk").frames[1:]]
    Stage(upstream, "ai-sdk").play(lambda call: call.send(b"".join(frames)))
    first = send(client, "ai-sdk", "ai-sdk").finish()
    assert first[0].json["messageId"]
    assert client.sse("GET", "/ai-sdk/ai-sdk/c/stream").finish()[0] == first[0]


def test_a_new_message_replaces_a_live_one_and_a_stale_stop_spares_it(client, upstream):
    stage = Stage(upstream, "chat").play("held", "held")
    first = opened(send(client, "ai-sdk", "chat"))
    second = opened(send(client, "ai-sdk", "chat"))
    assert first.finish()[-2].type == "abort"
    stale = {"activeStreamId": first.response.headers["x-run-id"]}
    client.post("/ai-sdk/chat/c/stop", json=stale).raise_for_status()
    stage.gate.set()
    assert second.finish()[-2].json == {"type": "finish", "finishReason": "stop"}


def test_a_long_history_is_translated_or_refused_like_a_short_one(client, upstream):
    stage = Stage(upstream, "ollama").play("text")
    body = greeting("openai")
    body["messages"] *= 10_000
    assert read("openai", body_of(send(client, "openai", "ollama", body))).text == TEXT
    assert stage.calls[0].json["messages"] == body["messages"]
    assert client.post(path("openai", "ollama"), json=body | {"n": 2}).status_code == 400


def test_a_stopped_openai_call_without_streaming_is_not_to_be_retried(client, upstream):
    Stage(upstream, "chat").play("held")
    body = greeting("openai") | {"stream": False}
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(client.post, path("openai", "chat"), json=body)
        upstream.wait_for_call("/chat")
        client.cancel(runs(client)[0]["run_id"])
    response = waiting.result()
    assert (response.status_code, response.headers["x-should-retry"]) == (409, "false")


def test_an_ag_ui_stop_that_names_another_run_spares_the_live_one(client, upstream):
    Stage(upstream, "chat").play("held")
    stream = opened(send(client, "ag-ui", "chat"))
    for run_id, stopped in [("earlier", 0), ("c-1", 1)]:
        assert (
            len(client.post("/ag-ui/chat/c/stop", json={"runId": run_id}).json()["runs"]) == stopped
        )
    assert stream.finish()[-1].json["code"] == "cancelled"


def test_a_call_id_that_an_ag_ui_history_holds_is_not_used_again(client, upstream):
    Stage(upstream, "openai").play("tool")
    stream = send(client, "ag-ui", "openai", CONVERSATION["ag-ui"])
    ((id, *call),) = read("ag-ui", body_of(stream)).tools
    assert (id != CALL[0], *call) == (True, *CALL[1:])


def test_progress_and_a_result_are_data_parts(client, upstream):
    Stage(upstream, "task").play("text")
    frames = send(client, "ai-sdk", "task").finish()
    assert [(f.type, f.json["data"]) for f in frames if f.type.startswith("data-")] == [
        ("data-progress", {"node": "plan", "completed": 1, "total": 2}),
        ("data-result", TEXT),
    ]


def test_ag_ui_echoes_the_clients_ids_and_a_finished_run_is_not_run_again(client, upstream):
    stage = Stage(upstream, "chat").play("text")
    first, again = (send(client, "ag-ui", "chat").finish() for _ in range(2))
    assert first[0].json == {"type": "RUN_STARTED", "threadId": "c", "runId": "c-1"}
    assert (again[1].type, again[-1], len(stage.calls)) == ("MESSAGES_SNAPSHOT", first[-1], 1)


def test_an_openai_answer_that_is_not_streamed_passes_unchanged(client, upstream):
    said = {"role": "assistant", "content": "a", "refusal": None}
    answer = {"id": "x", "object": "chat.completion", "choices": [{"index": 0, "message": said}]}
    stage = Stage(upstream, "openai").play(lambda call: call.respond(answer))
    body = {"model": "m", "messages": []}
    response = client.post(path("openai", "openai"), json=body)
    assert (response.json(), stage.calls[0].json) == (answer, body)
    assert client.status(response.headers["x-run-id"])["text"] == "a"


def test_an_idempotency_key_joins_an_openai_run(client, upstream):
    stage = Stage(upstream, "chat").play("text")
    headers = {"Idempotency-Key": "k"}
    first, again = (body_of(send(client, "openai", "chat", headers=headers)) for _ in range(2))
    assert (first, len(stage.calls)) == (again, 1)


@pytest.mark.parametrize("protocol", ["openai", "ai-sdk"])
def test_a_retry_under_an_idempotency_key_gets_the_same_refusal(client, upstream, protocol):
    body = {"error": {"message": "Slow down."}}
    stage = Stage(upstream, "chat").play(lambda call: call.respond(body, 429))
    for _ in range(2):
        response = send(client, protocol, "chat", headers={"Idempotency-Key": protocol}).response
        response.read()
        assert (response.status_code, response.json()) == (429, body)
    assert len(stage.calls) == 1


def test_a_last_frame_that_is_too_large_to_keep_is_no_success(upstream):
    frames = [*script("ag-ui").opening, typed("RUN_FINISHED", result="x" * 50_000)]
    Stage(upstream, "ag-ui").play(lambda call: call.send(b"".join(frames)))
    settings = config(upstream, [("ag-ui", "ag-ui")]) | {"limits": {"run_bytes": 20_000}}
    with Gateway(settings) as gateway:
        assert send(gateway.client, "ag-ui", "ag-ui").finish()[-1].json["code"] == "too_large"
