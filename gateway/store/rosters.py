"""The memory store's channels."""

import secrets
from collections import OrderedDict
from collections.abc import Callable
from functools import partial

from gateway.store.base import TOMBSTONES, Roster
from gateway.store.deadlines import Deadlines

_MOST_IDLE = 20_000


class Rosters:
    """A roster stays while it has a kept run or a reader, and for one TTL after that."""

    def __init__(self, deadlines: Deadlines, ttl: float, is_kept: Callable[[str], bool]) -> None:
        self._rosters: dict[str, Roster] = {}
        self._holds: dict[str, int] = {}
        self._idle: OrderedDict[str, None] = OrderedDict()
        self._deadlines = deadlines
        self._ttl = ttl
        self._is_kept = is_kept

    def hold(self, owner: str, channel: str) -> Roster:
        key = repr((owner, channel))
        if key not in self._rosters:
            self._rosters[key] = Roster(secrets.token_hex(4))
        elif key in self._idle:
            del self._idle[key]
            self._deadlines.discard(key)
        self._holds[key] = self._holds.get(key, 0) + 1
        return self._rosters[key]

    def release(self, owner: str, channel: str) -> None:
        key = repr((owner, channel))
        self._trim(self._rosters[key])
        self._holds[key] -= 1
        if not self._holds[key]:
            del self._holds[key]
            self._idle[key] = None
            self._deadlines.set(key, self._ttl, partial(self._drop, key))
            if len(self._idle) > _MOST_IDLE:
                self._drop(next(iter(self._idle)))

    def _trim(self, roster: Roster) -> None:
        runs = roster.runs
        while len(runs) > TOMBSTONES and not (
            self._is_kept(runs[TOMBSTONES]) or any(map(self._is_kept, runs[:TOMBSTONES]))
        ):
            del runs[0]
            roster.first += 1

    def _drop(self, key: str) -> None:
        del self._idle[key], self._rosters[key]
        self._deadlines.discard(key)
