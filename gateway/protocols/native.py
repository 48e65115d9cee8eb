"""Runwire's own stream: one JSON event per frame. It is also the form in which logs are kept."""

import re
from collections.abc import Hashable

import msgspec

from gateway.events import Delta, Event, strand
from gateway.protocols.base import Format
from gateway.protocols.jsontext import dumps, mend

DONE = b"data: [DONE]\n\n"
FORMAT = Format("native", trailer=DONE)

_encode = msgspec.json.Encoder().encode
_decode_lines = msgspec.json.Decoder(Event).decode_lines
_HEAD = re.compile(rb"id: [^\n]*\ndata: ([^\n]*\n)\n")
_MERGED_CHARS = 1 << 20


def decode(frames: bytes | bytearray) -> list[Event]:
    """The events of whole frames taken from a log."""
    events: list[Event] = _decode_lines(b"".join(_HEAD.findall(frames)))
    return events


class Serializer:
    """Encodes events, joining a surrogate pair that an upstream split between two deltas."""

    __slots__ = ("_halves",)

    def __init__(self) -> None:
        self._halves: dict[Hashable, str] = {}

    def encode(self, event: Event) -> bytes:
        if not self._halves:
            try:
                return _encode(event)
            except UnicodeEncodeError:
                pass
        if isinstance(event, Delta):
            key = strand(event)
            text = self._halves.pop(key, "") + event.content
            if "\ud800" <= text[-1:] <= "\udbff":
                text, self._halves[key] = text[:-1], text[-1]
            event.content = mend(text)
        return dumps(event)


class Compactor:
    """Merges neighbouring deltas of one string into a frame that has the last one's id."""

    def __init__(self, id_pattern: bytes, position: int) -> None:
        self._frame = id_pattern + b"data: %b\n\n"
        self._position = position
        self._held: Delta | None = None
        self._pieces: list[str] = []
        self._size = 0

    def feed(self, events: list[Event]) -> bytes:
        out = []
        held = self._held and strand(self._held)
        for event in events:
            key = strand(event)
            if key != held or self._size > _MERGED_CHARS:
                out.append(self.flush())
                held = key
            self._position += 1
            if isinstance(event, Delta):
                self._held = event
                self._pieces.append(event.content)
                self._size += len(event.content)
            else:
                out.append(self._frame % (self._position, _encode(event)))
        return b"".join(out)

    def flush(self) -> bytes:
        if self._held is None:
            return b""
        event, self._held = self._held, None
        event.content = "".join(self._pieces)
        self._pieces, self._size = [], 0
        return self._frame % (self._position, _encode(event))
