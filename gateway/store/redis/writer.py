"""The right to append to one run: what is waiting to be stored, and what Redis's answers mean."""

import struct
import time
from collections import deque
from collections.abc import Callable
from typing import Literal

import trio

from gateway.errors import Fault, Refusal
from gateway.protocols.jsontext import dumps
from gateway.store.base import Interrupt
from gateway.store.log import Log, RunInfo
from gateway.store.redis import records
from gateway.store.redis.client import Client
from gateway.store.redis.copies import LOST, Copies, Copy, Outdated, close_as_lost, lengths
from gateway.store.redis.scripts import millis
from gateway.store.tape import Tape

_SEGMENT_BYTES = 1 << 18
#: The part of a lease after which it is renewed.
_RENEW_AFTER = 0.15
# As write.lua reads it. Apart, the fields of a write cost more to send than its event does.
_HEAD = struct.Struct(">dddII").pack


class _Segment:
    """Appends that are stored together, with the record as it was after the last of them."""

    __slots__ = ("events", "info", "mode", "relayed", "size", "stored")

    def __init__(self, info: bytes) -> None:
        self.events: list[bytes] = []
        self.relayed: list[bytes] = []
        self.size = 0
        self.info = info
        self.mode: Literal["append", "finish", "release"] = "append"
        self.stored: trio.Event | None = None


class RedisWriter(Copy):
    """Its log holds just what Redis has acknowledged, and serves this node's readers.

    From that log it also restores a tail that a failover lost. For that it outlives the run's
    end by what is left of the lease.
    """

    def __init__(
        self,
        info: RunInfo,
        token: str,
        interrupt: Interrupt,
        *,
        client: Client,
        copies: Copies,
        wake: "Callable[[RedisWriter], None]",
    ) -> None:
        super().__init__(info.run_id, copies)
        self.info = info
        self.held = 0, 0, 0
        self.keys = client.keys.run(info.run_id)
        self.lane = client.lane(info.run_id)
        self.record = dumps(info)
        self.log = Log(records.decode_info(self.record), self.account.charge)
        self.ended = False
        self.on_end: Callable[[], None] | None = None
        self._token = token.encode()
        self._ttl = millis(info.ttl)
        self._interrupt: Interrupt | None = interrupt
        self._client = client
        self._wake = wake
        self._queue: deque[_Segment] = deque()
        #: The segment that still takes appends. One that has been sent must stay as it is.
        self._open: _Segment | None = None
        #: The lengths that Redis has, while they are less than it had acknowledged.
        self._repair: records.Pair | None = None
        self._repaired = 0, 0
        self._renewed_at = self._sent_at = trio.current_time()
        self._renewing = False
        self._request_bytes = 0

    def append(self, events: list[bytes], relayed: list[bytes]) -> None:
        if self._interrupt is not None:
            # Until the end, only a handle changes the record.
            self._enqueue(events, relayed, dumps(self.info) if self.info.handle else self.record)

    async def finish(self, events: list[bytes], relayed: list[bytes]) -> None:
        await self._close("finish", events, relayed)

    async def release(self) -> None:
        await self._close("release", [], [])

    async def unread_for(self) -> float:
        if self.log.readers or self.retired:
            return 0
        try:
            elsewhere = await records.operate(self._client, self.run_id, "unread")
        except Refusal:
            return 0  # nobody can attach during an outage, which is no reason to give the run up
        if self.log.readers or not isinstance(elsewhere, int):
            return 0
        return min(elsewhere / 1000, trio.current_time() - self.log.unread_since)

    def hold_request(self, size: int) -> None:
        """Sets what counts against the limit only while the run is live."""
        self.account.charge(size - self._request_bytes)
        self._request_bytes = size

    def inherit(self, log: Log) -> None:
        """Continues the tapes of an orphan."""
        self.log.events, self.log.relayed = log.events, log.relayed
        for tape in (log.events, log.relayed):
            if tape is not None:
                tape.state = "open"
        self.held = len(log.events), len(log.relayed or ()), sum(lengths(log))
        self.account.charge(self.held[2])

    def interrupt(self, cause: str | Fault) -> None:
        if self._interrupt is not None:
            self._interrupt(cause)

    @property
    def idle(self) -> bool:
        return not self.openers and (self.ended or self.retired)

    @property
    def pending(self) -> bool:
        return bool(self._queue)

    async def flush(self) -> None:
        """Waits for what has been appended so far, but not for the end of an outage."""
        if self._queue:
            with trio.move_on_after(1):
                await self._stored(self._queue[-1])

    async def refresh(self) -> Log | None:
        await self.flush()
        if self.ended and not self.retired:
            (snapshot,) = await records.read(self._client, [self.run_id])
            if snapshot.info is None or snapshot.state == "lost":
                self.stop()
        if self.retired:
            raise Outdated
        return self.log

    def shed(self) -> None:
        if self.ended:
            self.log.abort()
            self.stop()
        else:
            message = "The gateway is out of room (limits.total_bytes); this was its largest run."
            self.interrupt(Fault("too_large", message))

    def tick(self, now: float) -> None:
        age = now - self._renewed_at
        if age > self._client.lease or (self.ended and age > self.info.ttl):
            self.stop(_lease_lost())
        elif age > self._client.lease * _RENEW_AFTER and not self.ended:
            self.confirm()

    def confirm(self) -> None:
        """Has the lease renewed, the record stored and Redis's copy of the log checked."""
        # Until it is offered, Redis may not have heard of the run.
        if not self._queue and self._copies.current.get(self.run_id) is self:
            # A handle can come long before the first frame, and adoption depends on it.
            segment = _Segment(self.record if self.ended else dumps(self.info))
            segment.mode = "finish" if self.ended else "append"
            self._queue.append(segment)
            self._wake(self)

    def request(self, now: float) -> tuple[bytes, int]:
        """The argument of its next write, and the bytes that it adds."""
        segment, offsets = self._queue[0], lengths(self.log)
        if segment is self._open:
            self._open = None
        mode: str = segment.mode
        if self._repair:
            mode, info, offsets = "repair", self.record, self._repair
            events = _stretch(self.log.events, offsets[0])
            relayed = _stretch(self.log.relayed, offsets[1])
            self._repaired = offsets[0] + len(events), offsets[1] + len(relayed)
        else:
            info, events, relayed = (
                segment.info,
                b"".join(segment.events),
                b"".join(segment.relayed),
            )
        due = not segment.size or now > self._renewed_at + self._client.lease * _RENEW_AFTER
        if mode == "append" and due:
            mode = "renew"
        elif mode == "append" and info == self.record:
            info = b""
        self._sent_at, self._renewing = now, mode in ("renew", "repair")
        head = _HEAD(self._ttl, *offsets, len(info), len(events))
        request = b"%b%b\0%b\0%b%b%b" % (head, self._token, mode.encode(), info, events, relayed)
        return request, len(events) + len(relayed)

    def accepted(self) -> None:
        if self._renewing:
            self._renewed_at = self._sent_at
        if self._repair:
            self._repair = None if self._repaired == lengths(self.log) else self._repaired
            return
        segment = self._queue.popleft()
        if not self.ended:
            self._show(segment)
        if segment.stored is not None:
            segment.stored.set()

    def refused(self, verdict: bytes, stored: records.Pair) -> None:
        if verdict == b"deleted":
            self.stop("deleted")
        elif verdict == b"fenced":
            self.stop(_lease_lost())
        elif verdict == b"length" and all(map(int.__le__, stored, lengths(self.log))):
            self._repair = stored
        else:
            if not self.ended:
                self.log.info = records.as_lost(self.log.info, time.time())
                self.account.charge(close_as_lost(self.log))
            self.stop(Fault(LOST.code, LOST.content))

    def stop(self, cause: str | Fault | None = None) -> None:
        """Ends its right to write. Readers who have not got the run's end are cut off."""
        interrupt, self._interrupt, self.on_end = self._interrupt, None, None
        while self._queue:
            segment = self._queue.popleft()
            self.account.charge(-segment.size)
            if segment.stored is not None:
                segment.stored.set()
        self._open = None
        if self.log.events.state == "open":
            self.log.abort()
        self.retire()
        if interrupt and cause:
            interrupt(cause)

    def _enqueue(self, events: list[bytes], relayed: list[bytes], info: bytes) -> _Segment:
        segment = self._open
        if segment is None or segment.size > _SEGMENT_BYTES:
            segment = self._open = _Segment(info)
            self._queue.append(segment)
            self._wake(self)
        size = sum(map(len, events)) + sum(map(len, relayed))
        segment.events += events
        segment.relayed += relayed
        segment.size += size
        segment.info = info
        self.account.charge(size)
        return segment

    async def _close(
        self, mode: Literal["finish", "release"], events: list[bytes], relayed: list[bytes]
    ) -> None:
        if self._interrupt is not None:
            self._interrupt = None
            self.hold_request(0)
            segment = self._enqueue(events, relayed, dumps(self.info))
            segment.mode = mode
            await self._stored(segment)

    async def _stored(self, segment: _Segment) -> None:
        if segment.stored is None:
            segment.stored = trio.Event()
        await segment.stored.wait()

    def _show(self, segment: _Segment) -> None:
        self.ended = segment.mode == "finish"
        if segment.info != self.record or self.ended:
            self.record = segment.info
            info = records.decode_info(segment.info)
            self.log.info = info if self.ended else records.as_running(info)
        if segment.size or self.ended:
            self.log.append(segment.events, segment.relayed, self.ended)
        if segment.mode == "release":
            self.log.info.orphaned = True
            self.stop()
        elif self.ended:
            on_end, self.on_end = self.on_end, None
            if on_end:
                on_end()
            self._copies.review(self)


def _lease_lost() -> Fault:
    return Fault("node_lost", "The node that served this run lost its hold on it.")


def _stretch(tape: Tape | None, offset: int) -> bytes:
    return b"" if tape is None else bytes(tape.data[offset : offset + _SEGMENT_BYTES])
