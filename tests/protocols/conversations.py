"""The same requests in each route's protocol."""

IMAGE = "data:image/png;base64,iVBORw0KGgo="
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOL = {"name": "weather", "description": "The weather", "parameters": SCHEMA}

_SETTINGS = {"model": "m", "max_tokens": 99}
_ASK = {"type": "text", "text": "And here?"}
_FUNCTION = {"name": "weather", "arguments": '{"city":"Oslo"}'}
_CALL = {"id": "call_1", "type": "function", "function": _FUNCTION}
_DATA = {"type": "data", "mimeType": "image/png", "value": IMAGE.partition(",")[2]}

#: System text, an image, a tool with its call and result, and history.
CONVERSATION = {
    "openai": {
        **_SETTINGS,
        "tools": [{"type": "function", "function": TOOL}],
        "messages": [
            {"role": "developer", "content": "Be brief."},
            {"role": "user", "content": [_ASK, {"type": "image_url", "image_url": {"url": IMAGE}}]},
            {"role": "assistant", "content": "Looking.", "tool_calls": [_CALL]},
            {"role": "tool", "tool_call_id": "call_1", "content": "Sunny"},
            {"role": "assistant", "content": "Fine."},
            {"role": "user", "content": "Thanks"},
        ],
    },
    "ai-sdk": {
        **_SETTINGS,
        "id": "c",
        "trigger": "submit-message",
        "system": "Be brief.",
        "tools": {"weather": {"description": "The weather", "inputSchema": SCHEMA}},
        "messages": [
            {
                "role": "user",
                "parts": [_ASK, {"type": "file", "mediaType": "image/png", "url": IMAGE}],
            },
            {
                "role": "assistant",
                "parts": [
                    {"type": "step-start"},
                    {"type": "reasoning", "text": "Hm."},
                    {"type": "text", "text": "Looking."},
                    {
                        "type": "tool-weather",
                        "toolCallId": "call_1",
                        "state": "output-available",
                        "input": {"city": "Oslo"},
                        "output": "Sunny",
                    },
                    {"type": "step-start"},
                    {"type": "text", "text": "Fine."},
                    {"type": "source-url", "sourceId": "s", "url": "u"},
                ],
            },
            {"role": "user", "parts": [{"type": "text", "text": "Thanks"}]},
        ],
    },
    "ag-ui": {
        "threadId": "c",
        "runId": "r",
        "state": {},
        "forwardedProps": _SETTINGS,
        "tools": [TOOL],
        "messages": [
            {"id": "1", "role": "system", "content": "Be brief."},
            {"id": "2", "role": "user", "content": [_ASK, {"type": "image", "source": _DATA}]},
            {"id": "3", "role": "reasoning", "content": "Hm."},
            {"id": "4", "role": "assistant", "content": "Looking.", "toolCalls": [_CALL]},
            {"id": "5", "role": "tool", "toolCallId": "call_1", "content": "Sunny"},
            {"id": "6", "role": "assistant", "content": "Fine."},
            {"id": "7", "role": "user", "content": "Thanks"},
        ],
    },
}


def greeting(protocol, id="c"):
    """A first message, "hi", in the conversation `id`."""
    said = {"role": "user", "content": "hi"}
    return {
        "chat": {"message": "hi", "conversationId": id},
        "task": {"message": "hi", "conversationId": id},
        "langgraph": {"assistant_id": "agent", "input": {"messages": [said]}},
        "openai": {"model": "m", "stream": True, "messages": [said]},
        "ai-sdk": {"id": id, "messages": [{"role": "user", "parts": [_ASK | {"text": "hi"}]}]},
        "ag-ui": {"threadId": id, "runId": f"{id}-1", "messages": [said | {"id": "1"}]},
    }[protocol]
