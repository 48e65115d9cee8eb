"""The default store: everything in this process."""

import heapq
from bisect import bisect_left, insort
from collections import OrderedDict
from collections.abc import AsyncIterator, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from functools import partial
from itertools import islice

import trio

from gateway.config.settings import Config
from gateway.errors import Fault, Refusal
from gateway.store.base import Interrupt, Query, Roster, Store, Writer
from gateway.store.deadlines import Deadlines
from gateway.store.locks import Locks
from gateway.store.log import Log, RunInfo
from gateway.store.rosters import Rosters

# What a kept run's objects take, so that countless tiny runs are bounded too.
_RUN_OVERHEAD = 2048
# Readers who are on their way to a forgotten run's end get this long to reach it.
_GRACE = 5
_IndexKey = tuple[str, str, str]


@asynccontextmanager
async def open_store(config: Config) -> AsyncIterator[Store]:
    deadlines = Deadlines()
    async with trio.open_nursery() as nursery:
        nursery.start_soon(deadlines.run)
        yield MemoryStore(config, deadlines)
        nursery.cancel_scope.cancel()


class _Owner:
    __slots__ = ("finished", "live", "names", "size")

    def __init__(self) -> None:
        self.size = 0
        self.live: dict[str, float] = {}
        self.finished: OrderedDict[str, None] = OrderedDict()
        self.names: dict[str, _Entry] = {}


class _Entry:
    """A kept run, and its writer."""

    __slots__ = (
        "held",
        "info",
        "interrupt",
        "log",
        "names",
        "owner",
        "request",
        "size",
        "stop",
        "store",
    )

    def __init__(self, store: "MemoryStore", owner: _Owner, info: RunInfo) -> None:
        self.store = store
        self.owner: _Owner | None = owner  # None once forgotten
        self.info = info
        self.log = Log(info, self.charge)
        self.held = 0, 0, 0
        self.size = 0
        self.request = 0
        self.names: tuple[str, ...] = ()
        self.interrupt: Interrupt | None = None
        self.stop: str | None = None

    def charge(self, size: int) -> None:
        if self.owner is not None:
            self.size += size
            self.owner.size += size
            store = self.store
            store.stored_bytes += size
            if store.stored_bytes > store.total_bytes and size > 0:
                store.relieve()

    def append(self, events: list[bytes], relayed: list[bytes]) -> None:
        if self.owner is not None:
            self.charge(self.log.append(events, relayed))

    async def finish(self, events: list[bytes], relayed: list[bytes]) -> None:
        self._let_go()
        if self.owner is not None:
            self.charge(self.log.append(events, relayed, last=True))
            self.store.retire(self)

    async def release(self) -> None:
        self._let_go()
        self.info.orphaned = True
        if self.owner is not None:
            self.log.abort()

    async def unread_for(self) -> float:
        if self.owner is None or self.log.readers:
            return 0
        return trio.current_time() - self.log.unread_since

    def _let_go(self) -> None:
        self.interrupt = None
        self.charge(-self.request)
        self.request = 0


class MemoryStore:
    ready = True

    def __init__(self, config: Config, deadlines: Deadlines) -> None:
        self.stored_bytes = 0
        self.total_bytes = config.limits.total_bytes
        self._deadlines = deadlines
        self._runs: dict[str, _Entry] = {}
        self._owners: dict[str, _Owner] = {}
        self._with_finished: set[str] = set()
        self._indexes: dict[_IndexKey, list[tuple[float, str]]] = {}
        self._rosters = Rosters(deadlines, config.runs.ttl, self._runs.__contains__)
        self._failing: _Entry | None = None
        self._locks = Locks()

    async def create(
        self, info: RunInfo, names: list[str], request_bytes: int, interrupt: Interrupt
    ) -> Writer:
        size = request_bytes + _RUN_OVERHEAD
        if not self._make_room(size):
            raise Refusal(
                503, "store_full", "Live runs fill limits.total_bytes. Try again when some end."
            )
        owner = self._owners.setdefault(info.owner, _Owner())
        entry = self._runs[info.run_id] = _Entry(self, owner, info)
        entry.interrupt, entry.request = interrupt, request_bytes
        owner.live[info.run_id] = info.started_at
        entry.charge(size)
        for key in _index_keys(info):
            insort(self._indexes.setdefault(key, []), (info.started_at, info.run_id))
        for name in names:
            await self.link(info, name)
        if info.channel is not None:
            roster = self._rosters.hold(info.owner, info.channel)
            roster.runs.append(info.run_id)
            roster.notify()
        return entry

    async def claim(self, run_id: str, interrupt: Interrupt) -> Writer | None:
        entry = self._runs.get(run_id)
        if entry is None or not entry.info.orphaned:
            return None
        entry.info.orphaned, entry.interrupt = False, interrupt
        old, log = entry.log, Log(entry.info, entry.charge)
        log.events, log.relayed = old.events, old.relayed
        tapes = [tape for tape in (log.events, log.relayed) if tape is not None]
        for tape in tapes:
            tape.state, tape.listeners = "open", ()
        entry.log = log
        entry.held = len(log.events), len(log.relayed or ()), sum(len(t.data) for t in tapes)
        if entry.stop:
            interrupt(entry.stop)
        return entry

    async def get(self, run_id: str) -> RunInfo | None:
        entry = self._runs.get(run_id)
        return entry.info if entry else None

    async def link(self, info: RunInfo, name: str) -> None:
        entry = self._runs.get(info.run_id)
        if entry and entry.owner and entry.owner.names.get(name) is not entry:
            entry.owner.names[name] = entry
            entry.names += (name,)
            entry.charge(len(name) + 100)

    async def find(self, owner: str, name: str) -> RunInfo | None:
        entry = self._owners[owner].names.get(name) if owner in self._owners else None
        return entry.info if entry else None

    async def select(self, query: Query) -> list[RunInfo]:
        ids: Iterable[str] = reversed(self._runs)
        if query.owner is not None:
            index = self._indexes.get(_index_keys(query)[-1], [])
            if query.status == "running" and index:
                # Every start in a channel asks this, however many runs the channel has had.
                live = self._owners[query.owner].live
                if len(live) < len(index):
                    index = sorted((started_at, run_id) for run_id, started_at in live.items())
            end = bisect_left(index, query.before) if query.before else len(index)
            ids = (index[at][1] for at in range(end - 1, -1, -1))
        infos = (self._runs[run_id].info for run_id in ids)
        return list(islice(filter(query.matches, infos), query.limit))

    def open(self, run_id: str) -> AbstractAsyncContextManager[Log | None]:
        entry = self._runs.get(run_id)
        return nullcontext(entry.log if entry else None)

    @asynccontextmanager
    async def roster(self, owner: str, channel: str) -> AsyncIterator[Roster]:
        roster = self._rosters.hold(owner, channel)
        try:
            yield roster
        finally:
            self._rosters.release(owner, channel)

    async def cancel(self, run_id: str, reason: str) -> None:
        if entry := self._runs.get(run_id):
            entry.stop = entry.stop or reason
            if entry.interrupt:
                entry.interrupt(reason)

    async def delete(self, run_id: str) -> None:
        self._forget(run_id)

    def lock(self, name: str) -> AbstractAsyncContextManager[None]:
        return self._locks.hold(name)

    def retire(self, entry: _Entry) -> None:
        """Starts the TTL of a run that has ended."""
        info = entry.info
        owner = self._owners[info.owner]
        del owner.live[info.run_id]
        owner.finished[info.run_id] = None
        self._with_finished.add(info.owner)
        self._deadlines.set(info.run_id, info.ttl, partial(self._forget, info.run_id))
        if entry is self._failing:
            self._failing = None
        self._make_room(0)

    def relieve(self) -> None:
        """Finished runs go first. If live ones go on growing, the largest fails."""
        if self._make_room(0) or self.stored_bytes <= self.total_bytes * 1.1 or self._failing:
            return
        live = (entry for entry in self._runs.values() if entry.interrupt)
        self._failing = max(live, key=lambda entry: entry.size, default=None)
        if self._failing and self._failing.interrupt:
            message = "The gateway is out of room (limits.total_bytes); this was its largest run."
            self._failing.interrupt(Fault("too_large", message))

    def _make_room(self, size: int) -> bool:
        if self.stored_bytes + size <= self.total_bytes:
            return True
        if size > self.total_bytes:
            return False
        # A little more than is needed goes, so that the next event does not rank the owners again.
        goal = self.total_bytes - size - min(self.total_bytes // 100, 2 << 20)
        largest = [(-self._owners[name].size, name) for name in self._with_finished]
        heapq.heapify(largest)
        while largest and self.stored_bytes > goal:
            name = heapq.heappop(largest)[1]
            owner = self._owners[name]
            self._forget(next(iter(owner.finished)))
            if owner.finished:
                heapq.heappush(largest, (-owner.size, name))
        return self.stored_bytes + size <= self.total_bytes

    def _forget(self, run_id: str) -> None:
        entry = self._runs.pop(run_id, None)
        if entry is None or entry.owner is None:
            return
        info, owner = entry.info, entry.owner
        entry.charge(-entry.size)
        entry.owner = None
        self._deadlines.discard(run_id)
        if entry is self._failing:
            self._failing = None
        for name in entry.names:
            if owner.names.get(name) is entry:
                del owner.names[name]
        for key in _index_keys(info):
            index = self._indexes[key]
            del index[bisect_left(index, (info.started_at, run_id))]
            if not index:
                del self._indexes[key]
        owner.live.pop(run_id, None)
        owner.finished.pop(run_id, None)
        if not owner.finished:
            self._with_finished.discard(info.owner)
        if not owner.size:
            del self._owners[info.owner]
        if info.channel is not None:
            self._rosters.release(info.owner, info.channel)
        log = entry.log
        del entry.log  # they refer to each other, and the bytes should go now, not at a collection
        if log.readers and log.events.state == "done":
            self._deadlines.set(run_id, _GRACE, log.abort)
        elif log.events.state == "open":
            log.abort()


def _index_keys(of: RunInfo | Query) -> list[_IndexKey]:
    """The indexes that list a run, the widest first."""
    parts = ("", ""), ("channel", of.channel), ("key", of.key)
    return [(of.owner or "", kind, value) for kind, value in parts if value is not None]
