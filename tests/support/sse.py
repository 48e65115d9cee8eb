"""A small SSE reader that shares no code with the gateway, so that it can judge it."""

import json
import re
import time
from collections import deque
from dataclasses import dataclass, field

import httpx

_BLOCK_END = re.compile(rb"\r?\n\r?\n")


@dataclass(frozen=True)
class Frame:
    """One dispatched event. `id` and `event` are None where the frame has no such line."""

    data: str
    id: str | None = None
    event: str | None = None
    raw: bytes = field(default=b"", compare=False, repr=False)
    received_at: float = field(default_factory=time.monotonic, compare=False, repr=False)

    @property
    def json(self):
        return json.loads(self.data)

    @property
    def type(self):
        """The payload's `type`, or "[DONE]"."""
        return self.data if self.data == "[DONE]" else self.json.get("type")


class Parser:
    """Turns bytes into frames, and counts comment lines. An unfinished frame is held back."""

    def __init__(self):
        self.comments = 0
        self._buffer = bytearray()

    def feed(self, chunk):
        searched = max(0, len(self._buffer) - 3)
        self._buffer += chunk
        frames, start = [], 0
        for end in _BLOCK_END.finditer(self._buffer, searched):
            if frame := self._frame(bytes(self._buffer[start : end.end()])):
                frames.append(frame)
            start = end.end()
        del self._buffer[:start]
        return frames

    def _frame(self, block):
        fields, data = {}, []
        for line in filter(None, block.splitlines()):
            name, _, value = line.decode().partition(":")
            if name == "data":
                data.append(value.removeprefix(" "))
            elif name:
                fields[name] = value.removeprefix(" ")
            else:
                self.comments += 1
        if not data:
            return None
        return Frame("\n".join(data), fields.get("id"), fields.get("event"), block)


def parse_sse(body):
    """The whole frames in `body`."""
    return Parser().feed(body)


def events_of(frames, *types):
    """The JSON payloads of frames, without [DONE]; only those of the given types, if any."""
    events = [frame.json for frame in frames if frame.data != "[DONE]"]
    return [event for event in events if not types or event["type"] in types]


def text_of(frames, type="text"):
    return "".join(event["content"] for event in events_of(frames, type))


class Stream:
    """An open SSE response, read frame by frame. Closing it early is a disconnect.

    with Stream(client, "GET", "/v1/runs/x/events") as stream:
        cursor = stream.until("text").id
        frames = stream.finish()
    """

    def __init__(self, client, method, url, **options):
        self.response = client.send(client.build_request(method, url, **options), stream=True)
        self.frames = []  # every frame handed out so far
        self.raw = bytearray()  # every byte of the body received so far
        self.aborted = False  # whether the body broke off instead of ending properly
        self._chunks = self.response.iter_bytes()
        self._parser = Parser()
        self._pending = deque()

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.close()

    def __iter__(self):
        return self

    def __next__(self):
        while not self._pending:
            if not self._receive():
                raise StopIteration
        self.frames.append(self._pending.popleft())
        return self.frames[-1]

    @property
    def run_id(self):
        """The run's id, from a native `meta` event."""
        return (self.frames or [self.until("meta")])[0].json["run_id"]

    def until(self, wanted):
        """Read up to and return the next frame of this type, or for which this function holds."""
        for frame in self:
            if wanted(frame) if callable(wanted) else frame.type == wanted:
                return frame
        raise AssertionError(f"no {wanted} came: {self.response} {bytes(self.raw[-2000:])}")

    def until_comments(self, count):
        """Read until `count` comment lines have come in all."""
        while self._parser.comments < count:
            assert self._receive(), f"the stream ended after {self._parser.comments} comments"

    def finish(self):
        """Read to the end and return all frames, the earlier ones too."""
        deque(self, maxlen=0)
        self.close()
        return self.frames

    def close(self):
        self.response.close()

    def _receive(self):
        try:
            chunk = next(self._chunks, None)
        except (httpx.RemoteProtocolError, httpx.ReadError):
            self.aborted, chunk = True, None
        if chunk is None:
            return False
        self.raw += chunk
        self._pending.extend(self._parser.feed(chunk))
        return True
