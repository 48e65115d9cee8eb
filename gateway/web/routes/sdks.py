"""What the routes for stock SDKs share."""

from collections.abc import Callable
from typing import Any

import trio
from quart import Response

from gateway.errors import bad_request
from gateway.events import Event, Meta
from gateway.ids import Cursor
from gateway.protocols.replay import Replay
from gateway.runs.feeds import TapeFeed
from gateway.store.log import Log
from gateway.store.tape import Tape
from gateway.upstream.driver import Source
from gateway.web.asgi import current_request, until_disconnect
from gateway.web.core import stream
from gateway.web.routes.base import BaseRoute

_BATCH = 1 << 15
_LONG_REQUEST = 1 << 17


class SdkRoute(BaseRoute):
    async def translated(self, body: dict[str, Any], params: dict[str, str]) -> Source:
        """A history of many thousand messages takes long enough to hold up every stream."""
        if current_request().notes.get("bytes", 0) > _LONG_REQUEST:
            return await trio.to_thread.run_sync(self.source, body, params)
        return self.source(body, params)

    async def resume(self, cursor: Cursor) -> Response:
        return await self.core.follow(await self.core.attach(cursor.run_id), self.format, cursor)

    async def replay(self, log: Log, replay: Replay) -> Response:
        """The run from its start, with what is there already passed through `replay`."""
        tape = await log.tape(self.format)
        position = await read_tape(tape, replay.feed)
        feed = TapeFeed(tape, position, prelude=replay.finish(), trailer=self.format.trailer)
        return stream(feed, {"X-Run-Id": log.info.run_id, **self.format.headers})


def required(name: str, *places: Any) -> str:
    """The id under `name` in the first of `places` that has it."""
    value = next((place[name] for place in places if place.get(name)), None)
    if not isinstance(value, str):
        raise bad_request(f"The request needs `{name}`, a string.")
    return value


async def client_of(log: Log) -> dict[str, Any]:
    """What the route put in the run's `meta`."""
    first: list[Event] = []
    await log.read(first.extend, min(1, len(log.events)))
    return next((event.client for event in first if isinstance(event, Meta) and event.client), {})


async def read_tape(tape: Tape, consume: Callable[[bytearray], None]) -> int:
    """Gives the frames so far to `consume`, letting other tasks run. Says how many they were."""
    position, end = 0, len(tape)
    while position < end:
        frames, position = tape.batch(position, _BATCH)
        consume(frames)
        await trio.lowlevel.checkpoint()
    return position


async def wait_for(tape: Tape, frames: float) -> None:
    """Waits until the tape has that many frames, or will get no more."""
    reached = trio.Event()

    def check() -> None:
        if len(tape) >= frames or tape.state != "open":
            reached.set()

    check()
    if reached.is_set():
        return
    tape.listen(check)
    try:
        async with until_disconnect(current_request().connection):
            await reached.wait()
    finally:
        tape.unlisten(check)
