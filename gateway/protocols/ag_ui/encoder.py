"""Writes an AG-UI event stream. Its client refuses nulls, `[DONE]` and anything left open."""

from typing import Any

from gateway import events as ev
from gateway.protocols.answers import Json, obj, objs
from gateway.protocols.jsontext import as_text
from gateway.protocols.parts import (
    Block,
    OpenCall,
    PartsEncoder,
    data_frame,
    delta_pattern,
    describe,
    failure,
)
from gateway.protocols.passing import JsonRelay
from gateway.protocols.replay import Replay

_DELTAS = (
    *("TEXT_MESSAGE_CONTENT", "REASONING_MESSAGE_CONTENT", "TOOL_CALL_ARGS"),
    *("TEXT_MESSAGE_CHUNK", "REASONING_MESSAGE_CHUNK", "TOOL_CALL_CHUNK"),
)


def _frame(type: str, **fields: Any) -> bytes:
    return data_frame({"type": type, **fields})


def _ending(error: ev.Error | None, complete: ev.Complete) -> bytes:
    # Also for a cancel: a client older than 1.0 takes any RUN_FINISHED for a success.
    code, message = failure(error, complete)
    return _frame("RUN_ERROR", message=message, code=code)


class AgUiEncoder(PartsEncoder):
    def __init__(self) -> None:
        super().__init__()
        self._ids: Json = {}
        self._result: Any = None
        self._interrupts: list[Json] = []
        #: The assistant message that the next tool call belongs to.
        self._parent: str | None = None

    def begin(self, meta: ev.Meta, out: list[bytes]) -> None:
        run_id = (meta.client or {}).get("runId") or meta.run_id
        self._ids = {"threadId": meta.thread_id, "runId": run_id}
        out.append(_frame("RUN_STARTED", **self._ids))

    def open_block(self, kind: type, id: str, out: list[bytes]) -> bytes:
        if kind is ev.Text:
            self._parent, name = id, "TEXT_MESSAGE"
            out.append(_frame("TEXT_MESSAGE_START", messageId=id, role="assistant"))
        else:
            name = "REASONING_MESSAGE"
            out.append(_frame("REASONING_START", messageId=id))
            out.append(_frame("REASONING_MESSAGE_START", messageId=id, role="reasoning"))
        return delta_pattern({"type": f"{name}_CONTENT", "messageId": id, "delta": None})

    def close_block(self, block: Block, out: list[bytes]) -> None:
        text = block.kind is ev.Text
        names = ("TEXT_MESSAGE_END",) if text else ("REASONING_MESSAGE_END", "REASONING_END")
        out += [_frame(name, messageId=block.id) for name in names]

    def call_start(self, call: OpenCall, out: list[bytes]) -> None:
        self._parent = self._parent or self.new_id()
        fields = {"toolCallId": call.id, "toolCallName": call.name, "parentMessageId": self._parent}
        out.append(_frame("TOOL_CALL_START", **fields))

    def call_args(self, call: OpenCall, piece: str, out: list[bytes]) -> None:
        out.append(_frame("TOOL_CALL_ARGS", toolCallId=call.id, delta=piece))

    def call_signed(self, call: OpenCall, signature: str, out: list[bytes]) -> None:
        # At once, since the client keeps a call that is stopped halfway and may answer it.
        fields = {"subtype": "tool-call", "entityId": call.id, "encryptedValue": signature}
        out.append(_frame("REASONING_ENCRYPTED_VALUE", **fields))

    def call_ready(self, call: OpenCall, served: bool, out: list[bytes]) -> None:
        out.append(_frame("TOOL_CALL_END", toolCallId=call.id))

    def call_result(self, call: OpenCall, result: Any, out: list[bytes]) -> None:
        self._parent = None
        fields = {"messageId": self.new_id(), "toolCallId": call.id, "content": as_text(result)}
        out.append(_frame("TOOL_CALL_RESULT", **fields, role="tool"))

    def other(self, event: ev.Event, out: list[bytes]) -> None:
        name, value = describe(event)
        if isinstance(event, ev.Result):
            self._result = value
            return
        if name == "interrupt":
            self._interrupts.append(self._interrupt(obj(value).get("id"), value))
        out.append(_frame("CUSTOM", name=name, value=value))

    def end(self, error: ev.Error | None, complete: ev.Complete, out: list[bytes]) -> None:
        if complete.status in ("failed", "cancelled"):
            out.append(_ending(error, complete))
            return
        fields = dict(self._ids)
        if self._result is not None:
            fields["result"], self._result = self._result, None
        if usage := self.usage:
            counts = {"inputTokens": usage.input_tokens, "outputTokens": usage.output_tokens}
            fields["usage"] = [counts]
        if complete.status == "interrupted":
            interrupts = self._interrupts or [self._interrupt(None, None)]
            fields["outcome"] = {"type": "interrupt", "interrupts": interrupts}
        out.append(_frame("RUN_FINISHED", **fields))

    def _interrupt(self, id: Any, value: Any) -> Json:
        message = as_text(obj(value).get("value", value))
        return {"id": as_text(id) or self.new_id(), "reason": "input_required", "message": message}


class AgUiRelay(JsonRelay):
    def tells(self, last: Json) -> bool:
        return last.get("type") in ("RUN_ERROR", "RUN_FINISHED")

    def ending(self, error: ev.Error | None, complete: ev.Complete) -> bytes:
        return _ending(error, complete)


class Reattachment(Replay):
    """A replay for a client that may hold a part of the run already, and would add to it.

    A snapshot after RUN_STARTED empties what the run wrote, and the replay fills it again.
    """

    def __init__(self, messages: Any, client: Json) -> None:
        super().__init__(dict.fromkeys(_DELTAS, "delta"))
        self._messages = objs(messages)
        self._client = client
        self._snapshot_at = 0
        self._written: set[str] = set()
        self._calls: set[str] = set()

    def note(self, body: Json) -> None:
        kind = as_text(body.get("type"))
        if kind == "RUN_STARTED":
            self._snapshot_at = self._snapshot_at or len(self.frames)
        elif kind in ("TOOL_CALL_ARGS", "TOOL_CALL_CHUNK"):
            self._calls.add(as_text(body.get("toolCallId")))
        elif kind.startswith(("TEXT_MESSAGE_", "REASONING_MESSAGE_")):
            self._written.add(as_text(body.get("messageId")))

    def finish(self) -> bytes:
        self.release()
        if self._snapshot_at:
            snapshot = _frame("MESSAGES_SNAPSHOT", messages=[*map(self._emptied, self._messages)])
            if "state" in self._client:
                snapshot += _frame("STATE_SNAPSHOT", snapshot=self._client["state"])
            self.frames.insert(self._snapshot_at, snapshot)
        return super().finish()

    def _emptied(self, message: Json) -> Json:
        # Not left out, since the client keeps reasoning that a snapshot lacks.
        if as_text(message.get("id")) in self._written:
            message["content"] = ""
        for call in objs(message.get("toolCalls")):
            if as_text(call.get("id")) in self._calls:
                obj(call.get("function"))["arguments"] = ""
        return message
