"""A model that thought before a tool call gets that thinking back with the result."""

import pytest

from gateway.errors import Refusal
from gateway.protocols import DIALECTS, translate
from gateway.protocols.openai.completion import Completion
from tests.protocols.backends import SIGNATURE, THINKING, chunk, frame, named, script
from tests.protocols.harness import encode, read

ASKED = {"role": "user", "content": "hi"}
THOUGHT = {"type": "thinking", "thinking": THINKING, "signature": SIGNATURE}
ENABLED = {"thinking": {"type": "enabled", "budget_tokens": 1024}}


def history(dialect, frames):
    """What a client of the `openai` route holds once it has run the answer's calls."""
    outcome, completion = read(dialect, frames), Completion()
    completion.feed(b"".join(encode("openai", [*outcome.events, outcome.complete])))
    said = completion.finish()["choices"][0]["message"]
    results = [
        {"role": "tool", "tool_call_id": c["id"], "content": "ok"} for c in said["tool_calls"]
    ]
    return [ASKED, said, *results]


def sent(dialect, messages, **defaults):
    input = translate("openai", dialect, {"model": "m", "messages": messages})
    return DIALECTS[dialect].call("http://backend", None, defaults | input).json


def test_anthropic_gets_its_blocks_first_and_in_order():
    redacted = {"type": "redacted_thinking", "data": "x"}
    start, *rest = script("anthropic", call=True).frames
    frames = [start, named("content_block_start", index=9, content_block=redacted), *rest]
    blocks = sent("anthropic", history("anthropic", frames), **ENABLED)["messages"][1]["content"]
    assert blocks[:2] == [redacted, THOUGHT]
    assert [block["type"] for block in blocks[2:]] == ["text", "tool_use"]


def test_neither_a_later_turn_nor_another_provider_gets_them():
    messages = history("anthropic", script("anthropic", call=True).frames)
    later = [*messages, {"role": "assistant", "content": "Fine."}, ASKED]
    assert SIGNATURE not in str(sent("anthropic", later, **ENABLED))
    for dialect in ("gemini", "ollama", "ag-ui", "ai-sdk"):
        assert SIGNATURE not in str(sent(dialect, messages))


def test_a_lost_signature_is_refused_where_thinking_would_silently_stop():
    messages = history("anthropic", script("anthropic", call=True).frames)
    del messages[1]["tool_calls"][0]["extra_content"]
    assert len(sent("anthropic", messages)["messages"]) == 3
    with pytest.raises(Refusal, match="without its thinking"):
        sent("anthropic", messages, **ENABLED)


def test_gemini_gets_each_call_as_it_made_it():
    first, second = ({"functionCall": {"id": id, "name": "f", "args": {}}} for id in "ab")
    parts = [first | {"thoughtSignature": SIGNATURE}, second]
    answer = frame({"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}]})
    assert sent("gemini", history("gemini", answer))["contents"][1]["parts"] == parts


def test_a_chat_completions_endpoint_gets_its_extra_content_back():
    call = {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    call["extra_content"] = {"google": {"thought_signature": SIGNATURE}}
    messages = history("openai", chunk({"tool_calls": [call]}, "tool_calls"))
    body = {"messages": messages, "threadId": "t", "runId": "r"}
    signature = messages[1].pop("tool_calls")[0]["extra_content"]["runwire"]["signature"]
    messages[1]["toolCalls"] = [call | {"extra_content": None, "encryptedValue": signature}]
    messages[2]["toolCallId"] = "a"
    assert translate("ag-ui", "openai", body)["messages"][1]["tool_calls"] == [call]
