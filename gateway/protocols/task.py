"""The task protocol: frames named `meta`, `progress`, `result` and `error`."""

from typing import Any

import msgspec

from gateway import events as ev
from gateway import sse
from gateway.protocols.base import (
    Decoder,
    Dialect,
    Encoder,
    Format,
    Relay,
    post_json,
    upstream_error,
)
from gateway.protocols.jsontext import as_text, dumps, loads, loads_or_text
from gateway.protocols.messages import write_message

_OWN_NAMES = ("meta", "progress", "result", "error")


def progress_of(body: Any) -> ev.Progress | None:
    """The step that `body` reports, if it has the shape of one."""
    try:
        counts = msgspec.convert(
            [body["completed"], body.get("total") or 0], list[int], strict=False
        )
    except (KeyError, TypeError, ValueError):
        return None
    return ev.Progress(as_text(body.get("node")), counts[0], counts[1])


def meta_frame(run_id: str, thread_id: str, started_at: str) -> bytes:
    body = {"run_id": run_id, "thread_id": thread_id, "started_at": started_at}
    return sse.encode(dumps(body), "meta")


def _error_frame(error: ev.Error | None, complete: ev.Complete) -> bytes:
    if error and complete.status == "failed":
        body = {"error": error.code, "message": error.content}
    else:
        body = {"error": complete.status, "message": f"The run ended as {complete.status}."}
    return sse.encode(dumps(body), "error")


class TaskDecoder(Decoder):
    def feed(self, frame: sse.Frame, out: list[ev.Event]) -> None:
        if frame.event == "result":
            out.append(ev.Result(loads(frame.data)))
            self.ended = True
            return
        body = loads_or_text(frame.data)
        if frame.event == "error":
            raise upstream_error(body)
        if frame.event == "progress" and (progress := progress_of(body)):
            out.append(progress)
        elif frame.event != "meta" and body != "":
            out.append(ev.Custom(frame.event, body))

    def document(self, body: bytes, out: list[ev.Event]) -> None:
        out.append(ev.Result(loads(body), cached=True))
        self.ended = True


class TaskEncoder(Encoder):
    """Leaves `meta` to the route, which sends it on a submit and not on an attach."""

    def __init__(self) -> None:
        self._fold = ev.Fold()
        self._has_result = False

    def encode(self, event: ev.Event, out: list[bytes]) -> None:
        match event:
            case ev.Progress():
                body = {"node": event.node, "completed": event.completed, "total": event.total}
                out.append(sse.encode(dumps(body), "progress"))
            case ev.Custom() if event.name not in _OWN_NAMES and event.name.isprintable():
                out.append(sse.encode(dumps(event.data), event.name))
            case ev.Complete():
                # The result waits for the end, since this client takes it for success.
                out.append(self._outcome(event))
                self._fold = ev.Fold()
            case _:
                self._has_result |= isinstance(event, ev.Result)
                self._fold.add((event,))

    def _outcome(self, complete: ev.Complete) -> bytes:
        state = self._fold.state()
        if complete.status != "completed":
            return _error_frame(state.error, complete)
        return sse.encode(
            dumps(state.result if self._has_result else {"text": state.text}), "result"
        )


class TaskRelay(Relay):
    def __init__(self) -> None:
        self._outcome: sse.Frame | None = None

    def frame(self, frame: sse.Frame, out: list[bytes]) -> None:
        if frame.event in ("result", "error"):
            self._outcome = frame  # held until the decoder has found it whole
        elif frame.event != "meta":
            out.append(sse.encode(frame.data, frame.event))

    def document(self, body: bytes, out: list[bytes]) -> None:
        self._outcome = sse.Frame(b"\n".join(body.splitlines()), "result")

    def end(self, error: ev.Error | None, complete: ev.Complete, out: list[bytes]) -> None:
        name = {"completed": "result", "failed": "error"}.get(complete.status)
        cut = complete.reason == "upstream_truncated"
        if self._outcome and self._outcome.event == name and not cut:
            out.append(sse.encode(self._outcome.data, self._outcome.event))
        else:
            out.append(_error_frame(error, complete))


DIALECT = Dialect("task", post_json, TaskDecoder, write=write_message)
FORMAT = Format("task", TaskEncoder, TaskRelay)
