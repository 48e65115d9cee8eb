"""Dialect `anthropic`: the Messages API."""

from collections.abc import Hashable

from gateway import events as ev
from gateway.protocols.answers import Json, ObjectDecoder, count, obj, objs, parse_object
from gateway.protocols.base import Call, Dialect, Input, endpoint, upstream_error
from gateway.protocols.jsontext import as_text
from gateway.protocols.messages import Conversation, Image, Message, cannot_carry, given, same

_SETTINGS = same("model", "max_tokens", "temperature", "top_p", "top_k", "thinking") | {
    "stop": "stop_sequences"
}
_INPUT_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


class AnthropicDecoder(ObjectDecoder):
    def __init__(self) -> None:
        super().__init__()
        self._counts: Json = {}
        #: For each open tool block: its key in `calls`, and its input unless deltas brought it.
        self._blocks: dict[int, tuple[Hashable, Json | None]] = {}

    def read(self, body: Json, out: list[ev.Event]) -> None:
        index = body.get("index")
        index = index if isinstance(index, int) else 0
        match body.get("type"):
            case "content_block_delta":
                self._delta(index, obj(body.get("delta")), out)
            case "content_block_start":
                self._start(index, obj(body.get("content_block")), out)
            case "content_block_stop":
                self._stop(index, out)
            case "message_start":
                self._count(obj(body.get("message")), out)
            case "message_delta":
                self.set_reason(obj(body.get("delta")).get("stop_reason"))
                self._count(body, out)
            case "message_stop":
                self.ended = True
            case "error":
                raise upstream_error(body)
            case "ping":
                pass
            case kind:
                out.append(ev.Custom(as_text(kind) or "message", body))

    def document(self, body: bytes, out: list[ev.Event]) -> None:
        message = parse_object(body)
        if message.get("type") != "message":
            raise upstream_error(message)
        for index, block in enumerate(objs(message.get("content"))):
            self._start(index, block, out)
            self._stop(index, out)
        self.set_reason(message.get("stop_reason"))
        self._count(message, out)
        self.ended = True

    def _count(self, body: Json, out: list[ev.Event]) -> None:
        counts = self._counts = self._counts | given(obj(body.get("usage")))
        self.add_usage(count(counts, *_INPUT_COUNTS), count(counts, "output_tokens"), out)

    def _start(self, index: int, block: Json, out: list[ev.Event]) -> None:
        kind = as_text(block.get("type"))
        if kind == "text":
            self.say(ev.Text, block.get("text"), out)
            for citation in objs(block.get("citations")):
                self._cite(citation, out)
        elif kind == "thinking":
            self.say(ev.Thinking, block.get("thinking"), out)
        elif kind.endswith("tool_use"):
            key = as_text(block.get("id")) or index
            self._blocks[index] = key, obj(block.get("input"))
            self.start_call(key, block.get("id"), block.get("name"), out)
        elif kind.endswith("tool_result"):
            self.add_result(as_text(block.get("tool_use_id")), block.get("content"), out)
        else:
            out.append(ev.Custom(kind or "content_block", block))

    def _delta(self, index: int, delta: Json, out: list[ev.Event]) -> None:
        match delta.get("type"):
            case "text_delta":
                self.say(ev.Text, delta.get("text"), out)
            case "thinking_delta":
                self.say(ev.Thinking, delta.get("thinking"), out)
            case "input_json_delta" if index in self._blocks:
                if piece := delta.get("partial_json"):
                    key, _ = self._blocks[index]
                    self._blocks[index] = key, None
                    self.add_args(key, piece, out)
            case "citations_delta":
                self._cite(obj(delta.get("citation")), out)
            case kind:
                out.append(ev.Custom(as_text(kind) or "delta", delta))

    def _stop(self, index: int, out: list[ev.Event]) -> None:
        # The call stays open: its result may follow, or the stop reason may show that it was cut.
        if block := self._blocks.pop(index, None):
            self.add_args(*block, out)

    def _cite(self, citation: Json, out: list[ev.Event]) -> None:
        title = citation.get("title") or citation.get("document_title")
        url = citation.get("url") or citation.get("source")
        self.cite(url, title or (None if url else citation.get("cited_text")), out)


def _call(url: str, method: str | None, input: Input) -> Call:
    return Call(
        "POST",
        endpoint(url, "/v1/messages"),
        json={"max_tokens": 4096} | input | {"stream": True},  # the API has no default
        headers={"anthropic-version": "2026-10-21"},
    )


def _write(conversation: Conversation) -> Input:
    body = conversation.settings(
        _SETTINGS, but=("tool_choice", "parallel_tool_calls", "response_format")
    )
    turns = [
        {
            "role": "assistant" if own else "user",
            "content": [block for message in messages for block in _blocks(message)],
        }
        for own, messages in conversation.turns()
    ]
    schema = conversation.answer_schema()
    if schema == {}:
        raise cannot_carry("a `response_format` without a schema")
    return body | given(
        {
            "system": conversation.system(),
            "messages": turns,
            "tools": [tool.described("input_schema") for tool in conversation.tools],
            "tool_choice": _tool_choice(conversation),
            "output_config": schema and {"format": {"type": "json_schema", "schema": schema}},
        }
    )


def _tool_choice(conversation: Conversation) -> Json:
    mode, name = conversation.tool_choice()
    choice: Json = {"type": "any" if mode == "required" else mode} if mode else {}
    if name:
        choice = {"type": "tool", "name": name}
    if conversation.options.get("parallel_tool_calls") is False and mode != "none":
        choice = {"type": "auto"} | choice | {"disable_parallel_tool_use": True}
    return choice if conversation.tools else {}


def _blocks(message: Message) -> list[Json]:
    content = [_block(part) for part in message.content]
    if message.role == "tool":
        return [given({"type": "tool_result", "tool_use_id": message.call_id, "content": content})]
    return content + [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.input()}
        for call in message.calls
    ]


def _block(part: str | Image) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = {"type": "url", "url": part.url}
    if inline := part.inline():
        source = {"type": "base64", "media_type": inline[0], "data": inline[1]}
    return {"type": "image", "source": source}


DIALECT = Dialect("anthropic", _call, AnthropicDecoder, write=_write)
