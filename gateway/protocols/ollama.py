"""Dialect `ollama`: its native API, which streams one JSON object per line."""

from gateway import events as ev
from gateway import sse
from gateway.protocols.answers import Json, ObjectDecoder, count, obj, objs, parse_object
from gateway.protocols.base import Call, Dialect, Input, endpoint, upstream_error
from gateway.protocols.messages import Conversation, Image, Message, cannot_carry, given, same
from gateway.protocols.openai.request import write_tools

_SAMPLING = ("temperature", "top_p", "top_k", "stop", "seed")
_SETTINGS = (
    same("model", "think", "keep_alive")
    | {name: f"options.{name}" for name in (*_SAMPLING, "presence_penalty", "frequency_penalty")}
    | {"max_tokens": "options.num_predict", "reasoning_effort": "think"}
)


class OllamaDecoder(ObjectDecoder):
    def read(self, body: Json, out: list[ev.Event]) -> None:
        if body.get("error"):
            raise upstream_error(body["error"])
        message = obj(body.get("message"))
        self.say(ev.Thinking, message.get("thinking") or body.get("thinking"), out)
        self.say(ev.Text, message.get("content") or body.get("response"), out)
        for call in objs(message.get("tool_calls")):
            function = obj(call.get("function"))
            self.start_call(None, call.get("id"), function.get("name"), out)
            self.add_args(None, function.get("arguments") or {}, out)
            self.end_call(None, out)
        if images := message.get("images"):
            out.append(ev.Custom("images", images))
        if body.get("done"):
            self.add_usage(count(body, "prompt_eval_count"), count(body, "eval_count"), out)
            self.set_reason(body.get("done_reason"))
            self.ended = True

    def document(self, body: bytes, out: list[ev.Event]) -> None:
        self.read(parse_object(body), out)


def _call(url: str, method: str | None, input: Input) -> Call:
    if not url.partition("?")[0].endswith("/api/generate"):
        url = endpoint(url, "/api/chat")
    return Call("POST", url, json=input | {"stream": True})


def _write(conversation: Conversation) -> Input:
    body = conversation.settings(_SETTINGS, but=("response_format",))
    if (schema := conversation.answer_schema()) is not None:
        body["format"] = schema or "json"
    messages = [_message(message) for message in conversation.messages]
    return body | given({"messages": messages, "tools": write_tools(conversation)})


def _message(message: Message) -> Json:
    calls = [{"function": {"name": call.name, "arguments": call.input()}} for call in message.calls]
    images = [_image(image) for image in message.images]
    return {"role": message.role, "content": message.words} | given(
        {"images": images, "tool_calls": calls, "tool_name": message.tool_name}
    )


def _image(image: Image) -> str:
    if inline := image.inline():
        return inline[1]
    raise cannot_carry("an image by its web address (a `data:` URL works)")


DIALECT = Dialect("ollama", _call, OllamaDecoder, sse.LineParser, write=_write)
