"""Writes a feed to one reader, and keeps silent streams alive."""

from collections.abc import Awaitable, Callable
from typing import Any

import trio

from gateway.runs.feeds import Feed
from gateway.sse import HEARTBEAT
from gateway.web.connection import Connection

Send = Callable[[Any], Awaitable[None]]

_CHUNK = b"%x\r\n%b\r\n"
_LOOKS_PER_BEAT = 4
# After this many bytes of a replay, other tasks get a turn.
_TURN_BYTES = 1 << 14


def body_message(data: bytes | bytearray, more: bool = True) -> dict[str, Any]:
    return {"type": "http.response.body", "body": data, "more_body": more}


class StreamWriter:
    """While its reader is caught up, the writer's task is parked and appends write directly.

    Whatever cannot be done at once (a short write, a long backlog, the end) wakes the task, and
    until it parks again only the task writes. So no frame is repeated, torn or out of order.
    """

    __slots__ = ("_beat", "_connection", "_direct", "_feed", "_send", "parked", "silence")

    def __init__(self, connection: Connection, send: Send, feed: Feed, direct: bool) -> None:
        """`direct`: the response is chunked, and may be written to past the ASGI server."""
        self._connection = connection
        self._send = send
        self._feed = feed
        self._direct = direct
        self._beat = True  # over HTTP/2, nginx holds the head back until the body begins
        self.parked = False
        self.silence = 0

    async def run(self) -> None:
        """Returns with the feed's last bytes written but not flushed."""
        feed, connection = self._feed, self._connection
        feed.listen(self._on_change)
        try:
            while (data := await feed.read()) is not None:
                if data := data or (HEARTBEAT if self._beat else b""):
                    self._beat, self.silence = False, 0
                    if self._direct:
                        connection.write(b"%x\r\n" % len(data), data, b"\r\n")
                    else:
                        await self._send(body_message(data))
                    if connection.unflushed > _TURN_BYTES:
                        del data
                        await connection.flush()
                        await trio.lowlevel.checkpoint()
                elif connection.unflushed:
                    await connection.flush()  # may wait, so the feed is asked again
                else:
                    self.parked = True
                    await connection.park()
                    self.parked = False
        finally:
            self.parked = False
            feed.unlisten(self._on_change)

    def heartbeat(self) -> None:
        if not self.parked:
            return
        if self._direct:
            self._write(HEARTBEAT)
        else:
            self._beat = True
            self._wake()

    def _on_change(self) -> None:
        if self.parked:
            data = self._feed.poll() if self._direct else None
            if data:
                self._write(data)
            elif data is None:
                self._wake()

    def _write(self, data: bytes | bytearray) -> None:
        self.silence = 0
        if not self._connection.offer(_CHUNK % (len(data), data)):
            self._wake()

    def _wake(self) -> None:
        self.parked = False
        self._connection.wake()


async def send_heartbeats(writers: set[StreamWriter], interval: float) -> None:
    """One task for all streams, so that an event costs no timer."""
    due = trio.current_time()
    while True:
        due = max(due + interval / _LOOKS_PER_BEAT, trio.current_time())
        await trio.sleep_until(due)
        for count, writer in enumerate(list(writers), 1):
            writer.silence += 1
            if writer.silence >= _LOOKS_PER_BEAT:
                writer.heartbeat()
            if count % 512 == 0:
                await trio.lowlevel.checkpoint()
