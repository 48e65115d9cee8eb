"""What callers can do with runs: start, find, attach to, cancel and delete them."""

import contextvars
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from math import inf

import trio
from msgspec import Struct

from gateway.caller import Caller
from gateway.config.settings import Config
from gateway.errors import Fault, Refusal
from gateway.events import Meta
from gateway.ids import is_run_id, new_run_id
from gateway.protocols import FORMATS
from gateway.protocols.base import Relay
from gateway.runs.quota import Quota
from gateway.runs.run import Run
from gateway.runs.start import Start, idempotency_name, key_name, rfc3339
from gateway.runs.watchdog import Watchdog
from gateway.store.base import Query, Store, Writer
from gateway.store.log import Log, RunInfo
from gateway.upstream.backend import Backend
from gateway.upstream.driver import Driver, Source
from gateway.upstream.drivers import DRIVERS

_LOCK_TIMEOUT = 30
_END_TIMEOUT = 10
# Above this size, each pass over a request's input is followed by a turn for other tasks.
_LARGE = 1 << 18


class Started(Struct):
    info: RunInfo
    #: None if an existing run was joined.
    run: Run | None


class Runs:
    def __init__(
        self, config: Config, store: Store, backends: dict[str, Backend], nursery: trio.Nursery
    ) -> None:
        self.live: dict[str, Run] = {}
        self.draining = False
        self._config = config
        self._store = store
        self._backends = backends
        self._nursery = nursery
        self._watchdog = Watchdog(nursery, config.runs.max_duration)
        self._quota = Quota("live runs", "limits.owner_runs", config.limits.owner_runs)

    async def start(self, caller: Caller, start: Start) -> Started:
        """Starts a run, or joins the one that the request's keys name. Raises Refusal."""
        start.check(self._config.limits.sources)
        names = start.names()
        if names:
            await _breathe(start)
            start.digest_input()
        exclusive = start.channel is not None and start.on_busy != "parallel"
        locks = [*names, f"channel:{start.channel}"] if exclusive else names
        if not locks:
            return await self._start(caller, start, [])
        async with AsyncExitStack() as held:
            for name in locks:  # always in the same order of kinds, so there is no deadlock
                await self._lock(held, repr((caller.owner, name)))
            joined, previous = await self._find_joined(caller, start)
            if joined:
                return Started(joined, None)
            return await self._start(caller, start, previous)

    async def get(self, caller: Caller, run_id: str) -> RunInfo:
        """The caller's run. If no node is pumping it, this one takes it over."""
        if not is_run_id(run_id):
            raise Refusal(404, "not_found", "That is not a run id.")
        info = await self._store.get(run_id)
        if info is None:
            raise gone()
        if info.owner != caller.owner:
            raise Refusal(403, "forbidden_run_owner", "This run belongs to another user.")
        if info.orphaned:
            return await self._adopt(caller, info)
        if run := self.live.get(run_id):
            for driver in run.drivers:
                driver.renew(caller)
        return info

    @asynccontextmanager
    async def attach(self, caller: Caller, run_id: str) -> AsyncIterator[Log]:
        """The log of the caller's run, with the caller counted as its reader."""
        await self.get(caller, run_id)
        async with self._store.open(run_id) as log:
            if log is None:
                raise gone()
            log.readers += 1
            try:
                yield log
            finally:
                log.readers -= 1
                log.unread_since = trio.current_time()

    async def cancel(self, caller: Caller, run_id: str, reason: str = "requested") -> RunInfo:
        """Stops the caller's run, and gives it once it has ended."""
        info = await self.get(caller, run_id)
        if info.status != "running":
            return info
        run = self.live.get(run_id)
        if run:
            run.interrupt(reason)
        else:
            await self._store.cancel(run_id, reason)
        with trio.move_on_after(_END_TIMEOUT):
            while info.status == "running":
                await (run.done.wait() if run else trio.sleep(0.02))
                if run and run.info.status != "running":
                    return run.info
                info, run = await self.get(caller, run_id), self.live.get(run_id)
                if run:
                    run.interrupt(reason)
        return info

    async def cancel_all(self, caller: Caller, runs: list[RunInfo], reason: str) -> list[RunInfo]:
        """Stops several runs side by side. Those that are gone meanwhile are left out."""
        ended: dict[str, RunInfo] = {}
        refusals: list[Refusal] = []

        async def cancel(run_id: str) -> None:
            try:
                ended[run_id] = await self.cancel(caller, run_id, reason)
            except Refusal as refusal:
                if refusal.status != 410:
                    refusals.append(refusal)

        async with trio.open_nursery() as nursery:
            for run_id in {info.run_id for info in runs}:
                nursery.start_soon(cancel, run_id)
        if refusals:
            raise refusals[0]
        return [ended[info.run_id] for info in runs if info.run_id in ended]

    async def delete(self, caller: Caller, run_id: str) -> None:
        await self.cancel(caller, run_id, "deleted")
        await self._store.delete(run_id)

    async def running_in(self, caller: Caller, channel: str) -> list[RunInfo]:
        query = Query(owner=caller.owner, channel=channel, status="running", limit=10_000)
        return await self._store.select(query)

    async def newest_in(self, caller: Caller, channel: str, upstream: str) -> RunInfo | None:
        runs = await self._store.select(Query(owner=caller.owner, channel=channel, limit=50))
        return next((info for info in runs if upstream in info.upstreams), None)

    async def drain(self) -> None:
        """Refuses new runs, and waits up to `drain` seconds for the live ones to end."""
        self.draining = True
        with trio.move_on_after(self._config.server.drain):
            await self._all_done()

    async def shut_down(self) -> None:
        """Lets go of the live runs that can be re-joined, and ends the others."""
        self.draining = True
        for run in self.live.values():
            run.shut_down()
        with trio.move_on_after(_END_TIMEOUT):
            await self._all_done()

    async def _all_done(self) -> None:
        while self._quota.total:
            await trio.sleep(0.02)

    async def _lock(self, held: AsyncExitStack, name: str) -> None:
        with trio.move_on_after(_LOCK_TIMEOUT):
            return await held.enter_async_context(self._store.lock(name))
        raise Refusal(503, "busy", "Another start under this key or channel is still under way.")

    async def _find_joined(
        self, caller: Caller, start: Start
    ) -> tuple[RunInfo | None, list[RunInfo]]:
        """The run that serves in place of a new one, else the runs that a new one supersedes."""
        once = None if start.idempotency_key is None else idempotency_name(start.idempotency_key)
        if once and (info := await self._store.find(caller.owner, once)):
            start.check_same_input(info, "Idempotency-Key", "Use a new one.")
            return info, []
        if start.key is None or not (
            info := await self._store.find(caller.owner, key_name(start.key))
        ):
            return None, []
        if not start.joins(info):
            return None, [info] if info.status == "running" else []
        start.check_same_input(info, "key", 'Use another key, or "force": true.')
        if once:
            await self._store.link(info, once)
        return info, []

    async def _start(self, caller: Caller, start: Start, previous: list[RunInfo]) -> Started:
        relay = _relay(start.relay)
        drivers = [self._driver(source, caller, relay) for source in start.sources]
        previous = [*previous, *await self._in_the_way(caller, start)]
        # Everything that can refuse comes before the first thing that destroys.
        self._admit(caller, len(previous))
        thread_id = start.thread_id or next((d.thread_id for d in drivers if d.thread_id), None)
        for driver in drivers:
            await driver.guard()
        if previous:
            await self.cancel_all(caller, previous, "superseded")
        await _breathe(start)
        run_id, ttl = new_run_id(), self._config.runs.ttl
        info = RunInfo(
            run_id=run_id,
            owner=caller.owner,
            thread_id=thread_id or start.channel or run_id,
            upstreams=[source.upstream for source in start.sources],
            started_at=time.time(),
            ttl=ttl if start.reuse_for == inf else max(ttl, start.reuse_for),
            channel=start.channel,
            key=start.key,
            fingerprint=start.fingerprint,
            relay=start.relay,
        )
        run = Run(self._config, caller, drivers, relay)
        self._admit(caller, 0)
        self._quota.take(run.quota)
        try:
            writer = await self._store.create(
                info, start.names(), start.request_bytes, run.interrupt
            )
        except BaseException:
            self._quota.give_back(run.quota)
            raise
        meta = Meta(run_id, info.thread_id, rfc3339(info.started_at), start.client)
        self._launch(run, writer, meta)
        return Started(run.info, run)

    async def _in_the_way(self, caller: Caller, start: Start) -> list[RunInfo]:
        if start.channel is None:
            return []
        running = await self.running_in(caller, start.channel)
        # A task that shares the conversation's channel is not what a new message replaces.
        rivals = [info for info in running if start.sources[0].upstream in info.upstreams]
        if rivals and start.on_busy == "reject":
            raise Refusal(409, "busy", "This conversation has a live run. Stop it or wait for it.")
        rivals = rivals if start.on_busy == "replace" else []
        if len(running) - len(rivals) >= (most := self._config.limits.channel_runs):
            raise Refusal(
                429, "too_many", f"The channel has {most} live runs (limits.channel_runs)."
            )
        return rivals

    def _admit(self, caller: Caller, replaces: int) -> None:
        if self.draining:
            raise _shutting_down()
        if not replaces:
            self._quota.check(caller.quota)
            if self._quota.total >= self._config.limits.live_runs:
                raise Refusal(503, "overloaded", "The gateway is at limits.live_runs. Try again.")

    def _driver(self, source: Source, caller: Caller, relay: Relay | None) -> Driver:
        backend = self._backends.get(source.upstream)
        if backend is None:
            known = ", ".join(self._backends) or "none"
            message = f"There is no upstream {source.upstream[:80]!r}. Configured: {known}."
            raise Refusal(400, "unknown_upstream", message)
        kind = DRIVERS.get(backend.dialect.name, Driver)
        return kind(backend, source, caller, relay, self._store.lock)

    async def _adopt(self, caller: Caller, info: RunInfo) -> RunInfo:
        """Re-joins the upstream of a run that lost its node, or ends the run with `node_lost`."""
        if self.draining:
            raise _shutting_down()
        early: list[str | Fault] = []
        run: Run | None = None
        writer = await self._store.claim(
            info.run_id, lambda cause: run.interrupt(cause) if run else early.append(cause)
        )
        if writer is None:
            return await self._store.get(info.run_id) or info
        info, relay, drivers = writer.info, _relay(info.relay), []
        if info.handle and info.upstreams[0] in self._backends:
            source = Source(upstream=info.upstreams[0], handle=info.handle)
            drivers = [self._driver(source, caller, relay)]
            try:
                await drivers[0].guard()
            except Refusal:
                await writer.release()
                raise
        else:
            early.append(Fault("node_lost", "The node that held this run died before it ended."))
        run = Run(self._config, caller, drivers, relay)
        self._quota.take(run.quota)
        # Its node may have died before even `meta` was stored.
        meta = Meta(info.run_id, info.thread_id, rfc3339(info.started_at))
        self._launch(run, writer, None if writer.held[0] else meta)
        for cause in early:
            run.interrupt(cause)
        if not drivers:
            await run.done.wait()
        return run.info

    def _launch(self, run: Run, writer: Writer, meta: Meta | None) -> None:
        run.begin(writer, meta)
        self.live[run.info.run_id] = run
        self._watchdog.watch(run)
        # A task inherits its starter's context, which here would keep the whole request alive.
        contextvars.Context().run(self._nursery.start_soon, self._keep, run)

    async def _keep(self, run: Run) -> None:
        try:
            await run.live()
        finally:
            if self.live.get(run.info.run_id) is run:
                del self.live[run.info.run_id]
                self._watchdog.forget(run)
            self._quota.give_back(run.quota)


def gone() -> Refusal:
    return Refusal(410, "gone", "This run is no longer held: it expired, was deleted, or was lost.")


def _shutting_down() -> Refusal:
    return Refusal(503, "shutdown", "This node is shutting down. Try again.")


def _relay(format: str | None) -> Relay | None:
    make = FORMATS[format].relay if format else None
    return make() if make else None


async def _breathe(start: Start) -> None:
    if start.request_bytes > _LARGE:
        await trio.sleep(
            0.001
        )  # a bare checkpoint would not let waiting sockets be read and served
