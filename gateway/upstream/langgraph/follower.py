"""Follows a LangGraph run over as many connections as it takes, and finds out how it ended."""

import re
from typing import Any

import httpx
import trio

from gateway import sse
from gateway.errors import Fault, truncated
from gateway.events import Complete, Event
from gateway.protocols.base import Call
from gateway.protocols.jsontext import dumps
from gateway.protocols.langgraph.decoder import LIVE, LangGraphDecoder, opens_run
from gateway.protocols.langgraph.seam import Gap, Seam
from gateway.upstream.driver import Driver
from gateway.upstream.grace import beside
from gateway.upstream.langgraph.thread import Server, Thread
from gateway.upstream.secrets import scrub

_GAP = sse.Frame(b'{"reason":"expired"}', "gap")
# The modes that show a run's configuration, into which servers copy the request's headers.
_ECHOING = ("debug", "events", "checkpoints", "tasks")
# Silence after which the run's status is asked for, at first and at most.
_SILENCE, _LONG_SILENCE = 2.0, 15.0
# How long a connection is read on after a doubt, so that one join settles all that it brings.
_READ_AHEAD = 0.25


class Follower(Driver):
    """Its part of the handle: how many `frames` are logged, and the `last_id` among them."""

    decoder: LangGraphDecoder

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._seam = Seam()
        self._adopted = bool(self.handle)
        self._logged: int = self.handle.get("frames", 0)
        self._connection = trio.CancelScope()
        # Frames of any kind that came, and joins of a finished run that brought only heartbeats.
        self._heard = self._silent_joins = 0
        # The number of frames after which the upstream last closed a connection properly.
        self._closed_at: int | None = None

    @property
    def thread(self) -> Thread:
        return Thread(Server(self.backend, self.caller, self.params), self.ids["thread_id"])

    async def follow(self, response: httpx.Response | None) -> Complete:
        """Reads the answer to a start, if there was one, and re-joins for as long as needed."""
        try:
            if response:
                try:
                    return await self._read(response, over=False)
                except Fault as fault:
                    if fault.code != "upstream_truncated" or not self.handle:
                        raise
            return await self.persist(self._join, lambda: self._seam.count)
        except Gap as gap:
            raise truncated(str(gap)) from gap
        finally:
            self.working &= not self.decoder.status

    def first_frame(self, frame: sse.Frame) -> None:
        if self._seam.joined and not opens_run(frame):
            if not self._adopted:
                raise Gap
            self._insert(_GAP)

    async def _join(self) -> Complete:
        """A finished run is joined too: a proxy can make a cut look like a proper close."""
        seam, run_id = self._seam, self.ids["run_id"]
        status = await self.thread.status(run_id)
        if status in LIVE and not seam.resumable:
            await trio.sleep(_SILENCE)  # the status may lag behind the close, and is all there is
            status = await self.thread.status(run_id)
        over, before = status not in LIVE, seam.count
        self.working = not over
        if not over:
            self._closed_at = None
        if seam.resumable:
            url = self.thread.url("runs", run_id, "stream")
            response = await self.open(Call("GET", url, headers={"last-event-id": seam.join()}))
            try:
                return await self._read(response, over)
            except Fault as fault:
                nothing_new = over and seam.count == before and not seam.in_doubt
                if not (fault.code == "upstream_truncated" and nothing_new and self._is_spent()):
                    raise
        confirmed = seam.resumable and seam.whole
        if not over or seam.count < self._logged:
            raise Gap
        if not (confirmed or self._closed_at == seam.count):
            raise Gap
        return await self._settle(status)

    def _is_spent(self) -> bool:
        """Whether the last connection brought all that the upstream has of a finished run."""
        # Aegra answers for a run that it has forgotten with heartbeats alone. So does a slow
        # server for a while, and it gets a second try where frames are at stake.
        self._silent_joins += self._connection.cancelled_caught
        return self.decoder.closed or self._silent_joins > bool(self._seam.count or self._logged)

    async def _read(self, response: httpx.Response, over: bool) -> Complete:
        """Reads one connection. Raises the Fault `upstream_truncated` unless it brings `end`."""

        async def read() -> Complete:
            with self._connection:
                return await self.read(response, self._admit)
            raise truncated("went silent")

        self._connection, self.decoder.closed = trio.CancelScope(), False
        before = self._seam.count
        try:
            complete = await beside(lambda: self._watch(over), read)
        finally:
            if self.decoder.closed and self._seam.whole and self._seam.count > before:
                self._closed_at = self._seam.count
        if complete.status == "cancelled" and await self._is_paused("interrupted"):
            return Complete("interrupted")
        return complete

    async def _watch(self, over: bool) -> None:
        """Gives up a silent connection once the run has ended: heartbeats prove nothing."""
        pause = _SILENCE
        while True:
            heard = self._heard
            await trio.sleep(pause)
            ended = self._heard == heard and self.handle and (over or await self._has_ended())
            if ended and self._heard == heard:
                return self._connection.cancel()
            pause = _SILENCE if self._heard > heard else min(pause * 2, _LONG_SILENCE)

    async def _has_ended(self) -> bool:
        try:
            return await self.thread.status(self.ids["run_id"]) not in LIVE
        except Fault as fault:
            return fault.code == "upstream_status" and fault.detail["status"] == 404

    def _admit(self, frame: sse.Frame) -> bool:
        seam = self._seam
        self._heard += 1
        if not seam.take(frame):
            if seam.in_doubt:
                soon = trio.current_time() + _READ_AHEAD
                self._connection.deadline = min(self._connection.deadline, soon)
            return False
        if seam.count <= self._logged:
            self._relearn(frame)
            return False
        if seam.count == 1:
            self.first_frame(frame)
        if frame.event.startswith(_ECHOING):
            frame.data = _without_headers(frame.data, self.backend.settings.forward_headers)
        if self.handle:
            self.handle["frames"], self.handle["last_id"] = seam.count, frame.id
        return True

    def _relearn(self, frame: sse.Frame) -> None:
        """Another process logged this frame. The decoder needs it to make sense of later ones."""
        if self._seam.count == self._logged and frame.id != self.handle["last_id"]:
            raise Gap
        frame.data = scrub(frame.data, self.backend.secrets(self.caller))
        self.decoder.feed(frame, [])

    async def _settle(self, status: str) -> Complete:
        """Ends a run that has sent no `end`. All is asked first, as a retry must repeat nothing."""
        frames = []
        if not self._seam.count and self._adopted:
            self.decoder.gives_result = True  # the state is all that is left of the run
            frames += [_GAP, sse.Frame(await self.thread.state(), "values")]
        elif not self._seam.count and status == "success":
            raise Gap
        if status == "error":
            frames.append(sse.Frame(dumps(await self._error()), "error"))
        self.decoder.paused = await self._is_paused(status)
        self.decoder.status = status
        for frame in frames:
            self._insert(frame)
        events: list[Event] = []
        complete = self.decoder.finish(True, events)
        self.emit(events, [])
        return complete

    async def _is_paused(self, status: str) -> bool:
        """Servers differ in the status of a run that waits for a person; its thread tells."""
        if self.decoder.paused or status not in ("success", "interrupted"):
            return self.decoder.paused
        thread = await self.thread.read()
        return thread.status == "interrupted" and (status == "success" or bool(thread.interrupts))

    async def _error(self) -> Any:
        """What `langgraph dev` leaves out of a replay."""
        error = (await self.thread.read()).error
        if isinstance(error, dict) and "message" in error:
            return error
        return {"error": "RunFailed", "message": "The run ended with an error."}

    def _insert(self, frame: sse.Frame) -> None:
        """Logs a frame as if the upstream had sent it."""
        events: list[Event] = []
        relayed: list[bytes] = []
        if self.relay:
            self.relay.frame(frame, relayed)
        self.decoder.feed(frame, events)
        self.emit(events, relayed)


def _without_headers(data: bytes, names: list[str]) -> bytes:
    """Goes by name, since a replay holds the credentials of its start, which may have changed."""
    if not names:
        return data
    keys = "|".join(re.escape(name.lower()) for name in names).encode()
    return re.sub(rb'("(?:%b)": ?)"(?:[^"\\]++|\\.)*+"' % keys, rb'\1"[redacted]"', data)
