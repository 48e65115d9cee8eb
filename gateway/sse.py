"""Server-sent events: bytes to frames and back, by the WHATWG rules."""

from msgspec import Struct

from gateway.errors import Fault

HEARTBEAT = b": heartbeat\n\n"
BOM = b"\xef\xbb\xbf"


class Frame(Struct, gc=False):
    """One dispatched event. `data` stays bytes, since nearly all of it goes to a JSON parser."""

    data: bytes
    event: str = "message"
    id: str = ""


def encode(data: bytes, event: str = "message") -> bytes:
    """One frame, without an id. Line breaks in `data` become further `data` lines."""
    body = b"data: %b\n\n" % data.replace(b"\n", b"\ndata: ")
    return body if event == "message" else b"event: %b\n%b" % (event.encode(), body)


def too_large(limit: int) -> Fault:
    return Fault(
        "too_large", f"The upstream sent an event of more than {limit} bytes (limits.event_bytes)."
    )


class LineParser:
    """Splits a stream at CR, LF and CRLF, in linear time however the bytes arrive.

    By itself it gives one frame per line, which is NDJSON.
    """

    def __init__(self, limit: int = 1 << 24) -> None:
        self._limit = limit
        self._rest = bytearray()
        self._after_cr = False
        self._first = True

    @property
    def mid_line(self) -> bool:
        return bool(self._rest)

    @property
    def held(self) -> int:
        """The bytes that it has of an unfinished frame."""
        return len(self._rest)

    def feed(self, chunk: bytes) -> list[Frame]:
        """The frames that `chunk` completes."""
        if self._after_cr and chunk:
            self._after_cr = False
            chunk = chunk.removeprefix(b"\n")
        if b"\r" in chunk:
            self._after_cr = chunk.endswith(b"\r")
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        lines = chunk.split(b"\n")
        rest = lines.pop()
        if lines:
            if self._rest:
                lines[0] = b"".join((self._rest, lines[0]))
                self._rest = bytearray()
            if self._first:
                self._first = False
                lines[0] = lines[0].removeprefix(BOM)
        if rest:
            self._rest += rest
            # The allowance is for a field's name, so that a split cannot change the verdict.
            self._check(len(self._rest) - 16)
        return self._frames(lines)

    def flush(self) -> list[Frame]:
        """The last frame of a stream that did not end in a blank line, as many do not."""
        self._after_cr = False
        return self.feed(b"\n\n")

    def _frames(self, lines: list[bytes]) -> list[Frame]:
        self._check(max(map(len, lines), default=0))
        return [Frame(line) for line in lines if line.strip()]

    def _check(self, size: int) -> None:
        if size > self._limit:
            raise too_large(self._limit)


class Parser(LineParser):
    """An incremental parser of `text/event-stream`."""

    def __init__(self, limit: int = 1 << 24) -> None:
        super().__init__(limit)
        self.last_id = ""
        self.retry: int | None = None
        self._event = ""
        self._data: bytes | bytearray | None = None

    @property
    def held(self) -> int:
        return len(self._rest) + len(self._data or b"")

    def _frames(self, lines: list[bytes]) -> list[Frame]:
        frames = []
        for line in lines:
            if not line:
                if self._data is not None:
                    frames.append(Frame(bytes(self._data), self._event or "message", self.last_id))
                    self._data = None
                self._event = ""
            elif self._data is None and line[:6] == b"data: " and len(line) < self._limit:
                self._data = line[6:]  # nearly every line; `_field` would do the same, slower
            else:
                name, _, value = line.partition(b":")
                self._field(name, value.removeprefix(b" "))
        return frames

    def _field(self, name: bytes, value: bytes) -> None:
        if name == b"data":
            if self._data is None:
                self._data = bytearray(value)
            else:
                if type(self._data) is bytes:
                    self._data = bytearray(self._data)
                self._data += b"\n" + value
            self._check(len(self._data))
        elif name == b"event":
            self._event = value.decode(errors="replace")
        elif name == b"id" and b"\0" not in value:
            self.last_id = value.decode(errors="replace")
        elif name == b"retry" and value.isdigit() and len(value) < 19:
            self.retry = int(value)


class ErrorFieldParser(Parser):
    """Also reads an `error:` line, which llama.cpp sends, as a frame named `error`."""

    def _field(self, name: bytes, value: bytes) -> None:
        if name == b"error":
            self._event, name = "error", b"data"
        super()._field(name, value)
