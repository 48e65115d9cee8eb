"""A run's log as one node holds it."""

from collections.abc import Callable
from typing import Any

import trio
from msgspec import Struct

from gateway.events import Event, Status
from gateway.ids import id_pattern
from gateway.protocols import native
from gateway.protocols.base import Encoder, Format
from gateway.protocols.deltas import DeltaEncoder
from gateway.store.tape import Tape


class RunInfo(Struct, kw_only=True, omit_defaults=True):
    """The registry's record of a run. It holds no content and no credential."""

    run_id: str
    owner: str
    thread_id: str
    upstreams: list[str]
    #: Unix time. With `run_id` it orders an owner's runs.
    started_at: float
    #: How long the run stays after its end.
    ttl: float
    channel: str | None = None
    #: Digests of the route's `{name}` parts that chose the upstream's URL.
    place: dict[str, str] = {}
    key: str | None = None
    #: A hash of the input, to tell a repeated request from another under the same key.
    fingerprint: str | None = None
    #: The format whose frames are the upstream's own, kept on a second tape.
    relay: str | None = None
    status: Status = "running"
    reason: str | None = None
    ended_at: float | None = None
    cancel_error: str | None = None
    #: What the driver of a run's only source needs to re-join it; empty if it cannot.
    handle: dict[str, Any] = {}
    #: Still running, but no node is pumping it. Set by the store.
    orphaned: bool = False

    def is_at(self, upstream: str, place: dict[str, str]) -> bool:
        """Two projects may each have a conversation "1", which share a channel and nothing else."""
        elsewhere = any(self.place.get(name, part) != part for name, part in place.items())
        return upstream in self.upstreams and not elsewhere


class Log:
    """The stored tapes of a run, and the tapes of other formats that were derived from them."""

    __slots__ = ("_charge", "_views", "events", "info", "readers", "relayed", "unread_since")

    def __init__(self, info: RunInfo, charge: Callable[[int], None]) -> None:
        """`charge` is told of the bytes that derived tapes take."""
        self.info = info
        self.events = Tape()
        self.relayed = Tape() if info.relay else None
        #: Readers on this node, and the Trio time at which the last one left.
        self.readers = 0
        self.unread_since = trio.current_time()
        self._views: dict[str, _View] = {}
        self._charge = charge

    def append(self, events: list[bytes], relayed: list[bytes], last: bool = False) -> int:
        """Shows frames to readers. Gives the number of bytes added."""
        size = self.events.extend(events, last)
        if self.relayed is not None:
            size += self.relayed.extend(relayed, last)
        return size

    def abort(self) -> None:
        """Cuts off this copy's readers."""
        for tape in (self.events, self.relayed, *(view.tape for view in self._views.values())):
            if tape is not None:
                tape.abort()

    def format_of(self, format: Format) -> str:
        """The name in the ids of the frames that serve `format`."""
        return format.name if format.encoder or format.name == self.info.relay else "native"

    async def tape(self, format: Format) -> Tape:
        """The run in `format`, up to date and growing with it. Each format is encoded once."""
        if self.relayed is not None and format.name == self.info.relay:
            return self.relayed
        if format.encoder is None:
            return self.events
        view = self._views.get(format.name)
        if view is None or view.failed:
            pattern = id_pattern(self.info.run_id, format.name)
            view = _View(self.events, format.encoder(), pattern, self._charge)
            self._views[format.name] = view
        while view.step():
            await trio.lowlevel.checkpoint()
        view.follow()
        return view.tape

    async def read(self, consume: Callable[[list[Event]], None], end: int | None = None) -> None:
        """Gives the first `end` events (all so far) to `consume`, letting other tasks run."""
        position, end = 0, len(self.events) if end is None else end
        while position < end:
            if position:
                await trio.lowlevel.checkpoint()
            frames, reached = self.events.batch(position)
            consume(native.decode(frames)[: end - position])
            position = reached


class _View:
    """Keeps a derived tape in step with the native one."""

    def __init__(
        self, source: Tape, encoder: Encoder, pattern: bytes, charge: Callable[[int], None]
    ) -> None:
        self.tape = Tape()
        self._source = source
        self._encoder = encoder
        self._continued = encoder.continued if isinstance(encoder, DeltaEncoder) else None
        self._pattern = pattern
        self._charge = charge
        self._position = 0
        self._following = False
        #: Its encoder raised. The next reader starts another, so none is served a tape with a gap.
        self.failed = False

    def step(self) -> bool:
        """Encodes one batch. True if there is more."""
        source, length = self._source, len(self._source)
        if self._position == length or self.failed:
            return False
        if self._position == source.cut:
            self.tape.cut = len(self.tape)
        frames, end = source.batch(self._position, 1 << 15)
        try:
            numbered = self._encode(frames, end - self._position)
        except Exception:
            self.failed = True
            self._charge(-len(self.tape.data))
            self.tape.abort()
            raise
        self._position, more = end, end < length
        self._charge(self.tape.extend(numbered, source.state == "done" and not more))
        return more

    def _encode(self, frames: bytearray, count: int) -> list[bytes]:
        if self._continued:
            first = self.tape.number(len(self.tape) + 1)
            if numbered := self._continued(frames, self._pattern, range(first, first + count)):
                return numbered
        out: list[bytes] = []
        for event in native.decode(frames):
            self._encoder.encode(event, out)
        return self.tape.numbered(self._pattern, out)

    def follow(self) -> None:
        if self._source.state == "broken":
            self.tape.abort()
        elif not self._following and self._source.state == "open":
            self._following = True
            self._source.listen(self._catch_up)

    def _catch_up(self) -> None:
        while self.step():
            pass
        if self._source.state == "done" or self.failed:
            self._source.unlisten(self._catch_up)
