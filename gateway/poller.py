"""One task that reads for many sockets.

Waking a task for each token costs more than all the work done on the token. So the sockets' owners
stay parked, and this task calls their readers. An owner takes its socket back to close it.
"""

import selectors
import socket
import time
from collections.abc import Callable

import trio

# Seconds of work after which other tasks get a turn. A write to Redis waits for several.
_TURN = 0.001
# With fewer streams than this, the process has time to wake for every event.
_CROWD = 50


class Poller:
    """Waking the process costs more than an event too, above all on a virtual machine.

    So while many streams are busy, they are read in rounds that begin `interval` seconds apart.
    """

    def __init__(self, interval: float = 0) -> None:
        self._selector = selectors.DefaultSelector()
        self._interval = interval

    def watch(self, sock: socket.socket, on_readable: Callable[[], bool]) -> None:
        """`on_readable` says whether it left bytes unread.

        It must neither block nor raise, and may be called once more after `unwatch`.
        """
        self._selector.register(sock.fileno(), selectors.EVENT_READ, on_readable)

    def unwatch(self, sock: socket.socket) -> None:
        self._selector.unregister(sock.fileno())

    async def run(self) -> None:
        selector, clock = self._selector, time.monotonic
        watched, began, pause = selector.get_map(), 0.0, 0.0
        while True:
            await (trio.sleep(pause) if pause > 0 else trio.lowlevel.wait_readable(selector))
            previous, began = began, clock()
            turn_ends, backlog = began + _TURN, False
            ready = selector.select(0)
            for key, _ in ready:
                backlog |= key.data()
                if clock() > turn_ends:
                    await trio.lowlevel.checkpoint()
                    turn_ends = clock() + _TURN
            # After a pause, the time since the last round says nothing about how busy it is.
            busy = len(ready) > 1 or (pause <= 0 and began - previous < self._interval)
            crowded = busy and not backlog and len(watched) >= _CROWD
            pause = began + self._interval - clock() if crowded else 0

    def close(self) -> None:
        self._selector.close()
