"""How much of Redis each owner takes, as far as this node knows."""

from collections import Counter

import trio


class Shares:
    """Bytes of the runs that ended here lately: within the last TTL at least, and two at most."""

    def __init__(self, ttl: float) -> None:
        self._ttl = ttl
        self._period = 0
        self._newer: Counter[str] = Counter()
        self._older: Counter[str] = Counter()

    def add(self, owner: str, size: int) -> None:
        self._age()
        self._newer[owner] += size

    def of(self, owner: str) -> int:
        self._age()
        return self._newer[owner] + self._older[owner]

    def _age(self) -> None:
        period = int(trio.current_time() // self._ttl)
        if period != self._period:
            self._older = self._newer if period == self._period + 1 else Counter()
            self._newer, self._period = Counter(), period
