"""Runs on real servers: as native events, through the route, and with things breaking."""

import contextlib
import re
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.auth.logins import AUTH, new_user
from tests.langgraph.cutter import Cutter
from tests.langgraph.helpers import (
    NODES,
    Script,
    ask,
    config,
    job,
    join,
    names,
    new_thread,
    place,
    said,
    start,
)
from tests.routes.clients import TaskPage
from tests.support import ROOT, Gateway, events_of, numbered_text, text_of, wait_until

TOKENS = ["messages-tuple"]


@pytest.fixture(scope="module")
def cutters(servers):
    with contextlib.ExitStack() as stack:
        yield {kind: stack.enter_context(Cutter(each.port)) for kind, each in servers.items()}


@pytest.fixture(scope="module")
def gateway(cutters):
    settings = config({kind: cutter.url for kind, cutter in cutters.items()})
    settings["upstreams"]["no-nodes"] = settings["upstreams"]["aegra-task"] | {"nodes": []}
    settings["routes"].append({"path": "/no-nodes", "protocol": "task", "upstream": "no-nodes"})
    with Gateway(settings) as gateway:
        yield gateway


@pytest.fixture
def client(gateway):
    return gateway.client


def test_a_chat_with_a_tool_becomes_native_events(client, server):
    events = events_of(client.start(server.kind, ask(graph="nested")).finish())

    call = {"toolCallId": "call-1"}
    assert events[1:] == [
        {"type": "thinking", "content": "Let me look."},
        {"type": "tool_start", **call, "toolName": "weather"},
        {"type": "tool_args", **call, "content": '{"city": '},
        {"type": "tool_args", **call, "content": '"Oslo"}'},
        {"type": "custom", "name": "custom", "data": {"looking_up": "Oslo"}},
        {"type": "tool_end", **call, "toolName": "weather", "result": "Snow in Oslo"},
        *({"type": "text", "content": f"{number} "} for number in range(5)),
        {"type": "usage", "input_tokens": 3, "output_tokens": 5},
        {"type": "complete", "status": "completed"},
    ]
    assert len(server.values(events[0]["thread_id"])["messages"]) == 4


def test_a_run_in_the_cumulative_mode_reads_the_same_natively(client, aegra):
    stream = start(client, "aegra", new_thread(), ask(stream_mode="messages"))
    assert "messages/partial" in names(stream.finish())

    run = client.status(stream.response.headers["x-run-id"])
    assert (run["text"], run["thinking"]) == (numbered_text(5), "Let me look.")
    assert [(t["args"], t["result"]) for t in run["tools"]] == [('{"city":"Oslo"}', "Snow in Oslo")]


def test_a_task_route_needs_no_backend_but_the_graph(client):
    frames = client.sse("POST", "/aegra-task", json={"topic": "tides"}).finish()

    assert names(frames) == ["meta", *["progress"] * 9, "result"]
    assert [frame.json for frame in frames[1:-1]] == [
        {"node": node, "completed": count, "total": 9} for count, node in enumerate(NODES, 1)
    ]
    assert frames[-1].json == {"topic": "tides", "steps": NODES}


def test_a_task_gets_the_last_state_though_no_nodes_are_listed(client):
    page = TaskPage(client, "/no-nodes").submit({}).read()

    assert (page.names, page.result) == (["meta", "result"], {"steps": NODES})


def test_a_chat_route_keeps_its_conversation_in_one_thread(client, aegra):
    query = {"conversationId": "1", "message": "hi"}
    turns = [client.sse("GET", "/aegra-chat/stream", params=query).finish() for _ in range(2)]

    assert [text_of(turn) for turn in turns] == [numbered_text(5)] * 2
    assert events_of(turns[1], "tool_start")[0]["toolCallId"] == "call-5"  # after five messages


def test_a_client_that_resends_its_history_does_not_double_the_thread(client, aegra):
    thread, messages = new_thread(), []
    for turn in "12":
        messages.append({"id": f"q{turn}", "role": "user", "content": "hi"})
        body = {"threadId": thread, "runId": new_thread(), "messages": messages}
        events = events_of(client.sse("POST", "/aegra-ag-ui", json=body).finish())
        answer = "".join(e["delta"] for e in events if e["type"] == "TEXT_MESSAGE_CONTENT")
        assert (answer, events[-1]["type"]) == (numbered_text(5), "RUN_FINISHED")
        messages.append({"id": f"a{turn}", "role": "assistant", "content": answer})

    kinds = [message["type"] for message in aegra.values(thread)["messages"]]
    assert kinds == ["human", "ai", "tool", "ai"] * 2


def test_an_interrupt_waits_for_a_person_and_is_resumed(client, server):
    first = events_of(client.start(server.kind, job({"steps": []}, "approval")).finish())
    assert [event["type"] for event in first] == ["meta", "custom", "complete"]
    assert (first[1]["name"], first[1]["data"]["value"]) == ("interrupt", {"question": "Go on?"})
    assert first[2]["status"] == "interrupted"

    answer = {"assistant_id": "approval", "command": {"resume": "yes"}}
    frames = start(client, server.kind, first[0]["thread_id"], answer).finish()
    assert [frame.json for frame in frames[-2:]] == [
        {"steps": ["n1", "yes", "n2"]},
        {"status": "success"},
    ]


def test_an_interrupt_is_told_though_no_chosen_mode_shows_it(client, server):
    run = job({"steps": []}, "approval", stream_mode="custom")
    stream = start(client, server.kind, new_thread(), run)

    assert stream.finish()[-1].json == {"status": "interrupted"}
    assert client.status(stream.response.headers["x-run-id"])["status"] == "interrupted"


def test_every_replay_of_a_failure_has_its_error(client, server):
    stream = start(client, server.kind, new_thread(), job({"steps": []}, "failure"))
    live = stream.finish()
    assert names(live)[-2:] == ["error", "end"]
    assert (live[-2].json["error"], live[-1].json) == ("ValueError", {"status": "error"})
    assert join(client, server.kind, place(stream)).finish() == live

    run_id = stream.response.headers["x-run-id"]
    assert client.status(run_id)["error"]["code"] == "upstream_error"
    client.delete(f"/v1/runs/{run_id}")  # so the next replay is the upstream's
    again = join(client, server.kind, place(stream)).finish()
    assert [(f.event, f.json) for f in again] == [(f.event, f.json) for f in live]


def test_a_refusal_keeps_its_status_and_body(client, server):
    thread, run = new_thread(), ask(graph="nothing")
    ours = client.post(f"/{server.kind}/threads/{thread}/runs/stream", json=run)
    theirs = server.client.post(f"/threads/{thread}/runs/stream", json=run)

    assert ours.is_client_error
    assert (ours.status_code, ours.json()) == (theirs.status_code, theirs.json())
    unknown = f"/{server.kind}/threads/{thread}/runs/{new_thread()}"
    assert client.get(f"{unknown}/stream").status_code == 404
    assert client.post(f"{unknown}/cancel").status_code == 404


def test_a_stop_reaches_the_graph_and_can_be_repeated(client, server, script):
    stream = start(client, server.kind, new_thread(), job(script.job(hold="n3")))
    script.wait_for("n2")
    cancel = f"/{server.kind}{place(stream)}/cancel"

    assert client.post(cancel).status_code == 200
    assert stream.finish()[-1].json == {"status": "interrupted"}
    script.wait_for("cancelled")
    wait_until(lambda: server.client.get(place(stream)).json()["status"] == "interrupted")
    assert client.post(cancel, params={"wait": 1}).status_code == 200
    assert client.status(stream.response.headers["x-run-id"])["status"] == "cancelled"


def test_a_stop_that_bypasses_the_gateway_is_not_a_success(client, server, script):
    stream = start(client, server.kind, new_thread(), job(script.job(hold="n3")))
    script.wait_for("n2")
    server.client.post(f"{place(stream)}/cancel").raise_for_status()

    run = client.wait_for_end(stream.response.headers["x-run-id"])
    assert (run["status"], run["reason"]) == ("cancelled", "upstream")
    stream.close()


def test_a_disconnect_stops_only_the_run_that_asked_for_that(client, aegra, script):
    kept = start(client, "aegra", new_thread(), job(script.job(hold="n3")))
    tied = start(client, "aegra", new_thread(), job(script.job(), on_disconnect="cancel"))
    kept.close()
    tied.close()

    script.wait_for("cancelled")
    assert client.wait_for_end(tied.response.headers["x-run-id"])["reason"] == "abandoned"
    script.release()
    assert join(client, "aegra", place(kept)).finish()[-2].json["steps"] == NODES


def test_a_stateless_run_can_be_joined_and_leaves_no_thread(client, aegra):
    stream = client.sse("POST", "/aegra/runs/stream", json=job({"steps": []}))
    frames = stream.finish()

    assert frames[-2].json == {"steps": NODES}
    assert join(client, "aegra", place(stream), frames[3].id).finish() == frames[4:]
    assert aegra.client.get(place(stream).partition("/runs")[0]).status_code == 404


def test_a_background_run_is_joined_from_its_start_until_it_is_deleted(client, server):
    thread = f"/{server.kind}/threads/{new_thread()}"
    run = ask(stream_mode=["messages-tuple", "values"], metadata={"title": "t"})
    run_id = client.post(f"{thread}/runs", json=run).json()["run_id"]
    path = f"{thread}/runs/{run_id}".removeprefix(f"/{server.kind}")
    frames = join(client, server.kind, path).finish()

    assert said(frames) == numbered_text(5)
    assert client.get(thread).json()["metadata"]["title"] == "t"
    values = join(client, server.kind, path, stream_mode='["values"]').finish()
    assert values == [frame for frame in frames if frame.event != "messages"]
    at_the_end = join(client, server.kind, path, frames[-1].id)
    assert (at_the_end.response.status_code, at_the_end.finish()) == (200, [])
    assert client.delete(thread).is_success
    assert client.get(f"/{server.kind}{path}/stream").status_code == 404


def test_1500_tokens_survive_15_cuts_on_each_leg(gateway, cutters, server, script):
    far = cutters[server.kind]
    far.arm(15, every=60_000)
    run = ask(script.chat(1500, pause=0.0005), stream_mode=TOKENS)
    with Cutter(gateway.port) as near:
        client = gateway.new_client()
        near.arm(15, every=70_000)
        client.base_url = near.url
        stream = start(client, server.kind, new_thread(), run)
        frames = list(stream.finish())
        while frames[-1].event != "end":
            frames += join(client, server.kind, place(stream), frames[-1].id).finish()

    assert (far.made, near.made) == (15, 15)
    assert said(frames) == numbered_text(1500)
    assert (names(frames).count("metadata"), frames[-1].json) == (1, {"status": "success"})
    assert gateway.client.status(stream.response.headers["x-run-id"])["text"] == said(frames)


def test_no_write_is_lost_on_a_busy_thread(client, server, script):
    thread, route = new_thread(), server.kind
    first = start(client, route, thread, job(script.job(hold="n5")))
    script.wait_for("n4")
    path, run = f"/{route}/threads/{thread}", job(script.job())
    refused = client.post(f"{path}/runs/stream", json=run | {"multitask_strategy": "reject"})
    assert refused.status_code == 409

    with ThreadPoolExecutor() as pool:
        queued = [pool.submit(client.post, f"{path}/runs/wait", json=run)]
        native = client.submit(route, run | {"thread_id": thread}).json()["run_id"]
        if route == "aegra":  # the other server keeps runs apart by itself
            command = {"id": 1, "method": "run.start", "params": run}
            queued.append(pool.submit(client.post, f"{path}/commands", json=command))
            queued.append(pool.submit(client.post, f"{path}/runs", json=run))
        script.release()
        assert all(answer.result().is_success for answer in queued)
    first.finish()
    client.wait_for_end(native)
    wait_until(lambda: {each["status"] for each in server.runs(thread)} == {"success"})

    assert server.values(thread)["steps"] == script.journal == NODES * (len(queued) + 2)


def test_the_strategy_interrupt_stops_the_run_in_the_way(client, aegra, script):
    thread = new_thread()
    first = start(client, "aegra", thread, job(script.job(hold="n3")))
    script.wait_for("n2")
    run = job({"script": "", "steps": []}, multitask_strategy="interrupt")
    undo = run | {"multitask_strategy": "rollback"}
    assert client.post(f"/aegra/threads/{thread}/runs/stream", json=undo).status_code == 409

    assert start(client, "aegra", thread, run).finish()[-2].json["steps"] == ["n1", "n2", *NODES]
    assert first.finish()[-1].json == {"status": "interrupted"}


def test_a_queued_run_that_is_stopped_never_starts(client, aegra, script):
    thread = new_thread()
    first = start(client, "aegra", thread, job(script.job(hold="n1")))
    queued = client.submit("aegra", job(script.job(), thread_id=thread)).json()["run_id"]

    assert client.cancel(queued).get("cancel_error") is None
    script.release()
    first.finish()
    assert len(aegra.runs(thread)) == 1


@pytest.mark.parametrize(
    ("kind", "store", "how"),
    [
        ("aegra", "tuned", "terminate"),
        ("dev", "ordinary", "kill"),
        ("aegra", "redis", "terminate"),
    ],
)
def test_a_restart_in_the_middle_of_the_graph_loses_nothing(servers, script, kind, store, how):
    settings = config({kind: servers[kind].url}) | {"server": {"drain": 0}}
    with Gateway(settings, store) as gateway:
        run = job(script.job(hold="n5"), stream_mode=["updates", "values"])
        stream = start(gateway.client, kind, thread := new_thread(), run)
        stream.until(lambda frame: "n4" in frame.json)
        getattr(gateway, how)()
        gateway.wait()
        before = stream.finish()
        assert stream.aborted
        gateway.start()

        resumed = join(gateway.client, kind, place(stream), before[-1].id)
        refreshed = join(gateway.client, kind, place(stream))
        script.release()
        frames = before + resumed.finish()

        assert [frame.data for frame in frames] == [frame.data for frame in refreshed.finish()]
        assert [node for f in frames if f.event == "updates" for node in f.json] == NODES
        assert (frames[-2].json["steps"], frames[-1].json) == (NODES, {"status": "success"})
        assert script.journal == NODES
        assert len(servers[kind].runs(thread)) == 1


def test_a_task_on_a_graph_is_adopted_after_a_restart_by_attach_or_cancel(server, script, tmp_path):
    (tmp_path / "other").mkdir()
    other, path = Script(tmp_path / "other"), f"/{server.kind}-task"
    with Gateway(
        config({server.kind: server.url}) | {"auth": AUTH, "server": {"drain": 0}}
    ) as gateway:
        user = new_user(gateway)
        kept, dropped = (
            TaskPage(user, path).submit(each.job(hold="n5")).read(steps=4)
            for each in (script, other)
        )
        gateway.terminate()
        assert (kept.read().error, dropped.read().error, gateway.wait()) == (None, None, 0)
        gateway.start()

        for thread_id in (new_thread(), "no-uuid", ".."):
            lost = TaskPage(user, path, {"run_id": "0" * 20, "thread_id": thread_id})
            assert lost.second_tab().status == 410
        assert dropped.cancel().json()["status"] == "cancelled"
        other.wait_for("cancelled")
        tabs = [kept.second_tab(), kept.second_tab()]
        script.release()
        for tab in tabs:
            assert (tab.read().steps, tab.result["steps"]) == ([*range(1, 10)], NODES)
        assert script.journal == NODES


def test_a_run_that_aegra_has_forgotten_ends_with_its_state_not_with_heartbeats(client, aegra):
    path = f"/threads/{new_thread()}/runs/stream"
    run = aegra.client.post(path, json=job({"steps": []})).headers["content-location"]
    aegra.restart()

    for cursor in ("-1", f"{'0' * 20}.5.langgraph"):
        assert [(frame.event, frame.json) for frame in join(client, "aegra", run, cursor)] == [
            ("gap", {"reason": "expired"}),
            ("values", {"steps": NODES}),
            ("end", {"status": "success"}),
        ]


def test_the_documented_configuration_serves_its_three_routes(aegra):
    page = (ROOT / "docs/routes/langgraph.md").read_text()
    text = re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1]
    settings = tomllib.loads(text.replace("http://127.0.0.1:2024", aegra.url))
    with Gateway(settings) as gateway:
        ann = gateway.new_client(headers={"X-User": "ann"})
        frames = start(ann, "api/langgraph", new_thread(), ask(stream_mode=TOKENS)).finish()
        task = ann.sse("POST", "/api/report", json={"topic": "tides"}).finish()
        chat = ann.sse("GET", "/api/chat/stream?conversationId=1&message=hi").finish()

    assert said(frames) == text_of(chat) == numbered_text(5)
    assert task[-1].json == {"topic": "tides", "steps": NODES}
