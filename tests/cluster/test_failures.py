"""What survives a deploy, a kill and a failure of Redis, as docs/operations.md tells it."""

import pytest

from tests.cluster.nodes import (
    ANN,
    NOTES,
    gated_chat,
    gated_task,
    second_step,
    settings,
    third_text,
)
from tests.store.servers import command
from tests.support import Gateway, RedisServer, events_of, numbered_text, text_of, wait_until


@pytest.fixture(scope="module")
def redis():
    with RedisServer() as server:
        yield server


@pytest.fixture(scope="module")
def nodes(redis, module_upstream):
    config = settings(redis, module_upstream, lease=3, drain=2)
    with Gateway(config) as first, Gateway(config) as second:
        yield first, second


@pytest.fixture
def victim(nodes):
    if nodes[0].process.returncode is not None:
        nodes[0].start()
    for node in nodes:
        wait_until(lambda node=node: node.client.get("/readyz").status_code == 200)
    return nodes[0]


@pytest.fixture
def here(victim):
    return victim.new_client(headers=ANN)


@pytest.fixture
def there(nodes):
    return nodes[1].new_client(headers=ANN)


def resume(client, stream):
    """The frames of a stream that has broken, and those that follow them."""
    frames = stream.finish()
    assert stream.aborted
    return frames + client.follow(stream.run_id, frames[-1].id).finish()


def ending(frames):
    (complete,) = events_of(frames, "complete")
    return complete["status"], complete.get("reason")


def steps(frames):
    return [event["completed"] for event in events_of(frames, "progress")]


def test_a_short_run_survives_a_redis_restart_that_loses_its_tail(redis, here, there, upstream):
    gate = gated_chat(upstream)
    with here.start("chat") as near, there.follow(near.run_id) as far:
        far.until(third_text)
        command(redis, "SAVE")
        gate.set()
        far.finish()
    redis.kill()
    wait_until(lambda: here.get("/readyz").status_code == 503)
    redis.start()
    frames = there.follow(near.run_id).finish()
    assert (text_of(frames), ending(frames)) == (numbered_text(6), ("completed", None))


def test_a_deploy_finishes_short_runs_hands_over_tasks_and_ends_the_rest(
    victim, here, there, upstream
):
    gated_chat(upstream)
    long = here.start("chat")
    long.until(third_text)
    chat_gate, task_gate = gated_chat(upstream), gated_task(upstream)
    short, task = here.start("chat"), there.follow(here.submit("task").json()["run_id"])
    short.until(third_text)
    task.until(second_step)
    victim.terminate()
    wait_until(lambda: here.get("/readyz").status_code == 503)
    assert here.submit("chat").status_code == 503
    chat_gate.set()
    assert ending(short.finish()) == ("completed", None)
    assert ending(long.finish()) == ("failed", "shutdown")
    assert victim.wait() == 0
    task_gate.set()
    frames = resume(there, task)
    assert (steps(frames), ending(frames)) == ([1, 2, 3], ("completed", None))
    assert not events_of(frames, "error") and not upstream.calls_to("*/cancel")
    assert there.follow(long.run_id).finish() == long.frames


def test_after_a_kill_tasks_are_adopted_and_the_rest_end_with_node_lost(
    victim, here, there, upstream
):
    gated_chat(upstream)
    gate = gated_task(upstream)
    chat, task, unwanted = (
        there.follow(here.submit(name).json()["run_id"]) for name in ("chat", "task", "task")
    )
    chat.until(third_text)
    task.until(second_step)
    unwanted.until(second_step)
    victim.kill()
    frames = resume(there, chat)
    assert (text_of(frames), ending(frames)) == (numbered_text(3), ("failed", "node_lost"))
    unwanted.finish()
    assert there.cancel(unwanted.run_id)["status"] == "cancelled"
    assert len(upstream.calls_to("*/cancel")) == 1
    gate.set()
    there.headers["Cookie"] = "session=newest"
    frames = resume(there, task)
    assert (steps(frames), ending(frames)) == ([1, 2, 3], ("completed", None))
    assert [event["data"] for event in events_of(frames, "custom")] == NOTES
    assert upstream.calls_to("*/stream")[-1].headers["Cookie"] == "session=newest"
    assert len(upstream.calls_to("/task")) == 2


def test_a_task_page_that_reloads_before_the_lease_has_lapsed_gets_the_result(
    victim, here, there, upstream
):
    gate = gated_task(upstream)
    with here.sse("POST", "/task", json={"job": "reloaded"}) as before:
        before.until(lambda frame: "step2" in frame.data)
    victim.kill()
    gate.set()
    frames = there.sse("GET", f"/task/runs/{before.run_id}/stream").finish()
    assert [frame.event for frame in frames] == ["note", "progress"] * 3 + ["result"]


def test_a_cursor_into_a_tail_that_was_lost_with_its_node_gets_store_lost(
    redis, victim, here, there, upstream
):
    gate = gated_chat(upstream)
    with here.start("chat", channel="lost") as stream:
        stream.until(third_text)
        command(redis, "SAVE")
        gate.set()
        stream.finish()
    run_id, cursors = stream.run_id, {}
    for format in ("native", "ai-sdk", "openai"):
        cursors[format] = [f.id for f in here.follow(run_id, format=format).finish() if f.id]
    with here.sse("GET", "/v1/channels/lost/events") as channel:
        in_channel = channel.until(lambda frame: frame.json.get("content") == "4 ").id
    victim.kill()
    redis.kill()
    redis.start()
    for format, shown in cursors.items():
        rest = there.follow(run_id, shown[-2], format=format).finish()
        assert "The store lost" in "".join(frame.data for frame in rest)
        assert not {frame.id for frame in rest} & set(shown)
        last = [frame.id for frame in rest if frame.id][-1]
        assert there.follow(run_id, last, format=format).response.status_code == 204
    for options in ({}, {"compact": "true"}):
        frames = there.follow(run_id, **options).finish()
        assert (text_of(frames), ending(frames)) == (numbered_text(3), ("failed", "store_lost"))
        assert frames[-2].id not in cursors["native"]
    with there.sse("GET", "/v1/channels/lost/events", params={"after": in_channel}) as channel:
        assert channel.until("complete").json["reason"] == "store_lost"
        assert text_of(channel.frames) == ""


def test_when_redis_loses_a_whole_run_its_upstream_is_stopped(redis, here, there, upstream):
    gated_task(upstream)
    with here.start("task") as stream:
        stream.until(second_step)
        command(redis, "FLUSHALL")
        assert ending(stream.finish()) == ("failed", "store_lost")
    upstream.wait_for_call("*/cancel")
    assert there.follow(stream.run_id).response.status_code == 410
