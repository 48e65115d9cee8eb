"""One client connection: Hypercorn's HTTP/1.1 protocol, driven from a single task.

Hypercorn's own `TCPServer` takes three tasks and several checkpoints per write, cannot time a
write out, cannot abort, and lets one connection's exception end the server. This takes its place.
The application runs inside the connection's task, and the socket is read only a little ahead of it.
"""

import socket
import struct
from contextlib import suppress
from math import inf
from typing import Any

import h11
import trio
from hypercorn.config import Config as HypercornConfig
from hypercorn.events import Closed, Event, RawData
from hypercorn.protocol.h11 import H11Protocol

from gateway import metrics, sockets
from gateway.config.settings import Server
from gateway.poller import Poller

_READ_AHEAD = 1 << 18
_LINGER = 2
# Chunks of a body that are parsed between turns for other tasks.
_CHUNKS = 256


class Disconnected(ConnectionError):
    """The client has left."""


class _Paused(Exception):
    """What has come has to wait: a next request for this one's answer, or chunks for a turn."""


class _Context:
    """Hypercorn's worker context and its events, for a protocol that must never wait on them."""

    def __init__(self) -> None:
        self.terminated = self

    def event_class(self) -> "_Context":
        return self

    def is_set(self) -> bool:
        return False

    async def set(self) -> None:
        pass

    clear = mark_request = set

    async def wait(self) -> None:
        raise _Paused


class _Protocol(H11Protocol):
    async def _check_protocol(self, event: h11.Request) -> None:
        """Stays with HTTP/1.1: h2c has no backpressure here, and nothing serves WebSockets."""
        websocket = any(n == b"upgrade" and v.lower() == b"websocket" for n, v in event.headers)
        if websocket or event.http_version > b"1.1" or event.target[:1] != b"/":
            await self._send_error_response(505 if event.http_version > b"1.1" else 400)
            await self.send(Closed())
            raise _Paused


_CONTEXT: Any = _Context()


class Connection:
    """Owns its socket: every write to it and its close go through here."""

    def __init__(
        self,
        sock: socket.socket,
        peer: Any,
        poller: Poller,
        config: HypercornConfig,
        settings: Server,
    ) -> None:
        self.settings = settings
        self.busy = False
        self._sock = sock
        self._unsent: list[bytes | bytearray] = []
        self._inbox: list[dict[str, Any]] = []
        self._request: tuple[Any, Any] | None = None
        self._closing = False
        #: When the wait for input is to be given up. The server looks, and calls `wake`.
        self.deadline = inf
        self._poller = poller
        self._watched = False
        self._unparsed = 0
        self._left = False
        self._lot = trio.lowlevel.ParkingLot()
        self._head = b""
        group: Any = self
        state: Any = {"connection": self}
        self._protocol = _Protocol(
            group, config, _CONTEXT, group, state, False, peer[:2], None, self._on_output
        )

    async def serve(self, app: Any) -> None:
        try:
            self._watch(True)
            patience = self.settings.head_timeout
            while await self._read_head(patience):
                assert self._request
                (scope, send), self._request, self.busy = self._request, None, True
                await app(scope, self.receive, send)
                await send(None)
                await self.flush()
                del scope, send
                self._inbox.clear()
                self.busy, patience = False, self.settings.keep_alive
            await self.flush()
            await self._linger()
        except TimeoutError:
            metrics.DROPPED.inc()
            self.reset()
        except OSError:
            pass
        finally:
            self._watch(False)
            sockets.close(self._sock)
            del self._protocol  # they refer to each other

    @property
    def request_read(self) -> bool:
        return self._protocol.connection.their_state is not h11.SEND_BODY

    @property
    def unflushed(self) -> int:
        """How many bytes wait for `flush`."""
        return sum(map(len, self._unsent))

    async def receive(self, deadline: float = inf) -> dict[str, Any] | None:
        """The next piece of the request's body as an ASGI message, or None at the deadline."""
        while not self._inbox:
            if self._closing:
                raise Disconnected
            await self.flush()  # 100 Continue
            if self._unparsed:
                await trio.lowlevel.checkpoint()
            if not await self._read(deadline):
                return None
        message = self._inbox[-1]
        message["body"] = b"".join([piece["body"] for piece in self._inbox])
        self._inbox.clear()
        return message

    async def park(self) -> None:
        """Waits for `wake`, or for anything from the client. Raises Disconnected if it has left."""
        if not self._watched:  # it has closed, or sends far more than a next request
            raise Disconnected
        await self._lot.park()

    def wake(self) -> None:
        self._lot.unpark_all()

    def add_to_head(self, headers: dict[str, str]) -> None:
        """Headers for the response that is about to start, none of which bears on its framing.

        Hypercorn and h11 would check each one four times over, at more cost than a short run has.
        """
        lines = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
        if not lines.count("\n") == lines.count("\r") == len(headers):
            raise ValueError("a header holds a line break")
        self._head = lines.encode()

    def write(self, *pieces: bytes | bytearray) -> None:
        """Adds to what the next `flush` sends."""
        self._unsent += pieces

    def offer(self, data: bytes) -> bool:
        """Writes without waiting. After False, nothing more may be written until `flush`."""
        try:
            sent = self._sock.send(data)
        except OSError:
            sent = 0  # a lasting error comes again in `flush`, in the connection's own task
        if sent == len(data):
            return True
        self._unsent.append(data[sent:])
        return False

    async def flush(self) -> None:
        """Sends what was written. Raises TimeoutError after `send_timeout` without progress."""
        if pieces := self._unsent:
            self._unsent = []
            try:
                sent = self._sock.sendmsg(pieces)  # a replay's slices are not copied to be joined
            except OSError:
                sent = 0
            if sent < sum(map(len, pieces)):
                rest = memoryview(b"".join(pieces))[sent:]
                del pieces
                await sockets.send_all(self._sock, rest, self.settings.send_timeout)

    def reset(self) -> None:
        """Has the close discard what is unsent and tell the client that it was no clean one."""
        with suppress(OSError):
            self._sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    async def spawn_app(self, app: Any, config: Any, scope: Any, send: Any) -> Any:
        """Hypercorn's task group would start the application here. `serve` calls it instead."""
        self._request = scope, send
        return self._on_input

    async def _on_input(self, message: dict[str, Any]) -> None:
        if message["type"] == "http.request":
            self._inbox.append(message)
            if len(self._inbox) >= _CHUNKS and message["more_body"]:
                raise _Paused

    async def _on_output(self, event: Event) -> None:
        # Held until `flush`, so that a head and its body leave in one packet.
        if isinstance(event, RawData):
            data = event.data
            if self._head:
                data, self._head = b"%b%b\r\n" % (data[:-2], self._head), b""
            self._unsent.append(data)
        elif isinstance(event, Closed):
            self._closing = True

    def _watch(self, wanted: bool) -> None:
        if wanted and not self._watched:
            self._poller.watch(self._sock, self._on_readable)
        elif self._watched and not wanted:
            self._poller.unwatch(self._sock)
        self._watched = wanted

    def _on_readable(self) -> bool:
        try:
            data = self._sock.recv(sockets.READ_SIZE) if self._watched else None
        except BlockingIOError:
            data = None
        except OSError:
            data = b""
        if data is not None:
            if data:
                self._protocol.connection.receive_data(data)
            self._unparsed += len(data)
            self._left = not data
            self._watch(not self._left and self._unparsed < _READ_AHEAD)
            self.wake()
        return False

    async def _read(self, deadline: float) -> bool:
        """Gives the protocol what has come, waiting for something if need be. False: too late."""
        while not self._unparsed:
            if self._left:
                raise Disconnected
            if trio.current_time() >= deadline:
                return False
            self.deadline = deadline
            await self._lot.park()
            self.deadline = inf
        self._unparsed = 0
        try:
            await self._protocol._handle_events()
        except _Paused:
            self._unparsed = len(self._protocol.connection.trailing_data[0])
        self._watch(not self._left and self._unparsed < _READ_AHEAD)
        return True

    async def _read_head(self, patience: float) -> bool:
        """False if the connection is to close. `patience` is for the head's first byte."""
        if self._unparsed:
            await trio.lowlevel.checkpoint()  # a client that sends requests ahead takes its turn
        deadline, begun = trio.current_time() + patience, False
        while self._request is None and not self._closing:
            if not await self._read(deadline) or (begun and trio.current_time() > deadline):
                break
            if not begun:
                deadline, begun = trio.current_time() + self.settings.head_timeout, True
        return self._request is not None and not self._closing

    async def _linger(self) -> None:
        """Closing on unread bytes resets the connection, and the client would lose its answer."""
        self._watch(False)
        self._sock.shutdown(socket.SHUT_WR)
        if self._protocol.connection.their_state in (h11.SEND_BODY, h11.ERROR) or self._unparsed:
            with trio.move_on_after(_LINGER):
                while await sockets.receive(self._sock):
                    pass
