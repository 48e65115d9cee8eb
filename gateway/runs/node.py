"""The runs that this process pumps: how many it takes, their tasks, and its way out."""

import contextvars

import trio

from gateway.caller import Caller
from gateway.config.settings import Config
from gateway.errors import Refusal
from gateway.protocols import FORMATS
from gateway.runs.quota import Quota
from gateway.runs.run import Run
from gateway.runs.watchdog import Watchdog
from gateway.store.base import Store, Writer
from gateway.store.log import RunInfo
from gateway.upstream.backend import Backend
from gateway.upstream.driver import Driver, Source
from gateway.upstream.drivers import DRIVERS

#: Enough for a stopped run to tell its upstream and store its end.
END_TIMEOUT = 10


class Node:
    def __init__(
        self, config: Config, store: Store, backends: dict[str, Backend], nursery: trio.Nursery
    ) -> None:
        self.config = config
        self.store = store
        self.backends = backends
        self.live: dict[str, Run] = {}
        self.draining = False
        self._closed = False
        self._nursery = nursery
        self._watchdog = Watchdog(nursery, config.runs.max_duration)
        self._quota = Quota("live runs", "limits.owner_runs", config.limits.owner_runs)

    def make_run(self, caller: Caller, sources: list[Source], relayed: str | None) -> Run:
        """A run that has done nothing yet. `relayed`: the format whose frames pass unchanged."""
        make = FORMATS[relayed].relay if relayed else None
        relay, drivers = make() if make else None, []
        for source in sources:
            backend = self.backends.get(source.upstream)
            if backend is None:
                known = ", ".join(self.backends)
                message = f"There is no upstream {source.upstream[:80]!r}. Configured: {known}."
                raise Refusal(400, "unknown_upstream", message)
            kind = DRIVERS.get(backend.dialect.name, Driver)
            drivers.append(kind(backend, source, caller, relay, self.store.lock))
        return Run(self.config, caller, drivers, relay)

    def admit(self, run: Run | None = None) -> None:
        """Refuses while the node drains, and if `run` would be one too many."""
        if self.draining:
            raise Refusal(503, "shutdown", "This node is shutting down. Try again.")
        if run:
            self._quota.check(run.quota)
            if self._quota.total >= self.config.limits.live_runs:
                raise Refusal(503, "overloaded", "The gateway is at limits.live_runs. Try again.")

    async def create(self, run: Run, info: RunInfo, names: list[str], request_bytes: int) -> None:
        """Registers a new run and starts its task."""
        self.admit(run)
        self._quota.take(run.quota)  # before the wait for the store, in which others may come
        try:
            writer = await self.store.create(info, names, request_bytes, run.interrupt)
        except BaseException:
            self._quota.give_back(run.quota)
            raise
        self._launch(run, writer)

    def take_over(self, run: Run, writer: Writer) -> None:
        """Goes on with another node's run, which no limit turns away."""
        self._quota.take(run.quota)
        self._launch(run, writer)

    async def drain(self) -> None:
        """Refuses new runs, and waits up to `drain` seconds for the live ones to end."""
        self.draining = True
        await self._wait_until_empty(self.config.server.drain)

    async def shut_down(self) -> None:
        """Lets go of the live runs that can be re-joined, and ends the others."""
        self.draining = self._closed = True
        for run in self.live.values():
            run.shut_down()
        await self._wait_until_empty(END_TIMEOUT)

    async def _wait_until_empty(self, timeout: float) -> None:
        with trio.move_on_after(timeout):
            while self._quota.total:
                await trio.sleep(0.02)

    def _launch(self, run: Run, writer: Writer) -> None:
        run.begin(writer)
        self.live[run.info.run_id] = run
        self._watchdog.watch(run)
        if self._closed:
            run.shut_down()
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
