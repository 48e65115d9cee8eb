"""The codec, and what a scripted server can do that a real one will not do on demand."""

import itertools
import json
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway import events as ev
from gateway import sse
from gateway.protocols import translate
from gateway.protocols.langgraph.decoder import LangGraphDecoder
from gateway.protocols.langgraph.frames import LangGraphEncoder
from gateway.protocols.langgraph.requests import modes_in_query
from gateway.protocols.langgraph.seam import Gap, Seam
from tests.langgraph.helpers import ask, config, join, names, said, start
from tests.support import Gateway, events_of, text_of

KEY = "key-0123456789abcdef"
RUN = "/threads/t/runs/r"
METADATA = ("metadata", {"run_id": "r", "attempt": 1})
END = ("end", {"status": "success"})


def token(content="", id="m", **fields):
    return "messages", [{"type": "AIMessageChunk", "id": id, "content": content, **fields}, {}]


def decode(*frames, **options):
    decoder, out = LangGraphDecoder(**options), []
    for name, data in frames:
        decoder.feed(sse.Frame(json.dumps(data).encode(), name), out)
    complete = decoder.finish(True, out)
    return [*out, complete]


@settings(max_examples=300)
@given(st.lists(st.tuples(st.booleans(), st.sampled_from([b"a", b"b"])), max_size=25), st.data())
def test_a_seam_is_exact_whatever_the_ids_the_cuts_and_the_repeats(plan, data):
    """The server shares ids, repeats what it publishes during a join, or replays everything."""
    ids = itertools.accumulate(int(new_id) for new_id, _ in plan)
    run = [sse.Frame(text, id=f"{id:03}") for id, (_, text) in zip(ids, plan, strict=True)]
    seam, taken, published = Seam(), [], 0
    stream, cuts = run, data.draw(st.integers(0, 5))
    for attempt in range(50):
        if attempt < cuts:
            stream = stream[: data.draw(st.integers(0, len(stream)))]
        taken += [frame for frame in stream if seam.take(frame)]
        if attempt >= cuts and seam.whole:
            break
        latest = max((frame.id for frame in stream), default="")
        published = max(published, sum(frame.id <= latest for frame in run))
        queued_from = data.draw(st.integers(published, len(run)))
        replayed_to = data.draw(st.integers(queued_from, len(run)))
        after = data.draw(st.sampled_from([seam.join(), "-1"]))
        stream = [frame for frame in run[:replayed_to] if frame.id > after] + run[queued_from:]

    assert taken == run


@pytest.mark.parametrize("frame", [sse.Frame(b"c", id="3"), sse.Frame(b"other", id="2")])
def test_a_join_that_does_not_overlap_is_a_gap(frame):
    seam = Seam()
    assert seam.take(sse.Frame(b"a", id="1")) and seam.take(sse.Frame(b"b", id="2"))
    assert seam.join() == "1"
    with pytest.raises(Gap):
        seam.take(frame)


def test_content_blocks_are_read_and_unknown_ones_kept():
    image = {"type": "image", "url": "u"}
    blocks = [
        {"type": "thinking", "thinking": "a"},
        {"type": "reasoning", "summary": [{"text": "b"}]},
        {"type": "text", "text": "c"},
        {"type": "input_json_delta", "partial_json": "{"},
        image,
    ]
    assert decode(token(blocks), END)[:-1] == [
        ev.Thinking("a"),
        ev.Thinking("b"),
        ev.Text("c"),
        ev.Custom("content", image),
    ]


def test_the_calls_of_parallel_nodes_stay_apart():
    def piece(message, **call):
        return token(id=message, tool_call_chunks=[{"index": 0, **call}])

    frames = [piece("m", id="a", name="f"), piece("n", id="b", name="g")]
    frames += [piece("m", args="1"), piece("n", args="2"), piece("m", id="c", name="h", args="3")]

    assert [event for event in decode(*frames, END) if type(event) is ev.ToolArgs] == [
        ev.ToolArgs("a", "1"),
        ev.ToolArgs("b", "2"),
        ev.ToolArgs("c", "3"),
    ]


def test_a_whole_message_is_told_unless_it_was_streamed():
    call = {"id": "c", "name": "f", "args": {"x": 1}}
    streamed = ("messages", [{"type": "ai", "id": "m", "content": "once"}, {}])
    made = ("messages", [{"type": "ai", "id": "n", "content": "!", "tool_calls": [call]}, {}])

    assert decode(token("once"), streamed, made, END)[:-1] == [
        ev.Text("once"),
        ev.Text("!"),
        ev.ToolStart("c", "f"),
        ev.ToolArgs("c", '{"x":1}'),
    ]


def test_progress_counts_each_listed_top_level_node_once():
    frames = [("updates", {node: None}) for node in ("a", "other", "a", "b")]
    frames += [("updates|sub:1", {"c": None}), ("values", {"n": 1}), ("values|sub:1", {"n": 2})]

    assert decode(*frames, END, nodes=["a", "b", "c"], keep_updates=False) == [
        ev.Progress("a", 1, 3),
        ev.Progress("a", 1, 3),
        ev.Progress("b", 2, 3),
        ev.Result({"n": 1}),
        ev.Complete("completed"),
    ]


def test_a_run_that_starts_over_within_a_message_is_not_told_twice():
    frames = [METADATA, token("a"), METADATA, token("a", id="n"), END]
    with pytest.raises(Gap):
        decode(*frames)
    assert decode(*frames, rewinds=True)[-1] == ev.Complete("completed")


def test_encoded_events_decode_to_themselves():
    events = [
        ev.Thinking("hm"),
        ev.ToolStart("c", "f"),
        ev.ToolArgs("c", "{}"),
        ev.ToolEnd("c", "f", "done"),
        ev.Text("a\nb"),
        ev.Custom("custom", {"x": 1}),
        ev.Progress("n", 1, 1),
        ev.Result({"y": 2}),
        ev.Complete("completed"),
    ]
    encoder, out = LangGraphEncoder(), []
    for event in [ev.Meta("r", "t", "now"), *events]:
        encoder.encode(event, out)
    frames = [(f.event, json.loads(f.data)) for f in sse.Parser().feed(b"".join(out))]

    assert decode(*frames, nodes=["n"], keep_updates=False) == events


def test_a_joins_modes_are_read_in_every_form_that_the_sdks_send():
    assert modes_in_query([""]) == []
    assert modes_in_query(["values", "custom"]) == modes_in_query(['["values", "custom"]'])


def test_a_conversation_becomes_a_run():
    said = [("system", "Be brief."), ("user", "a"), ("assistant", "b"), ("user", "c")]
    messages = [{"id": text, "role": role, "content": text} for role, text in said]
    body = {"threadId": "t", "runId": "r", "messages": messages, "state": {"n": 1}}

    assert translate("ag-ui", "langgraph", body | {"forwardedProps": {"tone": "dry"}}) == {
        "conversation": "t",
        "config": {"configurable": {"tone": "dry"}},
        "input": {"n": 1},
        "history": [messages[0] | {"id": "system-0"}, *messages[1:]],
    }
    answer = [{"interruptId": "i", "status": "resolved", "payload": "yes"}]
    resumed = translate("ag-ui", "langgraph", body | {"resume": answer})
    assert resumed == {"conversation": "t", "command": {"resume": {"i": "yes"}}}
    assert len(translate("openai", "langgraph", {"messages": messages})["input"]["messages"]) == 4


@pytest.fixture(scope="module")
def gateway(module_upstream):
    options = {"stream_modes": ["values", "messages-tuple"], "headers": {"X-Api-Key": KEY}}
    with Gateway(config({"lg": module_upstream.url}, **options)) as gateway:
        yield gateway


class Scripted:
    """The thread `t` and its run `r`, whose frames have their positions as ids."""

    def __init__(self, upstream):
        self.status, self.frames, self.kept_from = "running", [], 0
        self.upstream = upstream
        upstream.route("/threads/t", lambda call: call.respond({"thread_id": "t"}))
        upstream.route("/threads/t/runs", lambda call: call.respond([]))
        upstream.route(RUN, lambda call: call.respond({"run_id": "r", "status": self.status}))
        upstream.route(f"{RUN}/cancel", lambda call: call.respond({}))
        upstream.route(f"{RUN}/stream", self._join)

    def on_start(self, handler):
        self.upstream.route("/threads/t/runs/stream", handler)

    def send(self, call, end=None):
        call.start(headers={"Content-Location": RUN})
        for number, (name, data) in enumerate(self.frames[:end]):
            call.event(data, name, number)

    def _join(self, call):
        call.start()
        first = max(int(call.headers["last-event-id"]) + 1, self.kept_from)
        for number, (name, data) in enumerate(self.frames[first:], first):
            call.event(data, name, number)


@pytest.fixture
def scripted(upstream, gateway):
    yield Scripted(upstream)
    gateway.client.delete("/lg/threads/t")


def test_a_cut_that_looks_like_a_proper_close_loses_no_token(gateway, scripted):
    scripted.frames, scripted.status = [METADATA, *map(token, "abc")], "success"
    scripted.on_start(lambda call: scripted.send(call, 2))
    frames = start(gateway.client, "lg", "t", ask()).finish()

    assert (said(frames), frames[-1].json) == ("abc", {"status": "success"})


@pytest.mark.parametrize(("status", "kept_from"), [("running", 3), ("success", 9)])
def test_missed_events_that_are_gone_fail_the_run(gateway, scripted, upstream, status, kept_from):
    scripted.frames = [METADATA, *map(token, "abc")]
    scripted.status, scripted.kept_from = status, kept_from
    scripted.on_start(lambda call: (scripted.send(call, 2), call.close()))
    frames = gateway.client.start("lg", ask(thread_id="t")).finish()

    assert (text_of(frames), events_of(frames)[-1]["reason"]) == ("a", "upstream_truncated")
    assert len(upstream.calls_to(f"{RUN}/cancel")) == (status == "running")
    assert len(upstream.calls_to("/threads/t/runs/stream")) == 1


@pytest.mark.parametrize(("cut", "status"), [(False, "completed"), (True, "failed")])
def test_a_server_without_ids_is_believed_only_after_a_proper_close(gateway, scripted, cut, status):
    def run(call):  # nor does it send a Location
        for name, data in (METADATA, token("a")):
            call.event(data, name)
        if cut:
            call.close()

    scripted.status = "success"
    scripted.on_start(run)
    frames = gateway.client.start("lg", ask(thread_id="t")).finish()

    assert (text_of(frames), events_of(frames)[-1]["status"]) == ("a", status)


def test_a_native_run_can_be_read_in_the_langgraph_format(gateway, scripted):
    scripted.frames = [METADATA, token("a"), ("error", {"error": "E", "message": "broke"})]
    scripted.on_start(scripted.send)
    run_id = gateway.client.submit("lg", ask(thread_id="t")).json()["run_id"]
    frames = gateway.client.follow(run_id, format="langgraph").finish()

    assert (said(frames), names(frames)[-2:]) == ("a", ["error", "end"])
    assert frames[-2].json == {"error": "upstream_error", "message": "The graph failed: broke"}


def test_a_stream_that_stays_open_after_its_run_is_ended_by_the_status(gateway, scripted):
    scripted.frames, scripted.status = [METADATA, token("a")], "timeout"
    scripted.on_start(lambda call: (scripted.send(call), call.stall()))
    frames = start(gateway.client, "lg", "t", ask()).finish()

    assert names(frames) == ["metadata", "messages", "error", "end"]
    assert "timeout" in frames[2].json["message"]


def test_a_stop_before_the_start_is_answered_still_reaches_the_run(gateway, scripted, upstream):
    gate = threading.Event()
    scripted.on_start(lambda call: (call.wait(gate), scripted.send(call), call.stall()))
    run_id = gateway.client.submit("lg", ask(thread_id="t")).json()["run_id"]
    upstream.wait_for_call("/threads/t/runs/stream")
    threading.Timer(0.2, gate.set).start()

    assert gateway.client.cancel(run_id)["status"] == "cancelled"
    assert len(upstream.calls_to(f"{RUN}/cancel")) == 1


def test_the_run_passes_unchanged_but_for_modes_and_what_keeps_it_alive(
    gateway, scripted, upstream
):
    scripted.frames = [METADATA, token("a"), ("values", {}), END]
    scripted.on_start(scripted.send)
    run = ask(stream_mode=["tools", "values"], on_disconnect="cancel", durability="sync")
    gateway.client.post("/lg/threads/t/runs/stream?x=1", json=run)

    call = upstream.wait_for_call("/threads/t/runs/stream")
    changed = {"stream_mode": ["values"], "on_disconnect": "continue", "stream_resumable": True}
    assert (call.json, call.query) == (run | changed, {"x": "1"})
    joined = join(gateway.client, "lg", RUN, stream_mode=["tools", "messages-tuple"]).finish()
    assert names(joined) == ["metadata", "messages", "end"]


def test_pass_through_is_unbuffered_hides_a_split_key_and_shows_a_break(gateway, upstream):
    gates = [threading.Event(), threading.Event()]

    @upstream.route("/threads/t/stream/events")
    def events(call):
        call.send(f"data: 1\n\ndata: {KEY[:9]}".encode())
        call.wait(gates[0])
        call.send(f"{KEY[9:]}\n\n".encode())
        call.wait(gates[1])
        call.close()

    stream = gateway.client.sse("POST", "/lg/threads/t/stream/events", json={})
    for gate, data in zip(gates, ("1", "[redacted]"), strict=True):
        assert next(stream).data == data
        gate.set()
    stream.finish()
    assert stream.aborted


def test_leaving_a_passed_stream_closes_it_upstream(gateway, upstream):
    upstream.route("/threads/t/stream", lambda call: (call.event("1"), call.stall()))
    with gateway.client.sse("GET", "/lg/threads/t/stream") as stream:
        next(stream)

    assert upstream.wait_for_call().wait_closed()


def test_large_states_are_kept_once_natively(gateway, scripted):
    state = {"messages": [{"type": "ai", "content": "word " * 200}] * 1000}
    scripted.frames = [METADATA, *[("values", state)] * 10, END]
    scripted.on_start(scripted.send)
    stream = gateway.client.start("lg", ask(thread_id="t", stream_mode="values"))

    assert events_of(stream.finish(), "result") == [{"type": "result", "result": state}]
    assert len(stream.raw) < 1.1 * len(json.dumps(state))
