"""Task upstreams: both forms of answer, re-joining and cancelling."""

import pytest

from tests.e2e.scripts import assert_completed, assert_failed, ending
from tests.support import events_of

RESULT = {"report": "done"}
ATTACH = "/task/runs/r1/stream"


@pytest.fixture(scope="module")
def settings(module_upstream):
    url = f"{module_upstream.url}/task"
    urls = {
        "attach_url": f"{url}/runs/{{run_id}}/stream?thread_id={{thread_id}}",
        "cancel_url": f"{url}/runs/{{run_id}}/cancel",
    }
    plain = {"dialect": "task", "url": url}
    return {"upstreams": {"task": plain | urls, "plain": plain}}


def steps(call, first, last):
    for step in range(first, last + 1):
        call.event({"node": f"n{step}", "completed": step, "total": 5}, "progress")


def begin(call):
    call.event({"run_id": "r1", "thread_id": "t 1"}, "meta")
    steps(call, 1, 2)


def breaks(call):
    begin(call)
    call.close()


def assert_whole(frames):
    assert_completed(frames, "")
    assert [event["completed"] for event in events_of(frames, "progress")] == [1, 2, 3, 4, 5]
    assert [event["result"] for event in events_of(frames, "result")] == [RESULT]


def test_a_streamed_task_gives_progress_and_its_result(client, upstream):
    upstream.route("/task", lambda c: (begin(c), steps(c, 3, 5), c.event(RESULT, "result")))
    stream = client.start("task", {"topic": "tides"})
    assert_whole(stream.finish())
    state = client.status(stream.run_id)
    assert (state["result"], state["progress"]["node"]) == (RESULT, "n5")
    assert [call.json for call in upstream.calls] == [{"topic": "tides"}]


def test_a_json_answer_is_the_result(client, upstream):
    upstream.route("/task", lambda call: call.respond(RESULT))
    frames = client.start("task").finish()
    assert_completed(frames, "")
    assert [event["result"] for event in events_of(frames, "result")] == [RESULT]


def test_a_tasks_error_fails_the_run_without_a_re_join(client, upstream):
    upstream.route("/task", lambda c: (begin(c), c.event({"message": "no data"}, "error")))
    assert "no data" in assert_failed(client.start("task").finish(), "upstream_error")
    assert not upstream.calls_to(ATTACH)


def test_a_broken_connection_is_re_joined_and_nothing_is_repeated(client, upstream):
    attempts = iter(
        [
            lambda call: call.respond({"error": "restarting"}, 503),
            lambda call: (steps(call, 1, 3), call.close()),
            lambda call: (steps(call, 1, 5), call.event(RESULT, "result")),
        ]
    )
    upstream.route("/task", breaks)
    upstream.route(ATTACH, lambda call: next(attempts)(call))
    assert_whole(client.start("task").finish())
    assert len(upstream.calls_to("/task")) == 1
    assert upstream.calls[-1].query == {"thread_id": "t 1"}


def test_a_task_that_the_upstream_has_lost_is_gone(client, upstream):
    upstream.route("/task", breaks)
    upstream.route(ATTACH, lambda call: call.respond({}, 410))
    assert_failed(client.start("task").finish(), "upstream_gone")


def test_without_an_attach_url_a_broken_connection_fails_the_run(client, upstream):
    upstream.route("/task", breaks)
    assert_failed(client.start("plain").finish(), "upstream_truncated")
    assert len(upstream.calls) == 1


def test_a_stop_calls_the_cancel_url_with_the_upstreams_own_id(client, upstream):
    upstream.route("/task", lambda call: (begin(call), call.stall()))
    upstream.route("/task/runs/*/cancel", lambda call: call.respond({}))
    stream = client.start("task")
    stream.until("progress")
    client.cancel(stream.run_id)
    assert upstream.wait_for_call("/task/runs/r1/cancel").method == "POST"
    assert ending(stream.finish())["status"] == "cancelled"
