"""A scripted HTTP/1.1 upstream on raw sockets, with a thread per connection.

with MockUpstream() as upstream:
    gate = threading.Event()

    @upstream.route("/chat")
    def chat(call):
        call.numbered(3)  # the first send also sends a chunked 200 head
        call.wait(gate)
        call.event({"type": "complete"})  # returning ends the body properly

    ...  # point a gateway at f"{upstream.url}/chat"
    upstream.wait_for_call("/chat").wait_closed()
"""

import contextlib
import itertools
import json
import select
import socket
import struct
import tempfile
import threading
import time
import zlib
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import parse_qsl

import h11
import httpx

from tests.support.processes import wait_until
from tests.support.tls import Certificates


def numbered_text(count, start=0):
    """The text that `Call.numbered` sends: "0 1 2 "."""
    return "".join(f"{number} " for number in range(start, start + count))


class Call:
    """One request, and the means to answer it.

    Has `method`, `target`, `path`, `query`, `headers`, `body`, `connection` (a number that tells
    connections apart) and `closed_at`: the `time.monotonic()` at which the peer was seen to close.
    Sending or waiting after that raises ConnectionError, which quietly ends the handler.
    """

    def __init__(self, sock, connection, request, body):
        self.method, self.target = request.method.decode(), request.target.decode()
        self.path, _, query = self.target.partition("?")
        self.query = dict(parse_qsl(query, keep_blank_values=True))
        self.headers = httpx.Headers(list(request.headers))
        self.body, self.connection, self.closed_at = body, connection, None
        self._socket, self._framing, self._gzip, self._ended = sock, None, None, False

    @property
    def json(self):
        return json.loads(self.body)

    def start(self, status=200, headers=None, *, framing="chunked", length=0, gzip=False):
        """Send the head. `framing` is "chunked", "sized" (give `length`) or "close"."""
        fields = httpx.Headers({"Content-Type": "text/event-stream"})
        fields.update(
            {
                "chunked": {"Transfer-Encoding": "chunked"},
                "sized": {"Content-Length": str(length)},
                "close": {"Connection": "close"},
            }[framing]
        )
        if gzip:
            fields["Content-Encoding"], self._gzip = "gzip", zlib.compressobj(wbits=31)
        fields.update(headers)
        lines = b"".join(b"%b: %b\r\n" % field for field in fields.raw)
        self.raw(b"HTTP/1.1 %d Scripted\r\n%b\r\n" % (status, lines))
        self._framing = framing

    def respond(self, body, status=200, headers=None):
        """Send a whole sized answer: bytes as an event stream, anything else as JSON."""
        if not isinstance(body, bytes):
            headers = {"Content-Type": "application/json", **(headers or {})}
            body = json.dumps(body).encode()
        self.start(status, headers, framing="sized", length=len(body))
        self.send(body)

    def send(self, data):
        """Send body bytes, in one chunk."""
        if self._framing is None:
            self.start()
        if self._gzip:
            data = self._gzip.compress(data) + self._gzip.flush(zlib.Z_SYNC_FLUSH)
        self._send_framed(data)

    def event(self, data, name=None, id=None):
        """Send one SSE frame: a string as it is, anything else as JSON."""
        fields = {"event": name, "id": id, "data": data if type(data) is str else json.dumps(data)}
        lines = [f"{key}: {value}\n" for key, value in fields.items() if value is not None]
        self.send("".join([*lines, "\n"]).encode())

    def numbered(self, count, start=0, interval=0.0):
        """Send `text` events of the chat dialect that number themselves; see `numbered_text`."""
        for number in range(start, start + count):
            self.event({"type": "text", "content": f"{number} "})
            if interval:
                self.pause(interval)

    def raw(self, data):
        """Write to the socket with no framing, for garbage and hand-made heads."""
        self._framing = self._framing or "raw"
        self._socket.sendall(data)

    def pause(self, seconds):
        """Sleep, while watching for the peer to close."""
        if select.select([self._socket], [], [], seconds)[0] and not self._socket.recv(65536):
            raise ConnectionError("the peer closed")

    def wait(self, gate):
        """Send nothing until the `threading.Event` is set."""
        while not gate.is_set():
            self.pause(0.01)

    def stall(self):
        """Send nothing until the peer closes."""
        while True:
            self.pause(60)

    def end(self):
        """End the body properly. This also happens when the handler returns."""
        if self._ended:
            return
        if self._framing is None:
            self.start()
        if self._gzip:
            self._send_framed(self._gzip.flush())
        if self._framing == "chunked":
            self.raw(b"0\r\n\r\n")
        self._ended = True
        if self._framing in ("close", "raw"):
            self.close()

    def close(self):
        """Close the connection where it stands, without ending the body."""
        self._ended = True
        self._socket.close()

    def reset(self):
        """Close the connection with a TCP reset."""
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()

    def wait_closed(self, timeout=20):
        """For the test's own thread: wait until the peer has closed, and return when it did."""
        return wait_until(lambda: self.closed_at, "the upstream connection to close", timeout)

    def _send_framed(self, data):
        if data:
            self.raw(b"%x\r\n%b\r\n" % (len(data), data) if self._framing == "chunked" else data)


class MockUpstream:
    """Has `url`, `calls` and, with `tls=True`, `ca_file`. A path with no handler answers 404."""

    def __init__(self, *, tls=False):
        self.calls = []
        self._handlers, self._sockets, self._faults = {}, set(), []
        self._folder = tempfile.TemporaryDirectory(prefix="runwire-upstream-")
        self._tls = None
        if tls:
            certificates = Certificates(Path(self._folder.name))
            self.ca_file, self._tls = str(certificates.ca_file), certificates.server_context()
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.port = self._listener.getsockname()[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.stop()

    def route(self, path, handler=None):
        """Set or replace the handler of a path, which may hold `*`. Also a decorator."""
        if handler is None:
            return lambda handler: self.route(path, handler)
        self._handlers = {path: handler} | {p: h for p, h in self._handlers.items() if p != path}
        return handler

    def calls_to(self, path="*"):
        return [call for call in self.calls if fnmatchcase(call.path, path)]

    def wait_for_call(self, path="*", number=1):
        """Wait for the `number`th call to a path, and return it."""
        return wait_until(lambda: self.calls_to(path)[number - 1 :], f"a call to {path}")[0]

    def clear(self):
        """Forget handlers and calls, between tests that share this server."""
        self._handlers, self.calls = {}, []

    def stop(self):
        """Close every socket, and raise what any handler raised."""
        for sock in [self._listener, *self._sockets]:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(sock, socket.SHUT_RDWR)
        self._listener.close()
        self._folder.cleanup()
        if self._faults:
            raise self._faults[0]

    def _accept(self):
        with contextlib.suppress(OSError):
            for number in itertools.count(1):
                sock, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(sock, number), daemon=True).start()

    def _serve(self, sock, number):
        call = None
        try:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._tls:
                sock = self._tls.wrap_socket(sock, server_side=True)
            self._sockets.add(sock)
            while sock.fileno() != -1:
                call = Call(sock, number, *_read_request(sock))
                self.calls.append(call)
                self._answer(call)
        except OSError:
            if call:
                call.closed_at = time.monotonic()
        except Exception as fault:
            self._faults.append(fault)
        finally:
            self._sockets.discard(sock)
            sock.close()

    def _answer(self, call):
        matches = (h for path, h in self._handlers.items() if fnmatchcase(call.path, path))
        next(matches, lambda call: call.respond({"error": "no such path"}, 404))(call)
        call.end()


def _read_request(sock):
    parser, request, body = h11.Connection(h11.SERVER), None, bytearray()
    while not isinstance(event := parser.next_event(), h11.EndOfMessage):
        if event is h11.NEED_DATA:
            if not (data := sock.recv(65536)):
                raise ConnectionError("the peer closed")
            parser.receive_data(data)
        elif isinstance(event, h11.Request):
            request = event
        else:
            body += event.data
    return request, bytes(body)
