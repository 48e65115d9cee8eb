"""What a wire protocol provides: a dialect reads upstreams, a format writes to readers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from gateway import sse
from gateway.errors import Fault, truncated
from gateway.events import Complete, Error, Event
from gateway.protocols.jsontext import as_text, loads_or_text
from gateway.protocols.messages import Conversation

Input = dict[str, Any]


class Call(Struct):
    """An HTTP request to an upstream. The configured headers go on top of `headers`."""

    method: str
    url: str
    json: Any = None
    query: list[tuple[str, str]] = []
    headers: dict[str, str] = {}


class Decoder(ABC):
    """Turns the frames of one upstream answer into events.

    Methods add to `out`, so that what came before a fault in the same frame is kept. They raise
    Fault for an error that the upstream reports and ValueError for a frame that makes no sense.
    They never emit `meta` or `complete`: those are the run's.
    """

    #: The end marker has come, so nothing more is read.
    ended = False
    #: Whether a last frame that lacks its line end shows by its own syntax that it is whole.
    self_delimiting = True

    @abstractmethod
    def feed(self, frame: sse.Frame, out: list[Event]) -> None: ...

    def document(self, body: bytes, out: list[Event]) -> None:
        """Reads an answer that came as one JSON document and not as a stream."""
        raise upstream_error(loads_or_text(body), "The upstream sent JSON and not a stream")

    def finish(self, terminated: bool, out: list[Event]) -> Complete:
        """Says how the stream ended. `terminated`: its HTTP body came to a proper end."""
        if not self.ended:
            raise truncated()
        return Complete("completed")


class Encoder(ABC):
    """Turns a run's events, from `meta` to `complete`, into another protocol's frames.

    It must be deterministic (no clock, no randomness), because a frame's id is its number and
    has to mean the same on every node.
    """

    @abstractmethod
    def encode(self, event: Event, out: list[bytes]) -> None:
        """Adds whole frames, as `sse.encode` makes them."""


class Relay(ABC):
    """Passes an upstream's own frames to a client that speaks the same protocol."""

    @abstractmethod
    def frame(self, frame: sse.Frame, out: list[bytes]) -> None:
        """Adds the frame if the client is to see it. Called just before the decoder gets it."""

    def document(self, body: bytes, out: list[bytes]) -> None:  # noqa: B027
        """Adds what stands for an answer that came as one JSON document."""

    @abstractmethod
    def end(self, error: Error | None, complete: Complete, out: list[bytes]) -> None:
        """Adds whatever the client still needs in order to know how the run ended."""


@dataclass(frozen=True)
class Dialect:
    name: str
    #: Makes the start request from the upstream's `url` and `method` and the caller's input.
    call: Callable[[str, str | None, Input], Call]
    decoder: Callable[[], Decoder]
    parser: Callable[[int], sse.LineParser] = sse.ErrorFieldParser
    #: Replaces `call` for a route that speaks this dialect, where `call` would change the input.
    relayed_call: Callable[[str, str | None, Input], Call] | None = None
    #: Makes the input from the common message form.
    write: Callable[[Conversation], Input] | None = None


@dataclass(frozen=True)
class Format:
    name: str
    #: None: the native frames serve as they are.
    encoder: Callable[[], Encoder] | None = None
    #: Used in place of the encoder when a route's upstream speaks this protocol itself.
    relay: Callable[[], Relay] | None = None
    #: Follows the last frame, with no id.
    trailer: bytes = b""
    headers: Mapping[str, str] = field(default_factory=dict)
    #: Reads a route's request into the common message form.
    read: Callable[[Input], Conversation] | None = None


def post_json(url: str, method: str | None, input: Input) -> Call:
    return Call(method or "POST", url, json=input)


def endpoint(url: str, path: str) -> str:
    """`path` under a base URL, unless the URL holds it already. A query is kept."""
    base, mark, query = url.partition("?")
    return base.rstrip("/").removesuffix(path) + path + mark + query


def error_message(payload: Any) -> str:
    """The words for people in an upstream's error, whichever of the usual shapes it has."""
    while isinstance(payload, dict | list):
        if isinstance(payload, list):
            inner = payload[0] if payload else None
        else:
            keys = ("message", "content", "error", "detail", "msg")
            inner = next((payload[key] for key in keys if payload.get(key)), None)
        if inner is None:
            break
        payload = inner
    return as_text(payload).strip()[:1000]


def upstream_error(payload: Any, lead: str = "The upstream reported an error") -> Fault:
    words = error_message(payload)
    detail = payload if isinstance(payload, dict | list) else None
    return Fault("upstream_error", f"{lead}: {words}" if words else f"{lead}.", detail)
