"""Writes chat-completion chunks. The SDKs take every frame for one, so there are no others."""

from datetime import datetime

from gateway import events as ev
from gateway import sse
from gateway.protocols.answers import Json, cited, obj, objs, parse_object, signature_in
from gateway.protocols.deltas import DeltaEncoder
from gateway.protocols.jsontext import as_text, dumps
from gateway.protocols.messages import ToolCall, given, write_signature
from gateway.protocols.openai.request import write_call
from gateway.protocols.parts import data_frame, delta_pattern, failure
from gateway.protocols.passing import JsonRelay

_CHUNK = "chat.completion.chunk"
#: The client knows only its own finish reasons, and takes "stop" for a whole answer.
_UNFINISHED: dict[str | None, str] = {
    "length": "length",
    "pause_turn": "length",
    "content_filter": "content_filter",
}


def error_body(code: str, message: str, type: str = "server_error") -> Json:
    return {"error": {"message": message, "type": type, "param": None, "code": code}}


def _error_frame(error: ev.Error | None, complete: ev.Complete) -> bytes:
    return data_frame(error_body(*failure(error, complete)))


class OpenAIEncoder(DeltaEncoder):
    def __init__(self) -> None:
        self._head: Json = {}
        self._text = self._thinking = b""
        self._spoke = self._wants_usage = False
        self._fold = ev.Fold()
        self._signatures: dict[str, str] = {}

    def encode(self, event: ev.Event, out: list[bytes]) -> None:
        if type(event) is ev.Text:
            self._spoke, self.ongoing = True, (ev.Text, self._text)
            out.append(self._text % dumps(event.content))
        elif type(event) is ev.Thinking:
            self.ongoing = ev.Thinking, self._thinking
            out.append(self._thinking % dumps(event.content))
        elif type(event) is ev.Meta:
            self._begin(event, out)
        elif type(event) is ev.Complete:
            self._end(self._fold.state(), event, out)
            self._fold, self._signatures = ev.Fold(), {}
        elif signed := signature_in(event):
            self._signatures[signed[0]] = signed[1]
        else:
            self._fold.add((event,))

    def _chunk(self, delta: Json, reason: str | None = None) -> Json:
        return self._head | {"choices": [{"index": 0, "finish_reason": reason, "delta": delta}]}

    def _begin(self, meta: ev.Meta, out: list[bytes]) -> None:
        client = meta.client or {}
        self._wants_usage = bool(client.get("include_usage"))
        self._head = {
            "id": f"chatcmpl-{meta.run_id}",
            "object": _CHUNK,
            "created": int(datetime.fromisoformat(meta.started_at).timestamp()),
            "model": client.get("model", ""),
        }
        self._text = delta_pattern(self._chunk({"content": None}))
        self._thinking = delta_pattern(self._chunk({"reasoning_content": None}))
        out.append(data_frame(self._chunk({"role": "assistant", "content": ""})))

    def _call(self, index: int, call: ToolCall) -> Json:
        kept = write_signature(self._signatures.get(call.id, ""))
        return {"index": index} | write_call(call) | given({"extra_content": kept})

    def _end(self, state: ev.State, complete: ev.Complete, out: list[bytes]) -> None:
        if complete.status != "completed":
            out.append(_error_frame(state.error, complete))
            return
        # This client runs every call that it sees, and only the end shows which are left to it.
        left = state.tools if complete.reason == "tool_calls" else []
        calls = [ToolCall(t.tool_call_id, t.tool_name, t.args) for t in left if t.result is None]
        rest = {
            "content": "" if self._spoke else as_text(state.result),
            "tool_calls": [self._call(at, call) for at, call in enumerate(calls)],
            "annotations": [_annotation(s) for s in cited(state.reference or "") if "url" in s],
        }
        if delta := given(rest):
            out.append(data_frame(self._chunk(delta)))
        reason = _UNFINISHED.get(complete.reason, "tool_calls" if calls else "stop")
        out.append(data_frame(self._chunk({}, reason)))
        if self._wants_usage and state.usage:
            out.append(data_frame(self._head | {"choices": [], "usage": _usage(state.usage)}))


def _annotation(source: dict[str, str]) -> Json:
    return {"type": "url_citation", "url_citation": source | {"start_index": 0, "end_index": 0}}


def _usage(usage: ev.Usage) -> Json:
    used, made = usage.input_tokens, usage.output_tokens
    return {"prompt_tokens": used, "completion_tokens": made, "total_tokens": used + made}


class OpenAIRelay(JsonRelay):
    def tells(self, last: Json) -> bool:
        return bool(last.get("error"))

    def ending(self, error: ev.Error | None, complete: ev.Complete) -> bytes:
        return _error_frame(error, complete)

    def document(self, body: bytes, out: list[bytes]) -> None:
        """Adds the whole answer as one chunk, from which `Completion` gets it back."""
        answer = parse_object(body)
        for choice in objs(answer.get("choices")):
            delta = choice["delta"] = choice.pop("message", None) or {}
            for index, call in enumerate(objs(obj(delta).get("tool_calls"))):
                call["index"] = index
        self._last = dumps(answer | {"object": _CHUNK})
        out.append(sse.encode(self._last))
