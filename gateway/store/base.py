"""The store's interface, with the promises that every implementation keeps.

A store that cannot be reached raises `Refusal` (503) from any of its coroutines.
"""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from msgspec import Struct

from gateway.errors import Fault
from gateway.events import Status
from gateway.store.log import Log, RunInfo
from gateway.store.tape import Signal

#: Called by the store, on the node that pumps a run, to end it: with the reason for a cancel,
#: or with the fault (`too_large`, `store_lost`) that keeps the store from taking more of it.
Interrupt = Callable[[str | Fault], None]

#: How many of a channel's gone runs are remembered by id.
TOMBSTONES = 256


class Writer(Protocol):
    """The sole right to append to one run. It ends with `finish` or `release`."""

    #: The writer's own record. A change to its `handle` is stored with the next append, so that
    #: it always matches the stored frames.
    info: RunInfo
    #: How many native frames, relayed frames and bytes the run had when the right was given.
    held: tuple[int, int, int]

    def append(self, events: list[bytes], relayed: list[bytes]) -> None:
        """Adds whole frames, ids included, to the two tapes, all or none, without waiting.

        No reader sees a frame before the store has accepted it. Never raises: a store that can
        take no more interrupts the run.
        """

    async def finish(self, events: list[bytes], relayed: list[bytes]) -> None:
        """Adds the last frames, stores `info` with its end status, and starts the TTL."""

    async def release(self) -> None:
        """Stores what was appended and leaves the run orphaned, cutting off its readers."""

    async def unread_for(self) -> float:
        """Seconds since the run last had a reader on any node; 0 while it has one."""


class Roster(Signal):
    """The runs of one channel in the order in which they started, as one node sees them.

    `runs[i]` has the number `first + i`. The front is trimmed only of runs that are gone, and only
    beyond `TOMBSTONES` of them. A channel is forgotten one TTL after its last run is gone, unless
    it is being read; its numbers then start again under another `epoch` (8 hex digits).
    """

    __slots__ = ("epoch", "first", "runs")

    def __init__(self, epoch: str) -> None:
        super().__init__()
        self.epoch = epoch
        self.first = 0
        self.runs: list[str] = []


class Query(Struct, kw_only=True):
    """Which runs to list. None matches anything."""

    owner: str | None
    key: str | None = None
    channel: str | None = None
    status: Status | None = None
    #: Only runs whose (started_at, run_id) is less than this.
    before: tuple[float, str] | None = None
    limit: int = 100

    def matches(self, info: RunInfo) -> bool:
        return (
            self.owner in (None, info.owner)
            and self.key in (None, info.key)
            and self.channel in (None, info.channel)
            and self.status in (None, info.status)
            and (self.before is None or (info.started_at, info.run_id) < self.before)
        )


class Store(Protocol):
    """Logs and their registry. A live run is never dropped, and a log is never trimmed."""

    @property
    def stored_bytes(self) -> int:
        """What this node counts against `limits.total_bytes`."""

    @property
    def ready(self) -> bool:
        """Whether the store could be reached when it was last tried."""

    async def create(
        self, info: RunInfo, names: list[str], request_bytes: int, interrupt: Interrupt
    ) -> Writer:
        """Registers a run under its id, its channel and `names`. Refuses with 503 when full.

        `request_bytes` count against the store's limit for as long as the run is live.
        """

    async def claim(self, run_id: str, interrupt: Interrupt) -> Writer | None:
        """Takes over an orphaned run. Of those who try, one gets the writer."""

    async def get(self, run_id: str) -> RunInfo | None: ...

    async def link(self, info: RunInfo, name: str) -> None:
        """Points one of the owner's names at this run, until it is gone or linked anew."""

    async def find(self, owner: str, name: str) -> RunInfo | None: ...

    async def select(self, query: Query) -> list[RunInfo]:
        """The matching runs, newest first."""

    def open(self, run_id: str) -> AbstractAsyncContextManager[Log | None]:
        """The log, with all that was stored before the call; it grows until the block is left.

        Its `info` shows the end status before its tapes are done. If the run becomes orphaned,
        or this copy can no longer be kept true, the log is aborted.
        """

    def roster(self, owner: str, channel: str) -> AbstractAsyncContextManager[Roster]:
        """The channel's runs, up to date until the block is left. It need not have any yet."""

    async def cancel(self, run_id: str, reason: str) -> None:
        """Has the run's writer interrupted, wherever it is, now or when it is claimed."""

    async def delete(self, run_id: str) -> None:
        """Forgets a run. Appends that still come are dropped."""

    def lock(self, name: str) -> AbstractAsyncContextManager[None]:
        """Excludes every other holder of `name`, on all nodes, for as long as the block lasts.

        The caller bounds the wait. A lock whose holder has died is free after one lease.
        """
