"""One live run: its sources side by side, and the one place that ends it."""

import time
from typing import Any

import trio

from gateway import metrics
from gateway.caller import Caller
from gateway.config.settings import Config
from gateway.errors import Fault
from gateway.events import Complete, EndStatus, Error, Event, Meta, SourceEnd
from gateway.logs import log, log_crash
from gateway.protocols.base import Relay
from gateway.runs.journal import Journal
from gateway.runs.pump import Ending, Pump
from gateway.runs.start import rfc3339
from gateway.store.base import Writer
from gateway.upstream.driver import Driver


class Run:
    def __init__(
        self, config: Config, caller: Caller, drivers: list[Driver], relay: Relay | None
    ) -> None:
        self.drivers = drivers
        self.quota = caller.quota
        #: Goes into `meta`.
        self.client: dict[str, Any] | None = None
        #: Set once the end is in the store, or the run has been let go.
        self.done = trio.Event()
        self._config = config
        self._request_id = caller.request_id
        self._relay = relay
        self._pumps = [Pump(driver) for driver in drivers]
        self._ending: Ending | None = None

    def begin(self, writer: Writer) -> None:
        self.info = writer.info
        self.writer = writer
        self._journal = Journal(writer, self._config.limits.run_bytes)
        if len(self.drivers) == 1:
            self.info.handle = self.drivers[0].handle
        if not writer.held[0]:
            info = self.info
            meta = Meta(info.run_id, info.thread_id, rfc3339(info.started_at), self.client)
            self._journal.note([meta])

    def pumping(self) -> list[Pump]:
        """The sources that have neither ended nor been stopped."""
        return [pump for pump in self._pumps if pump.ending is None]

    def interrupt(self, cause: str | Fault) -> None:
        """Cancels the run for a reason, or fails it."""
        pumps = self.pumping()
        if self._ending is None and (pumps or not self._pumps):
            self._ending = Complete("cancelled", cause) if isinstance(cause, str) else cause
            leaving = isinstance(cause, Fault) and cause.code in ("shutdown", "node_lost")
            kept = self._config.store.url != "memory"
            for pump in pumps:
                adoptable = bool(pump.driver.handle) and (kept or pump.driver.outlives_store)
                pump.let_go = leaving and len(self._pumps) == 1 and adoptable
                pump.stop(Complete("cancelled"))

    def shut_down(self) -> None:
        """Lets go of a run that can be re-joined, and fails any other."""
        self.interrupt(Fault("shutdown", "The gateway was shut down before the run ended."))

    async def live(self) -> None:
        """The run's task. Nothing that goes wrong in it reaches another run."""
        try:
            if len(self._pumps) == 1:  # the usual case, spared a nursery and a second task
                await self._pump(self._pumps[0])
            else:
                async with trio.open_nursery() as nursery:
                    for pump in self._pumps:
                        nursery.start_soon(self._pump, pump)
        except Exception as error:
            log_crash("run crashed", error, run_id=self.info.run_id)
            self._ending = Fault("internal_error", "The gateway failed during the run.")
        try:
            await self._end()
        except Exception as error:
            log_crash("run could not be ended", error, run_id=self.info.run_id)
        finally:
            for driver in self.drivers:
                driver.answered.set()
            self.done.set()

    async def _pump(self, pump: Pump) -> None:
        ending = await pump.run(self._journal, self.info.run_id)
        source = pump.driver.source
        if isinstance(ending, Fault):
            code = "upstream_error" if ending.reported else ending.code
            metrics.UPSTREAM_ERRORS.labels(source.upstream, code).inc()
        if len(self._pumps) > 1:
            self._end_source(pump, ending)
        elif not pump.stopped:
            self._ending = None
        await pump.tell_upstream()

    def _end_source(self, pump: Pump, ending: Ending) -> None:
        source = pump.driver.source
        events: list[Event] = [SourceEnd(_status(ending), source=source.name)]
        if isinstance(ending, Fault):
            if not ending.reported:
                events.insert(0, _error(ending, source.name))
            ending.reported = True
            if not source.optional or self._journal.full:
                self.interrupt(ending)
        self._journal.note(events)

    def _outcome(self) -> Ending:
        if self._ending:
            return self._ending
        endings = [pump.ending for pump in self._pumps if pump.ending]
        needed = [p.ending for p in self._pumps if p.ending and not p.driver.source.optional]
        # Optional sources decide only if there are no others, and then one success is enough.
        ranks = ["completed", "interrupted", "cancelled", "failed"]
        ending = (max if needed else min)(needed or endings, key=lambda e: ranks.index(_status(e)))
        if len(endings) > 1 and isinstance(ending, Complete):
            return Complete(ending.status)
        return ending

    async def _end(self) -> None:
        info = self.info
        fields = {"run_id": info.run_id, "request_id": self._request_id}
        ids = [driver.ids for driver in self.drivers if driver.ids]
        if self._pumps and self._pumps[0].let_go:
            await self.writer.release()
            log.info("run let go", **fields, upstream_ids=ids)
            return
        ending, error = self._outcome(), None
        if isinstance(ending, Fault):
            name = self.drivers[0].source.name if len(self.drivers) == 1 else None
            error = None if ending.reported else _error(ending, name)
            ending = Complete("failed", ending.code)
        relayed: list[bytes] = []
        if self._relay:
            try:
                self._relay.end(error, ending, relayed)
            except Exception as crash:  # the run has to end all the same
                log_crash("relay crashed", crash, **fields)
        info.status, info.reason, info.ended_at = ending.status, ending.reason, time.time()
        info.cancel_error = next((p.cancel_error for p in self._pumps if p.cancel_error), None)
        await self._journal.finish([error, ending] if error else [ending], relayed)
        metrics.RUNS.labels(info.upstreams[0], info.status).inc()
        log.info(
            "run ended",
            **fields,
            upstreams=info.upstreams,
            upstream_ids=ids,
            status=info.status,
            reason=info.reason and info.reason[:60],
            cancel_error=info.cancel_error,
            seconds=round(info.ended_at - info.started_at, 3),
        )


def _status(ending: Ending) -> EndStatus:
    return "failed" if isinstance(ending, Fault) else ending.status


def _error(fault: Fault, source: str | None) -> Error:
    return Error(fault.code, fault.message, fault.detail, source=source)
