"""The whole kind of each slip that OpenAI-compatible servers are known for."""

import json

import pytest

from gateway import events as ev
from gateway.protocols import DIALECTS
from tests.protocols.backends import DONE, chunk, frame
from tests.protocols.harness import read, read_at_any_split

A, STOP = chunk({"content": "a"}), chunk(finish="stop")


def answer(*frames):
    return read_at_any_split("openai", frames)


def call(index=None, id=None, name=None, arguments=None):
    function = {"name": name, "arguments": arguments}
    return chunk({"tool_calls": [{"index": index, "id": id, "function": function}]})


@pytest.mark.parametrize(
    "noise",
    [
        *(frame({"choices": value}) for value in ([], [{}], [{"delta": None}], [{"index": None}])),
        frame({"object": "chat.completion.chunk", "choices": None}),
        frame({"choices": [{"index": "0", "delta": {"content": None}, "finish_reason": ""}]}),
        b'data: {"choices":[{"delta":{},"logprobs":-Infinity}],"usage":{"prompt_tokens":NaN}}\n\n',
        chunk({"tool_calls": None, "function_call": None, "role": "assistant"}, error=None),
        chunk({"tool_calls": [None, {}], "content": []}, error={}, usage={}),
        *(frame({}), frame(""), frame(" "), frame("now", "ping"), frame({"type": "ping"})),
        b": comment\n\nretry: 5\n\nid: 1\n\n\n\n",
    ],
)
def test_a_frame_that_says_nothing_changes_nothing(noise):
    assert answer(noise, A, noise, STOP, noise, DONE) == answer(A, STOP, DONE)
    assert answer(A, noise).reason == "upstream_truncated"


@pytest.mark.parametrize(
    "error",
    [
        frame({"error": "busy"}),
        frame({"error": {"message": "busy"}, "choices": []}),
        frame({"object": "error", "message": "busy"}),
        frame({"type": "error", "message": "busy"}),
        frame({"choices": [{"error": {"message": "busy"}, "finish_reason": "error"}]}),
        frame({"message": "busy"}, "error"),
        frame("busy", "error"),
        b'error: {"message":"busy"}\n\n',
    ],
)
@pytest.mark.parametrize("before", [b"", STOP])
def test_an_error_in_any_shape_fails_the_run_and_keeps_the_text(error, before):
    outcome = answer(A, before, error, DONE)
    assert (outcome.status, outcome.reason, outcome.text) == ("failed", "upstream_error", "a")
    assert outcome.message.endswith(": busy")


@pytest.mark.parametrize("garbage", ["<html>", "[1]", '{"choices": 5}', '{"choices":[', "[" * 9999])
def test_garbage_fails_the_run(garbage):
    outcome = read("openai", [A, frame(garbage), DONE])
    assert (outcome.reason, outcome.text) == ("upstream_error", "a")


@pytest.mark.parametrize(
    "end", [b"data: [DONE]", b"data:[DONE]\n", b"data: [DONE] \r\r", STOP[:-2]]
)
def test_the_end_marker_counts_however_its_line_ends(end):
    assert answer(b"\xef\xbb\xbf", A, end).status == "completed"


@pytest.mark.parametrize(
    ("word", "reason"),
    [("STOP", "stop"), ("eos_token", "stop"), ("max_tokens", "length"), ("new", "new")],
)
def test_finish_reasons_are_normalised(word, reason):
    assert answer(A, chunk(finish=word)).reason == reason


TWO_CALLS = {
    "interleaved": [(0, "a", "f"), (1, "b", "g", "{"), (0, None, None, "{}"), (1, None, None, "}")],
    "one index": [(0, "a", "f", "{"), (0, "", "", "}"), (0, "b", "g", "{"), (0, "", "", "}")],
    "no index": [(None, "a", "f", "{"), (None, None, None, "}"), (None, "b", "g", "{}")],
    "by id alone": [(0, "a", "f", "{"), (0, "b", "g", "{"), (0, "a", "", "}"), (0, "b", "", "}")],
    "all repeated": [(3, "a", "f", "{"), (3, "a", "f", "}"), (-1, "b", "g", {})],
    "an id per fragment": [(0, "a", "f", "{"), (0, "x", None, "}"), (1, "b", "g", "{}")],
    "the name comes late": [(0, "a", None, "{"), (0, None, "f", "}"), (1, "b", "g", "{}")],
    "an index per fragment": [(0, "a", "f", "{"), (1, "a", None, "}"), (2, "b", "g", "{}")],
}


@pytest.mark.parametrize("fragments", TWO_CALLS.values(), ids=TWO_CALLS)
def test_fragments_find_their_calls(fragments):
    outcome = answer(*(call(*fragment) for fragment in fragments), STOP)
    assert outcome.tools == [("a", "f", "{}"), ("b", "g", "{}")]
    assert outcome.events[-2:] == [ev.ToolEnd("a", "f"), ev.ToolEnd("b", "g")]
    assert outcome.reason == "tool_calls"


@pytest.mark.parametrize("ids", [(None, None), ("", ""), ("same", "same")])
def test_calls_without_distinct_ids_get_them(ids):
    outcome = answer(call(0, ids[0], "f", "{}"), call(1, ids[1], "f", '{"x":1}'), DONE)
    assert [tool[1:] for tool in outcome.tools] == [("f", "{}"), ("f", '{"x":1}')]
    assert len({tool[0] for tool in outcome.tools} - {""}) == 2


def test_whole_calls_without_id_or_index_stay_apart():
    outcome = answer(call(name="f", arguments="{}"), call(name="f", arguments='{"x":1}'), DONE)
    assert [tool[2] for tool in outcome.tools] == ["{}", '{"x":1}']


def test_a_call_cut_by_the_token_limit_does_not_end():
    outcome = answer(call(0, "a", "f", '{"x'), chunk(finish="length"))
    assert outcome.events == [ev.ToolStart("a", "f"), ev.ToolArgs("a", '{"x')]


@pytest.mark.parametrize(
    "delta",
    [
        {"reasoning": "t", "reasoning_content": "t", "content": "a"},
        {"thinking": "t", "content": [{"type": "text", "text": "a"}]},
        {"reasoning": "t", "reasoning_details": [{"text": "t"}], "content": ["a"]},
        {"reasoning_details": [{"summary": "t"}], "refusal": "a"},
        {"content": [{"type": "thinking", "thinking": "t"}, {"type": "output_text", "text": "a"}]},
    ],
)
def test_thinking_in_any_spelling_comes_once(delta):
    assert answer(chunk(delta), DONE).events == [ev.Thinking("t"), ev.Text("a")]


def test_split_surrogates_are_joined_in_every_kind_of_delta():
    halves = [{"content": half, "reasoning": half} for half in ("\ud83c", "\udf31")]
    outcome = answer(
        *map(chunk, halves), call(0, "a", "f", "\ud83c"), call(0, "", "", "\udf31"), DONE
    )
    assert outcome.text == outcome.thinking == outcome.tools[0][2] == "🌱"


def test_what_has_no_word_is_kept_as_custom():
    other = frame({"choices": [{"index": 1, "delta": {"content": "b"}}]})
    delta = {"audio": {"data": "x"}, "content": [{"type": "image_url", "image_url": "u"}]}
    outcome = answer(A, other, chunk(delta), frame({"step": 1}, "status"), DONE)
    assert outcome.text == "a"
    assert [name for name, _ in outcome.custom] == ["choice", "image_url", "audio", "status"]
    assert answer(other, STOP).reason == "upstream_truncated"


def test_citations_are_listed_once_and_their_events_grow_linearly():
    note = {"type": "url_citation", "url_citation": {"url": "u0", "title": "T"}}
    frames = [chunk(citations=["u0", f"u{n}"]) for n in range(2000)]
    outcome = read("openai", [chunk({"annotations": [note]}), *frames, DONE])
    assert outcome.sources[0] == {"title": "T", "url": "u0"}
    assert len(outcome.sources) == 2000
    assert sum(len(event.content) for event in outcome.events) < 3 * len(outcome.events[-1].content)


def test_an_answer_that_is_not_streamed_is_read_too():
    calls = [{"id": id, "function": {"name": "f", "arguments": "{}"}} for id in "ab"]
    choice = {"message": {"content": "a", "tool_calls": calls}, "finish_reason": "tool_calls"}
    body = {"choices": [choice], "usage": {"prompt_tokens": 2, "completion_tokens": 1}}
    outcome = read_at_any_split("openai", json.dumps(body).encode(), document=True)
    assert (outcome.text, outcome.usage, len(outcome.tools)) == ("a", [2, 1], 2)
    assert read("openai", b'{"error": "busy"}', document=True).message.endswith(": busy")


def test_the_request_streams_and_asks_for_usage_unless_told_otherwise():
    start = DIALECTS["openai"].call
    asked = start("http://h/v1/?api-version=1", None, {"stream": False})
    assert asked.url == "http://h/v1/chat/completions?api-version=1"
    assert asked.json == {"stream": True, "stream_options": {"include_usage": True}}
    assert start(asked.url, None, {}).url == asked.url
    assert start("http://h", None, {"stream_options": {}}).json == {"stream": True}


@pytest.mark.parametrize("reason", ["abort", "insufficient_system_resource", "network_error"])
def test_an_answer_that_the_server_gave_up_on_is_no_success(reason):
    outcome = read("openai", [A, chunk(finish=reason), DONE], relay=True)
    assert (outcome.status, outcome.reason, outcome.text) == ("failed", "upstream_error", "a")
    assert reason in outcome.relayed[-1].json["error"]["message"]
