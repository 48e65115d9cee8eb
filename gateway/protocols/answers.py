"""What the decoders of models and agents share: tool calls, citations and the finish reason."""

import re
import secrets
from abc import abstractmethod
from collections.abc import Hashable
from typing import Any

from gateway import events as ev
from gateway import sse
from gateway.errors import truncated
from gateway.protocols.base import Decoder, upstream_error
from gateway.protocols.jsontext import as_text, loads, loads_inner, loads_or_text

Json = dict[str, Any]

#: Providers' finish reasons, in lower case, by the name that `complete` gives them.
_SPELLINGS = {
    "stop": "end_turn stop_sequence eos eos_token",
    "length": "max_tokens max_output_tokens model_length model_context_window_exceeded",
    "tool_calls": "tool_use tool-calls function_call",
    "content_filter": "content-filter refusal safety recitation blocklist prohibited_content spii "
    "image_safety image_prohibited_content image_recitation",
}
_REASONS = {word: reason for reason, words in _SPELLINGS.items() for word in words.split()}
#: With these a server says that it gave up, in a stream that otherwise ends like a whole one.
_GAVE_UP = ("abort", "insufficient_system_resource", "network_error", "schema_enforcement_failed")
_EAGER_CITATIONS = 16
_SIGNATURE = "tool_signature"
#: The id that `start_call` gives to a call that came without one.
MADE_UP_ID = re.compile("call_[0-9a-f]{24}")


def obj(value: Any) -> Json:
    """`value` if it is an object. Backends send null, or nothing, for an empty one."""
    return value if isinstance(value, dict) else {}


def objs(value: Any) -> list[Json]:
    """The objects in a list."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def count(body: Json, *keys: str) -> int:
    """The sum of those of `keys` that hold a count."""
    values = [body.get(key) for key in keys]
    return sum(int(n) for n in values if isinstance(n, int | float) and 0 <= n < 1 << 53)


def cited(reference: str) -> list[dict[str, str]]:
    """The `title`, and the `url` if there is one, of each source that a `reference` lists."""
    sources = []
    for item in objs(loads_inner(reference.encode())):
        url, title = as_text(item.get("url")), as_text(item.get("title"))
        if url or title:
            sources.append(_source(url, title))
    return sources


def signature_in(event: ev.Event) -> tuple[str, str] | None:
    """The call's id and its signature, if the event is one that `sign_call` made."""
    match event:
        case ev.Custom(name, {"toolCallId": str(id), "signature": str(text)}) if name == _SIGNATURE:
            return id, text
    return None


def _source(url: str, title: str) -> dict[str, str]:
    return {"title": title or url} | ({"url": url} if url else {})


class AnswerDecoder(Decoder):
    """Keeps the books of one answer. Subclasses read the frames."""

    def __init__(self) -> None:
        self.reason: str | None = None
        #: The id and name of each call that has no `tool_end` yet, under the dialect's own key.
        self.calls: dict[Hashable, tuple[str, str]] = {}
        self._awaits_caller = False
        self._citations: dict[str, Json] = {}
        self._announced = 0
        self._usage = 0, 0

    def set_reason(self, word: Any) -> None:
        if word := as_text(word).lower():
            self.reason = _REASONS.get(word, word)

    def say(self, kind: type[ev.Text | ev.Thinking], content: Any, out: list[ev.Event]) -> None:
        if text := as_text(content):
            out.append(kind(text))

    def start_call(self, key: Hashable, id: Any, name: Any, out: list[ev.Event]) -> None:
        self.end_call(key, out)
        # A client tells calls apart by id across a whole conversation, so a count would not do.
        call = self.calls[key] = as_text(id) or f"call_{secrets.token_hex(12)}", as_text(name)
        out.append(ev.ToolStart(*call))

    def add_args(self, key: Hashable, piece: Any, out: list[ev.Event]) -> None:
        if key in self.calls and (text := as_text(piece)):
            out.append(ev.ToolArgs(self.calls[key][0], text))

    def sign_call(self, key: Hashable, dialect: str, signature: Any, out: list[ev.Event]) -> None:
        """Gives the client what the model needs to go on thinking after the call's result."""
        if signature and key in self.calls:
            data = {
                "toolCallId": self.calls[key][0],
                "signature": f"{dialect}:{as_text(signature)}",
            }
            out.append(ev.Custom(_SIGNATURE, data))

    def end_call(self, key: Hashable, out: list[ev.Event]) -> None:
        """The call is whole, and it is for the caller to run."""
        if call := self.calls.pop(key, None):
            self._awaits_caller = True
            out.append(ev.ToolEnd(*call))

    def add_usage(self, used: int, made: int, out: list[ev.Event]) -> None:
        if (used or made) and (used, made) != self._usage:
            self._usage = used, made
            out.append(ev.Usage(used, made))

    def add_result(self, key: Hashable, result: Any, out: list[ev.Event]) -> None:
        """The upstream has run the call itself."""
        call = self.calls.pop(key, (as_text(key), ""))
        out.append(ev.ToolEnd(*call, result="" if result is None else result))

    def cite(self, url: Any, title: Any, out: list[ev.Event]) -> None:
        url, title = as_text(url), as_text(title)
        if (key := url or title) and key not in self._citations:
            self._citations[key] = _source(url, title)
            # Each event repeats the whole list, so a long list is sent only as it doubles.
            if len(self._citations) <= _EAGER_CITATIONS or (
                len(self._citations) >= 2 * self._announced
            ):
                self._announce(out)

    def _announce(self, out: list[ev.Event]) -> None:
        if self._announced < len(self._citations):
            self._announced = len(self._citations)
            out.append(ev.Reference(as_text(list(self._citations.values()))))

    def whole(self) -> bool:
        """Whether the stream got far enough to count as a success."""
        return self.ended

    def finish(self, terminated: bool, out: list[ev.Event]) -> ev.Complete:
        self._announce(out)
        if not self.whole():
            raise truncated()
        if self.reason in _GAVE_UP:
            raise upstream_error(f'finish reason "{self.reason}"')
        if self.reason not in ("length", "content_filter"):  # these leave a call unfinished
            for key in list(self.calls):
                self.end_call(key, out)
        # Several providers say "stop" although the turn is the caller's.
        if self._awaits_caller and self.reason in (None, "stop"):
            self.reason = "tool_calls"
        return ev.Complete("completed", self.reason)


class ObjectDecoder(AnswerDecoder):
    """For dialects in which every frame is a JSON object."""

    @abstractmethod
    def read(self, body: Json, out: list[ev.Event]) -> None: ...

    def feed(self, frame: sse.Frame, out: list[ev.Event]) -> None:
        if frame.event == "error":
            raise upstream_error(loads_or_text(frame.data))
        if frame.event == "ping" or not frame.data.strip():
            return
        if frame.data.strip() == b"[DONE]":
            self.done(out)
        else:
            self.read(parse_object(frame.data), out)

    def done(self, out: list[ev.Event]) -> None:
        """`[DONE]` came. Proxies add it to any stream, whole or not, so it proves nothing."""


def parse_object(data: bytes) -> Json:
    body = loads(data)
    if not isinstance(body, dict):
        raise ValueError("expected a JSON object")
    return body
