"""The relay of the protocols in which every frame is JSON and one kind of frame is an error."""

from abc import abstractmethod

from gateway import sse
from gateway.events import Complete, Error
from gateway.protocols.answers import Json, obj
from gateway.protocols.base import Relay
from gateway.protocols.jsontext import loads_or_text

_BRACE, _LF = b"{\n"


class JsonRelay(Relay):
    def __init__(self) -> None:
        self._last = b""

    @abstractmethod
    def tells(self, last: Json) -> bool:
        """Whether the upstream's last frame tells the client that the run did not complete."""

    @abstractmethod
    def ending(self, error: Error | None, complete: Complete) -> bytes:
        """The frame that does so."""

    def frame(self, frame: sse.Frame, out: list[bytes]) -> None:
        data = frame.data
        if frame.event == "message" and data and data[0] == _BRACE and _LF not in data:
            self._last = data  # nearly every frame; what follows would do the same, slower
            out.append(b"data: %b\n\n" % data)
            return
        if data.lstrip()[:1] != b"{":
            return  # `[DONE]` or a keep-alive
        if frame.event == "error" and not self.tells(obj(loads_or_text(data))):
            return  # the client would take it for content; `end` says it in the proper form
        self._last = data
        out.append(sse.encode(data, frame.event))

    def end(self, error: Error | None, complete: Complete, out: list[bytes]) -> None:
        if complete.status not in ("failed", "cancelled"):
            return
        # If the gateway failed the run, at a size limit say, the last frame may not be stored.
        theirs = complete.status == "cancelled" or complete.reason == "upstream_error"
        if not (theirs and self.tells(obj(loads_or_text(self._last)))):
            out.append(self.ending(error, complete))
