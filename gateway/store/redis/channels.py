"""The channels that are being read on this node."""

import contextlib
import secrets
from collections.abc import AsyncIterator

import trio

from gateway.errors import Refusal
from gateway.store.base import Roster
from gateway.store.redis import scripts
from gateway.store.redis.client import Client
from gateway.store.redis.keys import digest
from gateway.store.redis.registry import Registry

_PAGE = 1000


class _Followed:
    def __init__(self, scope: str, keys: list[str]) -> None:
        self.scope = scope
        self.keys = keys
        self.roster = Roster("")
        self.readers = 0
        self.lock = trio.Lock()
        self.scheduled = False
        self.heard_at = trio.current_time()


class Channels:
    """Each is read again when Redis says that it has grown, and once in a while anyway."""

    def __init__(self, client: Client, registry: Registry, nursery: trio.Nursery) -> None:
        self._client = client
        self._registry = registry
        self._nursery = nursery
        self._followed: dict[str, _Followed] = {}

    @contextlib.asynccontextmanager
    async def follow(self, owner: str, channel: str) -> AsyncIterator[Roster]:
        scope, name = digest(owner), digest(owner, channel)
        if name not in self._followed:
            self._followed[name] = _Followed(scope, self._registry.channel_keys(scope, name))
        followed = self._followed[name]
        followed.readers += 1
        try:
            async with followed.lock:
                await self._load(followed)
            yield followed.roster
        finally:
            followed.readers -= 1
            if not followed.readers:
                del self._followed[name]

    def changed(self, name: str) -> None:
        followed = self._followed.get(name)
        if followed and not followed.scheduled:
            followed.scheduled = True
            self._nursery.start_soon(self._catch_up, followed)

    def poll(self, older_than: float = 0) -> None:
        now = trio.current_time()
        for name, followed in self._followed.items():
            if now >= followed.heard_at + older_than:
                self.changed(name)
            if now > followed.heard_at + self._client.lease and followed.roster.epoch:
                followed.roster.epoch = ""
                followed.roster.notify()

    async def _catch_up(self, followed: _Followed) -> None:
        async with followed.lock:
            followed.scheduled = False
            with contextlib.suppress(Refusal):  # the next poll tries again
                await self._load(followed)

    async def _load(self, followed: _Followed) -> None:
        roster = followed.roster
        epoch, start, runs = roster.epoch, roster.first + len(roster.runs), list[str]()
        while True:
            known = secrets.token_hex(4), epoch, start + len(runs), _PAGE
            stored, first, *page = await self._client.call(
                scripts.ROSTER, followed.scope, followed.keys, *known
            )
            if stored.decode() != epoch or first > start + len(runs):
                epoch, start, runs = stored.decode(), first, []
            runs += (run_id.decode() for run_id in page)
            if len(page) < _PAGE:
                break
        followed.heard_at = trio.current_time()
        continued = epoch == roster.epoch and start == roster.first + len(roster.runs)
        if not continued:
            roster.epoch, roster.first, roster.runs[:] = epoch, start, []
        roster.runs += runs
        if first > roster.first:
            del roster.runs[: first - roster.first]
            roster.first = first
        if runs or not continued:
            roster.notify()
