"""One source of a run: its start, its stream and its stop. This one fits a plain HTTP stream."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from math import inf
from typing import Any

import httpx
import trio
from msgspec import Struct
from msgspec.structs import replace

from gateway import sse
from gateway.caller import Caller
from gateway.errors import Fault
from gateway.events import Complete, Event
from gateway.protocols.base import Call, Input, Relay
from gateway.templates import PART, expand
from gateway.upstream import client
from gateway.upstream.backend import Backend, Reply
from gateway.upstream.reading import Emit, Reading

#: Excludes other holders of the same name, on every node.
Lock = Callable[[str], AbstractAsyncContextManager[None]]
#: Gives a run's events so far to a function, in batches.
Logged = Callable[[Callable[[list[Event]], None]], Awaitable[None]]

# Pauses before each try to re-join: about half a minute in all, which outlasts a restart.
_PAUSES = (0, 0.1, 0.2, 0.4, 0.8, 1.5, 3, 5, 5, 5, 5, 5)
_STREAM_TYPES = ("text/event-stream", "application/x-ndjson")


class Source(Struct, kw_only=True):
    """What a caller asks of one upstream."""

    upstream: str
    input: Input = {}
    #: Put on its events as `source`.
    name: str | None = None
    optional: bool = False
    #: Values for the `{name}` parts of the upstream's URLs.
    params: dict[str, str] = {}
    #: Added to the start request by a route that passes its query on.
    query: list[tuple[str, str]] = []
    #: In place of the upstream's own `abandon_after`.
    abandon_after: float | None = None
    #: Join the upstream's run that this describes, and start nothing.
    handle: dict[str, Any] = {}


class Driver:
    """Lives in this order: `__init__`, `guard`, `recall` if adopted, `stream`, perhaps `cancel`."""

    #: Given by the run before `stream` is called.
    emit: Emit

    def __init__(
        self, backend: Backend, source: Source, caller: Caller, relay: Relay | None, lock: Lock
    ) -> None:
        self.backend = backend
        self.source = source
        self.caller = caller
        self.relay = relay
        self.lock = lock
        self.decoder = backend.dialect.decoder()
        #: All that it takes to re-join, as JSON without credentials; empty while that cannot be
        #: done. Change it in place: the store saves it together with the frames.
        self.handle = dict(source.handle)
        #: The upstream may be at work on this source, so ending early has to tell it.
        self.working = bool(self.handle)
        #: Set once the upstream has accepted or refused, or the source has ended.
        self.answered = trio.Event()
        self.refusal: Reply | None = None
        #: Why the source failed, if it did so before the upstream had accepted.
        self.fault: Fault | None = None
        self.began_at = trio.current_time()
        #: The answer was one JSON document.
        self.document = False
        #: The upstream's own ids, for log lines.
        self.ids: dict[str, str] = {}
        self.params: dict[str, Any] = self.handle.get("params", {})
        self._start: Call | None = None

    @property
    def guarded(self) -> bool:
        """Whether it falls to the gateway to keep owners' conversations apart."""
        return not (self.caller.local or self.backend.settings.upstream_authorizes)

    @property
    def outlives_store(self) -> bool:
        """Whether the upstream's work is of use to its owner once the run's record is lost."""
        return True

    @property
    def abandon_after(self) -> float:
        return self.source.abandon_after or self.backend.settings.abandon_after or inf

    @property
    def thread_id(self) -> str | None:
        """The conversation that the input names, as the caller knows it."""
        value = self.source.input.get("thread_id")
        return value if isinstance(value, str) and 0 < len(value) <= 256 else None

    def renew(self, caller: Caller) -> None:
        """Takes the owner's most recent credentials, keeping those that `caller` did not bring."""
        if caller.came_at > self.caller.came_at and caller.headers:
            headers = self.caller.headers | caller.headers
            self.caller = replace(self.caller, headers=headers, came_at=caller.came_at)

    async def guard(self) -> None:
        """Runs before the run exists, and raises Refusal for a request that must not start."""
        if not self.handle:
            self.prepare(self.backend.with_defaults(self.source.input))

    async def recall(self, logged: Logged) -> None:
        """For a driver that needs more than its handle to tell a replay from what is new."""

    def prepare(self, input: Input) -> None:
        settings = self.backend.settings
        names = PART.findall(f"{settings.url} {settings.attach_url} {settings.cancel_url}")
        values = input | self.source.params
        self.params = {name: values[name] for name in names if name in values}
        dialect = self.backend.dialect
        make = (self.relay and dialect.relayed_call) or dialect.call
        call = make(expand(settings.url, values), settings.method, input)
        call.query = [*call.query, *self.source.query]
        self._start = call

    async def stream(self) -> Complete:
        """Emits the source's events and says how it ended. Raises Fault."""
        return await self.read(await self.start())

    def ended_before_stop(self) -> Complete | None:
        """How a stopped source had ended, if it was only being read out. Raises Fault."""
        return None

    async def cancel(self) -> Reply | None:
        """Tells the upstream to stop, if closing the connection is not enough. Raises Fault."""
        return None

    async def start(self) -> httpx.Response:
        """Sends the start request, which is never sent twice."""
        assert self._start
        call, self._start = self._start, None
        self.source.input = {}  # a large request need not stay for as long as its answer
        self.working = True
        try:
            return await self.open(call)
        except Fault as fault:
            self.working = fault.code not in ("upstream_unreachable", "upstream_status")
            raise

    async def open(self, call: Call) -> httpx.Response:
        """A response that the upstream has accepted, or the Fault `upstream_status`."""
        response = await self.backend.send(call, self.caller)
        if not response.is_success:
            self.refusal = await self.backend.reply(response, self.caller)
            raise self.refusal.fault()
        self.refusal = None
        if request_id := response.headers.get("x-request-id"):
            self.ids["request_id"] = request_id[:100]
        return response

    def accepted(self, reading: Reading) -> None:
        """Called when a response's body is about to be read."""
        if not reading.is_document:
            self.answered.set()

    async def read(
        self, response: httpx.Response, admit: Callable[[sse.Frame], bool] | None = None
    ) -> Complete:
        """Pumps one response to its end and closes it. Raises Fault."""
        kind = response.headers.get("content-type", "").partition(";")[0].strip().lower()
        limit = self.backend.limits.event_bytes
        reading = Reading(
            self.backend.dialect.parser(limit),
            self.decoder,
            self.emit,
            relay=self.relay,
            secrets=self.backend.secrets(self.caller),
            admit=admit,
            json=kind == "application/json" or kind.endswith("+json"),
            limit=limit,
            most_values=self.backend.limits.json_values,
            room=self.backend.room,
        )
        self.accepted(reading)
        pouring = client.pour(response, reading.feed)
        del response
        try:
            await pouring
            terminated = True
        except httpx.TransportError:
            terminated = False
        finally:
            reading.release()
        self.document = reading.is_document
        if not (reading.frames or self.document or kind in ("", *_STREAM_TYPES)):
            raise Fault(
                "upstream_error",
                f"The upstream answered with {kind[:60]} and not a stream. Check its url.",
            )
        return reading.finish(terminated)

    async def persist(
        self, attempt: Callable[[], Awaitable[Complete]], headway: Callable[[], object]
    ) -> Complete:
        """Repeats a re-join while its connection breaks. Gives up on tries that bring nothing.

        `headway` gives a value that changes whenever something new has been read.
        """
        failures = 0
        while True:
            await trio.sleep(_PAUSES[failures])
            before, began = headway(), trio.current_time()
            try:
                return await attempt()
            except Fault as fault:
                held = fault.code == "upstream_truncated" and trio.current_time() - began > 5
                failures = 0 if held or headway() != before else failures + 1
                status = fault.detail["status"] if fault.code == "upstream_status" else None
                if status in (404, 410):
                    self.working = False
                    raise Fault("upstream_gone", "The upstream no longer has this run.") from fault
                broke = fault.code in ("upstream_truncated", "upstream_unreachable")
                passing = broke or (status is not None and (status >= 500 or status == 429))
                if not passing or failures == len(_PAUSES):
                    raise
