"""What the AI SDK and AG-UI formats share: every text and tool call is opened and closed."""

from abc import abstractmethod
from typing import Any, NamedTuple

import msgspec
from msgspec.json import encode

from gateway import events as ev
from gateway.protocols.answers import signature_in
from gateway.protocols.deltas import DeltaEncoder
from gateway.protocols.jsontext import dumps, loads_inner


def data_frame(body: Any) -> bytes:
    return b"data: %b\n\n" % dumps(body)


def delta_pattern(body: dict[str, Any]) -> bytes:
    """The frame of `body` with `%b` for its one null, so that a token costs one substitution."""
    head, _, tail = data_frame(body).replace(b"%", b"%%").rpartition(b":null")
    return head + b":%b" + tail


def failure(error: ev.Error | None, complete: ev.Complete) -> tuple[str, str]:
    """The code and the words for a run that did not complete."""
    if error and complete.status == "failed":
        return error.code, error.content
    cause = f" ({complete.reason})" if complete.reason not in (None, complete.status) else ""
    return complete.status, f"The run ended as {complete.status}{cause}."


def describe(event: ev.Event) -> tuple[str, Any]:
    """A name and a value for an event that a protocol has no frame of its own for."""
    match event:
        case ev.Custom():
            return event.name, event.data
        case ev.Result():
            return "result", event.result
    fields = msgspec.to_builtins(event)
    name = fields.pop("type")
    if isinstance(event, ev.Reference | ev.Recommend):
        return name, loads_inner(event.content.encode())
    return name, fields


class Block(NamedTuple):
    kind: type
    id: str
    pattern: bytes


class OpenCall:
    def __init__(self, id: str, name: str) -> None:
        self.id = id
        self.name = name
        self.args: list[str] = []
        self.ready = False
        self.signature = ""


class PartsEncoder(DeltaEncoder):
    """Gives a strict client a well-formed stream, whatever order the events come in."""

    def __init__(self) -> None:
        self.run_id = ""
        self.usage: ev.Usage | None = None
        self._count = 0
        self._blocks: dict[str | None, Block] = {}
        self._calls: dict[tuple[str | None, str], OpenCall] = {}
        self._unanswered: dict[str, OpenCall] = {}
        self._call_ids: set[str] = set()
        self._error: ev.Error | None = None

    @abstractmethod
    def begin(self, meta: ev.Meta, out: list[bytes]) -> None: ...

    @abstractmethod
    def open_block(self, kind: type, id: str, out: list[bytes]) -> bytes:
        """Gives the pattern of the block's deltas."""

    @abstractmethod
    def close_block(self, block: Block, out: list[bytes]) -> None: ...

    @abstractmethod
    def call_start(self, call: OpenCall, out: list[bytes]) -> None: ...

    @abstractmethod
    def call_args(self, call: OpenCall, piece: str, out: list[bytes]) -> None: ...

    @abstractmethod
    def call_ready(self, call: OpenCall, served: bool, out: list[bytes]) -> None:
        """The arguments are over. `served`: the call is not for the client to run."""

    @abstractmethod
    def call_result(self, call: OpenCall, result: Any, out: list[bytes]) -> None: ...

    @abstractmethod
    def other(self, event: ev.Event, out: list[bytes]) -> None: ...

    @abstractmethod
    def end(self, error: ev.Error | None, complete: ev.Complete, out: list[bytes]) -> None: ...

    def call_signed(self, call: OpenCall, signature: str, out: list[bytes]) -> None:
        call.signature = signature

    def new_id(self) -> str:
        self._count += 1
        return f"{self.run_id}-{self._count}"

    def encode(self, event: ev.Event, out: list[bytes]) -> None:
        if type(event) is ev.Text or type(event) is ev.Thinking:
            block = self._blocks.get(event.source)
            if block is None or block.kind is not type(event):
                block = self._open(event, out)
            if event.content:
                out.append(block.pattern % encode(event.content))
            return
        match event:
            case ev.Meta():
                self.run_id = event.run_id
                self._call_ids.update((event.client or {}).get("callIds", ()))
                self.begin(event, out)
            case ev.ToolStart() | ev.ToolArgs() | ev.ToolEnd():
                self._tool(event, out)
            case ev.Usage():
                self.usage = event
            case ev.Error():
                # These clients give up at an error, and only the end tells whether it was fatal.
                self._release_error(out)
                self._error = event
            case ev.Complete():
                self._complete(event, out)
            case _ if (signed := signature_in(event)) and (
                call := self._calls.get((event.source, signed[0]))
            ):
                self.call_signed(call, signed[1], out)
            case _:
                self.other(event, out)

    def _open(self, event: ev.Text | ev.Thinking, out: list[bytes]) -> Block:
        self._close(event.source, out)
        kind, id = type(event), self.new_id()
        block = self._blocks[event.source] = Block(kind, id, self.open_block(kind, id, out))
        if event.source is None:
            self.ongoing = kind, block.pattern
        return block

    def _close(self, source: str | None, out: list[bytes]) -> None:
        if block := self._blocks.pop(source, None):
            self.ongoing = None
            self.close_block(block, out)

    def _tool(self, event: ev.ToolStart | ev.ToolArgs | ev.ToolEnd, out: list[bytes]) -> None:
        key = event.source, event.tool_call_id
        call = self._calls.get(key)
        if call is None or (call.ready and isinstance(event, ev.ToolStart)):
            self._close(event.source, out)
            taken = not event.tool_call_id or event.tool_call_id in self._call_ids
            name = "" if isinstance(event, ev.ToolArgs) else event.tool_name
            call = OpenCall(self.new_id() if taken else event.tool_call_id, name or "tool")
            self._calls[key] = self._unanswered[call.id] = call
            self._call_ids.add(call.id)
            self.call_start(call, out)
        if isinstance(event, ev.ToolArgs) and event.content and not call.ready:
            call.args.append(event.content)
            self.call_args(call, event.content, out)
        elif isinstance(event, ev.ToolEnd):
            self._ready(call, event.result is not None, out)
            if event.result is not None:
                del self._calls[key], self._unanswered[call.id]
                self.call_result(call, event.result, out)

    def _ready(self, call: OpenCall, served: bool, out: list[bytes]) -> None:
        if not call.ready:
            self.call_ready(call, served, out)
            call.ready, call.args = True, []

    def _release_error(self, out: list[bytes]) -> None:
        if error := self._error:
            self.other(ev.Custom("error", {"code": error.code, "content": error.content}), out)

    def _complete(self, complete: ev.Complete, out: list[bytes]) -> None:
        for source in list(self._blocks):
            self._close(source, out)
        if complete.status in ("completed", "interrupted"):
            self._release_error(out)
            for call in self._unanswered.values():
                self._ready(call, complete.reason != "tool_calls", out)
                if complete.status == "completed" and complete.reason in (None, "stop"):
                    self.call_result(call, "", out)  # the backend ran it and kept the result
        self._calls, self._unanswered = {}, {}
        self.end(self._error, complete, out)
