"""Finding the server that holds each shard, and opening connections."""

import logging
import ssl
from binascii import crc_hqx
from typing import Any

import trio
from coredis import TCPConnection
from coredis.connection import TCPLocation
from coredis.exceptions import AuthenticationError, AuthorizationError, RedisError

from gateway.errors import Refusal
from gateway.store.redis.keys import SHARDS
from gateway.store.redis.url import Address, Target

#: How long a server has to answer before its connection is given up.
TIMEOUT = 3.0
#: What a connection raises when its server is away.
FAILURES = (RedisError, OSError, trio.TooSlowError)

# It logs a traceback for each failed attempt. The store logs one line for each outage.
logging.getLogger("coredis").disabled = True


def unusable(message: str) -> Refusal:
    return Refusal(503, "store_unusable", message)


async def ask(connection: TCPConnection, command: bytes, *args: bytes | str | int) -> Any:
    with trio.fail_after(TIMEOUT):
        return await connection.create_request(command, *args)


async def check_server(connection: TCPConnection) -> None:
    """Refuses a server on which the store's promises would not hold."""
    lines = (await ask(connection, b"INFO")).decode(errors="replace").splitlines()
    info = dict(line.split(":", 1) for line in lines if ":" in line)
    where = f"Redis at {connection.location}"
    if int(info["redis_version"].split(".")[0]) < 7:
        raise unusable(f"{where} is version {info['redis_version']}. Use 7.0 or newer, or Valkey.")
    if "maxmemory_policy" not in info:
        raise unusable(f"{where} is a Sentinel. Use redis+sentinel://HOST:PORT/NAME as store.url.")
    if info["maxmemory_policy"] != "noeviction":
        raise unusable(
            f"{where} has maxmemory-policy {info['maxmemory_policy']}, so it may drop live runs. "
            "Set `maxmemory-policy noeviction`, or give Runwire a Redis of its own."
        )
    if info["role"] != "master":
        raise ConnectionError("it is a replica, and store.url has to lead to the primary")


class Servers:
    """Knows how to reach the servers of one `store.url`."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._tls = _tls_context(target) if target.tls else None
        #: Who is asked for the layout. The first is the one that answered last.
        self._guides = list(target.seeds)
        self._guide: TCPConnection | None = None

    async def connect(
        self, nursery: trio.Nursery, address: Address, *, sentinel: bool = False
    ) -> TCPConnection:
        """A connection that lives in `nursery` until it breaks or is invalidated."""
        target = self.target
        connection = TCPConnection(
            TCPLocation(*address),
            username=target.sentinel_username if sentinel else target.username,
            password=target.sentinel_password if sentinel else target.password,
            db=0 if sentinel else target.db,
            ssl_context=self._tls,
        )
        try:
            with trio.fail_after(TIMEOUT):
                await nursery.start(connection.run)
        except (AuthenticationError, AuthorizationError):
            option = "sentinel_password" if sentinel else "user name and password"
            message = f"Redis at {address} refused the login. Check the {option} in store.url."
            raise unusable(message) from None
        return connection

    async def layout(self, nursery: trio.Nursery) -> dict[Address, str]:
        """Each primary with its shards. Raises one of `FAILURES` if the guide does not know."""
        if self.target.topology == "standalone":
            return {self._guides[0]: SHARDS}
        sentinel = self.target.topology == "sentinel"
        try:
            if self._guide is None or not self._guide.usable:
                self._guide = await self.connect(nursery, self._guides[0], sentinel=sentinel)
            return await (self._ask_sentinel if sentinel else self._ask_cluster)(self._guide)
        except (*FAILURES, Refusal):
            if self._guide is not None:
                self._guide.invalidate()
            self._guides.append(self._guides.pop(0))
            raise

    async def _ask_sentinel(self, guide: TCPConnection) -> dict[Address, str]:
        service = self.target.service
        primary = await ask(guide, b"SENTINEL", "GET-MASTER-ADDR-BY-NAME", service)
        if not primary:
            raise ConnectionError(f"the Sentinel knows no primary named {service!r}")
        return {Address(primary[0].decode(), int(primary[1])): SHARDS}

    async def _ask_cluster(self, guide: TCPConnection) -> dict[Address, str]:
        if b"cluster_state:ok" not in await ask(guide, b"CLUSTER", "INFO"):
            raise ConnectionError("the Cluster is down")
        ranges = [
            (first, last, Address((host or b"").decode() or guide.host, port))
            for first, last, (host, port, *_), *_ in await ask(guide, b"CLUSTER", "SLOTS")
        ]
        layout: dict[Address, str] = {}
        for shard in SHARDS:
            slot = crc_hqx(shard.encode(), 0) % 16384
            for first, last, address in ranges:
                if first <= slot <= last:
                    layout[address] = layout.get(address, "") + shard
        known = [self._guides[0], *self.target.seeds, *layout]
        self._guides = list(dict.fromkeys(known))
        return layout


def _tls_context(target: Target) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=target.ca_file)
        if target.cert_file:
            context.load_cert_chain(target.cert_file, target.key_file)
    except OSError as error:
        raise unusable(f"A certificate file in store.url cannot be used: {error}.") from None
    return context
