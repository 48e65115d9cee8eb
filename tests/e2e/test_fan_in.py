"""Runs with several sources."""

from tests.e2e.scripts import assert_completed, assert_refused, counts, ending, held, stalls
from tests.support import events_of, numbered_text


def source(upstream, **more):
    return {"upstream": upstream, "input": {}, **more}


def text_from(frames, name):
    return "".join(e["content"] for e in events_of(frames, "text") if e["source"] == name)


def source_ends(frames):
    return {event["source"]: event["status"] for event in events_of(frames, "source_end")}


def fails_after(gate):
    def script(call):
        call.wait(gate)
        call.respond({"error": "broken"}, 500)

    return script


def test_sources_run_side_by_side_into_one_log(client, upstream, gate):
    upstream.route("/chat", held(gate, 20, 20))
    upstream.route("/other", counts(30))
    stream = client.start(sources=[source("chat", name="slow"), source("other")])
    assert stream.until("source_end").json["source"] == "other"
    gate.set()
    frames = stream.finish()

    assert ending(frames)["status"] == "completed"
    assert source_ends(frames) == {"slow": "completed", "other": "completed"}
    for replay in (frames, client.follow(stream.run_id, compact="true").finish()):
        assert text_from(replay, "slow") == numbered_text(40)
        assert text_from(replay, "other") == numbered_text(30)
    assert client.follow(stream.run_id).finish() == frames


def test_a_chat_and_a_task_can_share_a_run(client, upstream):
    upstream.route("/chat", counts(2))
    upstream.route("/task", lambda call: call.event({"answer": 42}, "result"))
    stream = client.start(sources=[source("chat"), source("task")])
    assert_completed(stream.finish(), "0 1 ")
    assert client.status(stream.run_id)["result"] == {"answer": 42}


def test_a_failed_source_cancels_its_siblings_and_touches_no_other_run(client, upstream, gate):
    upstream.route("/chat", lambda call: (held(gate) if call.json else stalls)(call))
    upstream.route("/other", fails_after(gate))
    stream = client.start(sources=[source("chat"), source("other")])
    stream.until("text")
    bystander = client.start("chat", {"bystander": True})
    gate.set()
    frames = stream.finish()

    (error,) = events_of(frames, "error")
    assert (error["code"], error["source"]) == ("upstream_status", "other")
    assert source_ends(frames) == {"chat": "cancelled", "other": "failed"}
    assert ending(frames)["status"] == "failed"
    upstream.calls_to("/chat")[0].wait_closed()
    assert_completed(bystander.finish(), numbered_text(6))


def test_an_optional_source_may_fail(client, upstream, gate):
    upstream.route("/chat", held(gate))
    stream = client.start(sources=[source("chat"), source("other", optional=True)])
    stream.until("source_end")
    gate.set()
    assert_completed(stream.finish(), numbered_text(6))
    assert source_ends(stream.frames) == {"chat": "completed", "other": "failed"}


def test_a_stop_reaches_every_source(client, upstream):
    upstream.route("*", stalls)
    stream = client.start(sources=[source("chat"), source("other")])
    upstream.wait_for_call(number=2)
    client.cancel(stream.run_id)
    assert all(call.wait_closed() for call in upstream.calls)
    assert ending(stream.finish())["status"] == "cancelled"


def test_one_bad_source_starts_none(client, upstream):
    assert client.submit(sources=[source("chat"), source("nobody")]).is_client_error
    assert "name" in assert_refused(client.submit(sources=[source("chat"), source("chat")]), 400)
    assert not upstream.calls


def test_an_optional_source_with_too_large_an_event_fails_alone(client, upstream, gate):
    upstream.route("/chat", held(gate))
    upstream.route("/other", lambda call: call.send(b"data: " + b"x" * 17_000_000))
    stream = client.start(sources=[source("chat"), source("other", optional=True)])
    assert stream.until("error").json["code"] == "too_large"
    gate.set()
    assert_completed(stream.finish(), numbered_text(6))
