"""The encoders, on any run of events. tests/sdks puts the real clients behind them."""

import json
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway import events as ev
from gateway.protocols.ag_ui.encoder import Reattachment
from gateway.protocols.ai_sdk import resuming
from gateway.protocols.ai_sdk.resuming import Rebuild
from gateway.protocols.openai.completion import Completion
from tests.protocols.backends import CALL, DONE, TEXT, THINKING, script
from tests.protocols.harness import encode, read
from tests.protocols.runs import ENDS, EVENTS
from tests.support import parse_sse

FORMATS = ["openai", "ai-sdk", "ag-ui"]


def read_back(format, frames):
    return read(format, frames + [DONE] * (format != "ag-ui"))


def with_ids(frames):
    return [b"id: %d\n%b" % pair for pair in enumerate(frames, 1)]


@pytest.mark.parametrize("format", FORMATS)
@given(st.lists(EVENTS), st.sampled_from(ENDS))
def test_a_format_keeps_the_words_and_never_turns_a_failure_into_a_success(format, events, end):
    events = [ev.Text("a"), *events]
    outcome = read_back(format, encode(format, [*events, end]))
    for words, kind in [(outcome.text, ev.Text), (outcome.thinking, ev.Thinking)]:
        assert words == "".join(event.content for event in events if type(event) is kind)
    if end.status != "interrupted":
        assert (outcome.status == "completed") == (end.status == "completed")


@pytest.mark.parametrize("format", ["ai-sdk", "ag-ui"])
@given(st.lists(EVENTS), st.sampled_from(ENDS), st.integers(0, 40))
def test_a_compacted_replay_and_the_rest_read_like_the_whole(format, events, end, cut):
    frames = with_ids(encode(format, [*events, end]))
    compactor = Rebuild({}) if format == "ai-sdk" else Reattachment([], {})
    for frame in frames[:cut]:
        compactor.feed(frame)
    short = parse_sse(compactor.finish())
    kept = [frame.raw for frame in short if frame.type != "MESSAGES_SNAPSHOT"]
    whole, resumed = read_back(format, frames), read_back(format, kept + frames[cut:])
    assert vars(resumed) | {"events": []} == vars(whole) | {"events": []}
    assert [frame.id for frame in short if frame.id][-1:] == [str(len(frames[:cut]))] * bool(cut)


def test_a_replay_merges_deltas_but_keeps_frames_small_enough_for_the_client():
    compactor = Reattachment([], {})
    compactor.feed(b"".join(with_ids(encode("ag-ui", [ev.Text("x" * 1000)] * 3000))))
    sizes = [len(f.json["delta"]) for f in parse_sse(compactor.finish()) if "delta" in f.json]
    assert (len(sizes), sum(sizes)) == (3, 3_000_000)


def test_an_openai_client_sees_only_the_calls_that_are_left_to_it():
    events = [ev.ToolStart("a", "f"), ev.ToolEnd("a", "f", "done"), ev.ToolEnd("b", "g")]
    for reason, calls in [("tool_calls", [("b", "g", "{}")]), (None, [])]:
        frames = encode("openai", [*events, ev.Complete("completed", reason)])
        assert read("openai", frames).tools == calls


@pytest.mark.parametrize("asked", [True, False])
def test_the_chunk_without_choices_comes_only_when_usage_was_asked_for(asked):
    frames = encode("openai", [ev.Usage(1, 2), ev.Complete("completed")], {"include_usage": asked})
    assert all(frame.json["choices"] for frame in parse_sse(b"".join(frames))) != asked


def completion_of(frames):
    completion = Completion()
    completion.feed(b"".join(frame.raw for frame in frames))
    return completion.finish()


def test_chunks_add_up_to_a_completion_and_a_relayed_document_comes_back_unchanged():
    whole = completion_of(read("openai", script("openai", True).frames, relay=True).relayed)
    call = {"id": CALL[0], "type": "function", "function": {"name": CALL[1], "arguments": CALL[2]}}
    said = {"role": "assistant", "reasoning_content": THINKING, "content": TEXT}
    assert whole["choices"] == [
        {"index": 0, "finish_reason": "tool_calls", "message": said | {"tool_calls": [call]}}
    ]
    whole["choices"].append({"index": 1, "message": {"content": None}, "logprobs": {"content": []}})
    relayed = read("openai", json.dumps(whole).encode(), document=True, relay=True).relayed
    assert completion_of(relayed) == whole


def test_a_paused_turn_is_no_whole_answer_to_an_openai_client():
    frames = encode("openai", [ev.Text("a"), ev.Complete("completed", "pause_turn")])
    assert read_back("openai", frames).reason == "length"


def test_a_frame_is_parsed_once_in_the_search_for_the_messages_id(monkeypatch):
    result = {"type": "tool-output-available", "output": [{"start": 0}] * 100}
    frames = b"".join(
        b"id: 1\ndata: %b\n\n" % json.dumps(body).encode()
        for body in ({"type": "start", "messageId": "m"}, result)
    )
    parse = Mock(wraps=resuming._body_at)
    monkeypatch.setattr(resuming, "_body_at", parse)
    assert (resuming.named_id(bytearray(frames)), parse.call_count) == ("m", 2)
