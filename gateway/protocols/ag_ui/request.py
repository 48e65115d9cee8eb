"""AG-UI's `RunAgentInput`, to and from the common message form."""

import uuid
from typing import Literal

from msgspec import Struct

from gateway.protocols.answers import Json, obj, objs
from gateway.protocols.jsontext import as_text
from gateway.protocols.messages import (
    Conversation,
    Image,
    Message,
    Tool,
    cannot_carry,
    given,
    typed,
)
from gateway.protocols.openai.request import WireCall, write_call


class _Message(Struct, rename="camel"):
    role: Literal["system", "developer", "user", "assistant", "tool", "reasoning", "activity"]
    id: str | None = None
    content: str | list[Json] | Json | None = None
    tool_calls: list[WireCall] | None = None
    tool_call_id: str | None = None
    error: str | None = None


class _Context(Struct):
    description: str
    value: str


class _Request(Struct, rename="camel"):
    messages: list[_Message]
    thread_id: str | None = None
    tools: list[Tool] | None = None
    context: list[_Context] | None = None
    forwarded_props: Json | None = None


def read(body: Json) -> Conversation:
    request = typed(body, _Request)
    messages = [Message("system", [f"{c.description}: {c.value}"]) for c in request.context or ()]
    for message in request.messages:
        if message.role != "reasoning" and message.role != "activity":  # those are for the page
            content = message.content or message.error or ""
            parts = content if isinstance(content, list) else [content]
            messages.append(
                Message(
                    "system" if message.role == "developer" else message.role,
                    [_read_part(part) for part in parts],
                    [call.read() for call in message.tool_calls or ()],
                    message.tool_call_id or "",
                    id=message.id,
                )
            )
    options = given(request.forwarded_props or {})
    options |= given({"state": body.get("state"), "resume": body.get("resume")})
    return Conversation(messages, request.tools or [], request.thread_id, options)


def call_ids(body: Json) -> list[str]:
    """A backend that counts its calls from one each turn would overwrite these in the client."""
    calls = (call for each in objs(body.get("messages")) for call in objs(each.get("toolCalls")))
    return [as_text(call.get("id")) for call in calls]


def _read_part(part: str | Json) -> str | Image:
    match part:
        case str(text) | {"type": "text", "text": str(text)}:
            return text
        case {"type": "image", "source": {"type": "url", "value": str(url)}}:
            return Image(url)
        case {"type": "image", "source": {"type": "data", "value": data, "mimeType": str(type)}}:
            return Image(f"data:{type};base64,{data}")
        case {"type": "image"}:
            raise cannot_carry("an image that is neither data nor a URL")
    raise cannot_carry(f"content of type `{obj(part).get('type')}`")


def write(conversation: Conversation) -> Json:
    return given(
        {
            "threadId": conversation.thread_id,
            "messages": [_write_message(message) for message in conversation.messages],
            "tools": [tool.described() for tool in conversation.tools],
            "forwardedProps": conversation.labels | conversation.options,
        }
    )


def _write_message(message: Message) -> Json:
    pictured = message.images and message.role in ("user", "tool")
    return {
        "id": message.id or str(uuid.uuid4()),
        "role": message.role,
        "content": [_write_part(part) for part in message.content] if pictured else message.text(),
    } | given({"toolCalls": [*map(write_call, message.calls)], "toolCallId": message.call_id})


def _write_part(part: str | Image) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = {"type": "url", "value": part.url}
    if inline := part.inline():
        source = {"type": "data", "value": inline[1], "mimeType": inline[0]}
    return {"type": "image", "source": source}
