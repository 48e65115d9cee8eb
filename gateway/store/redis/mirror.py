"""The copy of a run that another node pumps, or that has ended."""

import contextlib

import trio

from gateway.errors import Refusal
from gateway.store.log import Log
from gateway.store.redis import records
from gateway.store.redis.client import Client
from gateway.store.redis.copies import OVERHEAD, Copies, Copy, Outdated, close_as_lost
from gateway.store.redis.records import Pair, Snapshot, State
from gateway.store.tape import Tape

#: Read from each tape in one call. Small, since its frames are shown and encoded in one step.
_CHUNK = 1 << 17
#: How long a copy without readers is kept for the next one.
_LINGER = 5
_LIVE = ("running", "doubted")


class _Inflow:
    """Turns stretches of a stored tape, which may overlap or end mid-frame, into whole frames."""

    def __init__(self) -> None:
        self.offset = 0
        self._partial = bytearray()

    def take(self, offset: int, data: bytes) -> list[bytes]:
        data = data[self.offset - offset :]
        self.offset += len(data)
        partial = self._partial
        partial += data
        end = partial.rfind(b"\n\n", max(0, len(partial) - len(data) - 1))
        if end < 0:
            return []
        whole = bytes(memoryview(partial)[:end])
        del partial[: end + 2]
        return [frame + b"\n\n" for frame in whole.split(b"\n\n")]


class Mirror(Copy):
    """Appends are pushed to it. Whatever else happens, or goes missing, it finds by reading."""

    def __init__(self, run_id: str, copies: Copies, client: Client, nursery: trio.Nursery) -> None:
        super().__init__(run_id, copies)
        self.log: Log | None = None
        self.state: State = "running"
        self._client = client
        self._nursery = nursery
        self._inflows = _Inflow(), _Inflow()
        self._lock = trio.Lock()
        self._begun = self._finished = 0
        self._scheduled = False
        self._outdated = False
        self._heard_at = self._left_at = self._reported = trio.current_time()

    @property
    def following(self) -> bool:
        return self.openers > 0 and self.state in _LIVE and not self.retired

    @property
    def offsets(self) -> Pair:
        return self._inflows[0].offset, self._inflows[1].offset

    async def refresh(self) -> Log | None:
        await self._sync()
        # A doubted log may lack frames that this reader has seen. The doubt lasts a lease at most.
        while self.state == "doubted" and not self.retired:
            await trio.sleep(0.05)
            await self._sync()
        if self._outdated:
            raise Outdated
        return None if self.state in ("missing", "deleted") else self.log

    def shed(self) -> None:
        self._outdated = True
        self._abort()

    def push(self, tape: int, offset: int, data: bytes) -> None:
        if not self.following:
            return
        if self.log is None or offset > self._inflows[tape].offset:
            self.schedule()
        else:
            self._take(self.log, tape, offset, data)

    def schedule(self) -> None:
        if self.following and not self._scheduled:
            self._scheduled = True
            self._nursery.start_soon(self._catch_up)

    def check(self, snapshot: Snapshot) -> None:
        """Takes the result of the regular poll."""
        self._heard_at = trio.current_time()
        behind = any(map(int.__gt__, snapshot.lengths, self.offsets))
        if behind or snapshot.state not in _LIVE:
            self.schedule()

    def tick(self, now: float) -> None:
        if self.following and now > self._heard_at + self._client.lease:
            self.shed()
        elif self.idle and now > self._left_at + _LINGER:
            self.retire()

    def unopened(self) -> None:
        self._left_at = trio.current_time()
        if self.log is None:
            self.retire()
        elif self.state in _LIVE:
            self._nursery.start_soon(self._leave, self.log.unread_since)
        super().unopened()

    async def _leave(self, unread_since: float) -> None:
        async with self._lock:
            if not self.openers:
                read, self._reported = unread_since > self._reported, unread_since
                with contextlib.suppress(Refusal):  # the mark then expires
                    await records.operate(self._client, self.run_id, "leave", "read" * read)

    async def _catch_up(self) -> None:
        async with self._lock:
            self._scheduled = False
            with contextlib.suppress(Refusal):  # the next poll tries again
                if self.following:
                    await self._load()

    async def _sync(self) -> None:
        needed = self._begun + 1
        async with self._lock:
            # Readers who arrive together share one read.
            if self._finished < needed:
                await self._load()

    async def _load(self) -> None:
        self._begun += 1
        goal: Pair | None = None
        while not self.retired:
            async with self._client.slices:
                offsets = self.offsets
                (snapshot,) = await records.read(
                    self._client, [self.run_id], follow=True, size=_CHUNK, offsets=offsets
                )
            self._heard_at = trio.current_time()
            if goal is None or snapshot.state not in _LIVE:
                goal = snapshot.lengths
            if self.retired or self._apply(snapshot, offsets, goal):
                break
        self._outdated |= self.retired and self.state in _LIVE
        self._finished = self._begun

    def _apply(self, snapshot: Snapshot, offsets: Pair, goal: Pair) -> bool:
        """True if nothing more is to be read."""
        if snapshot.info is None:
            self.state = snapshot.state
            self._abort()
            return True
        if self.state not in _LIVE:
            if snapshot.state != self.state:
                self.shed()
            return True
        if self.log is None:
            self._copies.admit(sum(snapshot.lengths) + OVERHEAD)
            self.log = Log(snapshot.info, self.account.charge)
            self._reported = self.log.unread_since
            self.account.charge(OVERHEAD)
        self.log.info = snapshot.info
        for tape in (0, 1):
            end = snapshot.lengths[tape] if snapshot.state == "ended" else None
            self._take(self.log, tape, offsets[tape], snapshot.slices[tape], end)
        if any(map(int.__lt__, self.offsets, map(min, goal, snapshot.lengths))):
            return False
        self.state = snapshot.state
        if self.state == "orphaned":
            self._abort()
        elif self.state == "lost" and self.offsets != snapshot.lengths:
            # It has some of the lost tail, and the closing ids have to be those of every node.
            self.shed()
        elif self.state == "lost" and not self.retired:
            self.account.charge(close_as_lost(self.log))
        return True

    def _take(self, log: Log, index: int, offset: int, data: bytes, end: int | None = None) -> None:
        tape: Tape | None = (log.events, log.relayed)[index]
        if tape is None or tape.state != "open":
            return
        inflow = self._inflows[index]
        before = inflow.offset
        frames = inflow.take(offset, data)
        last = end is not None and inflow.offset >= end
        if last and not frames and tape is log.events:
            # The last frame came without the end status, as it does in a repair.
            return self.shed()
        if frames or last:
            tape.extend(frames, last)
        self.account.charge(inflow.offset - before)

    def _abort(self) -> None:
        if self.log is not None and (self._outdated or self.log.events.state == "open"):
            self.log.abort()
        self.retire()
