"""A chat-completions request, to and from the common message form."""

from typing import Any, Literal

from msgspec import Struct, field

from gateway.protocols.answers import Json, obj
from gateway.protocols.jsontext import as_text, loads_inner
from gateway.protocols.messages import (
    Conversation,
    Image,
    Message,
    Tool,
    ToolCall,
    cannot_carry,
    given,
    read_signature,
    same,
    typed,
)

_SETTINGS = same(
    *("model", "max_tokens", "max_completion_tokens", "temperature", "top_p", "stop", "seed"),
    *("presence_penalty", "frequency_penalty", "reasoning_effort", "response_format"),
    *("tool_choice", "parallel_tool_calls"),
)
_LABELS = ("user", "metadata", "safety_identifier", "prompt_cache_key")
_READ_APART = ("messages", "tools", "stream", "stream_options", "conversationId", *_LABELS)
#: Libraries spell these out although they ask for nothing.
_DEFAULTS: Json = {
    "n": 1,
    "presence_penalty": 0,
    "frequency_penalty": 0,
    "logprobs": False,
    "store": False,
    "parallel_tool_calls": True,
    "response_format": {"type": "text"},
    "tool_choice": "auto",
}


class _Function(Struct):
    name: str
    arguments: Any = None


class WireCall(Struct):
    """A call in an assistant's message. AG-UI spells it the same way."""

    id: str
    type: str = "function"
    function: _Function | None = None
    extra_content: Any = None
    encrypted_value: str | None = field(default=None, name="encryptedValue")

    def read(self) -> ToolCall:
        if self.function is None:
            raise cannot_carry(f"a tool call of type `{self.type}`")
        signature = self.encrypted_value or read_signature(self.extra_content)
        return ToolCall(self.id, self.function.name, as_text(self.function.arguments), signature)


class _Message(Struct):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[Json] | None = None
    name: str | None = None
    refusal: str | None = None
    tool_calls: list[WireCall] | None = None
    tool_call_id: str | None = None
    function_call: Any = None
    audio: Any = None


class _Tool(Struct):
    type: str = "function"
    function: Tool | None = None


class _Request(Struct):
    messages: list[_Message]
    tools: list[_Tool] | None = None


def read(body: Json) -> Conversation:
    request = typed(body, _Request)
    options = given(body, but=_READ_APART)
    options = {name: value for name, value in options.items() if value != _DEFAULTS.get(name)}
    if "n" in options:
        raise cannot_carry("`n`, a request for several answers,")
    if "max_completion_tokens" in options:
        options["max_tokens"] = options.pop("max_completion_tokens")
    if isinstance(options.get("stop"), str):
        options["stop"] = [options["stop"]]
    return Conversation(
        [_read_message(message) for message in request.messages],
        [_read_tool(tool) for tool in request.tools or ()],
        as_text(body.get("conversationId")) or None,
        options,
        given({name: body.get(name) for name in _LABELS}),
    )


def _read_tool(tool: _Tool) -> Tool:
    if tool.function is None:
        raise cannot_carry(f"a tool of type `{tool.type}`")
    return tool.function


def _read_message(message: _Message) -> Message:
    if message.function_call or message.audio:
        raise cannot_carry("a message's `audio`" if message.audio else "`function_call`")
    content = message.content or message.refusal or ""
    return Message(
        "system" if message.role == "developer" else message.role,
        [content] if isinstance(content, str) else [_read_part(part) for part in content],
        [call.read() for call in message.tool_calls or ()],
        message.tool_call_id or "",
        name=message.name,
    )


def _read_part(part: Json) -> str | Image:
    match part:
        case {"text": str(text)} | {"refusal": str(text)}:
            return text
        case {"image_url": {"url": str(url)} | str(url)}:
            detail = as_text(obj(part["image_url"]).get("detail"))
            return Image(url, detail=None if detail in ("", "auto") else detail)
    raise cannot_carry(f"content of type `{part.get('type')}`")


def write(conversation: Conversation) -> Json:
    messages = [_write_message(message) for message in conversation.messages]
    return conversation.settings(_SETTINGS) | given(
        {"messages": messages, "tools": write_tools(conversation)}
    )


def write_tools(conversation: Conversation) -> list[Json]:
    return [{"type": "function", "function": tool.described()} for tool in conversation.tools]


def write_call(call: ToolCall) -> Json:
    function = {"name": call.name, "arguments": call.arguments or "{}"}
    return {"id": call.id, "type": "function", "function": function}


def _write_message(message: Message) -> Json:
    pictured = message.images and message.role == "user"
    content = [_write_part(part) for part in message.content] if pictured else message.text()
    calls = [write_call(call) | _extra_content(call) for call in message.calls]
    return {"role": message.role, "content": content} | given(
        {"name": message.name, "tool_calls": calls, "tool_call_id": message.call_id}
    )


def _extra_content(call: ToolCall) -> Json:
    """Where Gemini's chat-completions endpoint keeps its signature."""
    signature = call.signed_by("openai").encode(errors="replace")
    return {"extra_content": loads_inner(signature)} if signature else {}


def _write_part(part: str | Image) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "image_url", "image_url": {"url": part.url} | given({"detail": part.detail})}
