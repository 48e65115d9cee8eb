"""Writes a UI message stream. A type that the client does not know is fatal to it."""

from typing import Any

from gateway import events as ev
from gateway import sse
from gateway.protocols.answers import Json, cited, obj, objs
from gateway.protocols.jsontext import as_text, loads_inner, loads_or_text
from gateway.protocols.messages import given, write_signature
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

_BLOCKS: dict[type, str] = {ev.Text: "text", ev.Thinking: "reasoning"}
_REASONS = {
    None: "stop",
    "stop": "stop",
    "length": "length",
    "tool_calls": "tool-calls",
    "content_filter": "content-filter",
}


def _frame(type: str, **fields: Any) -> bytes:
    return data_frame({"type": type, **fields})


def _ending(error: ev.Error | None, complete: ev.Complete) -> bytes:
    # The client shows an `abort` as an ordinary end, which suits only a stop that somebody wanted.
    if complete.status == "cancelled" and complete.reason != "abandoned":
        return _frame("abort", reason=complete.reason or "cancelled")
    return _frame("error", errorText=failure(error, complete)[1])


class AiSdkEncoder(PartsEncoder):
    def __init__(self) -> None:
        super().__init__()
        self._sources: set[str] = set()

    def begin(self, meta: ev.Meta, out: list[bytes]) -> None:
        message_id = (meta.client or {}).get("messageId") or meta.run_id
        out += _frame("start", messageId=message_id), _frame("start-step")

    def open_block(self, kind: type, id: str, out: list[bytes]) -> bytes:
        out.append(_frame(f"{_BLOCKS[kind]}-start", id=id))
        return delta_pattern({"type": f"{_BLOCKS[kind]}-delta", "id": id, "delta": None})

    def close_block(self, block: Block, out: list[bytes]) -> None:
        out.append(_frame(f"{_BLOCKS[block.kind]}-end", id=block.id))

    def call_start(self, call: OpenCall, out: list[bytes]) -> None:
        out.append(_frame("tool-input-start", toolCallId=call.id, toolName=call.name))

    def call_args(self, call: OpenCall, piece: str, out: list[bytes]) -> None:
        out.append(_frame("tool-input-delta", toolCallId=call.id, inputTextDelta=piece))

    def call_ready(self, call: OpenCall, served: bool, out: list[bytes]) -> None:
        text = "".join(call.args).strip() or "{}"
        fields: Json = {"toolCallId": call.id, "toolName": call.name}
        if served:
            fields["providerExecuted"] = True
        if call.signature:
            fields["providerMetadata"] = write_signature(call.signature)
        if (value := loads_inner(text.encode())) != text:
            out.append(_frame("tool-input-available", **fields, input=value))
        else:
            problem = "The arguments are not valid JSON."
            out.append(_frame("tool-input-error", **fields, input=text, errorText=problem))

    def call_result(self, call: OpenCall, result: Any, out: list[bytes]) -> None:
        # Without the flag, a client that sends tool results by itself would start another run.
        out.append(
            _frame(
                "tool-output-available", toolCallId=call.id, output=result, providerExecuted=True
            )
        )

    def other(self, event: ev.Event, out: list[bytes]) -> None:
        name, data = describe(event)
        if isinstance(event, ev.Reference) and (sources := cited(event.content)):
            self._cite(sources, out)
        elif isinstance(event, ev.Custom | ev.SourceEnd):
            out.append(_frame(f"data-{name}", data=data, transient=True))
        else:  # a part with an id replaces the one before
            out.append(_frame(f"data-{name}", id=event.source or name, data=data))

    def end(self, error: ev.Error | None, complete: ev.Complete, out: list[bytes]) -> None:
        if self.usage:
            out.append(_frame("data-usage", data=describe(self.usage)[1], transient=True))
        if complete.status in ("failed", "cancelled"):
            out.append(_ending(error, complete))
            return
        reason = _REASONS.get(complete.reason) if complete.status == "completed" else None
        out += _frame("finish-step"), _frame("finish", finishReason=reason or "other")

    def _cite(self, sources: list[dict[str, str]], out: list[bytes]) -> None:
        for source in sources:
            if (id := source.get("url", source["title"])) not in self._sources:
                self._sources.add(id)
                if "url" in source:
                    out.append(_frame("source-url", sourceId=id, **source))
                else:
                    out.append(
                        _frame("source-document", sourceId=id, mediaType="text/plain", **source)
                    )


class AiSdkRelay(JsonRelay):
    def tells(self, last: Json) -> bool:
        return last.get("type") in ("error", "abort")

    def ending(self, error: ev.Error | None, complete: ev.Complete) -> bytes:
        return _ending(error, complete)


def names_its_message(first_frame: bytearray) -> bool:
    bodies = [obj(loads_or_text(frame.data)) for frame in sse.Parser().feed(bytes(first_frame))]
    return any(body.get("messageId") for body in bodies)


def start_frame(client: Json) -> bytes:
    fields = {"messageId": client["messageId"], "messageMetadata": client.get("metadata")}
    return _frame("start", **given(fields))


def replay(client: Json) -> Replay:
    """The client rebuilds its message from a replay, so what earlier runs put there goes first."""
    result = Replay(
        {"text-delta": "delta", "reasoning-delta": "delta", "tool-input-delta": "inputTextDelta"}
    )
    if "messageId" in client:
        result.frames.append(start_frame(client))
        for number, part in enumerate(objs(client.get("parts"))):
            result.frames += _retell(f"earlier-{number}", part)
    return result


def _retell(id: str, part: Json) -> list[bytes]:
    """The frames that make the client build `part` again."""
    kind = as_text(part.get("type"))
    if kind in ("text", "reasoning"):
        kept = given({"id": id, "providerMetadata": part.get("providerMetadata")})
        delta = _frame(f"{kind}-delta", id=id, delta=as_text(part.get("text")))
        return [_frame(f"{kind}-start", **kept), delta, _frame(f"{kind}-end", id=id)]
    if kind == "step-start":
        return [_frame("start-step")]
    if kind.startswith("tool-") or kind == "dynamic-tool":
        return _retell_call(kind, part)
    return [data_frame(part)]  # files, sources and data are sent in the form that they are kept in


def _retell_call(kind: str, part: Json) -> list[bytes]:
    call = {"toolCallId": part.get("toolCallId"), "dynamic": kind == "dynamic-tool"}
    name = part.get("toolName") or kind.removeprefix("tool-")
    # The flag keeps the client from running the tool again. The output then puts it right.
    asked = call | {"toolName": name, "input": part.get("input"), "providerExecuted": True}
    asked |= given({"providerMetadata": part.get("callProviderMetadata")})
    frames = [_frame("tool-input-available", **asked)]
    call["providerExecuted"] = bool(part.get("providerExecuted"))
    if part.get("state") == "output-available":
        frames.append(_frame("tool-output-available", **call, output=part.get("output")))
    elif part.get("state") == "output-error":
        frames.append(_frame("tool-output-error", **call, errorText=as_text(part.get("errorText"))))
    return frames
