"""What a reader follows: a cursor that yields bytes, the same for replay and live delivery."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable

import trio

from gateway.ids import Cursor, bad_cursor, id_pattern
from gateway.protocols import native
from gateway.protocols.base import Format
from gateway.store.log import Log
from gateway.store.tape import Tape

#: The most that a reader is given at once, and so the most that a slow one holds a copy of.
SLICE = 1 << 17


class Unfinished(Exception):
    """The stream cannot go on here, though it has not ended. Its reader has to come again."""


class Feed(ABC):
    __slots__ = ()

    @abstractmethod
    async def read(self) -> bytes | bytearray | None:
        """The next bytes; empty when caught up, at the end of a frame; None after the last."""

    @abstractmethod
    def poll(self) -> bytes | bytearray | None:
        """All the frames that came since it was caught up, or None if that is a job for `read`."""

    @abstractmethod
    def listen(self, on_change: Callable[[], None]) -> None: ...

    @abstractmethod
    def unlisten(self, on_change: Callable[[], None]) -> None: ...


class TapeFeed(Feed):
    """`prelude`, the frames of a tape after `position`, and `trailer` once the tape is done."""

    __slots__ = ("_offset", "_prelude", "_tape", "_trailer")

    def __init__(
        self, tape: Tape, position: int = 0, *, prelude: bytes = b"", trailer: bytes = b""
    ) -> None:
        self._tape = tape
        self._offset = tape.ends[position]
        self._prelude = prelude
        self._trailer = trailer

    async def read(self) -> bytes | bytearray | None:
        tape = self._tape
        data = tape.data[self._offset : self._offset + SLICE]
        self._offset += len(data)
        if self._prelude:
            data, self._prelude = bytearray(self._prelude) + data, b""
        if tape.state == "broken":
            raise Unfinished
        if tape.state == "done" and self._offset == len(tape.data):
            data += self._trailer
            self._trailer = b""
            return data or None
        return data

    def poll(self) -> bytes | bytearray | None:
        tape, start = self._tape, self._offset
        end = len(tape.data)
        if end - start > SLICE or tape.state != "open":
            return None
        self._offset = end
        return tape.data[start:]

    def listen(self, on_change: Callable[[], None]) -> None:
        self._tape.listen(on_change)

    def unlisten(self, on_change: Callable[[], None]) -> None:
        self._tape.unlisten(on_change)


class ReopeningFeed(TapeFeed):
    """If its tape breaks, goes on at the same place in the one that `reopen` gives, once."""

    __slots__ = ("_on_change", "_reopen")

    def __init__(
        self,
        tape: Tape,
        position: int,
        prelude: bytes,
        reopen: Callable[[], Awaitable[Tape | None]],
    ) -> None:
        super().__init__(tape, position, prelude=prelude)
        self._reopen = [reopen]

    async def read(self) -> bytes | bytearray | None:
        if self._tape.state == "broken" and self._reopen:
            tape = await self._reopen.pop()()
            # A tape that lost its tail has other bytes there.
            if tape is not None and tape.cut is None and len(tape.data) >= self._offset:
                self.unlisten(self._on_change)
                self._tape = tape
                self.listen(self._on_change)
        return await super().read()

    def listen(self, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        super().listen(on_change)


class CompactFeed(TapeFeed):
    """Merges the deltas of the native frames that are there already, then follows as usual."""

    __slots__ = ("_compactor", "_position", "_until")

    def __init__(self, log: Log, position: int, trailer: bytes) -> None:
        super().__init__(log.events, len(log.events), trailer=trailer)
        self._position, self._until = position, len(log.events)
        self._compactor = native.Compactor(id_pattern(log.info.run_id), position)

    async def read(self) -> bytes | bytearray | None:
        while self._position < self._until:
            await trio.lowlevel.checkpoint()
            frames, reached = self._tape.batch(self._position)
            data = self._compactor.feed(native.decode(frames)[: self._until - self._position])
            self._position = reached
            if reached >= self._until:
                data += self._compactor.flush()
            if data:
                return data
        return await super().read()


def position_of(cursor: Cursor | None, log: Log, format: Format, tape: Tape) -> int:
    """How many frames of `tape` the reader has had. Refuses a cursor that is not from it."""
    if cursor is None:
        return 0
    if cursor.run_id != log.info.run_id:
        raise bad_cursor("belongs to another run")
    if cursor.format != log.format_of(format):
        raise bad_cursor("belongs to another format")
    position = tape.locate(cursor.position)
    if position is None:
        raise bad_cursor("is past the run's newest event")
    return position
