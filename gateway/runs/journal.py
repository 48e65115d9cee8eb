"""Where events become numbered frames."""

from gateway.errors import Fault
from gateway.events import Event
from gateway.ids import id_pattern
from gateway.protocols.native import Serializer
from gateway.store.base import Writer


class Journal:
    __slots__ = (
        "_encode",
        "_events",
        "_frame",
        "_limit",
        "_relayed",
        "_relayed_frame",
        "_size",
        "_writer",
        "full",
    )

    def __init__(self, writer: Writer, limit: int) -> None:
        info = writer.info
        self._writer = writer
        self._limit = limit
        #: The run has reached its limit.
        self.full = False
        self._events, self._relayed, self._size = writer.held
        self._encode = Serializer().encode
        self._frame = id_pattern(info.run_id) + b"data: %b\n\n"
        self._relayed_frame = id_pattern(info.run_id, info.relay) + b"%b" if info.relay else b""

    def write(self, events: list[Event], relayed: list[bytes]) -> None:
        """Appends what an upstream sent. Past the run's limit, keeps what fits and raises Fault."""
        before = self._events, self._relayed, self._size
        try:
            frames = self._number(events)
        except RecursionError:
            self._events, self._relayed, self._size = before
            raise Fault("upstream_error", "The upstream's JSON is nested too deeply.") from None
        if relayed:
            relayed = self._number_relayed(relayed)
        if self._size <= self._limit:
            self._writer.append(frames, relayed)
            return
        self.full = True
        while self._size > self._limit and (frames or relayed):
            # The two tapes lose about the same share of what came last.
            if len(relayed) >= len(frames):
                self._relayed, self._size = self._relayed - 1, self._size - len(relayed.pop())
            else:
                self._events, self._size = self._events - 1, self._size - len(frames.pop())
        self._writer.append(frames, relayed)
        raise Fault("too_large", f"The run is larger than {self._limit} bytes (limits.run_bytes).")

    def note(self, events: list[Event]) -> None:
        """Appends the gateway's own events, for which there is always room."""
        self._writer.append(self._number(events), [])

    async def finish(self, events: list[Event], relayed: list[bytes]) -> None:
        await self._writer.finish(self._number(events), self._number_relayed(relayed))

    def _number(self, events: list[Event]) -> list[bytes]:
        frames = []
        for event in events:
            self._events += 1
            frame = self._frame % (self._events, self._encode(event))
            self._size += len(frame)
            frames.append(frame)
        return frames

    def _number_relayed(self, relayed: list[bytes]) -> list[bytes]:
        frames = []
        for body in relayed:
            self._relayed += 1
            frame = self._relayed_frame % (self._relayed, body)
            self._size += len(frame)
            frames.append(frame)
        return frames
