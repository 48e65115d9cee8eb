"""The task that moves one source's events into its run's log."""

import trio

from gateway import metrics
from gateway.errors import Fault, Refusal
from gateway.events import Complete, Event
from gateway.logs import log_crash
from gateway.runs.journal import Journal
from gateway.upstream.driver import Driver

# Readers get the run's end only after the upstream has been told, so that a run which replaces it
# cannot be hit by its stop. This bounds their wait.
_CANCEL_TIMEOUT = 3

#: How a source or a run ended.
Ending = Complete | Fault


class Pump:
    __slots__ = (
        "_journal",
        "_name",
        "_scope",
        "_waiting",
        "cancel_error",
        "driver",
        "ending",
        "heard_at",
        "let_go",
        "stopped",
    )

    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self.ending: Ending | None = None
        #: It was ended from outside, and not by its upstream.
        self.stopped = False
        #: It was stopped for another node to re-join, so the upstream is left alone.
        self.let_go = False
        self.cancel_error: str | None = None
        self.heard_at = trio.current_time()
        self._name = driver.source.name
        self._waiting = True
        self._scope = trio.CancelScope()

    def stop(self, ending: Ending) -> None:
        if self.ending is None:
            self.ending, self.stopped = ending, True
            self._scope.cancel()

    async def run(self, journal: Journal, run_id: str) -> Ending:
        driver = self.driver
        self._journal = journal
        driver.emit = self._emit
        ending: Ending | None = None
        try:
            with self._scope:
                await trio.lowlevel.checkpoint_if_cancelled()
                ending = await driver.stream()
            ending = ending or driver.ended_before_stop()
        except Fault as fault:
            ending = Fault(fault.code, fault.message, fault.detail, reported=fault.reported)
        except Refusal as refusal:
            ending = Fault(refusal.code, refusal.message)
        except Exception as error:
            log_crash("source crashed", error, run_id=run_id)
            ending = Fault("internal_error", "The gateway failed while reading the upstream.")
        finally:
            del driver.emit  # they refer to each other
        if ending is not None:
            # The upstream's own word stands, even if a stop came in the same instant.
            self.ending, self.stopped, self.let_go = ending, False, False
        assert self.ending
        if isinstance(self.ending, Fault) and not driver.answered.is_set():
            driver.fault = self.ending
        return self.ending

    async def tell_upstream(self) -> None:
        """Cancels work that the upstream may still be doing for nobody."""
        ending, driver = self.ending, self.driver
        if self.let_go or not driver.working:
            return
        if not self.stopped and (driver.decoder.ended or isinstance(ending, Complete)):
            return
        if not self.stopped and isinstance(ending, Fault) and ending.code == "upstream_error":
            return
        self.cancel_error = f"The upstream did not answer within {_CANCEL_TIMEOUT} s."
        with trio.move_on_after(_CANCEL_TIMEOUT, shield=True):
            try:
                reply = await driver.cancel()
            except (Fault, Refusal) as error:
                self.cancel_error = error.message
            else:
                refused = reply is not None and not reply.ok
                self.cancel_error = (
                    f"The upstream answered {reply.status}." if reply and refused else None
                )

    def _emit(self, events: list[Event], relayed: list[bytes]) -> None:
        if self._waiting and events:
            self._waiting = False
            waited = trio.current_time() - self.driver.began_at
            metrics.FIRST_EVENT.labels(self.driver.backend.name).observe(waited)
        self.heard_at = trio.current_time()
        if self._name is not None:
            for event in events:
                event.source = self._name
        self._journal.write(events, relayed)
