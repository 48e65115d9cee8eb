"""Starts a run, unless its keys name one that exists; and clears its way."""

import time
from contextlib import AsyncExitStack
from math import inf

import trio
from msgspec import Struct

from gateway.caller import Caller
from gateway.errors import Refusal
from gateway.ids import new_run_id
from gateway.runs.node import Node
from gateway.runs.run import Run
from gateway.runs.service import Runs
from gateway.runs.start import Start, idempotency_name, key_name
from gateway.store.log import RunInfo
from gateway.turns import breathe

_LOCK_TIMEOUT = 30


class Started(Struct):
    info: RunInfo
    #: None if an existing run was joined.
    run: Run | None


class Starter:
    def __init__(self, node: Node, runs: Runs) -> None:
        self._node = node
        self._runs = runs
        self._config = node.config
        self._store = node.store

    async def start(self, caller: Caller, start: Start) -> Started:
        """Raises Refusal."""
        start.check(self._config.limits.sources)
        names = start.names()
        await breathe(start.request_bytes)
        if names and start.fingerprint is None:
            start.digest_input()
            await breathe(start.request_bytes)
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
        info = await self._store.find(caller.owner, key_name(start.key)) if start.key else None
        if info and info.orphaned:  # it is either taken over or ended, and only then is it known
            info = await self._runs.get(caller, info.run_id)
        if info is None or not start.joins(info):
            return None, [info] if info and info.status == "running" else []
        start.check_same_input(info, "key", 'Use another key, or "force": true.')
        if once:
            await self._store.link(info, once)
        return info, []

    async def _start(self, caller: Caller, start: Start, previous: list[RunInfo]) -> Started:
        run = self._node.make_run(caller, start.sources, start.relay)
        run.client = start.client
        place = run.drivers[0].backend.place(start.sources[0].params)
        previous = [*previous, *await self._in_the_way(caller, start, place)]
        # Everything that can refuse comes before the first thing that destroys.
        self._node.admit(None if previous else run)
        thread_id = start.thread_id or next((d.thread_id for d in run.drivers if d.thread_id), None)
        for driver in run.drivers:
            await driver.guard()
        if previous:
            await self._runs.cancel_all(caller, previous, "superseded")
        await breathe(start.request_bytes)
        run_id, ttl = new_run_id(), self._config.runs.ttl
        info = RunInfo(
            run_id=run_id,
            owner=caller.owner,
            thread_id=thread_id or start.channel or run_id,
            upstreams=[source.upstream for source in start.sources],
            started_at=time.time(),
            ttl=ttl if start.reuse_for == inf else max(ttl, start.reuse_for),
            channel=start.channel,
            place=place,
            key=start.key,
            fingerprint=start.fingerprint,
            relay=start.relay,
        )
        await self._node.create(run, info, start.names(), start.request_bytes)
        return Started(run.info, run)

    async def _in_the_way(
        self, caller: Caller, start: Start, place: dict[str, str]
    ) -> list[RunInfo]:
        if start.channel is None:
            return []
        running = await self._runs.running_in(caller, start.channel)
        # A task that shares the conversation's channel is not what a new message replaces.
        rivals = [info for info in running if info.is_at(start.sources[0].upstream, place)]
        if rivals and start.on_busy == "reject":
            raise Refusal(409, "busy", "This conversation has a live run. Stop it or wait for it.")
        rivals = rivals if start.on_busy == "replace" else []
        if len(running) - len(rivals) >= (most := self._config.limits.channel_runs):
            message = f"The channel has {most} live runs (limits.channel_runs)."
            raise Refusal(429, "too_many", message)
        return rivals
