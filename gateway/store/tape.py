"""Frames kept as bytes plus offsets, so that a replay is a slice."""

from array import array
from bisect import bisect_right
from collections.abc import Callable
from typing import Literal


class Signal:
    """Something that changes, and calls its listeners at once when it does.

    A listener must neither block nor raise.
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
            listener()


class Tape(Signal):
    """The frames of one run in one format, with their ids. It only grows.

    `done` means that the last frame is here. `broken` means that no more will come to this copy,
    so its readers have to connect again.
    """

    __slots__ = ("data", "ends", "state")

    def __init__(self) -> None:
        super().__init__()
        self.data = bytearray()
        #: ends[n] is the offset that follows frame n, counting from 1.
        self.ends = array("Q", (0,))
        self.state: Literal["open", "done", "broken"] = "open"

    def __len__(self) -> int:
        return len(self.ends) - 1

    def extend(self, frames: list[bytes], last: bool = False) -> int:
        """Adds frames and tells the listeners. Gives the number of bytes added."""
        data = self.data
        before = len(data)
        for frame in frames:
            data += frame
            self.ends.append(len(data))
        if last:
            # Copies drop the room that was kept for growth.
            self.data, self.ends, self.state = data[:], self.ends[:], "done"
        for listener in self.listeners:
            listener()
        return len(data) - before

    def abort(self) -> None:
        self.state = "broken"
        self.notify()

    def batch(self, position: int, size: int = 1 << 17) -> tuple[bytearray, int]:
        """About `size` bytes of whole frames that follow `position`, and the position then."""
        start = self.ends[position]
        end = min(max(bisect_right(self.ends, start + size) - 1, position + 1), len(self))
        return self.data[start : self.ends[end]], end
