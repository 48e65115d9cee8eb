"""The common message form: one conversation in each route's words, then in each dialect's."""

import copy

import pytest

from gateway.errors import Refusal
from gateway.protocols import DIALECTS, FORMATS, accepts, translate
from tests.protocols.conversations import CONVERSATION, IMAGE, greeting

PROVIDERS = ["openai-responses", "anthropic", "gemini", "ollama"]


def form(protocol, body):
    conversation = FORMATS[protocol].read(body)
    conversation.tidy()
    for message in conversation.messages:
        message.id = None
        for image in message.images:
            image.media_type = None
    return conversation.messages, conversation.tools, conversation.options


@pytest.mark.parametrize("protocol", CONVERSATION)
@pytest.mark.parametrize("dialect", CONVERSATION)
def test_a_conversation_survives_translation(protocol, dialect):
    body = copy.deepcopy(CONVERSATION[protocol])
    translated = translate(protocol, dialect, body)
    assert form(dialect, translated) == form("openai", CONVERSATION["openai"])
    assert body == CONVERSATION[protocol]
    assert (translated is body) == (protocol == dialect)


@pytest.mark.parametrize("dialect", PROVIDERS)
def test_a_provider_gets_the_same_request_from_every_route(dialect):
    first, *others = (translate(protocol, dialect, body) for protocol, body in CONVERSATION.items())
    assert others == [first, first]
    for expected in ("Be brief.", IMAGE.partition(",")[2], "Oslo", "Sunny", "The weather", "99"):
        assert expected in str(first)


def test_settings_get_each_providers_names():
    schema = {"type": "object"}
    body = CONVERSATION["openai"] | {
        "stop": "END",
        "tool_choice": {"type": "function", "function": {"name": "weather"}},
        "response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": schema}},
        **{"n": 1, "user": "ann", "presence_penalty": 0, "logprobs": None},
    }
    anthropic, gemini = (translate("openai", name, body) for name in ("anthropic", "gemini"))
    assert anthropic["stop_sequences"] == ["END"]
    assert anthropic["tool_choice"] == {"type": "tool", "name": "weather"}
    assert anthropic["output_config"]["format"]["schema"] == schema
    assert gemini["toolConfig"]["functionCallingConfig"]["allowedFunctionNames"] == ["weather"]
    assert gemini["generationConfig"] == {
        "maxOutputTokens": 99,
        "stopSequences": ["END"],
        "responseMimeType": "application/json",
        "responseJsonSchema": schema,
    }
    ollama = translate("openai", "ollama", body | {"tool_choice": "auto"})
    assert (ollama["options"], ollama["format"]) == ({"num_predict": 99, "stop": ["END"]}, schema)
    responses = translate("openai", "openai-responses", body | {"stop": None})
    assert responses["text"]["format"] == {"type": "json_schema", "name": "n", "schema": schema}


def test_what_a_stopped_turn_left_behind_is_not_sent_to_a_provider():
    body = greeting("ai-sdk")
    left = [{"type": "text", "text": ""}, {"type": "tool-f", "state": "input-streaming"}]
    body["messages"] += [{"role": "assistant", "parts": left}, *body["messages"]]
    hi = {"type": "text", "text": "hi"}
    assert translate("ai-sdk", "anthropic", body) == {
        "messages": [{"role": "user", "content": [hi, hi]}]
    }


def test_a_chat_backend_gets_the_newest_message_and_the_conversations_id():
    body = greeting("ai-sdk") | {"agentType": "docs", "conversationId": "other"}
    body["messages"].insert(0, {"role": "user", "content": "before"})
    expected = {"message": "hi", "conversationId": "c", "agentType": "docs"}
    assert translate("ai-sdk", "chat", body) == translate("chat", "task", expected) == expected
    assert translate("chat", "openai", expected) == {"messages": greeting("openai")["messages"]}


def said(content, role="user"):
    return {"messages": [{"role": role, "content": content}]}


def picture(url, **fields):
    return said([{"type": "image_url", "image_url": {"url": url, **fields}}])


PDF = {"type": "file", "mediaType": "application/pdf", "url": "u"}
TWO = {"messages": said("a")["messages"] * 2}
STRICT = {"tools": [{"type": "function", "function": {"name": "f", "strict": True}}]}
NAMED = {"messages": [{"role": "user", "name": "ann", "content": "a"}]}


@pytest.mark.parametrize(
    ("protocol", "dialect", "fields", "expected"),
    [
        ("openai", "openai-responses", STRICT, "'strict': True"),
        ("openai", "anthropic", STRICT, "'strict': True"),
        ("openai", "ai-sdk", STRICT, "'strict': True"),
        ("openai", "gemini", STRICT, "'VALIDATED'"),
        ("openai", "gemini", STRICT | {"tool_choice": "required"}, "'ANY'"),
        ("ai-sdk", "openai", {"tools": {"f": {"strict": True}}}, "'strict': True"),
        ("openai", "openai-responses", picture(IMAGE, detail="low"), "'detail': 'low'"),
        ("openai", "langgraph", picture(IMAGE, detail="low"), "'detail': 'low'"),
        ("openai", "gemini", picture(IMAGE, detail="low"), "MEDIA_RESOLUTION_LOW"),
        ("openai", "anthropic", picture(IMAGE, detail="auto"), "base64"),
        ("openai", "ag-ui", NAMED, "'name': 'ann'"),
        ("ag-ui", "openai", NAMED, "'name': 'ann'"),
    ],
)
def test_a_field_with_a_counterpart_is_carried(protocol, dialect, fields, expected):
    assert expected in str(translate(protocol, dialect, greeting(protocol) | fields))


def test_gemini_gets_no_field_that_it_would_refuse():
    assert "strict" not in str(translate("openai", "gemini", greeting("openai") | STRICT))


def test_a_result_that_repeats_its_tools_name_names_no_speaker():
    body = copy.deepcopy(CONVERSATION["openai"])
    body["messages"][3]["name"] = "weather"
    expected = translate("openai", "gemini", CONVERSATION["openai"])
    assert translate("openai", "gemini", body) == expected


@pytest.mark.parametrize(
    ("protocol", "dialect", "fields", "named"),
    [
        ("openai", "anthropic", {"logit_bias": {"1": 1}}, "`logit_bias`"),
        ("openai", "ai-sdk", {"n": 2}, "`n`"),
        ("openai", "gemini", said([{"type": "input_audio"}]), "`input_audio`"),
        ("openai", "gemini", {"tools": [{"type": "custom"}]}, "`custom`"),
        ("openai", "ollama", picture("https://example.org/a.png"), "web address"),
        ("openai", "ollama", {"tool_choice": "required"}, "`tool_choice`"),
        ("openai", "ollama", STRICT, "a tool's `strict`"),
        ("openai", "anthropic", picture(IMAGE, detail="low"), "an image's `detail`"),
        ("openai", "gemini", picture(IMAGE, detail="original"), "an image's `detail`"),
        ("openai", "openai-responses", NAMED, "a message's `name`"),
        ("ag-ui", "langgraph", NAMED, "a message's `name`"),
        ("openai", "chat", picture(IMAGE), "an image"),
        ("openai", "chat", said("a", "system"), "system text"),
        ("openai", "chat", TWO, "earlier messages"),
        ("openai", "gemini", said("a", "robot"), r"\$.messages\[0\].role"),
        ("openai", "gemini", said(""), "no message"),
        ("ai-sdk", "openai", {"messages": [{"role": "user", "parts": [PDF]}]}, "application/pdf"),
        ("ai-sdk", "openai", {"webSearch": True}, "`webSearch`"),
        ("ai-sdk", "openai", {"messages": "hi"}, r"\$.messages"),
        ("ag-ui", "task", {"tools": [{"name": "f"}]}, "tool definitions"),
        ("ag-ui", "openai", {"state": {"a": 1}}, "`state`"),
        ("ag-ui", "openai", said([{"type": "audio"}]), "`audio`"),
        ("chat", "openai", {"message": 5}, "`message`"),
    ],
)
def test_what_cannot_be_carried_is_a_400_that_names_it(protocol, dialect, fields, named):
    with pytest.raises(Refusal, match=named) as refusal:
        translate(protocol, dialect, greeting(protocol) | fields)
    assert refusal.value.status == 400


def test_pairs_that_can_never_work_are_not_accepted():
    assert all(accepts("ai-sdk", dialect) for dialect in DIALECTS)
    assert not any(accepts(*pair) for pair in [("task", "openai"), ("openai", "sse"), ("x", "x")])
