"""Histories as clients really hold them, and what a provider gets of each."""

import json

import pytest

from gateway import events as ev
from gateway.errors import Refusal
from gateway.protocols import DIALECTS, translate
from tests.protocols.harness import encode

MODELS = ["openai", "openai-responses", "anthropic", "gemini", "ollama"]
RUN, NEXT_RUN = "a" * 20, "b" * 20


def user(text):
    return {"role": "user", "content": text}


def model(text, *calls, id=None, arguments="{}"):
    """An assistant's message that both route `openai` and route `ag-ui` read."""
    made = [{"id": call, "function": {"name": "f", "arguments": arguments}} for call in calls]
    return {"id": id, "role": "assistant", "content": text, "tool_calls": made, "toolCalls": made}


def result(call, **fields):
    return {"role": "tool", "tool_call_id": call, "toolCallId": call, "content": call} | fields


def text(words):
    return {"type": "text", "text": words}


def used(call, **fields):
    part = {"type": "tool-f", "toolCallId": call, "input": {}, "output": call}
    return part | {"state": "output-available"} | fields


def answer(*parts):
    return {"role": "assistant", "parts": [STEP, *parts]}


STEP = {"type": "step-start"}


def sent(protocol, dialect, *messages):
    return translate(protocol, dialect, {"messages": [user("q"), *messages]})


def outline(protocol, *messages):
    """Each message after the question: its text, then the ids of its calls."""
    return [
        " ".join([each["content"], *(call["id"] for call in each.get("tool_calls", ()))])
        for each in sent(protocol, "openai", *messages)["messages"][1:]
    ]


@pytest.mark.parametrize("dialect", MODELS[1:])
def test_results_follow_their_calls_in_call_order(dialect):
    asks, more = model("", "a", "b"), user("more")
    expected = sent("openai", dialect, asks, result("a"), result("b"), more)
    assert sent("openai", dialect, asks, result("b"), result("a"), more) == expected
    assert sent("openai", dialect, asks, result("b"), more, result("a")) == expected


def test_gemini_gets_back_the_ids_that_it_gave_and_no_others():
    parts = [{"functionCall": {"name": "f"} | id} for id in ({"id": "own"}, {})]
    events = []
    DIALECTS["gemini"].decoder().read({"candidates": [{"content": {"parts": parts}}]}, events)
    ids = [event.tool_call_id for event in events if isinstance(event, ev.ToolStart)]
    _, calls, results = sent("openai", "gemini", model("", *ids), *map(result, ids))["contents"]
    assert [part["functionCall"].get("id") for part in calls["parts"]] == ["own", None]
    assert [part["functionResponse"].get("id") for part in results["parts"]] == ["own", None]


def test_ai_sdk_text_stays_in_its_step():
    step = [text("1"), used("a"), text("2"), used("b"), text("3")]
    assert outline("ai-sdk", answer(*step)) == ["123 a b", "a", "b"]
    assert outline("ai-sdk", answer(*step, STEP, text("4"))) == ["123 a b", "a", "b", "4"]
    served = used("s", providerExecuted=True)
    assert outline("ai-sdk", answer(served, *step)) == [" s", "s", "123 a b", "a", "b"]


def test_ag_ui_text_stays_in_its_turn():
    one, two = model("1", "a", id=f"{RUN}-1"), model("2", "b", id=f"{RUN}-2")
    three, later = model("3", id=f"{RUN}-3"), model("4", id=f"{NEXT_RUN}-1")
    a, b = result("a", id="mine"), result("b")
    assert outline("ag-ui", one, a, two, b, three) == ["123 a b", "a", "b"]
    assert outline("ag-ui", one, two, three, b, a, later) == ["123 a b", "a", "b", "4"]
    assert outline("ag-ui", one, a, later) == ["1 a", "a", "4"]
    assert outline("ag-ui", one, result("a", id=f"{RUN}-2"), three) == ["1 a", "a", "3"]
    assert outline("ag-ui", one | {"id": "m-1"}, a, three | {"id": "m-2"}) == ["1 a", "a", "3"]


@pytest.mark.parametrize(
    ("dialect", "flag"),
    [
        *((dialect, "") for dialect in ("openai", "openai-responses", "ollama")),
        ("anthropic", '"is_error": true'),
        ("gemini", '"response": {"error"'),
        ("ai-sdk", '"output-error"'),
        ("ag-ui", '"error": "Error'),
    ],
)
def test_a_tools_error_reaches_the_model(dialect, flag):
    histories = {
        "ag-ui": [model("", "a"), result("a", content="half", error="declined")],
        "ai-sdk": [answer(used("a", state="output-error", errorText="declined"))],
    }
    for protocol in histories.keys() - {dialect}:
        body = json.dumps(sent(protocol, dialect, *histories[protocol]))
        assert "Error: declined" in body
        assert flag in body
        assert ("half" in body) == (protocol == "ag-ui")


@pytest.mark.parametrize("dialect", MODELS)
def test_an_empty_message_is_refused_in_any_turn_and_then_left_behind(dialect):
    for rest in ([], [model("")], [{"role": "system", "content": "Be brief."}]):
        with pytest.raises(Refusal, match="no message"):
            sent("ag-ui", dialect, model("ok"), user(""), *rest)
    expected = sent("ag-ui", dialect, model("ok"), user("more"))
    assert sent("ag-ui", dialect, model("ok"), user(""), user("more")) == expected


def test_anthropic_gets_no_blank_text():
    history = [model("\n", "a"), result("a", content=" "), model(" "), user(" "), user(" b ")]
    _, calls, rest = sent("openai", "anthropic", *history)["messages"]
    assert [block["type"] for block in calls["content"]] == ["tool_use"]
    assert rest["content"] == [{"type": "tool_result", "tool_use_id": "a"}, text(" b ")]
    with pytest.raises(Refusal, match="no message"):
        sent("openai", "anthropic", model("ok"), user(" "))


@pytest.mark.parametrize("dialect", [*MODELS, "ai-sdk"])
@pytest.mark.parametrize("cut", ['{"ci', "[1]"])
def test_a_conversation_goes_on_after_broken_arguments(dialect, cut):
    whole = json.dumps({"invalid_arguments": cut}, separators=(",", ":"))
    first, second = (
        sent("ag-ui", dialect, model("", "a", id="m", arguments=each), result("a"))
        for each in (cut, whole)
    )
    turns = next(key for key in ("messages", "contents", "input") if key in first)
    assert first[turns][1:] == second[turns][1:]


def test_an_ag_ui_client_holds_the_signature_of_a_call_that_was_stopped():
    signed = ev.Custom("tool_signature", {"toolCallId": "a", "signature": "anthropic:S"})
    events = [ev.ToolStart("a", "f"), signed, ev.ToolArgs("a", '{"ci'), ev.Complete("cancelled")]
    assert b'"encryptedValue":"anthropic:S"' in b"".join(encode("ag-ui", events))


def test_a_new_message_gets_past_a_lost_signature():
    input = sent("ag-ui", "anthropic", model("", "a"), result("a"), user("go on"))
    input["thinking"] = {"type": "enabled"}
    assert len(DIALECTS["anthropic"].call("http://backend", None, input).json["messages"]) == 3
