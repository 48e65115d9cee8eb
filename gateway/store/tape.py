"""Frames kept as bytes plus offsets, so that a replay is a slice."""

from array import array
from bisect import bisect_right
from collections.abc import Callable
from typing import Literal

from gateway.logs import log_crash

# The ids of the frames that close a log whose tail was lost. Those that would come next may
# have been shown already, with other frames.
_RESERVED = 10**14
_CLOSING_FRAMES = 10**5
_SMALL = 1 << 17


class Signal:
    """Something that changes, and calls its listeners at once when it does.

    A listener must not block. One that raises harms neither the others nor the caller.
    """

    __slots__ = ("listeners",)

    def __init__(self) -> None:
        # Replaced and never changed in place, so that a listener may leave while it is called.
        self.listeners: tuple[Callable[[], None], ...] = ()

    def listen(self, listener: Callable[[], None]) -> None:
        self.listeners += (listener,)

    def unlisten(self, listener: Callable[[], None]) -> None:
        at = self.listeners.index(listener)
        self.listeners = self.listeners[:at] + self.listeners[at + 1 :]

    def notify(self) -> None:
        for listener in self.listeners:
            try:
                listener()
            except Exception as error:
                log_crash("listener crashed", error)


class Tape(Signal):
    """The frames of one run in one format, with their ids. It only grows.

    `done` means that the last frame is here. `broken` means that no more will come to this copy,
    so its readers have to connect again.
    """

    __slots__ = ("cut", "data", "ends", "state")

    def __init__(self) -> None:
        super().__init__()
        self.data = bytearray()
        #: ends[n] is the offset that follows frame n, counting from 1.
        self.ends = array("I", (0,))
        self.state: Literal["open", "done", "broken"] = "open"
        #: If the store lost the run's tail: how many frames it kept. The rest close the run.
        self.cut: int | None = None

    def __len__(self) -> int:
        return len(self.ends) - 1

    def number(self, position: int) -> int:
        """The number in the id of the frame that ends at `position`."""
        if self.cut is None or position <= self.cut:
            return position
        return _RESERVED + self.cut * _CLOSING_FRAMES + position - self.cut

    def locate(self, number: int) -> int | None:
        """The position from which to serve a cursor; None if it lies in the future.

        A cursor into a lost tail leads to the frames that tell of the loss.
        """
        if self.cut is None or number <= self.cut:
            return number if number <= len(self) else None
        if number < _RESERVED:
            return self.cut
        # A second failover can move the cut. A reader who has had the end still gets no other.
        return min(self.cut + (number - _RESERVED) % _CLOSING_FRAMES, len(self))

    def numbered(self, pattern: bytes, frames: list[bytes]) -> list[bytes]:
        """`frames` with the ids that they get if they are added next."""
        first = self.number(len(self) + 1)
        return [pattern % number + frame for number, frame in enumerate(frames, first)]

    def extend(self, frames: list[bytes], last: bool = False) -> int:
        """Adds frames and tells the listeners. Gives the number of bytes added."""
        data = self.data
        before = len(data)
        if before >> 31 and self.ends.typecode == "I":
            self.ends = array("Q", self.ends)
        for frame in frames:
            data += frame
            self.ends.append(len(data))
        if last:
            self.state = "done"
            # Copies drop the room that was kept for growth. A large tape's was never touched.
            if len(data) < _SMALL:
                self.data, self.ends = data[:], self.ends[:]
        self.notify()
        return len(data) - before

    def abort(self) -> None:
        self.state = "broken"
        self.notify()

    def batch(self, position: int, size: int = 1 << 17) -> tuple[bytearray, int]:
        """About `size` bytes of whole frames that follow `position`, and the position then."""
        start, end = self.ends[position], len(self.ends) - 1
        if len(self.data) - start > size:
            end = max(bisect_right(self.ends, start + size) - 1, position + 1)
        if self.cut is not None:
            # The ids jump at the cut, so no batch crosses it. What follows it is one batch.
            end = min(end, self.cut) if position < self.cut else len(self)
        return self.data[start : self.ends[end]], end
