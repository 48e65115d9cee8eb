"""The native API: starting, reading, resuming, listing and forgetting runs."""

import json
import uuid
from datetime import datetime

import pytest

from tests.e2e.scripts import (
    COMPLETE,
    assert_completed,
    assert_refused,
    counts,
    ending,
    held,
    is_number,
)
from tests.support import events_of, numbered_text, text_of


@pytest.fixture
def finished(client, upstream):
    """The stream of a run that has ended."""
    upstream.route("/chat", counts(5))
    stream = client.start("chat")
    stream.finish()
    return stream


@pytest.fixture
def key():
    return uuid.uuid4().hex


def test_a_stream_has_the_documented_head_and_bytes(client, upstream):
    upstream.route("/chat", counts(2))
    stream = client.start("chat", {"message": "hi"})
    *frames, _ = stream.finish()

    headers = stream.response.headers
    assert headers["content-type"].startswith("text/event-stream")
    assert headers["cache-control"] == "no-cache, no-transform"
    assert headers["x-accel-buffering"] == "no"
    assert headers["location"] == f"/v1/runs/{stream.run_id}/events"
    assert [frame.raw for frame in frames] == [
        f"id: {frame.id}\ndata: {frame.data}\n\n".encode() for frame in frames
    ]
    assert stream.raw.endswith(b"\n\ndata: [DONE]\n\n")
    assert [frame.data for frame in frames[1:]] == [
        '{"type":"text","content":"0 "}',
        '{"type":"text","content":"1 "}',
        '{"type":"complete","status":"completed"}',
    ]
    assert frames[0].json["thread_id"]
    assert datetime.fromisoformat(frames[0].json["started_at"]).tzinfo
    assert not stream.aborted
    assert upstream.calls[0].json == {"message": "hi"}


def test_a_run_started_without_a_stream_shows_its_state_so_far(client, upstream, gate):
    @upstream.route("/chat")
    def answer(call):
        call.event({"type": "thinking", "content": "hm"})
        call.event({"type": "tool_start", "toolCallId": "a", "toolName": "search"})
        call.event({"type": "tool_args", "toolCallId": "a", "content": "{}"})
        held(gate)(call)

    response = client.submit("chat")
    assert (response.status_code, response.json()["status"]) == (202, "running")
    run_id = response.json()["run_id"]
    with client.follow(run_id) as stream:
        stream.until(is_number(2))
    state = client.status(run_id)
    assert (state["status"], state["text"], state["thinking"]) == ("running", "0 1 2 ", "hm")
    assert [(tool["toolName"], tool["args"]) for tool in state["tools"]] == [("search", "{}")]

    gate.set()
    state = client.wait_for_end(run_id)
    assert (state["status"], state["text"]) == ("completed", numbered_text(6))


def test_every_id_is_a_place_to_resume_by_header_or_query(client, finished):
    for index, frame in enumerate(finished.frames[:-2]):
        rest = finished.frames[index + 1 :]
        assert client.follow(finished.run_id, frame.id).finish() == rest
        assert client.follow(finished.run_id, after=frame.id).finish() == rest


def test_the_header_wins_over_the_query_since_eventsource_keeps_its_url(client, finished):
    first, _, third, *rest = finished.frames
    assert client.follow(finished.run_id, third.id, after=first.id).finish() == rest


@pytest.mark.parametrize("cursor", [None, "-1"])
def test_a_replay_from_the_start_is_the_same_stream(client, finished, cursor):
    assert client.follow(finished.run_id, cursor).finish() == finished.frames


def test_a_cursor_at_the_end_of_a_finished_run_is_204(client, finished):
    with client.follow(finished.run_id, finished.frames[-2].id) as stream:
        assert stream.response.status_code == 204


def test_malformed_future_and_foreign_cursors_are_400(client, finished):
    foreign = client.start("chat").finish()[1].id
    other_format = client.follow(finished.run_id, format="task").finish()[0].id
    for cursor in ("nonsense", "-2", "1.5", f"{finished.run_id}.999", foreign, other_format):
        assert_refused(client.follow(finished.run_id, cursor).response, 400)


def test_readers_who_join_a_live_run_at_any_point_see_the_same_frames(client, upstream, gate):
    upstream.route("/chat", held(gate))
    first = client.start("chat")
    cursor = first.until(is_number(2)).id
    from_start, from_cursor = client.follow(first.run_id), client.follow(first.run_id, cursor)
    gate.set()
    assert_completed(first.finish(), numbered_text(6))
    assert from_start.finish() == first.frames
    assert from_cursor.finish() == first.frames[4:]


def test_a_compact_replay_merges_deltas_keeps_the_last_id_and_goes_on_live(client, upstream, gate):
    upstream.route("/chat", held(gate))
    plain = client.start("chat")
    last = plain.until(is_number(2))
    compact = client.follow(plain.run_id, compact="true")
    merged = compact.until("text")
    assert (merged.id, merged.json["content"]) == (last.id, "0 1 2 ")
    gate.set()
    assert_completed(compact.finish(), text_of(plain.finish()))


def test_compaction_never_merges_across_another_kind_of_event(client, upstream):
    @upstream.route("/chat")
    def answer(call):
        for kind, content in zip(["text", "text", "thinking", "text"], "abcd", strict=True):
            call.event({"type": kind, "content": content})
        call.event(COMPLETE)

    run_id = client.start("chat").finish()[0].json["run_id"]
    deltas = events_of(client.follow(run_id, compact="true").finish(), "text", "thinking")
    assert [event["content"] for event in deltas] == ["ab", "c", "d"]


def test_the_list_is_newest_first_and_filters(client, upstream, gate, key):
    upstream.route("/chat", counts(1))
    upstream.route("/other", held(gate))
    older = client.submit("chat", channel=key, key=key).json()["run_id"]
    client.wait_for_end(older)
    newer = client.submit("other", channel=key).json()["run_id"]

    def listed(**params):
        return [run["run_id"] for run in client.get("/v1/runs", params=params).json()["runs"]]

    assert listed(channel=key) == listed()[:2] == [newer, older]
    assert listed(key=key) == listed(channel=key, status="completed") == [older]
    assert listed(channel=key, status="running") == [newer]
    assert_refused(client.get("/v1/runs?status=nonsense"), 400)


def test_delete_cancels_and_forgets(client, upstream, gate):
    upstream.route("/chat", held(gate))
    with client.start("chat") as stream:
        stream.until("text")
        assert client.delete(f"/v1/runs/{stream.run_id}").status_code == 204
    upstream.calls[0].wait_closed()
    assert_refused(client.get(f"/v1/runs/{stream.run_id}"), 410)
    assert_refused(client.follow(stream.run_id).response, 410)


def test_the_same_key_and_input_join_the_run_live_or_completed(client, upstream, gate, key):
    upstream.route("/chat", held(gate))
    first = client.start("chat", {"a": 1, "b": 2}, key=key)
    live = client.start("chat", {"b": 2, "a": 1}, key=key)
    gate.set()
    assert first.finish() == live.finish()
    assert client.start("chat", {"a": 1, "b": 2}, key=key).finish() == first.frames
    assert len(upstream.calls) == 1


def test_the_same_key_with_other_input_is_409_unless_forced(client, upstream, gate, key):
    upstream.route("/chat", held(gate))
    first = client.start("chat", {"a": 1}, key=key)
    first.until("text")
    assert "force" in assert_refused(client.submit("chat", {"a": 2}, key=key), 409)

    with client.start("chat", {"a": 2}, key=key, force=True) as second:
        assert second.run_id != first.run_id
    assert ending(first.finish()) == COMPLETE | {"status": "cancelled", "reason": "superseded"}


def test_a_failed_run_is_retried_by_key_but_joined_by_idempotency_key(client, upstream, key):
    upstream.route("/chat", lambda call: call.respond({"error": "busy"}, 500))

    def run_ids(**options):
        return {client.start("chat", **options).finish()[0].json["run_id"] for _ in range(2)}

    assert len(run_ids(key=key)) == 2
    assert len(run_ids(headers={"Idempotency-Key": key})) == 1
    assert len(upstream.calls) == 3


@pytest.mark.parametrize("force", [False, True])
def test_a_start_repeated_with_a_cursor_resumes(client, upstream, gate, key, force):
    upstream.route("/chat", held(gate))
    options = {"key": key, "force": True} if force else {}
    with client.start("chat", **options) as first:
        cursor = first.until(is_number(1)).id
    second = client.start("chat", headers={"Last-Event-ID": cursor}, **options)
    gate.set()
    assert_completed(first.frames + second.finish(), numbered_text(6))
    assert len(upstream.calls) == 1


def test_a_start_repeated_for_a_gone_run_starts_nothing(client, upstream, finished):
    client.delete(f"/v1/runs/{finished.run_id}")
    assert_refused(client.submit("chat", headers={"Last-Event-ID": finished.frames[1].id}), 410)
    assert len(upstream.calls) == 1


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ("{", "JSON"),
        ("[]", "object"),
        ("{}", "upstream"),
        ('{"upstream":"chat","input":{},"steam":false}', "steam"),
        ('{"upstream":"chat","input":{},"stream":"no"}', "stream"),
        ('{"sources":[]}', "sources"),
        ('{"upstream":"chat","input":{"a":' + "[" * 5000 + "]" * 5000 + "}}", "deep"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_start_is_a_400_that_names_the_cause(client, upstream, body, named):
    response = client.post("/v1/runs", content=body, headers={"Content-Type": "application/json"})
    assert named in assert_refused(response, 400)
    assert not upstream.calls


def test_an_unknown_upstream_is_refused_by_name(client):
    response = client.submit("nobody")
    assert response.is_client_error
    assert "nobody" in response.json()["message"]


def test_health_and_the_openapi_document(client):
    assert client.get("/healthz").status_code == 200
    document = client.get("/openapi.json").json()
    assert "post" in document["paths"]["/v1/runs"]
    assert "toolCallId" in json.dumps(document["components"]["schemas"])
    assert_refused(client.get("/no/such/path"), 404)
