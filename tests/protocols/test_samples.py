"""Real input: parser cases, odd streams and providers' recordings, however the bytes arrive."""

import json
import re
from pathlib import Path

import pytest

from gateway import sse
from tests.protocols.harness import read, read_at_any_split, splits
from tests.support import shared_data

ODD = json.loads(Path(__file__).with_name("odd-streams.json").read_text(encoding="utf-8"))

DELTA = "choices.delta."
#: Dialect, where the text and the thinking are in a frame, usage, and how the run ends.
RECORDINGS = {
    "anthropic-redacted-thinking.sse": ("anthropic", "delta.text", None, [92, 189], "stop"),
    "azure-empty-choices.sse": ("openai", DELTA + "content", None, None, "stop"),
    "deepseek-chat.sse": ("openai", DELTA + "content", None, [11, 8], "stop"),
    "gemini-native-crlf.sse": ("gemini", "candidates.content.parts.text", None, [8, 27], "stop"),
    "gpustack-qwen3-no-done.sse": (
        *("openai", DELTA + "content", DELTA + "reasoning_content", [15, 171], "stop"),
    ),
    "groq-error-event.sse": ("openai", None, DELTA + "reasoning", None, "upstream_error"),
    "mistral-content-list.sse": (
        *("openai", f"{DELTA}content {DELTA}content.text", DELTA + "content.thinking.text"),
        *([31, 66], "stop"),
    ),
    "ollama-chat.ndjson": ("ollama", "message.content", None, [17, 50], "stop"),
    "openai-chat-tool-call.sse": ("openai", None, None, [53, 15], "tool_calls"),
    "openai-responses.sse": ("openai-responses", "delta", None, [15, 9], "stop"),
    "openrouter-error-in-200.sse": (
        "openai",
        None,
        DELTA + "reasoning",
        [43, 10],
        "upstream_error",
    ),
    "openrouter-reasoning.sse": (
        "openai",
        DELTA + "content",
        DELTA + "reasoning",
        [43, 36],
        "stop",
    ),
}
END_MARKER = re.compile(
    rb'"finish_?[rR]eason": ?"|"done":true|message_stop|response\.completed|^event: error'
)


def recorded(name):
    """The frames of a recording, each with its line ends."""
    body = shared_data(f"provider-streams/{name}").read_bytes()
    if name.endswith(".ndjson"):
        return body.splitlines(keepends=True)
    return re.findall(rb".+?(?:\r?\n\r?\n|\Z)", body, re.DOTALL)


def strings_at(value, path):
    if isinstance(value, list):
        return "".join(strings_at(item, path) for item in value)
    if not path:
        return value if isinstance(value, str) else ""
    return strings_at(value.get(path[0]), path[1:]) if isinstance(value, dict) else ""


def words_in(frames, paths):
    """What the frames hold at these paths, read without the gateway's code."""
    bodies = [json.loads(frame[frame.index(b"{") :]) for frame in frames if b"{" in frame]
    paths = (paths or "").split()
    words = "".join(strings_at(body, path.split(".")) for body in bodies for path in paths)
    assert words or not paths
    return words


@pytest.mark.parametrize("parser", [sse.Parser, sse.ErrorFieldParser])
def test_the_parser_gives_the_standards_events_at_any_split(parser):
    for case in json.loads(shared_data("sse-cases.json").read_text(encoding="utf-8")):
        for chunks in splits(bytes.fromhex(case["input_hex"])):
            reader = parser()
            frames = [frame for chunk in chunks for frame in reader.feed(chunk)]
            events = [[f.event, f.data.decode(errors="replace"), f.id] for f in frames]
            assert (events, reader.retry) == (case["events"], case["retry"]), case["name"]


@pytest.mark.parametrize("case", ODD, ids=[case["name"] for case in ODD])
def test_an_odd_stream_gives_the_right_result_at_any_split(case):
    outcome = read_at_any_split(case["dialect"], case["body"].encode())
    seen = vars(outcome) | {"error": outcome.reason, "tools": [*map(list, outcome.tools)]}
    assert {key: seen[key] for key in case["expect"]} == case["expect"]


def test_every_recording_has_its_expectations():
    files = shared_data("provider-streams").iterdir()
    assert {file.name for file in files if file.suffix in (".sse", ".ndjson")} == set(RECORDINGS)


@pytest.mark.parametrize("name", RECORDINGS)
def test_a_recording_gives_the_right_answer_at_any_split(name):
    dialect, text, thinking, usage, reason = RECORDINGS[name]
    frames = recorded(name)
    outcome = read_at_any_split(dialect, frames)
    assert outcome.text == words_in(frames, text)
    assert outcome.thinking == words_in(frames, thinking)
    assert (outcome.usage, outcome.reason) == (usage, reason)
    assert outcome.status == ("failed" if reason == "upstream_error" else "completed")
    calls = [("get_capital", '{"country":"UK"}')] if reason == "tool_calls" else []
    assert [tool[1:] for tool in outcome.tools] == calls


@pytest.mark.parametrize("name", RECORDINGS)
def test_a_recording_cut_before_its_end_marker_is_truncated(name):
    dialect, frames = RECORDINGS[name][0], recorded(name)
    end = next(at for at, frame in enumerate(frames) if END_MARKER.search(frame))
    whole = read(dialect, frames)
    for kept in range(end + 1):
        body = b"".join(frames[:kept])
        torn = [body + frames[kept][: len(frames[kept]) // 2]]
        for cut in [body, *([] if frames[kept].startswith(b"event: error") else torn)]:
            for terminated in (True, False):
                outcome = read(dialect, cut, terminated=terminated)
                assert (outcome.status, outcome.reason) == ("failed", "upstream_truncated"), kept
                assert whole.text.startswith(outcome.text)


def test_redacted_thinking_is_kept():
    outcome = read("anthropic", recorded("anthropic-redacted-thinking.sse"))
    assert {name for name, _ in outcome.custom} == {"redacted_thinking"}
