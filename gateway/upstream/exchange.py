"""One HTTP/1.1 response as it is read from a socket."""

import socket
from collections.abc import AsyncIterator, Callable

import httptools
import httpx
import trio

from gateway import sockets
from gateway.poller import Poller

#: Takes a piece of a body, and says whether it has had all that it wants.
Sink = Callable[[bytes], bool]

_HEAD_BYTES = 1 << 18
_TLS_RECORD = 1 << 14


class Exchange(httpx.AsyncByteStream):
    """The `on_*` members are httptools' callbacks."""

    def __init__(
        self, sock: socket.socket, poller: Poller, keep: Callable[["Exchange"], None], head: bool
    ) -> None:
        """`keep` gets the exchange if its socket may serve again. `head`: no body will come."""
        self.sock = sock
        self.status = 0
        self.headers: list[tuple[bytes, bytes]] = []
        self._poller = poller
        self._keep = keep
        self._pieces: list[bytes] = []
        self.on_body = self._pieces.append
        self._parser: httptools.HttpResponseParser | None = httptools.HttpResponseParser(self)
        self._bodiless = head
        self._until_close = False
        self._complete = False
        self._reusable = False
        self._wanted = True
        self._closed = False
        self._sink: Sink | None = None
        self._error: Exception | None = None

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.status:
            self.headers.append((name, value))

    def on_headers_complete(self) -> None:
        assert self._parser
        if self.status:
            raise ValueError("a second response")
        status = self._parser.get_status_code()
        if status < 200:
            self.headers.clear()
            return
        self.status = status
        self._reusable = self._parser.should_keep_alive() and not self._bodiless
        self._complete = self._bodiless
        framing = (b"content-length", b"transfer-encoding")
        self._until_close = not any(name.lower() in framing for name, _ in self.headers)

    def on_message_complete(self) -> None:
        self._complete = bool(self.status)

    async def read_head(self) -> None:
        size = 0
        while not self.status:
            data = await self._receive()
            size += len(data)
            self._parse(data)
            if size > _HEAD_BYTES:
                raise httpx.RemoteProtocolError("its response head is too large")
            if self._error and not self.status:
                raise self._take_error()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while True:
            if self._pieces:
                piece = b"".join(self._pieces)
                self._pieces.clear()
                yield piece
            if self._complete:
                return
            if self._error:
                raise self._take_error()
            self._parse(await self._receive())

    async def push(self, sink: Sink) -> None:
        """Gives the body to `sink` as it comes, with no task switch. Raises what `sink` raises."""
        self._sink, self._over = sink, trio.Event()
        self._deliver()
        if not self._over.is_set():
            self._poller.watch(self.sock, self._on_readable)
            try:
                await self._over.wait()
            finally:
                self._sink = None
                self._poller.unwatch(self.sock)
        if self._error:
            raise self._take_error()

    async def aclose(self) -> None:
        if self._closed:
            return
        self._closed = True
        # After a dialect's end marker the rest of the body is usually just behind. After anything
        # else the upstream must see its connection close, since that is how it learns of a stop.
        if self._reusable and (self._complete or not self._wanted):
            self._keep(self)
        else:
            self.discard()

    def discard(self) -> None:
        self._parser = None  # it refers back to this object
        sockets.close(self.sock)

    def take_socket(self) -> socket.socket | None:
        """The socket, if the response is over and the upstream has not closed it since."""
        try:
            for _ in range(4):
                data = self.sock.recv(sockets.READ_SIZE)
                if not data or self._complete:
                    break
                self._parse(data)
        except sockets.WOULD_BLOCK:
            if self._complete and self._reusable:
                self._parser = None
                return self.sock
        except OSError:
            pass
        self.discard()
        return None

    def _take_error(self) -> Exception:
        """Kept here or in a local, it would hold its traceback's buffers until a collection."""
        error, self._error = self._error, None
        assert error
        return error

    async def _receive(self) -> bytes:
        try:
            return await sockets.receive(self.sock)
        except OSError as error:
            raise httpx.ReadError(error.strerror or "the connection broke") from error

    def _parse(self, data: bytes) -> None:
        """A fault is noted and not raised, so that the bytes before it still get through."""
        if not data:
            self._reusable = False
            self._complete = self._complete or self._until_close
            if not self._complete:
                self._error = httpx.ReadError("the connection closed")
            return
        try:
            self._parser.feed_data(data)  # type: ignore[union-attr]
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._reusable = False
            if not self._complete:
                self._error = httpx.RemoteProtocolError("it is not valid HTTP")

    def _on_readable(self) -> bool:
        if self._sink is None:
            return False
        data = b""
        try:
            data = self.sock.recv(sockets.READ_SIZE)
            self._parse(data)
        except sockets.WOULD_BLOCK:
            return False
        except OSError as error:
            self._error = httpx.ReadError(error.strerror or "the connection broke")
        self._deliver()
        return len(data) >= _TLS_RECORD

    def _deliver(self) -> None:
        if pieces := self._pieces:
            piece = b"".join(pieces)
            pieces.clear()
            try:
                if self._sink(piece):  # type: ignore[misc]
                    self._wanted, self._error = False, None
            except Exception as error:
                self._error, self._reusable = error, False
        if self._complete or self._error or not self._wanted:
            self._sink = None
            self._over.set()
