"""The deadlines of live runs: `max_duration`, `idle_timeout` and `abandon_after`.

An event only notes the time. When a run's earliest possible deadline comes, this looks at what
has happened since, and either ends what is overdue or comes back later.
"""

import time
from contextlib import suppress
from functools import partial
from math import inf

import trio

from gateway.errors import Fault, Refusal
from gateway.runs.run import Run
from gateway.store.deadlines import Deadlines


class Watchdog:
    def __init__(self, nursery: trio.Nursery, max_duration: float) -> None:
        self._nursery = nursery
        self._max_duration = max_duration
        self._deadlines = Deadlines()
        nursery.start_soon(self._deadlines.run)

    def watch(self, run: Run, unread: float = 0) -> None:
        """`unread`: for how many seconds the run has had no reader."""
        left = min(self._age(run), self._abandonment(run, unread), self._silence(run))
        if run.pumping():
            look = partial(self._nursery.start_soon, self._look, run)
            self._deadlines.set(run.info.run_id, left, look)

    def forget(self, run: Run) -> None:
        self._deadlines.discard(run.info.run_id)

    async def _look(self, run: Run) -> None:
        unread = 0.0
        if any(pump.driver.abandon_after < inf for pump in run.pumping()):
            with suppress(Refusal):  # a store that cannot say is no reason to cancel
                unread = await run.writer.unread_for()
        self.watch(run, unread)

    def _age(self, run: Run) -> float:
        left = run.info.started_at + self._max_duration - time.time()
        if left <= 0:
            message = f"The run took longer than {self._max_duration:g} s (runs.max_duration)."
            run.interrupt(Fault("upstream_timeout", message))
        return left

    def _abandonment(self, run: Run, unread: float) -> float:
        patience = [pump.driver.abandon_after for pump in run.pumping()]
        if patience and unread >= max(patience):
            run.interrupt("abandoned")
        # The most patient source decides, but it may end before the others.
        return min((p - unread if p > unread else p for p in patience), default=inf)

    def _silence(self, run: Run) -> float:
        soonest = inf
        for pump in run.pumping():
            allowed = pump.driver.backend.settings.idle_timeout
            left = pump.heard_at + allowed - trio.current_time()
            if left > 0:
                soonest = min(soonest, left)
            else:
                message = f"The upstream sent no event for {allowed:g} s (idle_timeout)."
                pump.stop(Fault("upstream_timeout", message))
        return soonest
