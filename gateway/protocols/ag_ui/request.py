"""AG-UI's `RunAgentInput`, to and from the common message form."""

import uuid
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from gateway.ids import is_run_id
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
    name: str | None = None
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
    messages += _rejoin([*_read_messages(request.messages)])
    options = given(request.forwarded_props or {})
    options |= given({"state": body.get("state"), "resume": body.get("resume")})
    return Conversation(messages, request.tools or [], request.thread_id, options)


def call_ids(body: Json) -> list[str]:
    """A backend that counts its calls from one each turn would overwrite these in the client."""
    calls = (call for each in objs(body.get("messages")) for call in objs(each.get("toolCalls")))
    return [as_text(call.get("id")) for call in calls]


def _read_messages(messages: list[_Message]) -> Iterator[Message]:
    for each in messages:
        if each.role == "reasoning" or each.role == "activity":  # those are for the page
            continue
        parts = each.content if isinstance(each.content, list) else [each.content or ""]
        message = Message(
            "system" if each.role == "developer" else each.role,
            [_read_part(part) for part in parts],
            [call.read() for call in each.tool_calls or ()],
            each.tool_call_id or "",
            name=each.name,
            id=each.id,
        )
        if each.error:
            message.fail(each.error)
        yield message


def _rejoin(messages: list[Message]) -> Iterator[Message]:
    """Holds the client's results back until the end of the run that asked for them.

    The client puts a result right behind its call, ahead of what the model wrote next in the
    same turn. Only the ids tell that from a later step.
    """
    held: list[Message] = []
    run = None
    for message in messages:
        if message.role == "tool" and _run_of(message) is None:
            held.append(message)
            continue
        if run is None or _run_of(message) != run:
            yield from held
            held, run = [], _run_of(message)
        yield message
    yield from held


def _run_of(message: Message) -> str | None:
    """The run that wrote the message. The encoder numbers them as `<run>-<n>`."""
    run = (message.id or "").partition("-")[0]
    return run if is_run_id(run) else None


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
    optional = {
        "name": message.name,
        "toolCalls": [*map(write_call, message.calls)],
        "toolCallId": message.call_id,
        "error": message.words if message.failed else None,
    }
    return {
        "id": message.id or str(uuid.uuid4()),
        "role": message.role,
        "content": [_write_part(part) for part in message.content] if pictured else message.text(),
    } | given(optional)


def _write_part(part: str | Image) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = {"type": "url", "value": part.url}
    if inline := part.inline():
        source = {"type": "data", "value": inline[1], "mimeType": inline[0]}
    return {"type": "image", "source": source}
