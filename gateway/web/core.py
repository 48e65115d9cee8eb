"""What every view works with: the caller's runs, and their streams as responses."""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import trio
from quart import Response

from gateway import metrics
from gateway.errors import Refusal
from gateway.ids import Cursor, parse_cursor
from gateway.protocols.base import Format
from gateway.runs.feeds import CompactFeed, Feed, ReopeningFeed, TapeFeed, position_of
from gateway.runs.node import Node
from gateway.runs.quota import Quota
from gateway.runs.service import Runs
from gateway.runs.start import Start
from gateway.runs.starter import Started, Starter
from gateway.store.log import Log
from gateway.store.tape import Tape
from gateway.turns import breathe
from gateway.upstream.driver import Driver
from gateway.web.asgi import FeedResponse, current_request, until_disconnect
from gateway.web.bodies import no_content, read_object

STREAM_HEADERS = {"Cache-Control": "no-cache, no-transform", "X-Accel-Buffering": "no"}


class Core:
    """Its methods act for the current request and its caller, and raise Refusal."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.config = config = node.config
        self.store = node.store
        self.backends = node.backends
        self.runs = Runs(node)
        self._starter = Starter(node, self.runs)
        self._readers = Quota("open streams", "limits.owner_readers", config.limits.owner_readers)

    async def body(self) -> dict[str, Any]:
        request = current_request()
        body, request.notes["bytes"] = await read_object(request, self.config.limits)
        await breathe(request.notes["bytes"])
        return body

    def cursor(self, after: bool = False) -> Cursor | None:
        """The place in `Last-Event-ID`, or failing that and if `after`, in `?after=`."""
        return parse_cursor(self.cursor_text(after))

    def cursor_text(self, after: bool) -> str | None:
        request = current_request()
        text = request.fields.get("last-event-id") or (request.args.get("after") if after else None)
        return None if not text or text == "-1" else text

    async def start(self, start: Start, reading: bool = True) -> Started:
        """Honours an `Idempotency-Key` header. `reading`: the caller goes on to read the run."""
        request = current_request()
        if reading:
            self._readers.check(request.caller.quota)
        start.request_bytes = request.notes.get("bytes", 0) + len(request.query_string)
        if start.idempotency_key is None:
            start.idempotency_key = request.fields.get("idempotency-key") or None
        request.discard_body()
        started = await self._starter.start(request.caller, start)
        request.notes["run_id"] = started.info.run_id
        if started.run:
            # The upstream gets its request first, and works while the response is put together.
            # Trio runs the tasks of one turn in either order, so it takes two.
            await trio.lowlevel.checkpoint()
            await trio.lowlevel.checkpoint()
        return started

    async def answer(self, started: Started) -> Driver | None:
        """Waits until the upstream has accepted or refused. None if another node pumps the run.

        The driver then has `refusal`, `fault`, `document` and `ids`. With any of the first three,
        the run has ended.
        """
        run = started.run or self.runs.live.get(started.info.run_id)
        if run is None or not run.drivers:
            return None
        driver = run.drivers[0]
        if not driver.answered.is_set():
            async with until_disconnect(current_request().connection):
                await driver.answered.wait()
        return driver

    def count_reader(self) -> None:
        """Counts the request as one of its owner's open streams, until its response is over."""
        request = current_request()
        quota = request.caller.quota
        self._readers.check(quota)
        self._readers.take(quota)
        request.held.callback(self._readers.give_back, quota)

    async def attach(self, run_id: str) -> Log:
        """The log of the caller's run, held until the response is over."""
        request = current_request()
        self.count_reader()
        log = await request.held.enter_async_context(self.runs.attach(request.caller, run_id))
        request.notes["run_id"] = run_id
        return log

    async def follow(
        self,
        log: Log,
        format: Format,
        cursor: Cursor | None = None,
        *,
        compact: bool = False,
        prelude: bytes = b"",
        headers: dict[str, str] | None = None,
        clean_close: bool = False,
    ) -> Response:
        """The run's stream after `cursor`, or 204 if the reader has had all of it.

        `clean_close` is for a client that does not come back by itself.
        """
        tape = await log.tape(format)
        position = position_of(cursor, log, format, tape)
        if cursor is not None:
            if tape.state == "done" and position == len(tape):
                return no_content()
            metrics.RESUMES.inc()
        feed: Feed
        if compact and tape is log.events and tape.cut is None:
            feed = CompactFeed(log, position, format.trailer)
        elif clean_close:
            feed = ReopeningFeed(tape, position, prelude, self._reopener(log.info.run_id, format))
        else:
            feed = TapeFeed(tape, position, prelude=prelude, trailer=format.trailer)
        headers = {"X-Run-Id": log.info.run_id, **format.headers, **(headers or {})}
        return stream(feed, headers, clean_close)

    def _reopener(self, run_id: str, format: Format) -> Callable[[], Awaitable[Tape | None]]:
        """A reader that came between a node's death and the end of its lease adopts the run then.

        One that has been there for longer does not, since its credentials may have expired.
        """
        caller, held = current_request().caller, current_request().held

        async def reopen() -> Tape | None:
            if time.monotonic() - caller.came_at < 2 * (self.config.store.lease or 0):
                with suppress(Refusal):
                    log = await held.enter_async_context(self.runs.attach(caller, run_id))
                    return await log.tape(format)
            return None

        return reopen


def stream(feed: Feed, headers: dict[str, str], clean_close: bool = False) -> Response:
    return FeedResponse(feed, STREAM_HEADERS | headers, clean_close)
