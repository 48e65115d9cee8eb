"""Any node serves any request."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cluster.nodes import ANN, gated_chat, gated_task, settings, third_text
from tests.store.servers import command
from tests.support import Gateway, RedisServer, events_of, numbered_text, text_of


@pytest.fixture(scope="module")
def redis():
    with RedisServer() as server:
        yield server


@pytest.fixture(scope="module")
def nodes(redis, module_upstream):
    config = settings(redis, module_upstream)
    with Gateway(config) as first, Gateway(config, "ordinary", admin=True) as second:
        yield first, second


@pytest.fixture
def clients(nodes):
    return [node.new_client(headers=ANN) for node in nodes]


def test_a_reader_resumes_on_another_node_in_every_format(clients, upstream):
    (here, there), gate = clients, gated_chat(upstream)
    with here.start("chat") as stream:
        stream.until(third_text)
    run_id = stream.run_id
    assert there.status(run_id)["text"] == numbered_text(3)
    with there.follow(run_id, stream.frames[-1].id) as rest:
        gate.set()
        assert stream.frames + rest.finish() == here.follow(run_id).finish()
    assert text_of(stream.frames + rest.frames) == numbered_text(6)
    for format in ("chat", "task", "ai-sdk", "ag-ui", "openai"):
        near, far = (client.follow(run_id, format=format).finish() for client in clients)
        assert near == far != []
    assert there.get(f"/v1/runs/{run_id}", headers={"X-User": "bob"}).status_code == 403
    assert there.delete(f"/v1/runs/{run_id}").status_code == 204
    assert here.get(f"/v1/runs/{run_id}/events").status_code == 410


def test_a_cancel_on_another_node_closes_the_upstream_promptly(clients, upstream):
    (here, there), delays = clients, []
    gated_chat(upstream)
    for number in range(1, 6):
        with here.start("chat") as stream:
            stream.until(third_text)
            began = time.monotonic()
            assert there.cancel(stream.run_id)["status"] == "cancelled"
            delays.append(upstream.wait_for_call("/chat", number).wait_closed() - began)
            assert events_of(stream.finish(), "complete")[0]["status"] == "cancelled"
    assert min(delays) < 0.1


def test_starts_with_one_key_on_both_nodes_at_once_make_one_run(clients, upstream):
    gated_chat(upstream)
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda client: client.submit("chat", key="once"), clients * 4)
        (run_id,) = {answer.json()["run_id"] for answer in answers}
    upstream.wait_for_call("/chat")
    assert len(upstream.calls) == 1
    assert clients[1].submit("chat", {"other": 1}, key="once").status_code == 409
    newer = clients[1].submit("chat", key="once", force=True).json()["run_id"]
    assert clients[0].status(run_id)["reason"] == "superseded"
    listed = clients[0].get("/v1/runs", params={"key": "once"}).json()["runs"]
    assert [run["run_id"] for run in listed] == [newer, run_id]
    clients[0].cancel(newer)


def test_a_channel_carries_runs_of_both_nodes_and_resumes_on_either(clients, upstream):
    (here, there), gate, url = clients, gated_chat(upstream), "/v1/channels/project/events"
    with here.sse("GET", url) as stream:
        run_ids = [client.submit("chat", channel="project").json()["run_id"] for client in clients]
        stream.until(third_text)
        stream.until(third_text)
    with there.sse("GET", url, headers={"Last-Event-ID": stream.frames[-1].id}) as rest:
        gate.set()
        rest.until("complete")
        rest.until("complete")
    for run_id in run_ids:
        own = [frame for frame in stream.frames + rest.frames if frame.json["run_id"] == run_id]
        assert text_of(own) == numbered_text(6)


def test_a_chat_message_replaces_and_a_stop_ends_a_run_on_another_node(clients, upstream):
    (here, there), asked = clients, {"conversationId": "talk", "message": "hi"}
    gated_chat(upstream)
    with here.sse("GET", "/chat/stream", params=asked) as first:
        first.until(third_text)
        with there.sse("GET", "/chat/stream", params=asked) as second:
            second.until(third_text)
            assert first.finish()[-1].data == "[DONE]"
            stopped = here.post("/chat/stop", params={"conversationId": "talk"}).json()["runs"]
            assert [run["status"] for run in stopped] == ["cancelled"]
            assert second.finish()[-1].data == "[DONE]"
    assert all(call.wait_closed() for call in upstream.calls)


def test_a_task_is_joined_and_then_cached_across_nodes(clients, upstream):
    (here, there), gate, body = clients, gated_task(upstream), {"topic": "tides"}
    with (
        here.sse("POST", "/task", json=body) as first,
        there.sse("POST", "/task", json=body) as too,
    ):
        assert next(first).json["run_id"] == next(too).json["run_id"]
        gate.set()
        assert first.finish() == too.finish()
    assert there.post("/task", json=body).json() == {"answer": 42}
    assert len(upstream.calls) == 1


def test_a_run_is_abandoned_only_when_no_node_has_a_reader(clients, upstream):
    (here, there), _ = clients, gated_chat(upstream)
    with here.start("watched") as starter, there.follow(starter.run_id) as far:
        starter.close()
        far.until(third_text)
        time.sleep(1.2)
        assert upstream.calls[0].closed_at is None
    upstream.calls[0].wait_closed()
    assert here.wait_for_end(starter.run_id)["reason"] == "abandoned"


def test_the_admin_lists_and_cancels_a_run_of_another_node(nodes, clients, upstream):
    gated_chat(upstream)
    with clients[0].start("chat") as stream:
        stream.until(third_text)
        runs = f"{nodes[1].admin_url}/v1/runs"
        listed = nodes[1].client.get(runs, params={"status": "running"}).json()["runs"]
        assert stream.run_id in [run["run_id"] for run in listed]
        nodes[1].client.post(f"{runs}/{stream.run_id}/cancel").raise_for_status()
        assert events_of(stream.finish(), "complete")[0]["status"] == "cancelled"


def test_no_credential_reaches_redis(redis, clients, upstream):
    gated_task(upstream).set()
    frames = clients[0].start("task", headers={"Cookie": "session=hunter2"}).finish()
    assert upstream.calls[0].headers["Cookie"] == "session=hunter2"
    command(redis, "CONFIG", "SET", "rdbcompression", "no")
    keys = command(redis, "KEYS", "*")
    stored = b"".join(key + (command(redis, "DUMP", key) or b"") for key in keys)
    assert frames[0].json["run_id"].encode() in stored
    assert b"hunter2" not in stored
