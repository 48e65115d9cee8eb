"""One task that reads for every streaming upstream socket.

Waking a task for each token costs more than all the work done on the token. So pumps stay parked,
and this task calls their readers. Each pump still owns its socket, and takes it back to close it.
"""

import selectors
import socket
import time
from collections.abc import Callable

import trio

# Seconds of work after which other tasks get a turn.
_TURN = 0.004


class Poller:
    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()

    def watch(self, sock: socket.socket, on_readable: Callable[[], None]) -> None:
        """`on_readable` must neither block nor raise, and may be called once after `unwatch`."""
        self._selector.register(sock, selectors.EVENT_READ, on_readable)

    def unwatch(self, sock: socket.socket) -> None:
        self._selector.unregister(sock)

    async def run(self) -> None:
        selector = self._selector
        descriptor = selector.fileno()
        while True:
            await trio.lowlevel.wait_readable(descriptor)
            turn_ends = time.monotonic() + _TURN
            for key, _ in selector.select(0):
                key.data()
                if time.monotonic() > turn_ends:
                    await trio.lowlevel.checkpoint()
                    turn_ends = time.monotonic() + _TURN

    def close(self) -> None:
        self._selector.close()
