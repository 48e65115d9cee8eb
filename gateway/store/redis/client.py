"""Script calls and messages, over one shared connection to each primary.

No command blocks, so all tasks can pipeline on that connection and a cancelled call costs
nothing. That is why coredis's pools are not used: they lose a slot when a call is cancelled.
"""

import secrets
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import trio
from coredis import TCPConnection
from coredis.exceptions import MovedError, NoScriptError, ReadOnlyError

from gateway.config.settings import Store
from gateway.errors import Refusal
from gateway.logs import log
from gateway.store.redis import scripts
from gateway.store.redis.keys import SHARDS, Keys, shard_of
from gateway.store.redis.servers import FAILURES, TIMEOUT, Servers, ask, check_server, unusable
from gateway.store.redis.url import Address, parse

T = TypeVar("T")
Argument = bytes | str | int

#: How long a call waits for a server that is away.
_PATIENCE = 2.0
_STARTUP = 5.0
_STARTUP_IN_FAILOVER = 60.0
_RETRY = 0.05
_CHECK_EVERY = 0.5
#: Live runs are lost in a failover that outlasts their lease. As Redis comes, a Cluster waits 15 s
#: before it begins one, and Sentinels 30 s.
_LEASES = {"standalone": 10, "cluster": 40, "sentinel": 60}


class Full(Refusal):
    def __init__(self) -> None:
        message = "Redis is out of memory. Try again later, raise its maxmemory or lower runs.ttl."
        super().__init__(503, "store_full", message)


class Client:
    """`on_message` gets this node's mail. `on_connect` is called when some may have been missed."""

    on_message: Callable[[str, str, bytes], None]
    on_connect: Callable[[], None]

    def __init__(self, settings: Store) -> None:
        self.keys = Keys(settings.prefix)
        target = parse(settings.url)
        self.lease = settings.lease or _LEASES[target.topology]
        #: Held while a slice of a log is read. Redis drops a subscriber whose unread replies pass
        #: 32 MB, as they would when the readers of a dead node all arrive at once.
        self.slices = trio.Semaphore(32)
        self._node = secrets.token_hex(8)
        self._head = self._node.encode(), b"%d" % scripts.millis(self.lease)
        self._servers = Servers(target)
        self.clustered = target.topology == "cluster"
        self._links: dict[Address, tuple[str, trio.CancelScope]] = {}
        self._connections: dict[str, TCPConnection] = {}
        self._lost_at = dict.fromkeys(SHARDS, trio.current_time())
        self._trouble: Exception | None = None
        self._reported: deque[str] = deque(maxlen=32)

    @property
    def ready(self) -> bool:
        return len(self._connections) == len(SHARDS)

    def lane(self, name: str) -> str:
        """Runs of one lane can share a script call."""
        return shard_of(name) if self.clustered else SHARDS[0]

    def batches(self, items: Iterable[T], name: Callable[[T], str]) -> Iterator[list[T]]:
        """Splits `items` into groups that one call can take."""
        lanes: dict[str, list[T]] = {}
        for item in items:
            lanes.setdefault(self.lane(name(item)), []).append(item)
        for lane in lanes.values():
            yield from (lane[at : at + 256] for at in range(0, len(lane), 256))

    async def call(
        self, script: scripts.Script, name: str, keys: Sequence[Argument], *args: Argument
    ) -> Any:
        """Runs `script` where the run id or digest `name` is kept, perhaps more than once."""
        shard = shard_of(name)
        began = trio.current_time()
        while True:
            if connection := self._connections.get(shard):
                try:
                    return await connection.create_request(
                        b"EVALSHA", script.sha, len(keys), *keys, *self._head, *args
                    )
                except (MovedError, NoScriptError, ReadOnlyError):
                    connection.invalidate()
                except FAILURES as error:
                    if str(error).startswith("OOM"):
                        raise Full from None
                    self._report(error)
            else:
                began = min(began, self._lost_at[shard])
            await trio.sleep(_RETRY)
            if trio.current_time() > began + _PATIENCE:
                raise Refusal(503, "store_unavailable", "Redis cannot be reached. Try again soon.")

    async def wait_ready(self) -> None:
        """Waits for the first connections, or refuses with the reason why there are none."""
        began = trio.current_time()
        while not self.ready:
            if isinstance(self._trouble, Refusal):
                raise self._trouble
            # If Sentinels or a Cluster have answered, the URL is right and a primary will come.
            guided = self._links and self._servers.target.topology != "standalone"
            if trio.current_time() > began + (_STARTUP_IN_FAILOVER if guided else _STARTUP):
                seeds = ", ".join(map(str, self._servers.target.seeds))
                cause = _describe(self._trouble)
                raise unusable(f"Redis at {seeds} cannot be used ({cause}). Check store.url.")
            await trio.sleep(0.005)

    async def run(self) -> None:
        """Keeps a link to every primary, through failovers and moves of slots."""
        async with trio.open_nursery() as nursery:
            while True:
                try:
                    self._arrange(nursery, await self._servers.layout(nursery))
                except (*FAILURES, Refusal) as error:
                    self._report(error)
                    # The primaries may be well although those who know them are not.
                    self._arrange(nursery, {at: link[0] for at, link in self._links.items()})
                # A Cluster redirects, but a primary that Sentinels have replaced goes on taking
                # writes, which are lost.
                calm = self.ready and self._servers.target.topology != "sentinel"
                await trio.sleep(_CHECK_EVERY if calm else 2 * _RETRY)

    def _arrange(self, nursery: trio.Nursery, layout: dict[Address, str]) -> None:
        for address, (shards, scope) in list(self._links.items()):
            if layout.get(address) != shards:
                scope.cancel()
                del self._links[address]
        for address, shards in layout.items():
            if address not in self._links:
                self._links[address] = shards, (scope := trio.CancelScope())
                nursery.start_soon(self._link, address, shards, scope)

    async def _link(self, address: Address, shards: str, scope: trio.CancelScope) -> None:
        with scope:
            while True:
                async with trio.open_nursery() as nursery:
                    try:
                        await self._serve(nursery, address, shards)
                    except (*FAILURES, Refusal) as error:
                        self._report(error)
                    nursery.cancel_scope.cancel()
                await trio.sleep(2 * _RETRY)

    async def _serve(self, nursery: trio.Nursery, address: Address, shards: str) -> None:
        connection = await self._servers.connect(nursery, address)
        await self._prepare(connection, shards)
        self._connections.update(dict.fromkeys(shards, connection))
        try:
            if self.ready:
                self._reported.clear()
            log.info("store connected", server=str(address))
            self.on_connect()
            nursery.start_soon(_watch, connection)
            await self._receive(connection)
        finally:
            for shard in shards:
                if self._connections.get(shard) is connection:
                    del self._connections[shard]
                    self._lost_at[shard] = trio.current_time()

    async def _prepare(self, connection: TCPConnection, shards: str) -> None:
        await check_server(connection)
        if not self.clustered and b"cluster_enabled:1" in await ask(connection, b"INFO", "cluster"):
            raise unusable("This Redis is a Cluster. Begin store.url with redis+cluster://.")
        with trio.fail_after(TIMEOUT):
            for request in [
                connection.create_request(b"SCRIPT", "LOAD", script.source)
                for script in scripts.ALL
            ]:
                await request
        for shard in shards:
            connection.send_command(b"SSUBSCRIBE", self.keys.inbox(shard, self._node))
        # A subscription has no reply of its own, so a refusal arrives as the reply to this.
        await ask(connection, b"PING")

    async def _receive(self, connection: TCPConnection) -> None:
        push: Any
        async for push in connection.push_messages:
            if push[0] == b"smessage":
                for message in _unpack(push[2]):
                    self.on_message(*message)
            elif push[0] == b"sunsubscribe":
                connection.invalidate()

    def _report(self, error: Exception) -> None:
        self._trouble, cause = error, _describe(error)
        if cause not in self._reported:
            self._reported.append(cause)
            log.warning("store trouble", cause=cause)


async def _watch(connection: TCPConnection) -> None:
    """Closes a connection whose server has gone silent, which fails the calls that wait on it."""
    try:
        while True:
            await trio.sleep(_CHECK_EVERY)
            await ask(connection, b"PING")
    except FAILURES:
        connection.invalidate()


def _unpack(mail: bytes) -> Iterator[tuple[str, str, bytes]]:
    at = 0
    while at < len(mail):
        start = mail.index(b"\n", at) + 1
        kind, name, size = mail[at:start].decode().split()
        at = start + int(size)
        yield kind, name, mail[start:at]


def _describe(error: BaseException | None) -> str:
    while error and isinstance(error.__cause__, OSError):
        error = error.__cause__
    return str(error or "") or "no answer"
