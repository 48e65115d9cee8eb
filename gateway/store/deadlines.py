"""One task and one heap for everything that is due later."""

import heapq
from collections.abc import Callable
from math import inf

import trio


class Deadlines:
    def __init__(self) -> None:
        self._due: dict[str, tuple[float, Callable[[], None]]] = {}
        self._heap: list[tuple[float, str]] = []
        self._sleep = trio.CancelScope()

    def set(self, key: str, delay: float, action: Callable[[], None]) -> None:
        """Has `action` called after `delay`, in place of whatever was due under `key`."""
        when = trio.current_time() + delay
        self._due[key] = when, action
        heapq.heappush(self._heap, (when, key))
        if when < self._sleep.deadline:
            self._sleep.deadline = when

    def discard(self, key: str) -> None:
        self._due.pop(key, None)
        # Discarded entries stay in the heap until they are due, or outnumber the others.
        if len(self._heap) > 2 * len(self._due) + 1024:
            self._heap = [(when, key) for key, (when, _) in self._due.items()]
            heapq.heapify(self._heap)

    async def run(self) -> None:
        while True:
            with trio.move_on_at(self._heap[0][0] if self._heap else inf) as self._sleep:
                await trio.sleep_forever()
            now = trio.current_time()
            for _ in range(256):  # then other tasks get a turn
                if not self._heap or self._heap[0][0] > now:
                    break
                when, key = heapq.heappop(self._heap)
                if key in self._due and self._due[key][0] == when:
                    self._due.pop(key)[1]()
