"""Dialect `anthropic`: the Messages API."""

from collections.abc import Hashable
from typing import Any

from gateway import events as ev
from gateway.errors import bad_request
from gateway.protocols.answers import Json, ObjectDecoder, count, obj, objs, parse_object
from gateway.protocols.base import Call, Dialect, Input, endpoint, upstream_error
from gateway.protocols.jsontext import as_text, loads_inner
from gateway.protocols.messages import Conversation, Image, Message, cannot_carry, given, same

_SETTINGS = same("model", "max_tokens", "temperature", "top_p", "top_k", "thinking") | {
    "stop": "stop_sequences"
}
_THOUGHTS = ("thinking", "redacted_thinking")
_INPUT_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


class AnthropicDecoder(ObjectDecoder):
    def __init__(self) -> None:
        super().__init__()
        self._counts: Json = {}
        #: For each open tool block: its key in `calls`, and its input unless deltas brought it.
        self._blocks: dict[int, tuple[Hashable, Json | None]] = {}
        #: The thinking blocks since the last call, each with the pieces of its text.
        self._thoughts: list[tuple[Json, list[str]]] = []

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
        if kind in _THOUGHTS:
            self._thoughts.append((dict(block), [as_text(block.get("thinking"))]))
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
            if kind == "tool_use":
                self.sign_call(key, "anthropic", self._signed_thoughts(), out)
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
                if self._thoughts:
                    self._thoughts[-1][1].append(as_text(delta.get("thinking")))
            case "input_json_delta" if index in self._blocks:
                if piece := delta.get("partial_json"):
                    key, _ = self._blocks[index]
                    self._blocks[index] = key, None
                    self.add_args(key, piece, out)
            case "citations_delta":
                self._cite(obj(delta.get("citation")), out)
            case kind:
                if kind == "signature_delta" and self._thoughts:
                    self._thoughts[-1][0]["signature"] = delta.get("signature")
                out.append(ev.Custom(as_text(kind) or "delta", delta))

    def _signed_thoughts(self) -> list[Json]:
        thoughts, self._thoughts = self._thoughts, []
        return [
            block | {"thinking": "".join(pieces)} if block["type"] == "thinking" else block
            for block, pieces in thoughts
            if block.get("signature") or block.get("data")
        ]

    def _stop(self, index: int, out: list[ev.Event]) -> None:
        # The call stays open: its result may follow, or the stop reason may show that it was cut.
        if block := self._blocks.pop(index, None):
            self.add_args(*block, out)

    def _cite(self, citation: Json, out: list[ev.Event]) -> None:
        title = citation.get("title") or citation.get("document_title")
        url = citation.get("url") or citation.get("source")
        self.cite(url, title or (None if url else citation.get("cited_text")), out)


def _call(url: str, method: str | None, input: Input) -> Call:
    if obj(input.get("thinking")).get("type") == "enabled" and _lost_its_thinking(input):
        raise bad_request(
            "`thinking` is enabled, but the tool call came back without its thinking, so the "
            "model would go on with thinking off. Send the assistant's message back whole, with "
            "its signature. The OpenAI SDK's `runTools()` drops that."
        )
    return Call(
        "POST",
        endpoint(url, "/v1/messages"),
        json={"max_tokens": 4096} | input | {"stream": True},  # the API has no default
        headers={"anthropic-version": "2026-10-21"},
    )


def _lost_its_thinking(input: Input) -> bool:
    """Whether the request answers a tool call of a turn that holds no thinking block."""
    seen: list[Any] = []
    for message in reversed(objs(input.get("messages"))):
        kinds = [block.get("type") for block in objs(message.get("content"))]
        # Words beside a result count too, or one lost signature would end the conversation.
        if message.get("role") == "user" and set(map(as_text, kinds)) != {"tool_result"}:
            break
        seen += kinds
    return "tool_result" in seen and not any(kind in seen for kind in _THOUGHTS)


def _write(conversation: Conversation) -> Input:
    conversation.drop_empty(blank=True)  # the API refuses a block of white space
    body = conversation.settings(
        _SETTINGS, but=("tool_choice", "parallel_tool_calls", "response_format")
    )
    schema = conversation.answer_schema()
    if schema == {}:
        raise cannot_carry("a `response_format` without a schema")
    return body | given(
        {
            "system": conversation.system(),
            "messages": _turns(conversation),
            "tools": [tool.described("input_schema") for tool in conversation.tools],
            "tool_choice": _tool_choice(conversation),
            "output_config": schema and {"format": {"type": "json_schema", "schema": schema}},
        }
    )


def _turns(conversation: Conversation) -> list[Json]:
    """Only the tool loop in progress gets its thinking back: an edited history would void more."""
    turns: list[Json] = []
    looping = True
    for own, messages in reversed(list(conversation.turns())):
        looping &= own or any(message.role == "tool" for message in messages)
        calls = [call for message in messages for call in message.calls if looping]
        signed = [call.signed_by("anthropic").encode(errors="replace") for call in calls]
        blocks = [block for text in signed for block in objs(loads_inner(text))]
        blocks = [block for block in blocks if block.get("type") in _THOUGHTS]
        blocks += [block for message in messages for block in _blocks(message)]
        turns.append({"role": "assistant" if own else "user", "content": blocks})
    return turns[::-1]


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
        result = {"type": "tool_result", "tool_use_id": message.call_id, "content": content}
        return [given(result | {"is_error": message.failed or None})]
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
