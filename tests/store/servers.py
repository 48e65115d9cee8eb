"""Redis in its three forms, and a network in front of it that can fail."""

import contextlib
import select
import socket
import tempfile
import threading
from pathlib import Path

from coredis.parser import NotEnoughData, Parser

from tests.support import Process, RedisServer, free_port, require, wait_until

QUICK_REPLICATION = ("--repl-diskless-sync-delay", "0")


def command(server, *words):
    """Sends one command to anything with a `port`, and gives the reply."""
    words = [word if isinstance(word, bytes) else str(word).encode() for word in words]
    request = b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%b\r\n" % (len(w), w) for w in words)
    parser = Parser()
    with socket.create_connection(("127.0.0.1", server.port), timeout=10) as sock:
        sock.sendall(request)
        while isinstance(reply := parser.parse(), NotEnoughData):
            if not (data := sock.recv(65536)):
                raise ConnectionError("Redis closed the connection")
            parser.feed(data)
    if isinstance(reply[1], Exception):
        raise reply[1]
    return reply[1]


def info(server, section="default"):
    lines = command(server, "INFO", section).decode().splitlines()
    return dict(line.split(":", 1) for line in lines if ":" in line)


def replicating(server):
    return info(server, "replication").get("master_link_status") == "up"


class _Group(contextlib.ExitStack):
    def __init__(self):
        super().__init__()
        try:
            self._start()
        except BaseException:
            self.close()
            raise


class Sentinel(_Group):
    """A primary, a replica and one Sentinel."""

    def __init__(self, *arguments):
        self._arguments = (*QUICK_REPLICATION, *arguments)
        super().__init__()

    def _start(self):
        first = self.enter_context(RedisServer(*self._arguments))
        self.servers = [first, self.enter_context(RedisServer(*self._arguments))]
        command(self.servers[1], "REPLICAOF", "127.0.0.1", first.port)
        wait_until(lambda: replicating(self.servers[1]), "the replica")
        self.port = free_port()
        folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="runwire-sentinel-")))
        (folder / "sentinel.conf").write_text(
            f"bind 127.0.0.1\nport {self.port}\n"
            f"sentinel monitor main 127.0.0.1 {first.port} 1\n"
            "sentinel down-after-milliseconds main 1500\n"
            "sentinel failover-timeout main 2000\n"
        )
        program = require("redis-server", "valkey-server")
        process = Process([program, folder / "sentinel.conf", "--sentinel"], cwd=folder)
        self.enter_context(process).wait_for_port(self.port)
        command(self, "SENTINEL", "DEBUG", "info-period", 200, "ping-period", 200)
        self.url = f"redis+sentinel://127.0.0.1:{self.port}/main"
        self.wait_for_replica()

    @property
    def primary(self):
        port = int(command(self, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", "main")[1])
        return next(server for server in self.servers if server.port == port)

    @property
    def replica(self):
        primary = self.primary
        return next(server for server in self.servers if server is not primary)

    def wait_for_replica(self):
        """Waits until a failover is possible."""

        def promotable():
            replicas = command(self, "SENTINEL", "REPLICAS", "main")
            fields = [dict(zip(flat[::2], flat[1::2], strict=True)) for flat in replicas]
            return any((f[b"flags"], f[b"master-link-status"]) == (b"slave", b"ok") for f in fields)

        wait_until(lambda: promotable() and replicating(self.replica), "a replica", timeout=40)

    def fail_over(self):
        """A planned failover. The old primary goes on taking writes, and they are lost."""
        old = self.primary
        command(self, "SENTINEL", "FAILOVER", "main")
        wait_until(lambda: self.primary is not old, "the failover")
        return old


class Cluster(_Group):
    """Three primaries."""

    def _start(self):
        self.servers, buses = [], [free_port() for _ in range(3)]
        for number, bus in enumerate(buses):
            options = "--cluster-enabled", "yes", "--cluster-port", bus
            self.servers.append(server := self.enter_context(RedisServer(*options)))
            slots = 16384 * number // 3, 16384 * (number + 1) // 3 - 1
            command(server, "CLUSTER", "ADDSLOTSRANGE", *slots)
            command(server, "CLUSTER", "SET-CONFIG-EPOCH", number + 1)
        for server in self.servers[1:]:
            command(server, "CLUSTER", "MEET", "127.0.0.1", self.servers[0].port, buses[0])
        for server in self.servers:
            wait_until(lambda s=server: b"cluster_state:ok" in command(s, "CLUSTER", "INFO"))
        self.url = f"redis+cluster://127.0.0.1:{self.servers[0].port}"

    def move_slots(self, *slots):
        """Moves slots and their keys from the first server to the second, as redis-cli does."""
        source, target, other = self.servers
        source_id, target_id = (command(server, "CLUSTER", "MYID") for server in (source, target))
        for slot in slots:
            command(target, "CLUSTER", "SETSLOT", slot, "IMPORTING", source_id)
            command(source, "CLUSTER", "SETSLOT", slot, "MIGRATING", target_id)
            while keys := command(source, "CLUSTER", "GETKEYSINSLOT", slot, 2):
                command(source, "MIGRATE", "127.0.0.1", target.port, "", 0, 5000, "KEYS", *keys)
            for server in (target, source, other):
                command(server, "CLUSTER", "SETSLOT", slot, "NODE", target_id)


class Wire:
    """Passes connections on to a server, until it is told to lose replies or to be down."""

    def __init__(self, server):
        self._target = "127.0.0.1", server.port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}"
        self.down = False
        #: Set it to have the next request that holds these bytes carried out, but not answered.
        self.lose_reply_to = None
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.down = True
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                threading.Thread(target=self._pass, args=(client,), daemon=True).start()

    def _pass(self, client):
        doomed = False
        with contextlib.suppress(OSError), client, socket.create_connection(self._target) as server:
            for sock in (client, server):
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                for sock in select.select([client, server], [], [], 0.02)[0] or [None]:
                    data = sock and sock.recv(1 << 20)
                    if self.down or data == b"" or (doomed and sock is server):
                        return
                    if sock is client and self.lose_reply_to and self.lose_reply_to in data:
                        doomed, self.lose_reply_to = True, None
                    if data:
                        (server if sock is client else client).sendall(data)
