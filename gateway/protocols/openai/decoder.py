"""Reads chat completions, as OpenAI and the many servers that imitate it write them."""

from collections.abc import Hashable
from typing import Any

import msgspec
from msgspec import Struct

from gateway import events as ev
from gateway import sse
from gateway.protocols.answers import AnswerDecoder, Json, count, obj, objs
from gateway.protocols.base import upstream_error
from gateway.protocols.jsontext import as_text, loads, loads_or_text, parse

_THINKING = ("reasoning_content", "reasoning", "thinking")
_KNOWN = frozenset(
    (
        *_THINKING,
        *("reasoning_details", "content", "refusal", "tool_calls", "function_call", "annotations"),
        *("role", "channel", "index", "token_id"),  # labels, not content
    )
)


class _Choice(Struct, gc=False):
    index: int | None = 0
    delta: Json | None = None
    message: Json | None = None
    text: str | None = None
    finish_reason: Any = None
    error: Any = None


class _Chunk(Struct, gc=False):
    choices: list[_Choice] | None = None
    usage: Any = None
    error: Any = None
    citations: Any = None
    x_groq: Any = None


_CHUNK = msgspec.json.Decoder(_Chunk, strict=False)


class _Draft:
    """A tool call, as far as its fragments have told it."""

    def __init__(self, id: str) -> None:
        self.id = id
        self.name = ""
        self.early: list[str] = []
        self.last = ""

    def ends_before(self, id: str, name: str, arguments: str) -> bool:
        """Whether a fragment under this call's index is the start of another call."""
        if not (name and self.name):
            return False
        if id and self.id:
            return id != self.id
        return name != self.name or (self.last == "}" and arguments.startswith("{"))


class OpenAIDecoder(AnswerDecoder):
    def __init__(self) -> None:
        super().__init__()
        self._drafts: dict[Hashable, _Draft] = {}
        self._by_id: dict[str, _Draft] = {}
        self._latest: _Draft | None = None
        self._unfinished_choices: set[int] = set()

    def feed(self, frame: sse.Frame, out: list[ev.Event]) -> None:
        if frame.event == "error":
            raise upstream_error(loads_or_text(frame.data))
        try:
            chunk = parse(frame.data, _CHUNK)
        except ValueError:
            if frame.data.strip() == b"[DONE]":
                self.ended = True
            elif frame.event != "message":
                self._stray(frame, out)
            elif frame.data.strip():
                raise
            return
        if chunk.choices is None and not (chunk.usage or chunk.error):
            self._stray(frame, out)
        else:
            self._chunk(chunk, out)

    def document(self, body: bytes, out: list[ev.Event]) -> None:
        chunk = parse(body, _CHUNK) if body.lstrip().startswith(b"{") else _Chunk()
        if not chunk.choices:
            raise upstream_error(loads(body))
        self._chunk(chunk, out)
        self.ended = True

    def whole(self) -> bool:
        return self.ended or (self.reason is not None and not self._unfinished_choices)

    def _stray(self, frame: sse.Frame, out: list[ev.Event]) -> None:
        body = loads_or_text(frame.data)
        kinds = frame.event, obj(body).get("object"), obj(body).get("type")
        if "error" in kinds:
            raise upstream_error(body)
        if body and "ping" not in kinds and "chat.completion.chunk" not in kinds:
            out.append(ev.Custom(frame.event, body))

    def _chunk(self, chunk: _Chunk, out: list[ev.Event]) -> None:
        for choice in chunk.choices or ():
            if choice.index:
                self._other_choice(choice.index, choice, out)
                continue
            delta = choice.delta
            if delta and len(delta) == 1 and type(text := delta.get("content")) is str:
                if text:  # nearly every chunk; `_delta` would do the same, slower
                    out.append(ev.Text(text))
            elif delta is not None:
                self._delta(delta, out)
            else:
                self._delta(choice.message or {"content": choice.text}, out)
            if choice.finish_reason or choice.error:
                self.set_reason(choice.finish_reason)
                if choice.error or self.reason == "error":
                    chunk.error = chunk.error or choice.error or 'finish reason "error"'
        if chunk.usage or chunk.x_groq:
            self._count(obj(chunk.usage or obj(chunk.x_groq).get("usage")), out)
        if type(chunk.citations) is list:
            for url in chunk.citations:
                self.cite(obj(url).get("url", url), obj(url).get("title"), out)
        if chunk.error:
            raise upstream_error(chunk.error)

    def _other_choice(self, index: int, choice: _Choice, out: list[ev.Event]) -> None:
        if choice.finish_reason:
            self._unfinished_choices.discard(index)
        elif choice.delta:
            self._unfinished_choices.add(index)
        fields = msgspec.structs.asdict(choice)
        out.append(ev.Custom("choice", {key: value for key, value in fields.items() if value}))

    def _count(self, usage: Json, out: list[ev.Event]) -> None:
        self.add_usage(
            count(usage, "prompt_tokens") or count(usage, "input_tokens"),
            count(usage, "completion_tokens") or count(usage, "output_tokens"),
            out,
        )

    def _delta(self, delta: Json, out: list[ev.Event]) -> None:
        # Servers that know several spellings send the same words under each.
        thought = delta.get("reasoning_content") or delta.get("reasoning") or delta.get("thinking")
        if thought:
            self._content(ev.Thinking, thought, out)
        if details := delta.get("reasoning_details"):
            self._reasoning_details(objs(details), bool(thought), out)
        if content := delta.get("content"):
            self._content(ev.Text, content, out)
        if refusal := delta.get("refusal"):
            self.say(ev.Text, refusal, out)
        if calls := delta.get("tool_calls"):
            for fragment in objs(calls):
                self._fragment(fragment, out)
        if call := delta.get("function_call"):
            self._fragment({"function": call}, out)
        if annotations := delta.get("annotations"):
            self._annotations(objs(annotations), out)
        if not _KNOWN.issuperset(delta):
            out += [
                ev.Custom(key, item) for key, item in delta.items() if item and key not in _KNOWN
            ]

    def _content(
        self, kind: type[ev.Text | ev.Thinking], content: Any, out: list[ev.Event]
    ) -> None:
        for part in content if isinstance(content, list) else (content,):
            if not isinstance(part, dict):
                self.say(kind, part, out)
            elif part.get("type") in ("thinking", "reasoning"):
                self._content(ev.Thinking, part.get(part["type"]) or part.get("text"), out)
            elif isinstance(part.get("text"), str):
                self.say(kind, part["text"], out)
            else:
                out.append(ev.Custom(as_text(part.get("type")) or "content", part))

    def _reasoning_details(self, details: list[Json], told: bool, out: list[ev.Event]) -> None:
        for detail in details:
            if not told:
                self.say(ev.Thinking, detail.get("text") or detail.get("summary"), out)
            if detail.get("signature") or detail.get("data"):
                out.append(ev.Custom("reasoning_details", detail))

    def _annotations(self, annotations: list[Json], out: list[ev.Event]) -> None:
        for annotation in annotations:
            cited = obj(annotation.get("url_citation")) or annotation
            if cited.get("url"):
                self.cite(cited["url"], cited.get("title"), out)
            else:
                out.append(ev.Custom("annotation", annotation))

    def _fragment(self, fragment: Json, out: list[ev.Event]) -> None:
        function = obj(fragment.get("function") or fragment.get("custom"))
        id, name = as_text(fragment.get("id")), as_text(function.get("name"))
        arguments = as_text(function.get("arguments", function.get("input")))
        if not (id or name or arguments):
            return
        draft = self._latest = self._draft(as_text(fragment.get("index")), id, name, arguments)
        draft.early.append(arguments)
        draft.last = arguments.rstrip()[-1:] or draft.last
        if name and not draft.name:
            draft.name = name
            # Some servers give every call of an answer the same id.
            unique = self._by_id.setdefault(draft.id, draft) is draft
            self.start_call(draft, draft.id if unique else None, name, out)
        if draft.name:
            self.add_args(draft, "".join(draft.early), out)
            draft.early.clear()
            self.sign_call(draft, "openai", fragment.get("extra_content"), out)

    def _draft(self, index: str, id: str, name: str, arguments: str) -> _Draft:
        """The call that a fragment belongs to. Neither its index nor its id can be relied on."""
        draft = self._drafts.get(index) if index else self._latest
        known = self._by_id.get(id) if id else None
        if known and (not name if draft is None else draft.id != id):
            draft = known
        elif draft is None or draft.ends_before(id, name, arguments):
            draft = _Draft(id)
        draft.id = draft.id or id
        self._drafts[index] = draft
        return draft
