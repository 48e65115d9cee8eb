"""The dialects `chat`, `task` and `sse`, and what is relayed of the first two."""

import json

import pytest

from gateway import events as ev
from gateway.protocols import DIALECTS
from tests.protocols.backends import DONE, frame, script, typed
from tests.protocols.harness import read, read_at_any_split

A, OOPS = typed("text", content="a"), typed("error", content="oops")


def test_chat_events_keep_their_meaning_and_unknown_ones_are_kept():
    frames = [
        frame("t", "thinking"),
        typed("tool_start", toolCallId=1, toolName="f"),
        typed("tool_args", toolCallId=1, content={"x": 1}),
        typed("tool_end", toolName="g", result=[1]),
        typed("reference", content=[{"url": "u"}]),
        typed("text", content=""),
        typed("mood", level=3),
        DONE,
    ]
    assert read_at_any_split("chat", frames).events == [
        ev.Thinking("t"),
        ev.ToolStart("1", "f"),
        ev.ToolArgs("1", '{"x":1}'),
        ev.ToolEnd("g", "g", [1]),
        ev.Reference('[{"url":"u"}]'),
        ev.Custom("mood", {"type": "mood", "level": 3}),
    ]


@pytest.mark.parametrize(
    "separator", ["\u2028", "\u2029", "\x85", "\x0b", "\x0c", "\x1e", "\ufeff"]
)
def test_only_cr_and_lf_end_a_line(separator):
    text = frame(json.dumps({"type": "text", "content": f"a{separator}b"}, ensure_ascii=False))
    assert read_at_any_split("chat", [text, DONE]).text == f"a{separator}b"


@pytest.mark.parametrize(
    ("frames", "status", "reason"),
    [
        ([A, typed("complete")], "completed", None),
        ([A, typed("done")], "completed", None),
        ([OOPS, A, DONE], "completed", None),
        ([A, OOPS, DONE], "failed", "upstream_error"),
        ([A, OOPS, typed("recommend", content="[]"), DONE], "failed", "upstream_error"),
        ([OOPS, A], "failed", "upstream_truncated"),
        ([A, frame("<html>"), DONE], "failed", "upstream_error"),
        ([A, typed("complete", status="cancelled")], "cancelled", None),
    ],
)
def test_a_chat_succeeds_at_its_end_marker_unless_an_error_came_last(frames, status, reason):
    assert read_at_any_split("chat", frames).complete == ev.Complete(status, reason)


def test_a_task_reports_progress_keeps_other_frames_and_stops_at_its_result():
    step = frame({"node": "n", "completed": "1", "total": 9.0}, "progress")
    frames = [step, frame("note", "log"), frame({"n": 1}, "result"), frame("late", "error")]
    outcome = read_at_any_split("task", frames)
    assert outcome.events == [ev.Progress("n", 1, 9), ev.Custom("log", "note"), ev.Result({"n": 1})]
    assert outcome.status == "completed"


def test_a_task_answered_with_json_is_a_cache_hit():
    outcome = read_at_any_split("task", b'{\n"n": 1}', document=True, relay=True)
    assert outcome.events == [ev.Result({"n": 1}, cached=True)]
    assert [(f.event, f.json) for f in outcome.relayed] == [("result", {"n": 1})]


def test_sse_keeps_every_frame_and_succeeds_only_if_its_body_ends_properly():
    body = b'data: 1.10\n\nevent: error\ndata: {"a":\ndata: 1}\n\n'
    outcome = read_at_any_split("sse", body)
    assert outcome.custom == [("message", "1.10"), ("error", {"a": 1})]
    assert outcome.status == "completed"
    assert read("sse", body, terminated=False).reason == "upstream_truncated"
    assert read("sse", body + b"data: to").reason == "upstream_truncated"


def test_a_chat_input_is_a_query_or_a_body():
    start, input = DIALECTS["chat"].call, {"a": "x", "b": [1, True], "c": None}
    assert start("u", None, input).query == [("a", "x"), ("b", "1"), ("b", "true")]
    assert start("u", "POST", input).json == input


@pytest.mark.parametrize("dialect", ["chat", "task", "openai", "ai-sdk", "ag-ui"])
def test_a_relay_passes_payloads_unchanged_and_tells_of_a_failure_once(dialect):
    answer = script(dialect, True)
    sent = [frame for frame in answer.frames if frame != DONE and b"event: meta" not in frame]
    assert [frame.raw for frame in read(dialect, answer.frames, relay=True).relayed] == sent
    for ending, words in [(answer.error, "overloaded"), (answer.rest[0][:-9], "closed its stream")]:
        relayed = read(dialect, [*answer.opening, ending], relay=True).relayed
        assert sum(words in json.dumps(frame.json) for frame in relayed) == 1


def test_chat_frames_need_no_blank_lines():
    frames = [each[:-1] for each in (A, b": comment\n\n", A, A, DONE)]
    assert read_at_any_split("chat", frames).text == "aaa"


def test_a_chat_frame_of_several_lines_is_still_one():
    pretty = b'data: {"type": "text", "x": {}\ndata: , "content": "a"}\n\n'
    named = b'event: text\ndata: {"b":1}\ndata: {"b":2}\n\n'
    assert read_at_any_split("chat", [pretty, named, DONE]).text == 'a{"b":1}\n{"b":2}'


@pytest.mark.parametrize("word", ["ping", "keepalive", "Keep-Alive", "heartbeat"])
def test_a_chat_backends_sign_of_life_is_no_event(word):
    assert read("chat", [A, frame(word), A, DONE]).events == [ev.Text("a")] * 2
