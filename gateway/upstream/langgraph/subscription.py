"""Keeps a thread-wide stream to the thread for which it was admitted.

Servers tie such a stream to the id, and once the thread is deleted anyone can have that id. So
events are passed on only while the thread is known to be the same, or for `TRUST` seconds after,
and a deletion keeps runs off the id for just as long.
"""

import re

import trio

from gateway.errors import Refusal
from gateway.upstream.langgraph.thread import TRUST, Thread, ThreadRecord

_HEARTBEATS = re.compile(rb"(?:: heartbeat|[\r\n])*+")


class Subscription:
    def __init__(self, thread: Thread) -> None:
        self._thread = thread
        self._first: ThreadRecord | None = None
        self._trusted_until = 0.0

    async def check(self) -> None:
        """Raises Refusal if the thread is another's, or not the one that was first checked."""
        began = trio.current_time()
        found = await self._thread.require()
        self._first = self._first or found
        if found.created_at != self._first.created_at:
            raise Refusal(404, "not_found", "The thread has been deleted.")
        self._trusted_until = began + TRUST

    async def admit(self, piece: bytes) -> None:
        """For a piece that has just been read. An idle stream costs the server no request."""
        if trio.current_time() > self._trusted_until and not _HEARTBEATS.fullmatch(piece):
            await self.check()
