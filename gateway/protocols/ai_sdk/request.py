"""A `useChat` request, to and from the common message form."""

import secrets
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from gateway.protocols.answers import Json, objs
from gateway.protocols.jsontext import as_text
from gateway.protocols.messages import (
    Conversation,
    Image,
    Message,
    Tool,
    ToolCall,
    cannot_carry,
    given,
    read_signature,
    typed,
)

_READ_APART = ("id", "messages", "trigger", "messageId", "system", "tools")
#: Parts that are for the page. A model is not shown them.
_DISPLAY = ("reasoning", "source-", "data-", "custom")


class _Message(Struct):
    role: Literal["system", "user", "assistant"]
    id: str | None = None
    parts: list[Json] = []
    content: str | None = None


class _Tool(Struct, rename="camel"):
    description: str | None = None
    parameters: Json | None = None
    input_schema: Json | None = None
    strict: bool | None = None


class _Request(Struct):
    messages: list[_Message]
    id: str | None = None
    system: str | None = None
    tools: dict[str, _Tool] | None = None


def read(body: Json) -> Conversation:
    request = typed(body, _Request)
    messages = [Message("system", [request.system or ""])]
    for message in request.messages:
        messages += _read_message(message)
    tools = [
        Tool(name, tool.description, tool.input_schema or tool.parameters, tool.strict)
        for name, tool in (request.tools or {}).items()
    ]
    return Conversation(messages, tools, request.id, given(body, but=_READ_APART))


def continued(body: Json) -> Json | None:
    """The assistant's message that the answer adds to, as it does after a tool's result."""
    messages = objs(body.get("messages"))
    if not messages or body.get("trigger") == "regenerate-message":
        return None
    named = [m for m in messages if body.get("messageId") and m.get("id") == body["messageId"]]
    message = (named or messages)[-1]
    if message.get("role") != "assistant" or not isinstance(message.get("id"), str):
        return None
    kept = {"parts": message.get("parts"), "metadata": message.get("metadata")}
    return {"messageId": message["id"], **given(kept)}


def _read_message(message: _Message) -> Iterator[Message]:
    """One UI message holds all the steps of an answer, each call with its result."""
    step, results = Message(message.role, id=message.id), list[Message]()
    waiting = False
    for part in message.parts or [{"type": "text", "text": message.content}]:
        kind = as_text(part.get("type"))
        # A backend that runs its own tools goes on unannounced. Text after a call that is left
        # to the client was written before there was a result.
        if results and (kind == "step-start" or (kind == "text" and not waiting)):
            yield from (step, *results)
            step, results, waiting = Message(message.role), [], False
        if kind.startswith("tool-") or kind == "dynamic-tool":
            name = as_text(part.get("toolName")) or kind.removeprefix("tool-")
            call = ToolCall(as_text(part.get("toolCallId")), name, as_text(part.get("input")))
            call.signature = read_signature(part.get("callProviderMetadata"))
            step.calls.append(call)
            if result := _read_result(call, part):
                results.append(result)
                waiting |= not part.get("providerExecuted")
        elif kind != "step-start" and not kind.startswith(_DISPLAY):
            step.content.append(_read_content(kind, part))
    yield from (step, *results)


def _read_result(call: ToolCall, part: Json) -> Message | None:
    result = Message("tool", call_id=call.id)
    match part.get("state"):
        case "output-available":
            result.content = [as_text(part.get("output"))]
        case "output-error":
            result.fail(as_text(part.get("errorText")))
        case "output-denied":
            result.content = ["The user denied this call."]
        case "approval-responded":
            raise cannot_carry("a tool approval")
        case _:
            return None
    return result


def _read_content(kind: str, part: Json) -> str | Image:
    if kind == "text":
        return as_text(part.get("text"))
    media_type = as_text(part.get("mediaType"))
    if kind == "file" and media_type.startswith("image/"):
        return Image(as_text(part.get("url")), None if "*" in media_type else media_type)
    raise cannot_carry(f"a file of type {media_type}" if kind == "file" else f"a `{kind}` part")


def write(conversation: Conversation) -> Json:
    messages: list[Json] = []
    calls: dict[str, Json] = {}
    for message in conversation.messages:
        if message.role == "tool":
            calls[message.call_id] |= _write_result(message)
            continue
        asked = {call.id: _write_call(call) for call in message.calls}
        calls |= asked
        parts = [*map(_write_part, message.content), *asked.values()]
        id = message.id or secrets.token_hex(8)
        messages.append({"id": id, "role": message.role, "parts": parts})
    tools = {
        tool.name: {"description": tool.description or "", "parameters": tool.schema()}
        | given({"strict": tool.strict})
        for tool in conversation.tools
    }
    own = {
        "id": conversation.thread_id or secrets.token_hex(8),
        "trigger": "submit-message",
        "messages": messages,
        "tools": tools,
    }
    return conversation.labels | conversation.options | given(own)


def _write_call(call: ToolCall) -> Json:
    return {"type": f"tool-{call.name}", "toolCallId": call.id, "input": call.input()}


def _write_result(message: Message) -> Json:
    if message.failed:
        return {"state": "output-error", "errorText": message.text()}
    return {"state": "output-available", "output": message.text()}


def _write_part(part: str | Image) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    inline = part.inline()
    media_type = inline[0] if inline else part.media_type or "image/*"
    return {"type": "file", "mediaType": media_type, "url": part.url}
