"""The store's interface on Redis, and the tasks that keep it going."""

import contextlib
import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial

import trio

from gateway.config.settings import Config
from gateway.errors import Refusal
from gateway.store.base import Interrupt, Query, Roster, Store, Writer
from gateway.store.locks import Locks
from gateway.store.log import Log, RunInfo
from gateway.store.redis import records, scripts
from gateway.store.redis.channels import Channels
from gateway.store.redis.client import Client
from gateway.store.redis.copies import OVERHEAD, Copies, Outdated, lengths
from gateway.store.redis.keys import SHARDS, digest
from gateway.store.redis.locks import SharedLocks
from gateway.store.redis.mirror import Mirror
from gateway.store.redis.outbox import Outbox
from gateway.store.redis.registry import Registry
from gateway.store.redis.scripts import millis
from gateway.store.redis.shares import Shares
from gateway.store.redis.writer import RedisWriter

_TAPES = {"events": 0, "relayed": 1}


@contextlib.asynccontextmanager
async def connect(config: Config) -> AsyncIterator[Store]:
    client = Client(config.store)
    async with trio.open_nursery() as nursery:
        store = RedisStore(config, client, nursery)
        try:
            await client.wait_ready()
        except Refusal as error:
            # Raised outside the nursery, which would wrap it in a group.
            refusal: Refusal | None = error
        else:
            refusal = None
            yield store
            await store.flush()
        nursery.cancel_scope.cancel()
    if refusal:
        raise refusal


class RedisStore:
    def __init__(self, config: Config, client: Client, nursery: trio.Nursery) -> None:
        self._client = client
        self._nursery = nursery
        self._copies = Copies(config.limits.total_bytes)
        self._registry = Registry(client)
        self._channels = Channels(client, self._registry, nursery)
        self._locks = SharedLocks(client, nursery)
        self._shares = Shares(config.runs.ttl)
        self._claims = Locks()
        self._outboxes = {lane: Outbox(client) for lane in map(client.lane, SHARDS)}
        #: The longest that a run can go without a new writer, its TTL aside.
        self._lifetime = config.runs.max_duration + config.server.drain + 3 * client.lease
        client.on_message, client.on_connect = self._on_message, self._on_connect
        nursery.start_soon(client.run)
        nursery.start_soon(self._tick)
        nursery.start_soon(self._poll)
        for outbox in self._outboxes.values():
            nursery.start_soon(outbox.run)

    @property
    def stored_bytes(self) -> int:
        return self._copies.used

    @property
    def ready(self) -> bool:
        return self._client.ready

    async def create(
        self, info: RunInfo, names: list[str], request_bytes: int, interrupt: Interrupt
    ) -> Writer:
        self._copies.admit(request_bytes + OVERHEAD)
        token, digests = secrets.token_hex(8), [digest(name) for name in names]
        writer = self._writer(info, token, interrupt)
        writer.hold_request(request_bytes)
        try:
            args = token, writer.record, millis(info.ttl), " ".join(digests)
            share = self._shares.of(info.owner)
            await self._client.call(scripts.CREATE, info.run_id, writer.keys, *args, share)
            self._copies.offer(writer)
            await self._registry.file(info, digests, self._stay(info), link=True)
        except BaseException:
            writer.stop()
            self._nursery.start_soon(self._discard, info.run_id)
            raise
        self._nursery.start_soon(self._file_for_admin, writer.log.info)
        writer.on_end = partial(self._ended, writer.log, digests)
        return writer

    async def claim(self, run_id: str, interrupt: Interrupt) -> Writer | None:
        async with self._claims.hold(run_id):
            info = await self.get(run_id)
            if info is None or not info.orphaned:
                return None
            # The log is read first, so that the lease does not run out meanwhile.
            mirror = Mirror(run_id, self._copies, self._client, self._nursery)
            with mirror.opened(), contextlib.suppress(Outdated):
                try:
                    log = await mirror.refresh()
                    if log and log.info.orphaned:
                        return await self._take_over(mirror, log, interrupt)
                finally:
                    mirror.retire()
        return None

    async def get(self, run_id: str) -> RunInfo | None:
        if writer := self._own(run_id):
            await writer.flush()
        return (await records.read(self._client, [run_id]))[0].info

    async def link(self, info: RunInfo, name: str) -> None:
        if writer := self._own(info.run_id):
            writer.confirm()
        if await records.operate(self._client, info.run_id, "name", digest(name)) is not None:
            await self._registry.file(info, [digest(name)], self._stay(info), link=True)

    async def find(self, owner: str, name: str) -> RunInfo | None:
        run_id = await self._registry.find(owner, name)
        return await self.get(run_id) if run_id else None

    async def select(self, query: Query) -> list[RunInfo]:
        return await self._registry.select(query)

    @contextlib.asynccontextmanager
    async def open(self, run_id: str) -> AsyncIterator[Log | None]:
        for _ in range(3):
            copy = self._copies.current.get(run_id)
            if copy is None:
                copy = Mirror(run_id, self._copies, self._client, self._nursery)
                self._copies.offer(copy)
            with copy.opened():
                try:
                    log = await copy.refresh()
                except Outdated:
                    continue
                yield log
                return
        raise Refusal(503, "store_unavailable", "The run cannot be read just now. Try again soon.")

    def roster(self, owner: str, channel: str) -> AbstractAsyncContextManager[Roster]:
        return self._channels.follow(owner, channel)

    async def cancel(self, run_id: str, reason: str) -> None:
        # A run of this node's own is stopped even while Redis is away.
        if writer := self._own(run_id):
            writer.interrupt(reason)
        await records.operate(self._client, run_id, "cancel", reason)

    async def delete(self, run_id: str) -> None:
        record = await records.operate(self._client, run_id, "delete")
        self._on_message("deleted", run_id, b"")
        if isinstance(record, bytes):
            info = records.decode_info(record)
            await self._registry.file(info, [], 0)
            await self._registry.file_for_admin(info, 0)

    def lock(self, name: str) -> AbstractAsyncContextManager[None]:
        return self._locks.hold(name)

    async def flush(self) -> None:
        """Gives what has been appended a moment to be stored."""
        with trio.move_on_after(1):
            for copy in list(self._copies.held):
                if isinstance(copy, RedisWriter):
                    await copy.flush()

    def _own(self, run_id: str) -> RedisWriter | None:
        copy = self._copies.current.get(run_id)
        return copy if isinstance(copy, RedisWriter) else None

    def _writer(self, info: RunInfo, token: str, interrupt: Interrupt) -> RedisWriter:
        wake = self._outboxes[self._client.lane(info.run_id)].add
        writer = RedisWriter(
            info, token, interrupt, client=self._client, copies=self._copies, wake=wake
        )
        writer.account.charge(OVERHEAD)
        return writer

    async def _take_over(self, mirror: Mirror, log: Log, interrupt: Interrupt) -> Writer | None:
        info, token = log.info, secrets.token_hex(8)
        args = token, millis(info.ttl), *mirror.offsets
        keys = self._client.keys.run(info.run_id)
        reply = await self._client.call(scripts.CLAIM, info.run_id, keys, *args)
        if not reply:
            return None
        info.orphaned = False
        mirror.account.charge(-mirror.account.size)
        writer = self._writer(info, token, interrupt)
        writer.inherit(log)
        self._copies.offer(writer)
        digests = reply[0].decode().split()
        self._nursery.start_soon(self._refile, writer.log, digests)
        writer.on_end = partial(self._ended, writer.log, digests)
        if reply[1]:
            interrupt(reply[1].decode())
        return writer

    def _stay(self, info: RunInfo) -> float:
        """The longest that the run can still be kept."""
        if info.status == "running":
            return self._lifetime + info.ttl
        return info.ttl

    def _ended(self, log: Log, names: Sequence[str]) -> None:
        self._shares.add(log.info.owner, OVERHEAD + sum(lengths(log)))
        self._nursery.start_soon(self._refile, log, names)

    async def _refile(self, log: Log, names: Sequence[str]) -> None:
        with contextlib.suppress(Refusal):  # the entries then keep the time that they had
            await self._registry.file(log.info, names, self._stay(log.info))
        await self._file_for_admin(log.info)

    async def _file_for_admin(self, info: RunInfo) -> None:
        with contextlib.suppress(Refusal):
            await self._registry.file_for_admin(info, self._stay(info))

    async def _discard(self, run_id: str) -> None:
        with contextlib.suppress(Refusal):  # it then expires
            await self.delete(run_id)

    def _on_message(self, kind: str, name: str, data: bytes) -> None:
        run_id, _, offset = name.partition(":")
        copy = self._copies.current.get(run_id)
        if kind == "channel":
            self._channels.changed(name)
        elif isinstance(copy, Mirror):
            if kind in _TAPES:
                copy.push(_TAPES[kind], int(offset), data)
            else:
                copy.schedule()
        elif isinstance(copy, RedisWriter):
            if kind == "cancel":
                copy.interrupt(data.decode())
            elif kind == "deleted":
                copy.stop("deleted")

    def _on_connect(self) -> None:
        for copy in self._copies.held:
            if isinstance(copy, RedisWriter):
                copy.confirm()
            elif isinstance(copy, Mirror):
                copy.schedule()
        self._channels.poll()

    async def _tick(self) -> None:
        """Renews leases and gives up what has run out of time. It never waits for Redis."""
        while True:
            await trio.sleep(self._client.lease / 8)
            for count, copy in enumerate(list(self._copies.held), 1):
                if not copy.retired:
                    copy.tick(trio.current_time())
                if count % 2000 == 0:
                    await trio.lowlevel.checkpoint()
            self._channels.poll(older_than=self._client.lease / 3)

    async def _poll(self) -> None:
        """Renews this node's marks on the runs that it follows, and notices lapsed leases."""
        while True:
            await trio.sleep(self._client.lease / 4)
            mirrors = [c for c in self._copies.held if isinstance(c, Mirror) and c.following]
            async with trio.open_nursery() as nursery:
                for batch in self._client.batches(mirrors, lambda mirror: mirror.run_id):
                    nursery.start_soon(self._check, batch)

    async def _check(self, mirrors: list[Mirror]) -> None:
        mirrors = [mirror for mirror in mirrors if mirror.following]
        with contextlib.suppress(Refusal):  # a mirror gives up after one lease of this
            if run_ids := [mirror.run_id for mirror in mirrors]:
                snapshots = await records.read(self._client, run_ids, follow=True)
                for mirror, snapshot in zip(mirrors, snapshots, strict=True):
                    mirror.check(snapshot)
