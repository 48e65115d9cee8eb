"""Locks by name, across nodes."""

import contextlib
import secrets
from collections.abc import AsyncIterator

import trio

from gateway.errors import Refusal
from gateway.store.locks import Locks
from gateway.store.redis import scripts
from gateway.store.redis.client import Client
from gateway.store.redis.keys import digest


class SharedLocks:
    """A node's own waiters queue in memory, so only the first of them polls Redis."""

    def __init__(self, client: Client, nursery: trio.Nursery) -> None:
        self._client = client
        self._nursery = nursery
        self._local = Locks()

    @contextlib.asynccontextmanager
    async def hold(self, name: str) -> AsyncIterator[None]:
        name, token, renewal = digest(name), secrets.token_hex(8), trio.CancelScope()
        async with self._local.hold(name):
            try:
                pause = 0.002
                while not await self._call(name, "hold", token):
                    await trio.sleep(pause)
                    pause = min(2 * pause, 0.05)
                self._nursery.start_soon(self._renew, name, token, renewal)
                yield
            finally:
                renewal.cancel()
                # If this fails, the lock is free after one lease.
                with trio.move_on_after(1, shield=True), contextlib.suppress(Refusal):
                    await self._call(name, "free", token)

    async def _renew(self, name: str, token: str, scope: trio.CancelScope) -> None:
        with scope:
            while True:
                await trio.sleep(self._client.lease / 4)
                with contextlib.suppress(Refusal):
                    await self._call(name, "hold", token)

    async def _call(self, name: str, operation: str, token: str) -> bool:
        keys = [self._client.keys.lock(name)]
        return bool(await self._client.call(scripts.LOCK, name, keys, operation, token))
