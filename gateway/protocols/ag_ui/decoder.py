"""Reads an AG-UI event stream."""

from gateway import events as ev
from gateway.protocols.answers import Json, ObjectDecoder, count, obj, objs
from gateway.protocols.base import upstream_error
from gateway.protocols.jsontext import as_text
from gateway.protocols.task import progress_of

_THINKING = (
    "REASONING_MESSAGE_CONTENT",
    "REASONING_MESSAGE_CHUNK",
    "THINKING_TEXT_MESSAGE_CONTENT",  # before version 1.0
)
_OUTCOMES: dict[str, ev.EndStatus] = {"interrupt": "interrupted", "cancelled": "cancelled"}


class AgUiDecoder(ObjectDecoder):
    def __init__(self) -> None:
        super().__init__()
        self._status: ev.EndStatus = "completed"
        self._chunked_call = ""

    def read(self, body: Json, out: list[ev.Event]) -> None:
        match kind := as_text(body.get("type")):
            case "TEXT_MESSAGE_CONTENT" | "TEXT_MESSAGE_CHUNK":
                self.say(ev.Text, body.get("delta"), out)
            case _ if kind in _THINKING:
                self.say(ev.Thinking, body.get("delta"), out)
            case "TOOL_CALL_START" | "TOOL_CALL_ARGS" | "TOOL_CALL_CHUNK":
                # A chunk that has no id goes on with the call before it.
                id = self._chunked_call = as_text(body.get("toolCallId")) or self._chunked_call
                if id not in self.calls:
                    self.start_call(id, id, body.get("toolCallName"), out)
                self.add_args(id, body.get("delta"), out)
            case "TOOL_CALL_RESULT":
                self.add_result(as_text(body.get("toolCallId")), body.get("content"), out)
            case "CUSTOM":
                name, value = as_text(body.get("name")), body.get("value")
                out.append((name == "progress" and progress_of(value)) or ev.Custom(name, value))
            case "RUN_FINISHED":
                self._end(body, out)
            case "RUN_ERROR":
                raise upstream_error(body)
            case _ if kind != "RUN_STARTED" and not kind.endswith(("_START", "_END")):
                out.append(ev.Custom(kind or "message", body))

    def finish(self, terminated: bool, out: list[ev.Event]) -> ev.Complete:
        if self._status != "completed":
            self.calls.clear()  # nobody is to run them
        return ev.Complete(self._status, super().finish(terminated, out).reason)

    def _end(self, body: Json, out: list[ev.Event]) -> None:
        if body.get("result") is not None:
            out.append(ev.Result(body["result"]))
        usage = objs(body.get("usage"))
        used, made = (sum(count(u, key) for u in usage) for key in ("inputTokens", "outputTokens"))
        self.add_usage(used, made, out)
        outcome = obj(body.get("outcome"))
        out += [ev.Custom("interrupt", interrupt) for interrupt in objs(outcome.get("interrupts"))]
        self._status = _OUTCOMES.get(as_text(outcome.get("type")), "completed")
        self.ended = True
