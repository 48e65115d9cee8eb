"""The typewriter chat protocol: `data: {"type": ...}` frames, then `[DONE]`."""

import re
from collections.abc import Callable
from typing import Any

from gateway import events as ev
from gateway import sse
from gateway.errors import Fault, truncated
from gateway.protocols.base import Decoder, Dialect, Format, Relay, error_message
from gateway.protocols.jsontext import as_text, dumps, loads, loads_or_text
from gateway.protocols.messages import read_message, write_message
from gateway.protocols.native import DONE
from gateway.protocols.plain import query_or_body
from gateway.protocols.task import progress_of

_ENDS = ("complete", "done")
_CONTENT = (ev.Text, ev.Thinking, ev.ToolStart, ev.ToolArgs, ev.ToolEnd, ev.Result)
_PING = re.compile(rb"\s*(|ping|keep[-_ ]?alive|heartbeat)\s*", re.IGNORECASE)
_OPENS = re.compile(rb"data: ?(\{\s*\"|\[DONE\])")


class ChatParser(sse.ErrorFieldParser):
    """This protocol's clients read line by line, so its backends may leave the blank lines out.

    That shows when one object follows another in a frame. A named frame may hold any text.
    """

    _unspaced = _closed = _named = False

    def _frames(self, lines: list[bytes]) -> list[sse.Frame]:
        spaced = []
        for line in lines:
            if not line:
                self._closed = self._named = False
            elif line[:6] == b"event:":
                self._named = True
            elif line[:5] == b"data:" and not self._named:
                if self._closed and _OPENS.match(line):
                    self._unspaced = True
                    spaced.append(b"")
                self._closed = line.rstrip()[-1:] == b"}"
                if self._unspaced:
                    spaced += line, b""
                    continue
            spaced.append(line)
        return super()._frames(spaced)


def _read(frame: sse.Frame) -> tuple[str, dict[str, Any]]:
    """A frame's type and fields. Some backends put the type on the `event:` line."""
    if frame.data.strip() == b"[DONE]":
        return "done", {}
    named = frame.event != "message"
    body = loads_or_text(frame.data) if named else loads(frame.data)
    if not isinstance(body, dict):
        return frame.event, {"content": body}
    kind = body.get("type")
    if isinstance(kind, str):
        return kind, body
    return ("error" if not named and body.get("error") else frame.event), body


def _event(kind: str, body: dict[str, Any]) -> ev.Event:
    content = as_text(body.get("content"))
    if kind == "text":
        return ev.Text(content)
    call, tool = as_text(body.get("toolCallId")), as_text(body.get("toolName"))
    match kind:
        case "thinking":
            return ev.Thinking(content)
        case "tool_start":
            return ev.ToolStart(call or tool, tool)
        case "tool_args":
            return ev.ToolArgs(call or tool, content)
        case "tool_end":
            return ev.ToolEnd(call or tool, tool, body.get("result", body.get("content")))
        case "reference":
            return ev.Reference(content)
        case "recommend":
            return ev.Recommend(content)
        case "error":
            code = as_text(body.get("code")) or "upstream_error"
            return ev.Error(code, error_message(body), body.get("detail"))
        case "result" if "result" in body:
            return ev.Result(body["result"])
        case "progress" if progress := progress_of(body):
            return progress
        case "custom" if isinstance(body.get("name"), str):
            return ev.Custom(body["name"], body.get("data"))
    match kind, body:
        case "usage", {"input_tokens": int(used), "output_tokens": int(made)}:
            return ev.Usage(used, made)
    return ev.Custom(kind, body)


class ChatDecoder(Decoder):
    """Reads on after `complete`, as its clients do: recommendations may follow the answer."""

    def __init__(self) -> None:
        self.on_complete: Callable[[], None] = lambda: None
        #: The backend has said that the answer is over.
        self.whole = False
        self._error: ev.Error | None = None
        self._status: Any = None

    def feed(self, frame: sse.Frame, out: list[ev.Event]) -> None:
        if frame.event == "message" and _PING.fullmatch(frame.data):
            return
        try:
            kind, body = _read(frame)
        except ValueError:
            if not self.whole:
                raise
            kind, body = "done", {}  # an end marker of the backend's own
        if kind in _ENDS:
            self.whole, self._status = True, body.get("status", self._status)
            self.ended = kind == "done"
            return self.on_complete()
        event = _event(kind, body)
        if isinstance(event, ev.Delta) and not event.content:
            return
        if isinstance(event, _CONTENT):
            self._error = None
        elif isinstance(event, ev.Error):
            self._error = event
        out.append(event)

    def finish(self, terminated: bool, out: list[ev.Event]) -> ev.Complete:
        if self._error:
            raise Fault(self._error.code, self._error.content, reported=True)
        if not self.whole:
            raise truncated()
        if self._status == "failed":
            raise Fault("upstream_error", "The upstream said that the run failed.")
        if self._status in ("cancelled", "interrupted"):
            return ev.Complete(self._status)
        return ev.Complete("completed")


class ChatRelay(Relay):
    def __init__(self) -> None:
        self._told_end = False

    def frame(self, frame: sse.Frame, out: list[bytes]) -> None:
        if frame.data.strip() not in (b"", b"[DONE]"):
            if b'"complete"' in frame.data or b'"done"' in frame.data:
                body = loads_or_text(frame.data)
                self._told_end |= isinstance(body, dict) and body.get("type") in _ENDS
            out.append(sse.encode(frame.data, frame.event))

    def end(self, error: ev.Error | None, complete: ev.Complete, out: list[bytes]) -> None:
        if error:
            out.append(sse.encode(dumps(error)))
        if error or not self._told_end:
            out.append(sse.encode(dumps(complete)))


DIALECT = Dialect("chat", query_or_body, ChatDecoder, ChatParser, write=write_message)
FORMAT = Format("chat", relay=ChatRelay, trailer=DONE, read=read_message)
