"""Shortens the replay of a format whose client can only start again from the first frame."""

from collections.abc import Mapping
from typing import Any

from gateway import sse
from gateway.protocols.answers import Json, obj
from gateway.protocols.jsontext import dumps, loads_or_text

_MERGED_CHARS = 1 << 20


class Replay:
    """Merges neighbouring deltas that differ in nothing else into a frame with the last id."""

    def __init__(self, delta_fields: Mapping[str, str]) -> None:
        """`delta_fields`: the field that holds the piece, for each type of frame that has one."""
        self.frames: list[bytes] = []
        self._delta_fields = delta_fields
        self._parser = sse.Parser(1 << 62)
        self._held: Json | None = None
        self._id = ""
        self._pieces: list[str] = []
        self._size = 0

    def feed(self, frames: bytes | bytearray) -> None:
        """Takes whole frames from a tape."""
        for frame in self._parser.feed(bytes(frames)):
            body = obj(loads_or_text(frame.data))
            field = self._delta_fields.get(str(body.get("type")))
            if field and isinstance(body.get(field), str):
                self._hold(body.pop(field), body, frame.id)
            else:
                self.release()
                self.add(frame.id, sse.encode(frame.data, frame.event), body)

    def finish(self) -> bytes:
        self.release()
        return b"".join(self.frames)

    def note(self, body: Json) -> None:
        """Called after each frame has been added."""

    def _hold(self, piece: str, rest: dict[str, Any], id: str) -> None:
        rest.pop("timestamp", None)
        if rest != self._held or self._size > _MERGED_CHARS:
            self.release()
            self._held = rest
        self._id = id
        self._pieces.append(piece)
        self._size += len(piece)

    def release(self) -> None:
        if body := self._held:
            body[self._delta_fields[body["type"]]] = "".join(self._pieces)
            self._held, self._pieces, self._size = None, [], 0
            self.add(self._id, sse.encode(dumps(body)), body)

    def add(self, id: str, frame: bytes, body: Json) -> None:
        self.frames.append(b"id: %b\n%b" % (id.encode(), frame))
        self.note(body)
