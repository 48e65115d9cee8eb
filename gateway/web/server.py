"""A listening socket and the tasks of its connections."""

import errno
import socket
import sys
from contextlib import closing
from typing import Any

import trio
from hypercorn.config import Config as HypercornConfig

from gateway.config.settings import Server as Settings
from gateway.logs import log, log_crash
from gateway.poller import Poller
from gateway.web.connection import Connection

_EXHAUSTED = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS)


class Server:
    def __init__(self, address: tuple[str, int], settings: Settings) -> None:
        """Binds at once, so that a port in use is an error before anything has started."""
        family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        self._listener = socket.create_server(address, family=family, backlog=8192)
        self._listener.setblocking(False)
        self._settings = settings
        self._poller = Poller()
        self._connections: set[Connection] = set()
        self._config = HypercornConfig()
        self._config.errorlog = None
        self._config.include_server_header = self._config.include_date_header = False
        self._config.keep_alive_max_requests = sys.maxsize
        self._config.h11_max_incomplete_size = 1 << 17  # a chat route's message is in its query

    @property
    def url(self) -> str:
        host, port = self._listener.getsockname()[:2]
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    @property
    def busy(self) -> int:
        """How many requests are being answered."""
        return sum(connection.busy for connection in self._connections)

    async def serve(self, app: Any) -> None:
        with self._listener, closing(self._poller):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._poller.run)
                nursery.start_soon(self._time_out)
                while True:
                    await trio.lowlevel.wait_readable(self._listener)
                    try:
                        for _ in range(32):
                            nursery.start_soon(self._serve, app, *self._listener.accept())
                    except OSError as error:
                        # Any other is the end of the queue, or a client that left while in it.
                        if error.errno in _EXHAUSTED:
                            log.warning("cannot accept a connection", cause=error.strerror)
                            await trio.sleep(0.25)

    async def _time_out(self) -> None:
        """One look at all connections costs less than a timer for each wait."""
        settings = self._settings
        period = min(settings.head_timeout, settings.body_timeout, settings.keep_alive, 4) / 4
        while True:
            await trio.sleep(period)
            now = trio.current_time()
            for connection in self._connections:
                if connection.deadline <= now:
                    connection.wake()

    async def _serve(self, app: Any, sock: socket.socket, peer: Any) -> None:
        connection = Connection(sock, peer, self._poller, self._config, self._settings)
        self._connections.add(connection)
        try:
            with sock:
                self._tune(sock)
                await connection.serve(app)
        except OSError:
            pass
        except Exception as error:
            log_crash("connection crashed", error)
        finally:
            self._connections.remove(connection)

    def _tune(self, sock: socket.socket) -> None:
        sock.setblocking(False)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if sys.platform == "linux":
            # A stream too slow to fill the kernel's buffer would never notice a vanished reader.
            timeout = min(int(self._settings.send_timeout * 1000), 2**31 - 1)
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, timeout)
