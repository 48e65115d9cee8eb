"""Writes a UI message stream. A type that the client does not know is fatal to it."""

from typing import Any

from gateway import events as ev
from gateway.protocols.answers import Json, cited
from gateway.protocols.jsontext import loads_inner
from gateway.protocols.messages import write_signature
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

_BLOCKS: dict[type, str] = {ev.Text: "text", ev.Thinking: "reasoning"}
_REASONS = {
    None: "stop",
    "stop": "stop",
    "length": "length",
    "tool_calls": "tool-calls",
    "content_filter": "content-filter",
}


def frame(type: str, **fields: Any) -> bytes:
    return data_frame({"type": type, **fields})


def _ending(error: ev.Error | None, complete: ev.Complete) -> bytes:
    # The client shows an `abort` as an ordinary end, which suits only a stop that somebody wanted.
    if complete.status == "cancelled" and complete.reason != "abandoned":
        return frame("abort", reason=complete.reason or "cancelled")
    return frame("error", errorText=failure(error, complete)[1])


class AiSdkEncoder(PartsEncoder):
    def __init__(self) -> None:
        super().__init__()
        self._sources: set[str] = set()

    def begin(self, meta: ev.Meta, out: list[bytes]) -> None:
        message_id = (meta.client or {}).get("messageId") or meta.run_id
        out += frame("start", messageId=message_id), frame("start-step")

    def open_block(self, kind: type, id: str, out: list[bytes]) -> bytes:
        out.append(frame(f"{_BLOCKS[kind]}-start", id=id))
        return delta_pattern({"type": f"{_BLOCKS[kind]}-delta", "id": id, "delta": None})

    def close_block(self, block: Block, out: list[bytes]) -> None:
        out.append(frame(f"{_BLOCKS[block.kind]}-end", id=block.id))

    def call_start(self, call: OpenCall, out: list[bytes]) -> None:
        out.append(frame("tool-input-start", toolCallId=call.id, toolName=call.name))

    def call_args(self, call: OpenCall, piece: str, out: list[bytes]) -> None:
        out.append(frame("tool-input-delta", toolCallId=call.id, inputTextDelta=piece))

    def call_ready(self, call: OpenCall, served: bool, out: list[bytes]) -> None:
        text = "".join(call.args).strip() or "{}"
        fields: Json = {"toolCallId": call.id, "toolName": call.name}
        if served:
            fields["providerExecuted"] = True
        if call.signature:
            fields["providerMetadata"] = write_signature(call.signature)
        if (value := loads_inner(text.encode())) != text:
            out.append(frame("tool-input-available", **fields, input=value))
        else:
            problem = "The arguments are not valid JSON."
            out.append(frame("tool-input-error", **fields, input=text, errorText=problem))

    def call_result(self, call: OpenCall, result: Any, out: list[bytes]) -> None:
        # Without the flag, a client that sends tool results by itself would start another run.
        out.append(
            frame("tool-output-available", toolCallId=call.id, output=result, providerExecuted=True)
        )

    def other(self, event: ev.Event, out: list[bytes]) -> None:
        name, data = describe(event)
        if isinstance(event, ev.Reference) and (sources := cited(event.content)):
            self._cite(sources, out)
        elif isinstance(event, ev.Custom | ev.SourceEnd):
            out.append(frame(f"data-{name}", data=data, transient=True))
        else:  # a part with an id replaces the one before
            out.append(frame(f"data-{name}", id=event.source or name, data=data))

    def end(self, error: ev.Error | None, complete: ev.Complete, out: list[bytes]) -> None:
        if self.usage:
            out.append(frame("data-usage", data=describe(self.usage)[1], transient=True))
        if complete.status in ("failed", "cancelled"):
            out.append(_ending(error, complete))
            return
        reason = _REASONS.get(complete.reason) if complete.status == "completed" else None
        out += frame("finish-step"), frame("finish", finishReason=reason or "other")

    def _cite(self, sources: list[dict[str, str]], out: list[bytes]) -> None:
        for source in sources:
            if (id := source.get("url", source["title"])) not in self._sources:
                self._sources.add(id)
                if "url" in source:
                    out.append(frame("source-url", sourceId=id, **source))
                else:
                    out.append(
                        frame("source-document", sourceId=id, mediaType="text/plain", **source)
                    )


class AiSdkRelay(JsonRelay):
    def tells(self, last: Json) -> bool:
        return last.get("type") in ("error", "abort")

    def ending(self, error: ev.Error | None, complete: ev.Complete) -> bytes:
        return _ending(error, complete)
