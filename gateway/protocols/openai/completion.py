"""Puts chunks together into the answer for a caller who did not ask for a stream."""

from typing import Any

from gateway import sse
from gateway.protocols.answers import Json, count, obj, objs
from gateway.protocols.jsontext import loads_or_text

_GROWING = frozenset(("content", "refusal", "reasoning", "reasoning_content", "arguments"))


class _Pieces(list[str]):
    """A string that is still growing."""


class Completion:
    def __init__(self) -> None:
        self._parser = sse.Parser(1 << 62)
        self._body: Json = {}
        self._choices: dict[int, Json] = {}
        self._calls: dict[int, list[Json]] = {}
        self._open: dict[tuple[int, int], Json] = {}

    def feed(self, frames: bytes | bytearray) -> None:
        """Takes whole frames from a tape."""
        for frame in self._parser.feed(bytes(frames)):
            chunk = obj(loads_or_text(frame.data))
            for choice in objs(chunk.pop("choices", None)):
                self._add(count(choice, "index"), choice)
            _merge(self._body, chunk)

    def finish(self) -> Json:
        """The completion, or `{"error": ...}` if the run did not complete."""
        if error := self._body.get("error"):
            return {"error": error}
        for index, calls in self._calls.items():
            self._choices[index]["message"]["tool_calls"] = [_joined(call) for call in calls]
        choices = [_joined(choice) for choice in self._choices.values()]
        return obj(_joined(self._body)) | {"object": "chat.completion", "choices": choices}

    def _add(self, index: int, choice: Json) -> None:
        delta = obj(choice.pop("delta", None))
        for fragment in objs(delta.get("tool_calls")):
            key = index, count(fragment, "index")
            fragment.pop("index", None)
            call = self._open.get(key)
            if call is None or fragment.get("id") not in (None, "", call.get("id")):
                call = self._open[key] = {}
                self._calls.setdefault(index, []).append(call)
            _merge(call, fragment)
        _merge(self._choices.setdefault(index, {}), choice | {"message": delta})


def _merge(whole: Json, part: Json) -> None:
    for key, value in part.items():
        held = whole.get(key)
        if isinstance(value, str) and key in _GROWING:
            if not isinstance(held, _Pieces):
                held = whole[key] = _Pieces()
            held.append(value)
        elif isinstance(value, dict):
            _merge(held if isinstance(held, dict) else _fresh(whole, key), value)
        elif type(value) is list and type(held) is list:
            held += value
        elif value or key not in whole:
            whole[key] = value


def _fresh(whole: Json, key: str) -> Json:
    inner: Json = {}
    whole[key] = inner
    return inner


def _joined(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _joined(item) for key, item in value.items()}
    return "".join(value) if isinstance(value, _Pieces) else value
