"""The frames that a LangGraph client reads: the upstream's own, or ones made from events."""

import re
from collections.abc import Collection
from typing import Any

from gateway import events as ev
from gateway import sse
from gateway.protocols.base import Encoder, Relay
from gateway.protocols.jsontext import as_text, dumps

_STATUSES = {"completed": "success", "failed": "error"}
# Frames that belong to no stream mode, and that every reader needs.
_FRAMING = ("metadata", "error", "end", "gap")
_FRAME = re.compile(rb"(?:id: .*\n)?(?:event: ([^|/\n]*).*\n)?(?:data: .*\n)+\n")


def frame_of(name: str, body: Any) -> bytes:
    return sse.encode(dumps(body), name)


def _error_frame(error: ev.Error | None) -> bytes:
    error = error or ev.Error("upstream_error", "The run failed.")
    return frame_of("error", {"error": error.code, "message": error.content})


def _end_frame(complete: ev.Complete) -> bytes:
    return frame_of("end", {"status": _STATUSES.get(complete.status, "interrupted")})


def mode_of(frame: bytes | bytearray) -> str:
    """The stream mode of a frame of a log."""
    match = _FRAME.match(frame)
    return match[1].decode() if match and match[1] else "message"


def only_modes(frames: bytes | bytearray, modes: Collection[str]) -> bytes:
    """Those of a log's whole frames that a join with `stream_mode` asks for."""
    names = {name.removesuffix("-tuple").encode() for name in (*modes, *_FRAMING)}
    return b"".join(match[0] for match in _FRAME.finditer(bytes(frames)) if match[1] in names)


class LangGraphRelay(Relay):
    """Always finishes with `end`, after `error` if the run failed. Not every server does."""

    def __init__(self) -> None:
        self._error: bytes | None = None

    def frame(self, frame: sse.Frame, out: list[bytes]) -> None:
        if frame.event == "error":
            self._error = sse.encode(frame.data, "error")
        elif frame.event != "end":
            out.append(sse.encode(frame.data, frame.event))

    def end(self, error: ev.Error | None, complete: ev.Complete, out: list[bytes]) -> None:
        if complete.status == "failed":
            out.append(self._error or _error_frame(error))
        out.append(_end_frame(complete))


class LangGraphEncoder(Encoder):
    """Writes the modes `messages-tuple`, `updates`, `values` and `custom`."""

    def __init__(self) -> None:
        self._run_id = ""
        self._error: ev.Error | None = None
        # Each source writes its own message, and begins another after a tool's result.
        self._turns: dict[str | None, int] = {}
        self._calls: dict[tuple[str | None, str], int] = {}

    def encode(self, event: ev.Event, out: list[bytes]) -> None:
        match event:
            case ev.Meta():
                self._run_id = event.run_id
                out.append(frame_of("metadata", {"run_id": event.run_id, "attempt": 1}))
            case ev.Text() | ev.Thinking() | ev.ToolStart() | ev.ToolArgs() | ev.ToolEnd():
                metadata = {"run_id": self._run_id, "langgraph_node": event.source or "agent"}
                out.append(frame_of("messages", [self._message(event), metadata]))
            case ev.Progress():
                out.append(frame_of("updates", {event.node: None}))
            case ev.Result():
                out.append(frame_of("values", event.result))
            case ev.Custom(name="interrupt"):
                out.append(frame_of("updates", {"__interrupt__": [event.data]}))
            case ev.Custom(name="custom"):
                out.append(frame_of("custom", event.data))
            case ev.Complete():
                if event.status == "failed":
                    out.append(_error_frame(self._error))
                out.append(_end_frame(event))
            case _:
                # An `error` frame ends the stream for this client, so it waits for the end.
                if isinstance(event, ev.Error):
                    self._error = event
                out.append(frame_of("custom", event))

    def _message(self, event: ev.Delta | ev.ToolStart | ev.ToolEnd) -> dict[str, Any]:
        turn = self._turns.get(event.source, 0)
        name = "-".join(filter(None, (self._run_id, event.source, str(turn))))
        message: dict[str, Any] = {"type": "AIMessageChunk", "id": name, "content": ""}
        if isinstance(event, ev.Text):
            return message | {"content": event.content}
        if isinstance(event, ev.Thinking):
            return message | {"additional_kwargs": {"reasoning_content": event.content}}
        if isinstance(event, ev.ToolEnd):
            self._turns[event.source] = turn + 1
            result = {"type": "tool", "id": f"{name}-tool", "content": as_text(event.result)}
            return result | {"tool_call_id": event.tool_call_id, "name": event.tool_name}
        index = self._calls.setdefault((event.source, event.tool_call_id), len(self._calls))
        piece: dict[str, Any] = {"type": "tool_call_chunk", "index": index}
        if isinstance(event, ev.ToolStart):
            piece |= {"id": event.tool_call_id, "name": event.tool_name, "args": ""}
        else:
            piece["args"] = event.content
        return message | {"tool_call_chunks": [piece]}
