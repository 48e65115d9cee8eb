"""Dialect `openai-responses`: the Responses API."""

from gateway import events as ev
from gateway.protocols.answers import Json, ObjectDecoder, count, obj, objs, parse_object
from gateway.protocols.base import Call, Dialect, Input, endpoint, upstream_error
from gateway.protocols.jsontext import as_text
from gateway.protocols.messages import Conversation, Image, Message, given, same

_SETTINGS = same("model", "temperature", "top_p", "parallel_tool_calls", "reasoning") | {
    "max_tokens": "max_output_tokens"
}
_DELTAS: dict[str, type[ev.Text | ev.Thinking]] = {
    "output_text.delta": ev.Text,
    "refusal.delta": ev.Text,
    "reasoning_text.delta": ev.Thinking,
    "reasoning_summary_text.delta": ev.Thinking,
}
_CALLS = ("function_call", "custom_tool_call")
#: These say nothing that a delta or a finished item does not.
_REPEATS = frozenset(
    (
        *("created", "queued", "in_progress", "keepalive"),
        *("content_part.added", "content_part.done", "output_text.done", "refusal.done"),
        *("reasoning_summary_part.done", "reasoning_summary_text.done", "reasoning_text.done"),
        *("function_call_arguments.done", "custom_tool_call_input.done"),
    )
)


class ResponsesDecoder(ObjectDecoder):
    def __init__(self) -> None:
        super().__init__()
        #: The output items, by index, whose content has come as deltas.
        self._streamed: set[str] = set()
        self._status: ev.EndStatus = "completed"

    def read(self, body: Json, out: list[ev.Event]) -> None:
        name = as_text(body.get("type"))
        kind, index = name.removeprefix("response."), str(body.get("output_index"))
        if kind in _DELTAS:
            self._streamed.add(index)
            self.say(_DELTAS[kind], body.get("delta"), out)
        elif kind in ("function_call_arguments.delta", "custom_tool_call_input.delta"):
            if body.get("delta") and index in self.calls:
                self._streamed.add(index)
                self.add_args(index, body["delta"], out)
        elif kind == "output_item.added":
            self._start(index, obj(body.get("item")), out)
        elif kind == "output_item.done":
            self._item(index, obj(body.get("item")), out)
        elif kind == "output_text.annotation.added":
            self._cite(obj(body.get("annotation")), out)
        elif kind == "reasoning_summary_part.added":
            self.say(ev.Thinking, "\n\n" if body.get("summary_index") else "", out)
        elif kind in ("completed", "incomplete", "failed", "cancelled"):
            self._end(kind, obj(body.get("response")), out)
        elif kind == "error" or body.get("error"):
            raise upstream_error(body)
        elif kind not in _REPEATS:
            out.append(ev.Custom(name or "message", body))

    def document(self, body: bytes, out: list[ev.Event]) -> None:
        response = parse_object(body)
        for index, item in enumerate(objs(response.get("output"))):
            self._item(str(index), item, out)
        self._end(as_text(response.get("status")), response, out)

    def finish(self, terminated: bool, out: list[ev.Event]) -> ev.Complete:
        return ev.Complete(self._status, super().finish(terminated, out).reason)

    def _start(self, index: str, item: Json, out: list[ev.Event]) -> None:
        if item.get("type") in _CALLS and index not in self.calls:
            self.start_call(index, item.get("call_id"), item.get("name"), out)

    def _item(self, index: str, item: Json, out: list[ev.Event]) -> None:
        kind, fresh = as_text(item.get("type")), index not in self._streamed
        if kind in _CALLS:
            self._start(index, item, out)
            self.add_args(index, item.get("arguments", item.get("input")) if fresh else "", out)
            if item.get("status") != "incomplete":
                self.end_call(index, out)
        elif kind in ("message", "reasoning"):
            for part in objs(item.get("summary")) + objs(item.get("content")):
                text = (part.get("text") or part.get("refusal")) if fresh else ""
                self.say(ev.Text if kind == "message" else ev.Thinking, text, out)
                for annotation in objs(part.get("annotations")):
                    self._cite(annotation, out)
            if item.get("encrypted_content"):
                out.append(ev.Custom(kind, item))
        else:
            out.append(ev.Custom(kind or "item", item))

    def _cite(self, annotation: Json, out: list[ev.Event]) -> None:
        self.cite(annotation.get("url"), annotation.get("title") or annotation.get("filename"), out)

    def _end(self, status: str, response: Json, out: list[ev.Event]) -> None:
        usage = obj(response.get("usage"))
        self.add_usage(count(usage, "input_tokens"), count(usage, "output_tokens"), out)
        if response.get("error") or status not in ("completed", "incomplete", "cancelled"):
            raise upstream_error(response.get("error") or f"the response's status is {status!r}")
        self.ended = True
        if status == "cancelled":
            self._status = "cancelled"
        else:
            cause = obj(response.get("incomplete_details")).get("reason") or "length"
            self.set_reason("stop" if status == "completed" else cause)


def _call(url: str, method: str | None, input: Input) -> Call:
    return Call("POST", endpoint(url, "/responses"), json=input | {"stream": True})


def _write(conversation: Conversation) -> Input:
    body = conversation.settings(
        _SETTINGS, but=("tool_choice", "response_format", "reasoning_effort")
    )
    mode, name = conversation.tool_choice()
    effort = conversation.options.get("reasoning_effort")
    # Unlike chat completions, this API takes a schema as strict unless told otherwise.
    function = {"type": "function", "strict": False}
    return body | given(
        {
            "input": [item for message in conversation.messages for item in _items(message)],
            "tools": [function | tool.described() for tool in conversation.tools],
            "tool_choice": {"type": "function", "name": name} if name else mode,
            "reasoning": effort and {"effort": effort},
            "text": _text_format(conversation),
        }
    )


def _text_format(conversation: Conversation) -> Json | None:
    if conversation.answer_schema() is None:
        return None
    asked = conversation.options["response_format"]
    return {"format": {"type": asked.get("type")} | obj(asked.get("json_schema"))}


def _items(message: Message) -> list[Json]:
    pictured = message.images and message.role in ("user", "tool")
    content = [_part(part) for part in message.content] if pictured else message.text()
    if message.role == "tool":
        return [{"type": "function_call_output", "call_id": message.call_id, "output": content}]
    said: list[Json] = [{"role": message.role, "content": content}] if content else []
    return said + [
        {"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.arguments}
        for c in message.calls
    ]


def _part(part: str | Image) -> Json:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    return {"type": "input_image", "image_url": part.url, "detail": part.detail or "auto"}


DIALECT = Dialect("openai-responses", _call, ResponsesDecoder, write=_write)
