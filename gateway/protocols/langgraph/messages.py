"""LangChain's messages, in pieces or whole, as events."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gateway import events as ev
from gateway.protocols.jsontext import as_text

_AI = ("AIMessageChunk", "ai", "AIMessage", "assistant")
_TOOL = ("ToolMessageChunk", "tool", "ToolMessage")
# Content blocks that only mirror the message's tool calls.
_CALL_BLOCKS = ("tool_use", "input_json_delta", "function_call", "tool_call", "tool_call_chunk")


class ToolCall(Struct, gc=False):
    id: str | None = None
    name: str | None = None
    args: Any = None
    index: int | str | None = None


class Usage(Struct, gc=False):
    input_tokens: int | None = None
    output_tokens: int | None = None


class Message(Struct, gc=False, omit_defaults=True):
    type: str = ""
    id: str | None = None
    name: str | None = None
    content: str | list[Any] | None = None
    additional_kwargs: dict[str, Any] | None = None
    tool_call_chunks: list[ToolCall] | None = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None
    usage_metadata: Usage | None = None
    chunk_position: str | None = None


def _content(message: Message, out: list[ev.Event]) -> None:
    if message.additional_kwargs:
        thought = message.additional_kwargs.get("reasoning_content")
        if thought and isinstance(thought, str):
            out.append(ev.Thinking(thought))
    if isinstance(message.content, list):
        for block in message.content:
            event = _block(block)
            if event and (isinstance(event, ev.Custom) or event.content):
                out.append(event)
    elif message.content:
        out.append(ev.Text(message.content))


def words(message: Message) -> str:
    """Its text, for comparing. White space is left out, since copies trim and join differently."""
    content: list[ev.Event] = []
    _content(message, content)
    return _squeezed(event.content for event in content if isinstance(event, ev.Text))


def _squeezed(pieces: Iterable[str]) -> str:
    return "".join("".join(pieces).split())


def _gist(message: Message) -> str:
    calls = [call.id for call in message.tool_calls or ()]
    return as_text([words(message), calls, message.tool_call_id])


def _block(block: Any) -> ev.Text | ev.Thinking | ev.Custom | None:
    match block:
        case str(text) | {"type": "text" | "text_delta", "text": str(text)}:
            return ev.Text(text)
        case {"thinking": str(text)} | {"reasoning": str(text)}:
            return ev.Thinking(text)
        case {"type": "reasoning", "summary": list(parts)}:
            return ev.Thinking("".join(as_text(p.get("text")) for p in parts if type(p) is dict))
        case {"type": kind} if kind in _CALL_BLOCKS:
            return None
    return ev.Custom("content", block)


class _Turn:
    """What has been told of one model message."""

    __slots__ = ("calls", "told", "usage")

    def __init__(self) -> None:
        self.calls: dict[int | str | None, str] = {}
        self.told: dict[type, int] = {}
        self.usage = (0, 0)


class MessageReader:
    """Parallel nodes interleave their messages, so everything here is kept by message id."""

    def __init__(self) -> None:
        #: Messages of which some pieces, but not the last, have come.
        self.unfinished: set[str | None] = set()
        self._turns: dict[str | None, _Turn] = {}
        self._tools: dict[str, str] = {}
        self._parsed: dict[str, Any] = {}
        self._usage = (0, 0)
        # Ids of messages that were told whole, and the gists of such messages without an id.
        self._whole: set[str] = set()
        self._nameless: set[str] = set()
        # The text that the server streamed: in pieces by message, until it has to be compared.
        self._pieces: defaultdict[str | None, list[str]] = defaultdict(list)
        self._texts: set[str] = set()
        self._returned_calls: set[str | None] = set()

    def piece(self, message: Message, out: list[ev.Event]) -> None:
        """Reads the mode `messages-tuple`: a chunk, or a message that a node returned."""
        if message.id in self._whole:
            return
        turn = self._turns.get(message.id)
        if not turn and self._nameless and _gist(message) in self._nameless:
            return  # a subgraph's message, which has been given an id since
        if message.type != "AIMessageChunk":
            if message.id is None or not turn:
                self.whole(message, out)
            return
        turn = turn or self._turns.setdefault(message.id, _Turn())
        told = len(out)
        _content(message, out)
        for event in out[told:]:
            if type(event) is ev.Text:
                self._pieces[message.id].append(event.content)
        for call in message.tool_call_chunks or ():
            call_id = self._call(message, turn, call.index, call, out)
            if call.args:
                out.append(ev.ToolArgs(call_id, as_text(call.args)))
        if usage := message.usage_metadata:
            self._add_usage(usage.input_tokens or 0, usage.output_tokens or 0, out)
        if message.chunk_position == "last":
            self.unfinished.discard(message.id)
        else:
            self.unfinished.add(message.id)

    def partial(self, message: Message, out: list[ev.Event]) -> None:
        """Reads the mode `messages`, in which each frame repeats all of the message so far."""
        if message.id in self._whole:
            return
        if message.type not in _AI:
            self.flush(out)
            self._other(message, out)
            return
        turn = self._turns.setdefault(message.id, _Turn()) if message.id else _Turn()
        content: list[ev.Event] = []
        _content(message, content)
        for kind in (ev.Thinking, ev.Text):
            text = "".join(event.content for event in content if isinstance(event, kind))
            if delta := text[turn.told.get(kind, 0) :]:
                turn.told[kind] = len(text)
                out.append(kind(delta))
                if kind is ev.Text:
                    self._pieces[message.id].append(delta)
        blocks = [event for event in content if isinstance(event, ev.Custom)]
        out += blocks[turn.told.get(ev.Custom, 0) :]
        turn.told[ev.Custom] = len(blocks)
        for index, call in enumerate(message.tool_calls or ()):
            # These arguments are a parse of a fragment, which does not grow by appending.
            self._parsed[self._call(message, turn, index, call, out)] = call.args
        if usage := message.usage_metadata:
            before, turn.usage = turn.usage, (usage.input_tokens or 0, usage.output_tokens or 0)
            self._add_usage(turn.usage[0] - before[0], turn.usage[1] - before[1], out)

    def whole(self, message: Message, out: list[ev.Event]) -> None:
        self.partial(message, out)
        self.flush(out)

    def returned(self, message: Message, out: list[ev.Event]) -> None:
        """Reads a message of an update, as far as the server has not streamed it."""
        if not message.type or message.id in self._whole or self._turns.get(message.id or ""):
            return
        if (gist := _gist(message)) in self._nameless:
            return
        if message.type == "ai":
            # A node may copy a model's answer into a message of its own, with another id.
            latest = self._latest_text()
            for id in list(self._pieces):
                pieces = self._pieces[id] if id in self.unfinished else self._pieces.pop(id)
                self._texts.add(_squeezed(pieces))
            calls = [call for call in message.tool_calls or () if not self._was_streamed(call)]
            self._returned_calls.update(call.id for call in calls)
            if words(message) in self._texts:
                message = Message("ai", message.id)
            elif isinstance(message.content, str) and latest and latest in message.content:
                # It has added to the answer, such as a list of sources.
                message = replace(message, content=message.content.replace(latest, "", 1))
            message = replace(message, tool_calls=calls)
        self.whole(message, out)
        self._pieces.pop(message.id, None)
        if message.id:
            self._whole.add(message.id)
        else:
            self._nameless.add(gist)

    def _latest_text(self) -> str:
        """What was streamed last, unless it is a word or two, such as a router's verdict."""
        text = "".join(next(reversed(self._pieces.values()), ())).strip()
        return text if len(text.split(maxsplit=2)) > 2 or len(text) > 40 else ""

    def _was_streamed(self, call: ToolCall) -> bool:
        return call.id in self._tools and call.id not in self._returned_calls

    def flush(self, out: list[ev.Event]) -> None:
        """Tells the arguments that were held back, once they can grow no more."""
        out += (ev.ToolArgs(call, as_text(args)) for call, args in self._parsed.items())
        self._parsed.clear()

    def _other(self, message: Message, out: list[ev.Event]) -> None:
        if message.type in _TOOL:
            if message.id:
                self._whole.add(message.id)
            call_id = message.tool_call_id or ""
            name = message.name or self._tools.get(call_id, "")
            out.append(ev.ToolEnd(call_id, name, message.content))
        else:
            out.append(ev.Custom("message", message))

    def _call(
        self,
        message: Message,
        turn: _Turn,
        index: int | str | None,
        call: ToolCall,
        out: list[ev.Event],
    ) -> str:
        """The id of the call that a piece belongs to. Only a call's first piece has one."""
        known = turn.calls.get(index)
        # Some providers give every call the same index, or none.
        if known is None or (call.id and call.name and call.id != known):
            known = turn.calls[index] = call.id or f"{message.id}-{len(self._tools)}"
            self._tools[known] = call.name or ""
            out.append(ev.ToolStart(known, call.name or ""))
        return known

    def _add_usage(self, used: int, made: int, out: list[ev.Event]) -> None:
        if used or made:
            self._usage = self._usage[0] + used, self._usage[1] + made
            out.append(ev.Usage(*self._usage))
