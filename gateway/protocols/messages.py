"""The common message form. Routes read their request into it and dialects write it out.

So each protocol has one translation, however many others there are.
"""

import base64
from collections.abc import Iterator, Mapping
from functools import reduce
from itertools import groupby
from typing import Any, Literal, TypeVar
from urllib.parse import unquote_to_bytes

import msgspec
from msgspec import Struct

from gateway.errors import Refusal, bad_request
from gateway.protocols.jsontext import as_text, loads_inner

T = TypeVar("T")
Role = Literal["system", "user", "assistant", "tool"]


def cannot_carry(what: str) -> Refusal:
    return Refusal(
        400,
        "untranslatable",
        f"This route cannot carry {what} to its upstream. Leave that out, or use an upstream "
        "that speaks the route's own protocol.",
    )


def typed(value: Any, type: type[T]) -> T:
    """A request as `type`, or a 400 that says which field is wrong."""
    try:
        return msgspec.convert(value, type)
    except msgspec.ValidationError as error:
        raise bad_request(f"The request is not valid: {error}.") from None


def given(fields: Mapping[str, Any], *, but: tuple[str, ...] = ()) -> dict[str, Any]:
    """The fields that say something. Clients send empty ones unasked."""
    return {k: v for k, v in fields.items() if k not in but and v not in (None, "", [], {})}


class Image(Struct):
    #: A web address or a `data:` URL. The gateway never fetches it.
    url: str
    media_type: str | None = None
    #: How closely the model is to look, if the caller chose: `low`, `high`, ...
    detail: str | None = None

    def inline(self) -> tuple[str, str] | None:
        """The media type and the base64 data, if the URL holds the image itself."""
        if not self.url.startswith("data:"):
            return None
        head, _, data = self.url.removeprefix("data:").partition(",")
        if not head.endswith(";base64"):
            data = base64.b64encode(unquote_to_bytes(data)).decode()
        return head.partition(";")[0] or self.media_type or "image/png", data


class ToolCall(Struct):
    id: str
    name: str
    #: JSON text, as the model wrote it.
    arguments: str
    #: What the provider wants back with the call, after its dialect's name and a colon.
    signature: str = ""

    def signed_by(self, dialect: str) -> str:
        """The provider's own part of the signature. Another provider's is of no use to it."""
        signer, _, signature = self.signature.partition(":")
        return signature if signer == dialect else ""

    def input(self) -> Any:
        return loads_inner(self.arguments.encode(errors="replace"))

    def mend(self) -> None:
        """Makes the arguments a JSON object, since providers refuse a history with any other.

        A stop cuts them short and models get them wrong, and neither may end the conversation.
        """
        if not self.arguments.strip():
            self.arguments = "{}"
        elif not isinstance(self.input(), dict):
            self.arguments = as_text({"invalid_arguments": self.arguments})


def write_signature(signature: str) -> dict[str, Any]:
    """For the field in which an SDK keeps, by provider, what it has to send back with a call."""
    return {"runwire": {"signature": signature}} if signature else {}


def read_signature(kept: Any) -> str:
    match kept:
        case {"runwire": {"signature": str(signature)}}:
            return signature
    return ""


class Message(Struct):
    role: Role
    content: list[str | Image] = []
    #: What an assistant message asks for.
    calls: list[ToolCall] = []
    #: The call that a tool message answers, that tool's name, and whether it failed.
    call_id: str = ""
    tool_name: str = ""
    failed: bool = False
    #: Who speaks, where several share a role.
    name: str | None = None
    #: The client's own id for the message, if it has one.
    id: str | None = None

    @property
    def images(self) -> list[Image]:
        return [part for part in self.content if isinstance(part, Image)]

    @property
    def words(self) -> str:
        # A model's parts are pieces of one stream, and bring their own spacing.
        gap = "" if self.role == "assistant" else "\n"
        return gap.join(part for part in self.content if isinstance(part, str))

    def fail(self, error: str) -> None:
        """Says so in the text too, since most providers have no flag for a failed call."""
        self.failed = True
        self.content.append(f"Error: {error}")

    def text(self) -> str:
        """The content, for a place that takes nothing but text."""
        if self.images:
            raise cannot_carry(f"an image in a message of role {self.role}")
        return self.words


class Tool(Struct):
    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: bool | None = None

    def schema(self) -> dict[str, Any]:
        return self.parameters or {"type": "object", "properties": {}}

    def described(self, schema_key: str = "parameters") -> dict[str, Any]:
        said = {"name": self.name, "description": self.description or "", schema_key: self.schema()}
        return said | ({"strict": True} if self.strict else {})


class Conversation(Struct):
    messages: list[Message]
    tools: list[Tool] = []
    #: The client's name for the conversation, if it has one.
    thread_id: str | None = None
    #: Whatever else the caller asked for; model settings have their chat-completions names.
    #: A dialect passes each one on or refuses it.
    options: dict[str, Any] = {}
    #: Fields that ask nothing of a model. Only backends that take any field get them.
    labels: dict[str, Any] = {}

    def tidy(self) -> None:
        """Puts a client's history into the shape that providers take."""
        self._pair_calls()
        self.drop_empty()

    def _pair_calls(self) -> None:
        """Makes each turn that calls tools one message, followed by its results in call order.

        Some providers match results by position. Calls and results that lack each other, as a
        stopped or failed turn leaves them, are dropped.
        """
        asked: dict[str, ToolCall] = {}
        results: dict[int, Message] = {}
        turns: list[Message] = []
        calling: Message | None = None
        for message in self.messages:
            asked |= {call.id: call for call in message.calls}
            if message.role == "tool":
                if call := asked.pop(message.call_id, None):
                    call.mend()
                    # Older clients repeat the tool's name as the speaker's.
                    message.tool_name, message.name = call.name, None
                    results[id(call)] = message
                calling = None
            elif calling and message.role == "assistant":
                calling.content += message.content
                calling.calls += message.calls
            else:
                turns.append(message)
                calling = message if message.calls else None
        self.messages = []
        for turn in turns:
            turn.calls = [call for call in turn.calls if id(call) in results]
            self.messages += turn, *(results[id(call)] for call in turn.calls)

    def drop_empty(self, *, blank: bool = False) -> None:
        """Drops empty text, with `blank` also white space, and messages that then say nothing."""
        kept: list[Message] = []
        unasked = False
        for message in self.messages:
            message.content = [
                part
                for part in message.content
                if isinstance(part, Image) or (part.strip() if blank else part)
            ]
            if says := bool(message.content or message.calls or message.role == "tool"):
                kept.append(message)
            # Without the user's last message, the model would go on with its previous answer.
            if message.role == "user" or (says and message.role != "system"):
                unasked = not says
        if unasked or not kept:
            raise bad_request("The request holds no message.")
        self.messages = kept

    def extras(self) -> dict[str, bool]:
        """Whether it uses each of the fields that bear on the answer and that few dialects have."""
        return {
            "name": any(message.name for message in self.messages),
            "detail": any(image.detail for m in self.messages for image in m.images),
            "strict": any(tool.strict for tool in self.tools),
        }

    def system(self) -> str:
        return "\n\n".join(m.text() for m in self.messages if m.role == "system")

    def turns(self) -> Iterator[tuple[bool, list[Message]]]:
        """The turns, without system text: whether each is the model's own, and its messages."""
        spoken = (message for message in self.messages if message.role != "system")
        for own, messages in groupby(spoken, lambda message: message.role == "assistant"):
            yield own, list(messages)

    def settings(self, places: Mapping[str, str], *, but: tuple[str, ...] = ()) -> dict[str, Any]:
        """The options under a dialect's own dotted names. The caller deals with those in `but`."""
        if unknown := [name for name in self.options if name not in places and name not in but]:
            raise cannot_carry(", ".join(f"`{name}`" for name in unknown[:10]))
        body: dict[str, Any] = {}
        for name, value in self.options.items():
            if name in places:
                *path, last = places[name].split(".")
                reduce(lambda at, key: at.setdefault(key, {}), path, body)[last] = value
        return body

    def tool_choice(self) -> tuple[str | None, str | None]:
        """`auto`, `none` or `required` if the caller said, and the one tool that is required."""
        match self.options.get("tool_choice"):
            case None | "auto" | "none" | "required" as mode:
                return mode, None
            case {"function": {"name": str(name)}}:
                return "required", name
        raise cannot_carry("this `tool_choice`")

    def answer_schema(self) -> dict[str, Any] | None:
        """The JSON Schema that the answer must fit: empty for any JSON, None for free text."""
        match self.options.get("response_format"):
            case None:
                return None
            case {"type": "json_object"}:
                return {}
            case {"json_schema": {"schema": dict(schema)}}:
                return schema
        raise cannot_carry("this `response_format`")


def same(*names: str) -> dict[str, str]:
    """Settings that keep their names."""
    return {name: name for name in names}


def read_message(body: dict[str, Any]) -> Conversation:
    """Reads a chat route's `message` and `conversationId`."""
    message, thread_id = body.get("message"), body.get("conversationId")
    if not isinstance(message, str):
        raise bad_request("`message` must be a string.")
    return Conversation(
        [Message("user", [message])],
        thread_id=str(thread_id) if thread_id else None,
        labels=given(body, but=("message", "conversationId")),
    )


def write_message(conversation: Conversation) -> dict[str, Any]:
    """The newest message alone, for a backend that keeps the history under `conversationId`."""
    *earlier, last = conversation.messages
    if conversation.tools:
        raise cannot_carry("tool definitions")
    if conversation.system():
        raise cannot_carry("system text")
    if last.role != "user":
        raise cannot_carry("a tool result" if last.role == "tool" else "an assistant's message")
    if earlier and not conversation.thread_id:
        raise cannot_carry("earlier messages without a `conversationId`")
    own = given({"message": last.text(), "conversationId": conversation.thread_id})
    return conversation.labels | conversation.options | own
