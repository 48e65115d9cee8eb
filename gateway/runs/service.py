"""What callers can do with runs that exist: find, attach to, cancel and delete them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

from gateway.caller import Caller
from gateway.errors import Fault, Refusal
from gateway.ids import is_run_id
from gateway.runs.node import END_TIMEOUT, Node
from gateway.runs.run import Run
from gateway.store.base import Query
from gateway.store.log import Log, RunInfo
from gateway.upstream.driver import Source


class Runs:
    def __init__(self, node: Node) -> None:
        #: The runs that this node pumps.
        self.live = node.live
        self._node = node
        self._store = node.store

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
        with trio.move_on_after(END_TIMEOUT):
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

    async def newest_in(
        self, caller: Caller, channel: str, upstream: str, place: dict[str, str]
    ) -> RunInfo | None:
        query = Query(owner=caller.owner, channel=channel, limit=50)
        while True:
            runs = await self._store.select(query)
            found = next((info for info in runs if info.is_at(upstream, place)), None)
            if found or len(runs) < query.limit:
                return found
            query.before = runs[-1].started_at, runs[-1].run_id
            await trio.lowlevel.checkpoint()

    async def _adopt(self, caller: Caller, info: RunInfo) -> RunInfo:
        """Re-joins the upstream of a run that lost its node, or ends the run with `node_lost`."""
        self._node.admit()
        early: list[str | Fault] = []
        run: Run | None = None
        writer = await self._store.claim(
            info.run_id, lambda cause: run.interrupt(cause) if run else early.append(cause)
        )
        if writer is None:
            return await self._store.get(info.run_id) or info
        info, sources = writer.info, []
        if info.handle and info.upstreams[0] in self._node.backends:
            sources = [Source(upstream=info.upstreams[0], handle=info.handle)]
        else:
            early.append(Fault("node_lost", "The node that held this run died before it ended."))
        try:
            adopted = self._node.make_run(caller, sources, info.relay)
            for driver in adopted.drivers:
                await driver.guard()
                async with self._store.open(info.run_id) as log:
                    if log:
                        await driver.recall(log.read)
        except Exception:
            await writer.release()
            raise
        run = adopted
        for cause in early:
            run.interrupt(cause)
        self._node.take_over(run, writer)
        if not sources:
            await run.done.wait()
        return run.info


def gone() -> Refusal:
    return Refusal(410, "gone", "This run is no longer held: it expired, was deleted, or was lost.")
