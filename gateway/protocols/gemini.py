"""Dialect `gemini`: `streamGenerateContent`."""

import mimetypes
from urllib.parse import quote

from gateway import events as ev
from gateway import sse
from gateway.errors import bad_request
from gateway.protocols.answers import MADE_UP_ID, Json, ObjectDecoder, count, obj, objs
from gateway.protocols.base import Call, Dialect, Input, upstream_error
from gateway.protocols.jsontext import as_text, loads
from gateway.protocols.messages import Conversation, Image, Message, cannot_carry, given

_SETTINGS = {"model": "model"} | {
    name: f"generationConfig.{own}"
    for name, own in {
        "max_tokens": "maxOutputTokens",
        "temperature": "temperature",
        "top_p": "topP",
        "top_k": "topK",
        "stop": "stopSequences",
        "seed": "seed",
        "presence_penalty": "presencePenalty",
        "frequency_penalty": "frequencyPenalty",
        "reasoning_effort": "thinkingConfig.thinkingLevel",
    }.items()
}
_MODES = {"auto": "AUTO", "none": "NONE", "required": "ANY"}
_RESOLUTIONS = {"low": "MEDIA_RESOLUTION_LOW", "high": "MEDIA_RESOLUTION_HIGH"}
#: Finish reasons which mean that the model produced nothing usable.
_FAILURES = (
    *("MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "MISSING_THOUGHT_SIGNATURE"),
    *("UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS", "PUP_LIMITED_DISABLED"),
)
#: Newer models refuse a call in the history that has no signature. This one stands for "unknown".
_NO_SIGNATURE = "skip_thought_signature_validator"


class GeminiParser(sse.ErrorFieldParser):
    """Also reads an error in mid-stream, which comes as lines of JSON with no field name."""

    _in_error = False

    def _field(self, name: bytes, value: bytes) -> None:
        self._in_error |= name.startswith(b"{")
        if self._in_error and name != b"data":
            name, value = b"error", name + b":" + value if value else name
        super()._field(name, value)


class GeminiDecoder(ObjectDecoder):
    """The stream has no end marker but the finish reason, and usage may follow that."""

    def read(self, body: Json, out: list[ev.Event]) -> None:
        if body.get("error"):
            raise upstream_error(body["error"])
        if usage := obj(body.get("usageMetadata")):
            used = count(usage, "promptTokenCount", "toolUsePromptTokenCount")
            self.add_usage(used, count(usage, "candidatesTokenCount", "thoughtsTokenCount"), out)
        for candidate in objs(body.get("candidates")):
            if candidate.get("index"):
                out.append(ev.Custom("candidate", candidate))
            else:
                self._candidate(candidate, out)
        if obj(body.get("promptFeedback")).get("blockReason"):
            out.append(ev.Custom("promptFeedback", body["promptFeedback"]))
            self.reason = "content_filter"

    def document(self, body: bytes, out: list[ev.Event]) -> None:
        answer = loads(body)
        for chunk in objs(answer if isinstance(answer, list) else [answer]):
            self.read(chunk, out)

    def whole(self) -> bool:
        return self.reason is not None

    def _candidate(self, candidate: Json, out: list[ev.Event]) -> None:
        for part in objs(obj(candidate.get("content")).get("parts")):
            self._part(part, out)
        for chunk in objs(obj(candidate.get("groundingMetadata")).get("groundingChunks")):
            for source in map(obj, chunk.values()):
                self.cite(source.get("uri"), source.get("title"), out)
        citations = obj(candidate.get("citationMetadata"))
        for source in objs(citations.get("citationSources") or citations.get("citations")):
            self.cite(source.get("uri"), source.get("title"), out)
        reason = candidate.get("finishReason")
        if reason in _FAILURES:
            raise upstream_error(candidate.get("finishMessage") or reason)
        if reason != "FINISH_REASON_UNSPECIFIED":
            self.set_reason(reason)

    def _part(self, part: Json, out: list[ev.Event]) -> None:
        for name, value in part.items():
            if name == "text":
                self.say(ev.Thinking if part.get("thought") else ev.Text, value, out)
            elif name == "functionCall":
                call = obj(value)
                self.start_call(None, call.get("id"), call.get("name"), out)
                self.sign_call(None, "gemini", part.get("thoughtSignature"), out)
                self.add_args(None, call.get("args") or {}, out)
                self.end_call(None, out)
            elif name != "thought" and not (name == "thoughtSignature" and "functionCall" in part):
                out.append(ev.Custom(name, value))


def _call(url: str, method: str | None, input: Input) -> Call:
    base, _, query = url.replace(":generateContent", ":streamGenerateContent").partition("?")
    if not base.endswith(":streamGenerateContent"):
        model = as_text(input.get("model")).removeprefix("models/")
        if not model:
            raise bad_request("Gemini needs a `model`, in the input or the upstream's `defaults`.")
        base = base.rstrip("/")
        version = "" if "/v1" in base.partition("://")[2].lstrip("/") else "/v1"
        base += f"{version}/models/{quote(model, safe='')}:streamGenerateContent"
    query = "&".join(
        [*(pair for pair in query.split("&") if pair and pair != "alt=sse"), "alt=sse"]
    )
    body = {name: value for name, value in input.items() if name not in ("model", "stream")}
    return Call("POST", f"{base}?{query}", json=body)


def _write(conversation: Conversation) -> Input:
    body = conversation.settings(_SETTINGS, but=("tool_choice", "response_format"))
    if (schema := conversation.answer_schema()) is not None:
        wanted = {"responseMimeType": "application/json", "responseJsonSchema": schema}
        body.setdefault("generationConfig", {}).update(given(wanted))
    calling = _calling(conversation)
    system = conversation.system()
    tools = [tool.described("parametersJsonSchema") for tool in conversation.tools]
    for tool in tools:
        tool.pop("strict", None)
    contents = [
        {"role": "model" if own else "user", "parts": [p for m in messages for p in _parts(m)]}
        for own, messages in conversation.turns()
    ]
    return body | given(
        {
            "systemInstruction": system and {"parts": [{"text": system}]},
            "contents": contents,
            "tools": tools and [{"functionDeclarations": tools}],
            "toolConfig": calling and {"functionCallingConfig": calling},
        }
    )


def _calling(conversation: Conversation) -> Json:
    mode, name = conversation.tool_choice()
    # Strictness is a mode for all tools at once, and `ANY` includes it.
    if mode in (None, "auto") and any(tool.strict for tool in conversation.tools):
        return {"mode": "VALIDATED"}
    return given({"mode": mode and _MODES[mode], "allowedFunctionNames": name and [name]})


def _own_id(id: str) -> Json:
    """A model that gives no ids may refuse the field."""
    return {} if MADE_UP_ID.fullmatch(id) else given({"id": id})


def _parts(message: Message) -> list[Json]:
    if message.role == "tool":
        outcome = {"error" if message.failed else "output": message.text()}
        response = {"name": message.tool_name, "response": outcome}
        return [{"functionResponse": _own_id(message.call_id) | response}]
    # Of calls that were made together, the model signs only the first.
    missing = "" if any(c.signed_by("gemini") for c in message.calls) else _NO_SIGNATURE
    return [_part(part) for part in message.content] + [
        {"functionCall": _own_id(c.id) | {"name": c.name, "args": c.input()}}
        | given({"thoughtSignature": c.signed_by("gemini") or missing})
        for c in message.calls
    ]


def _part(part: str | Image) -> Json:
    if isinstance(part, str):
        return {"text": part}
    if not part.detail:
        return _image(part)
    if part.detail not in _RESOLUTIONS:
        raise cannot_carry("an image's `detail` other than `low` or `high`")
    return _image(part) | {"mediaResolution": {"level": _RESOLUTIONS[part.detail]}}


def _image(part: Image) -> Json:
    if inline := part.inline():
        return {"inlineData": {"mimeType": inline[0], "data": inline[1]}}
    media_type = part.media_type or mimetypes.guess_type(part.url.partition("?")[0])[0]
    return {"fileData": given({"mimeType": media_type, "fileUri": part.url})}


DIALECT = Dialect("gemini", _call, GeminiDecoder, GeminiParser, write=_write)
