"""The logs that this node holds in memory, and the bound on their size."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

from gateway import sse
from gateway.errors import Refusal
from gateway.events import Complete, Error
from gateway.ids import id_pattern
from gateway.protocols import FORMATS
from gateway.protocols.jsontext import dumps
from gateway.store.log import Log

LOST = Error(
    code="store_lost",
    content="The store lost the end of this run in a restart or failover. Start it again.",
)
#: What a copy's objects take, so that countless tiny runs are bounded too.
OVERHEAD = 2048


class Copy(ABC):
    """One run on this node. Its bytes count until it is retired and its last reader has left."""

    def __init__(self, run_id: str, copies: "Copies") -> None:
        self.run_id = run_id
        self.account = Account(copies)
        self.openers = 0
        self.retired = False
        self._copies = copies
        copies.held[self] = None

    @abstractmethod
    async def refresh(self) -> Log | None:
        """The log with all that is stored by now. Raises `Outdated` if another copy is needed."""

    @abstractmethod
    def shed(self) -> None:
        """Gives up its memory as soon as it can, at the cost of its readers or its run."""

    @abstractmethod
    def tick(self, now: float) -> None:
        """Called several times in each lease."""

    @property
    def idle(self) -> bool:
        """Whether it can go at no cost."""
        return not self.openers

    @contextmanager
    def opened(self) -> Iterator[None]:
        self.openers += 1
        try:
            yield
        finally:
            self.openers -= 1
            if not self.openers:
                self.unopened()

    def unopened(self) -> None:
        self._copies.review(self)

    def retire(self) -> None:
        """No later reader gets this copy."""
        self.retired = True
        self._copies.review(self)


class Outdated(Exception):
    """A copy can no longer be brought up to date."""


class Account:
    """Apart from its copy, so that a log and its copy form no cycle and are freed at once."""

    __slots__ = ("copies", "size")

    def __init__(self, copies: "Copies") -> None:
        self.copies: Copies | None = copies
        self.size = 0

    def charge(self, size: int) -> None:
        if copies := self.copies:
            self.size += size
            copies.used += size
            if copies.used > copies.limit and size > 0:
                copies.relieve()


class Copies:
    """Past the limit idle copies go. Then new ones are refused, and then the largest is shed."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.used = 0
        #: The copy that a run's next reader gets.
        self.current: dict[str, Copy] = {}
        self.held: dict[Copy, None] = {}
        self._idle: dict[Copy, None] = {}
        self._shedding: set[Copy] = set()

    def offer(self, copy: Copy) -> None:
        if replaced := self.current.get(copy.run_id):
            replaced.shed()
        self.current[copy.run_id] = copy

    def review(self, copy: Copy) -> None:
        """To be called when a copy may have become idle or retired."""
        if copy.retired and self.current.get(copy.run_id) is copy:
            del self.current[copy.run_id]
        if copy not in self.held or not copy.idle:
            return
        if not copy.retired and copy not in self._shedding:
            self._idle[copy] = None
        elif not copy.retired:
            copy.retire()
        else:
            copy.account.charge(-copy.account.size)
            copy.account.copies = None
            del self.held[copy]
            self._idle.pop(copy, None)
            self._shedding.discard(copy)

    def admit(self, size: int) -> None:
        if not self._make_room(size):
            message = "Live runs and readers fill limits.total_bytes. Try again when some end."
            raise Refusal(503, "store_full", message)

    def relieve(self) -> None:
        if self._make_room(0):
            return
        if self.used - sum(copy.account.size for copy in self._shedding) > self.limit * 1.1:
            others = (copy for copy in self.held if copy not in self._shedding)
            largest = max(others, key=lambda copy: copy.account.size)
            self._shedding.add(largest)
            largest.shed()

    def _make_room(self, size: int) -> bool:
        while self.used + size > self.limit and self._idle:
            copy = next(iter(self._idle))
            del self._idle[copy]
            if copy.idle:
                copy.retire()
        return self.used + size <= self.limit


def close_as_lost(log: Log) -> int:
    """Ends a log under reserved ids, the same way on every node. Gives the bytes added."""
    info, complete = log.info, Complete("failed", "store_lost")
    log.events.cut = len(log.events)
    frames = [sse.encode(dumps(event)) for event in (LOST, complete)]
    events = log.events.numbered(id_pattern(info.run_id), frames)
    relayed: list[bytes] = []
    if log.relayed is not None and info.relay and (relay := FORMATS[info.relay].relay):
        log.relayed.cut = len(log.relayed)
        relay().end(LOST, complete, relayed)
        relayed = log.relayed.numbered(id_pattern(info.run_id, info.relay), relayed)
    return log.append(events, relayed, last=True)


def lengths(log: Log) -> tuple[int, int]:
    return len(log.events.data), 0 if log.relayed is None else len(log.relayed.data)
