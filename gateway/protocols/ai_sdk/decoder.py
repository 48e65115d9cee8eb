"""Reads a UI message stream."""

from gateway import events as ev
from gateway.protocols.answers import Json, ObjectDecoder
from gateway.protocols.base import upstream_error
from gateway.protocols.jsontext import as_text
from gateway.protocols.task import progress_of

_BRACKETS = (
    *("text-start", "text-end", "reasoning-start", "reasoning-end", "start-step", "finish-step"),
)


class AiSdkDecoder(ObjectDecoder):
    """Reads on to `[DONE]`, since a backend may write more after a model's `finish`."""

    def __init__(self) -> None:
        super().__init__()
        self._finished = False
        self._status: ev.EndStatus = "completed"
        self._streamed: set[str] = set()

    def read(self, body: Json, out: list[ev.Event]) -> None:
        match kind := as_text(body.get("type")):
            case "text-delta":
                self.say(ev.Text, body.get("delta"), out)
            case "reasoning-delta":
                self.say(ev.Thinking, body.get("delta"), out)
            case "source-url" | "source-document":
                self.cite(body.get("url"), body.get("title"), out)
            case "start" | "finish" | "message-metadata":
                self._boundary(kind, body, out)
            case "error":
                raise upstream_error(body.get("errorText") or body)
            case "abort":
                self._status, self.ended = "cancelled", True
            case "data-progress" if progress := progress_of(body.get("data")):
                out.append(progress)
            case _ if kind.startswith("data-"):
                out.append(ev.Custom(kind.removeprefix("data-"), body.get("data")))
            case _ if kind.startswith("tool-"):
                self._tool(kind.removeprefix("tool-"), as_text(body.get("toolCallId")), body, out)
            case _ if kind not in _BRACKETS:
                out.append(ev.Custom(kind or "message", body))

    def done(self, out: list[ev.Event]) -> None:
        self.ended = True

    def whole(self) -> bool:
        return self.ended or self._finished

    def finish(self, terminated: bool, out: list[ev.Event]) -> ev.Complete:
        if self._status != "completed":
            self.calls.clear()  # nobody is to run them
        elif not self.calls and self.reason == "tool_calls":
            self.reason = "stop"  # the backend ran them all
        reason = super().finish(terminated, out).reason
        return ev.Complete(self._status, reason if self._status == "completed" else None)

    def _boundary(self, kind: str, body: Json, out: list[ev.Event]) -> None:
        if metadata := body.get("messageMetadata"):
            out.append(ev.Custom("message-metadata", metadata))
        if kind != "message-metadata":
            self._finished = kind == "finish"
        self.set_reason(body.get("finishReason"))
        if self.reason == "error":
            raise upstream_error('finish reason "error"')

    def _tool(self, kind: str, id: str, body: Json, out: list[ev.Event]) -> None:
        if kind.startswith("input-") and id not in self.calls:
            self._streamed.discard(id)
            self.start_call(id, id, body.get("toolName"), out)
        match kind:
            case "input-start":
                pass
            case "input-delta":
                if piece := body.get("inputTextDelta"):
                    self._streamed.add(id)
                    self.add_args(id, piece, out)
            case "input-available" | "input-error":
                self.add_args(id, None if id in self._streamed else body.get("input"), out)
                if kind == "input-error":
                    self.add_result(id, {"error": body.get("errorText")}, out)
            case "output-available" if not body.get("preliminary"):
                self.add_result(id, body.get("output"), out)
            case "output-error" | "output-denied" if id in self.calls:
                self.add_result(id, {"error": body.get("errorText", "denied")}, out)
            case _:
                if kind == "approval-request" and not body.get("isAutomatic"):
                    self._status = "interrupted"
                out.append(ev.Custom(f"tool-{kind}", body))
