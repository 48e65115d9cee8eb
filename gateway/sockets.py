"""Waiting on non-blocking sockets, plain or TLS.

Trio's own streams yield to the scheduler in every call. These yield only when they must wait,
and leave the socket usable from code that cannot wait at all.
"""

import socket
import ssl
from collections.abc import Callable
from math import inf
from typing import TypeVar

import trio

T = TypeVar("T")

# At least one TLS record, so that no decrypted bytes stay behind where a selector cannot see them.
READ_SIZE = 1 << 16
WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


async def retry(sock: socket.socket, operation: Callable[[], T]) -> T:
    """Does a read or a TLS handshake, waiting whenever it would block."""
    while True:
        try:
            return operation()
        except ssl.SSLWantWriteError:
            wait = trio.lowlevel.wait_writable
        except WOULD_BLOCK:
            wait = trio.lowlevel.wait_readable
        await wait(sock)


async def receive(sock: socket.socket) -> bytes:
    """Waits first, so that a peer that never pauses cannot keep other tasks from running."""
    await trio.lowlevel.wait_readable(sock)
    return await retry(sock, lambda: sock.recv(READ_SIZE))


async def send_all(sock: socket.socket, data: bytes | memoryview, patience: float = inf) -> None:
    """Raises TimeoutError if the peer takes no bytes for `patience` seconds."""
    rest = memoryview(data)
    since = None
    while True:
        wait = trio.lowlevel.wait_writable
        try:
            rest = rest[sock.send(rest[: 1 << 20]) :]
            since = None
        except ssl.SSLWantReadError:
            wait = trio.lowlevel.wait_readable
        except WOULD_BLOCK:
            pass
        if not rest:
            return
        now = trio.current_time()
        since = since or now
        if now - since >= patience:
            raise TimeoutError
        # The kernel reports room only once much of its buffer is free, which a slow but live peer
        # may take long to bring about. So the send is tried again whether or not it has.
        with trio.move_on_after(patience / 4):
            await wait(sock)


def close(sock: socket.socket) -> None:
    if sock.fileno() >= 0:
        trio.lowlevel.notify_closing(sock)
        sock.close()
