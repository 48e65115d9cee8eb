"""The feed of a join that asks for some modes only, or whose cursor is from before a restart."""

import trio

from gateway.protocols.langgraph.frames import mode_of, only_modes
from gateway.runs.feeds import TapeFeed, Unfinished
from gateway.store.tape import Tape


class JoinFeed(TapeFeed):
    __slots__ = ("_modes", "_position", "_stale")

    def __init__(self, tape: Tape, position: int, modes: list[str] | None, stale: bool) -> None:
        """`stale`: `position` is from an earlier log of the run, and may not be reached yet."""
        super().__init__(tape)
        self._position, self._modes, self._stale = position, modes, stale

    async def read(self) -> bytes | bytearray | None:
        tape = self._tape
        if self._stale:
            self._find_place()
        while self._position < len(tape):
            if data := self._next():
                return data
            await trio.lowlevel.checkpoint()
        if tape.state == "broken":
            raise Unfinished
        return None if tape.state == "done" else b""

    def poll(self) -> bytes | bytearray | None:
        tape = self._tape
        if self._stale or tape.state != "open":
            return None
        if self._position == len(tape):
            return b""
        return self._next() if tape.batch(self._position)[1] == len(tape) else None

    def _next(self) -> bytes | bytearray:
        frames, self._position = self._tape.batch(self._position)
        return only_modes(frames, self._modes) if self._modes else frames

    def _find_place(self) -> None:
        tape = self._tape
        if len(tape) and self._mode(0) == "gap":
            self._position = 0  # the upstream no longer had the whole run, so places mean nothing
        elif tape.state == "done":
            # However few frames came this time, the reader has to learn how the run ended.
            closing = 2 if len(tape) > 1 and self._mode(len(tape) - 2) == "error" else 1
            self._position = min(self._position, len(tape) - closing)
        self._stale = self._position >= len(tape)

    def _mode(self, position: int) -> str:
        return mode_of(self._tape.batch(position, 0)[0])
