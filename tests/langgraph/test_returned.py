"""Messages that a node returns and that real servers do not stream: see WRITES in graphs.py."""

import pytest

from tests.langgraph.helpers import ask, config, join, new_thread
from tests.support import Gateway, events_of, text_of

FORMS = ["dict", "lone", "type", "tuple", "lone tuple", "object", "commands", "whole", "overwrite"]
FORMS += ["copy", "aside", "rewrite", "tools"]
PAST = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "hello world"}]


@pytest.fixture(scope="module")
def client(servers):
    with Gateway(config({kind: server.url for kind, server in servers.items()})) as gateway:
        yield gateway.client


def after_a_turn(form, graph, **run):
    messages = [*PAST, {"role": "user", "content": form}]
    return {"assistant_id": graph, "input": {"messages": messages}, **run}


def test_each_form_is_told_once_and_the_history_is_not(client, server):
    cases = [(form, graph) for form in FORMS for graph in ("returning", "returning_nested")]
    cases += [(f, g) for f in ("dict", "tuple", "whole", "copy") for g in ("plain", "plain_nested")]
    told = {}
    for case in cases:
        frames = client.start(server.kind, after_a_turn(*case)).finish()
        assert events_of(frames)[-1]["status"] == "completed", case
        assert not events_of(frames, "result")
        told[case] = text_of(frames)

    assert told == dict.fromkeys(cases, "hello world")


@pytest.mark.parametrize("graph", ["returning", "returning_nested"])
def test_only_what_a_node_adds_to_a_streamed_answer_follows_it(client, server, graph):
    frames = client.start(server.kind, after_a_turn("suffix", graph)).finish()
    assert text_of(frames) == "hello there, wide world"


@pytest.mark.parametrize("graph", ["returning", "returning_nested", "plain_nested"])
def test_tool_traffic_in_dicts_is_told_once(client, server, graph):
    events = events_of(client.start(server.kind, after_a_turn("tools", graph)).finish())

    assert events[1:-1] == [
        {"type": "tool_start", "toolCallId": "c", "toolName": "f"},
        {"type": "tool_args", "toolCallId": "c", "content": '{"x":1}'},
        {"type": "tool_end", "toolCallId": "c", "toolName": "f", "result": "done"},
        {"type": "text", "content": "hello world"},
    ]


@pytest.mark.parametrize("graph", ["returning", "returning_nested", "plain", "forked"])
def test_a_resumed_run_does_not_repeat_what_came_before_the_pause(client, server, graph):
    thread = new_thread()
    first = client.start(server.kind, ask("pause", graph, thread_id=thread)).finish()
    resume = {"assistant_id": graph, "thread_id": thread, "command": {"resume": "yes"}}
    second = client.start(server.kind, resume).finish()

    assert text_of(first) == "Wait. "
    assert text_of(second) == ("" if graph == "forked" else "hello world")
    assert events_of(second)[-1]["status"] == "completed"


def test_an_adopted_run_tells_the_same(client, server):
    thread = server.client.post("/threads", json={}).json()["thread_id"]
    modes = {"stream_mode": ["messages-tuple", "updates", "values"], "stream_subgraphs": True}
    run = after_a_turn("whole", "returning", stream_resumable=True, **modes)
    run_id = server.client.post(f"/threads/{thread}/runs", json=run).json()["run_id"]
    joined = join(client, server.kind, f"/threads/{thread}/runs/{run_id}")
    joined.finish()

    assert text_of(client.follow(joined.response.headers["x-run-id"]).finish()) == "hello world"
