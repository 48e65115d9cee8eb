"""Stores the appends of many runs with one script call."""

import trio

from gateway.errors import Fault, Refusal
from gateway.store.redis import scripts
from gateway.store.redis.client import Argument, Client, Full
from gateway.store.redis.writer import RedisWriter

# A call blocks Redis and this node for a few milliseconds at these sizes.
_CALL_BYTES = 1 << 20
_CALL_RUNS = 500


class Outbox:
    """The writers of one lane that have something to store. One call is under way at a time."""

    def __init__(self, client: Client) -> None:
        self._client = client
        #: The least time between calls, which cost far more than the events in them. A Cluster
        #: has many lanes. After a pause an event leaves at once.
        self._tick = 0.016 if client.clustered else 0.004
        self._waiting: dict[RedisWriter, None] = {}
        self._work = trio.lowlevel.ParkingLot()

    def add(self, writer: RedisWriter) -> None:
        self._waiting[writer] = None
        if self._work:
            self._work.unpark()

    async def run(self) -> None:
        while True:
            if not self._waiting:
                await self._work.park()
            began = trio.current_time()
            if await self._send(began) < _CALL_BYTES // 16:
                await trio.sleep_until(began + self._tick)

    async def _send(self, now: float) -> int:
        writers: dict[RedisWriter, int] = {}
        keys: list[Argument] = []
        args: list[Argument] = []
        total = 0
        for writer in list(self._waiting):
            if total > _CALL_BYTES or len(writers) == _CALL_RUNS:
                break
            del self._waiting[writer]
            if writer.pending:
                request, writers[writer] = writer.request(now)
                keys += writer.keys
                args.append(request)
                total += writers[writer]
        if writers:
            await self._store(writers, keys, args)
        self._waiting.update((writer, None) for writer in writers if writer.pending)
        return total

    async def _store(
        self, writers: dict[RedisWriter, int], keys: list[Argument], args: list[Argument]
    ) -> None:
        lane = next(iter(writers)).lane
        try:
            try:
                reply = await self._client.call(scripts.WRITE, lane, keys, *args)
            except Full:
                # Runs that grow are stopped. What they have, and their ends, are still stored.
                for writer, size in writers.items():
                    if size:
                        writer.interrupt(Fault("too_large", "Redis is out of memory (maxmemory)."))
                reply = await self._client.call(scripts.WRITE_WHEN_FULL, lane, keys, *args)
        except Refusal:
            return  # each writer tries again until its lease is over
        verdicts = {reply[at]: reply[at + 1 : at + 4] for at in range(0, len(reply), 4)}
        for index, writer in enumerate(writers):
            if writer.retired:
                continue
            verdict = verdicts.get(index)
            if verdict is None:
                writer.accepted()
            elif verdict[0] == b"cancel":
                writer.accepted()
                writer.interrupt(verdict[1].decode())
            else:
                writer.refused(verdict[0], (verdict[1], verdict[2]))
