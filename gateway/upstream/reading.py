"""One response body on its way from bytes to events. No I/O."""

from collections.abc import Callable

from gateway import sse
from gateway.errors import Fault, truncated
from gateway.events import Complete, Event
from gateway.protocols.base import Decoder, Relay
from gateway.protocols.jsontext import MOST_VALUES, more_values_than
from gateway.upstream.secrets import scrub

#: Takes the events of some frames, and the frames that a relay passes on.
Emit = Callable[[list[Event], list[bytes]], None]

_NONSENSE = (ValueError, RecursionError)
# How the fields and comments of an event stream begin, and no JSON document does.
_SSE_STARTS = b"deir:"


class Room:
    """For the unfinished events of one upstream, whose connections can be thousands."""

    def __init__(self, size: int) -> None:
        self.free = size


class Reading:
    """A driver that re-joins makes a new one for each connection, around the same decoder."""

    __slots__ = (
        "_admit",
        "_decoder",
        "_document",
        "_emit",
        "_held",
        "_limit",
        "_most_values",
        "_parser",
        "_relay",
        "_room",
        "_secrets",
        "frames",
    )

    def __init__(
        self,
        parser: sse.LineParser,
        decoder: Decoder,
        emit: Emit,
        *,
        relay: Relay | None = None,
        secrets: tuple[bytes, ...] = (),
        admit: Callable[[sse.Frame], bool] | None = None,
        json: bool = False,
        limit: int = 1 << 24,
        most_values: int = MOST_VALUES,
        room: Room | None = None,
    ) -> None:
        """`admit` may drop frames that were seen before. `json`: the body is labelled as JSON."""
        self._parser = parser
        self._decoder = decoder
        self._emit = emit
        self._relay = relay
        self._secrets = secrets
        self._admit = admit
        self._limit = limit
        self._most_values = most_values
        self._room = room
        self._held = 0
        self._document = bytearray() if json and isinstance(parser, sse.Parser) else None
        #: How many frames have been admitted.
        self.frames = 0

    @property
    def is_document(self) -> bool:
        return self._document is not None

    def feed(self, chunk: bytes) -> bool:
        """True once the end marker has come. Raises Fault."""
        if self._document is not None and self._collect(self._document, chunk):
            self._hold(len(self._document))
            return False
        if frames := self._parser.feed(chunk):
            if self._held:
                self.release()
            try:
                self._decode(frames)
            except _NONSENSE as error:
                raise _nonsense(error) from error
        else:
            self._hold(self._parser.held)
        return self._decoder.ended

    def release(self) -> None:
        """Gives its part of the room back."""
        self._hold(0)

    def finish(self, terminated: bool) -> Complete:
        """Says how the body ended. `terminated`: it came to its proper end. Raises Fault."""
        if self._document is not None and terminated:
            self._read_document(scrub(bytes(self._document), self._secrets))
        elif terminated and not self._decoder.ended:
            terminated = self._read_tail()
        events: list[Event] = []
        try:
            return self._decoder.finish(terminated, events)
        finally:
            if events:
                self._emit(events, [])

    def _hold(self, size: int) -> None:
        if room := self._room:
            room.free -= size - self._held
            self._held = size
            if room.free < 0 < size:
                self.release()
                message = "The upstream's unfinished events together fill limits.total_bytes."
                raise Fault("too_large", message)

    def _decode(self, frames: list[sse.Frame]) -> None:
        decoder, before = self._decoder, self.frames
        events: list[Event] = []
        relayed: list[bytes] = []
        kept = 0
        try:
            for frame in frames:
                if len(frame.data) > self._most_values:
                    check_values(frame.data, self._most_values)
                if self._admit and not self._admit(frame):
                    continue
                self.frames += 1
                if self._secrets:
                    frame.data = scrub(frame.data, self._secrets)
                if self._relay:
                    kept = len(relayed)
                    self._relay.frame(frame, relayed)
                decoder.feed(frame, events)
                if decoder.ended:
                    break
        except _NONSENSE:
            del relayed[kept:]
            raise
        finally:
            if self.frames > before:
                self._emit(events, relayed)

    def _collect(self, document: bytearray, chunk: bytes) -> bool:
        """False if the body turns out to be an event stream under the wrong label."""
        if not document:
            chunk = chunk.lstrip()
            if chunk and chunk[0] in _SSE_STARTS:
                self._document = None
                return False
        document += chunk
        if len(document) > self._limit:
            raise sse.too_large(self._limit)
        return True

    def _read_document(self, body: bytes) -> None:
        events: list[Event] = []
        relayed: list[bytes] = []
        body = body.removeprefix(sse.BOM)
        check_values(body, self._most_values)
        try:
            if self._relay:
                self._relay.document(body, relayed)
            self._decoder.document(body, events)
        except _NONSENSE as error:
            raise _nonsense(error) from error
        self._emit(events, relayed)

    def _read_tail(self) -> bool:
        if self._parser.mid_line and not self._decoder.self_delimiting:
            return False
        try:
            self._decode(self._parser.flush())
        except _NONSENSE as error:
            raise truncated("closed its stream in the middle of an event") from error
        return True


def check_values(data: bytes, most: int) -> None:
    if more_values_than(data, most):
        message = f"The upstream sent JSON with more than {most} values (limits.json_values)."
        raise Fault("too_large", message)


def _nonsense(error: Exception) -> Fault:
    cause = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)[:200]
    return Fault("upstream_error", f"The upstream sent an event that its dialect forbids: {cause}")
