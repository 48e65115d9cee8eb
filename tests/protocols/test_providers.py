"""The dialects of models and agents: what they share, then what each has of its own."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway import events as ev
from gateway.errors import Refusal
from gateway.protocols import DIALECTS
from tests.protocols import backends
from tests.protocols.backends import DONE, MODELS, frame, named, script, typed
from tests.protocols.harness import read, read_at_any_split


@pytest.mark.parametrize("dialect", MODELS)
@pytest.mark.parametrize("call", [False, True])
def test_an_answer_reads_the_same_in_every_dialect(dialect, call):
    outcome = read_at_any_split(dialect, script(dialect, call).frames)
    assert (outcome.text, outcome.thinking) == (backends.TEXT, backends.THINKING)
    assert outcome.tools == [backends.CALL] * call
    assert outcome.usage == (None if dialect == "ai-sdk" else backends.USAGE)
    assert outcome.status == "completed"
    assert (outcome.reason or "stop") == ("tool_calls" if call else "stop")
    assert sum(isinstance(event, ev.ToolEnd) for event in outcome.events) == call
    assert [name for name, _ in outcome.custom if "signature" not in name] == []


@pytest.mark.parametrize("dialect", [*MODELS, "chat", "task"])
def test_an_error_in_mid_stream_names_its_cause(dialect):
    answer = script(dialect)
    outcome = read_at_any_split(dialect, [*answer.opening, answer.error])
    assert (outcome.status, outcome.reason) == ("failed", "upstream_error")
    assert outcome.message.endswith("overloaded")


@pytest.mark.parametrize("dialect", [*MODELS, "chat", "task"])
def test_a_stream_cut_at_any_byte_before_its_end_is_truncated(dialect):
    body = b"".join(frame for frame in script(dialect, True).frames if frame != DONE).rstrip()
    for cut in range(0, len(body), 3):
        assert read(dialect, body[:cut]).reason == "upstream_truncated", body[:cut]


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from _places(value[key])


JUNK = st.sampled_from(
    [None, True, -1, 1.5, 1 << 70, "", "x", "\ud83c", [], [None], [{}], {"a": []}]
)


@pytest.mark.parametrize("dialect", [*MODELS, "chat", "task", "sse"])
@settings(max_examples=100)
@given(data=st.data())
def test_a_value_of_the_wrong_type_never_crashes_a_decoder_or_spoils_the_log(dialect, data):
    frames = script(dialect, True).frames
    at = data.draw(st.integers(0, len(frames) - 1))
    head, brace, rest = frames[at].partition(b"{")
    if brace:
        body = json.loads(brace + rest)
        holder, key = data.draw(st.sampled_from(list(_places(body))))
        holder[key] = data.draw(JUNK)
        frames[at] = head + json.dumps(body).encode() + b"\n\n"
    assert read(dialect, frames).status in ("completed", "failed")


@pytest.mark.parametrize("dialect", ["anthropic", "openai-responses", "gemini", "ag-ui"])
def test_a_done_line_added_by_a_proxy_is_no_end_marker(dialect):
    assert read(dialect, [*script(dialect).opening, DONE]).reason == "upstream_truncated"


def test_anthropic_server_tools_citations_and_cached_tokens():
    cited = {"type": "web_search_result_location", "url": "u", "title": "T"}
    content = [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"q": 1}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": [{"url": "u"}]},
        {"type": "text", "text": "a", "citations": [cited]},
    ]
    usage = {"input_tokens": 1, "cache_read_input_tokens": 9, "output_tokens": 2}
    body = {"type": "message", "content": content, "stop_reason": "end_turn", "usage": usage}
    outcome = read("anthropic", json.dumps(body).encode(), document=True)
    assert (outcome.tools, outcome.results) == ([("s", "web_search", '{"q":1}')], [[{"url": "u"}]])
    assert (outcome.text, outcome.usage, outcome.reason) == ("a", [10, 2], "stop")
    streamed = named("content_block_delta", delta={"type": "citations_delta", "citation": cited})
    assert outcome.sources == read("anthropic", streamed).sources == [{"title": "T", "url": "u"}]


def test_responses_that_stop_early_say_why_and_unstreamed_items_count():
    note = {"type": "url_citation", "url": "u", "title": "T"}
    said = {"type": "message", "content": [{"text": "a", "annotations": [note]}]}
    items = [said, {"type": "web_search_call"}]
    end = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    frames = [named("response.output_item.done", item=item) for item in items]
    outcome = read("openai-responses", [*frames, named("response.incomplete", response=end)])
    assert (outcome.text, outcome.reason, outcome.sources[0]["url"]) == ("a", "length", "u")
    assert outcome.custom == [("web_search_call", items[1])]
    whole = json.dumps(end | {"output": items}).encode()
    assert read("openai-responses", whole, document=True) == outcome
    assert read("openai-responses", named("error", message="busy")).message.endswith(": busy")


def test_gemini_grounding_blocks_and_failed_calls():
    grounding = {"groundingChunks": [{"web": {"uri": "u", "title": "T"}}]}
    body = {"candidates": [{"groundingMetadata": grounding, "finishReason": "MAX_TOKENS"}]}
    outcome = read("gemini", frame(body))
    assert (outcome.sources, outcome.reason) == ([{"title": "T", "url": "u"}], "length")
    assert read("gemini", json.dumps([body]).encode(), document=True) == outcome
    blocked = frame({"promptFeedback": {"blockReason": "SAFETY"}})
    assert read("gemini", blocked).reason == "content_filter"
    malformed = frame({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]})
    assert read("gemini", malformed).reason == "upstream_error"


@pytest.mark.parametrize(
    ("url", "path"),
    [
        ("http://h", "/v1/models/a%2F..%3Fb:streamGenerateContent?alt=sse"),
        ("http://h/v1beta?key=k", "/v1beta/models/a%2F..%3Fb:streamGenerateContent?key=k&alt=sse"),
        ("http://h/x/m:generateContent?alt=sse", "/x/m:streamGenerateContent?alt=sse"),
    ],
)
def test_gemini_takes_a_base_url_or_an_endpoint_and_the_model_stays_one_segment(url, path):
    call = DIALECTS["gemini"].call(url, None, {"model": "models/a/..?b", "contents": []})
    assert (call.url, call.json) == (f"http://h{path}", {"contents": []})


def test_gemini_without_a_model_is_refused():
    with pytest.raises(Refusal, match="`model`"):
        DIALECTS["gemini"].call("http://h", None, {})


def test_ollama_generate_is_read_too():
    outcome = read("ollama", b'{"response":"a"}\n{"done":true,"done_reason":"length"}')
    assert (outcome.text, outcome.reason) == ("a", "length")


def test_ai_sdk_backends_run_tools_cite_and_write_after_the_finish():
    frames = [
        typed("tool-input-available", toolCallId="a", toolName="f", input={"x": 1}),
        typed("tool-output-available", toolCallId="a", output=1, preliminary=True),
        typed("tool-output-available", toolCallId="a", output=2),
        typed("source-url", sourceId="s", url="u"),
        typed("finish", finishReason="tool-calls"),
        typed("data-progress", data={"node": "n", "completed": 1, "total": 2}),
    ]
    outcome = read("ai-sdk", [*frames, DONE])
    assert (outcome.tools, outcome.results) == ([("a", "f", '{"x":1}')], [2])
    assert (outcome.reason, outcome.events[-1]) == ("stop", ev.Progress("n", 1, 2))
    assert outcome.sources == [{"title": "u", "url": "u"}]
    assert read("ai-sdk", [*frames, typed("start")]).reason == "upstream_truncated"
    assert read("ai-sdk", typed("abort")).status == "cancelled"
    asks = typed("tool-approval-request", toolCallId="a", approvalId="p")
    assert read("ai-sdk", [frames[0], asks, DONE]).status == "interrupted"


def test_ag_ui_chunks_results_state_and_outcomes():
    frames = [
        typed("TEXT_MESSAGE_CHUNK", delta="a"),
        typed("TOOL_CALL_CHUNK", toolCallId="a", toolCallName="f", delta="{"),
        typed("TOOL_CALL_CHUNK", delta="}"),
        typed("TOOL_CALL_RESULT", toolCallId="a", content="ok"),
        typed("STATE_SNAPSHOT", snapshot={}),
    ]
    outcome = read("ag-ui", [*frames, typed("RUN_FINISHED", result=3)])
    assert (outcome.text, outcome.tools, outcome.results) == ("a", [("a", "f", "{}")], ["ok"])
    assert (outcome.result, outcome.reason, outcome.custom[0][0]) == (3, None, "STATE_SNAPSHOT")
    for type, status in [("interrupt", "interrupted"), ("cancelled", "cancelled")]:
        assert read("ag-ui", typed("RUN_FINISHED", outcome={"type": type})).status == status
