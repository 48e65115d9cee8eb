"""Dialect `sse`: any event stream, each frame kept as a `custom` event."""

from gateway import sse
from gateway.errors import truncated
from gateway.events import Complete, Custom, Event
from gateway.protocols.base import Call, Decoder, Dialect, Input
from gateway.protocols.jsontext import as_text, loads_or_text
from gateway.protocols.messages import write_message


def query_or_body(url: str, method: str | None, input: Input) -> Call:
    """The input as the query of a GET, or as the JSON body of any other method."""
    if method not in (None, "GET"):
        return Call(method, url, json=input)
    query = [
        (name, as_text(item))
        for name, value in input.items()
        for item in (value if isinstance(value, list) else [value])
        if item is not None
    ]
    return Call("GET", url, query=query)


class PlainDecoder(Decoder):
    self_delimiting = False

    def feed(self, frame: sse.Frame, out: list[Event]) -> None:
        # Only objects and arrays are parsed: a text token such as "1.10" must stay as it came.
        structured = frame.data.lstrip()[:1] in (b"{", b"[")
        data = loads_or_text(frame.data) if structured else frame.data.decode(errors="replace")
        out.append(Custom(frame.event, data))

    def finish(self, terminated: bool, out: list[Event]) -> Complete:
        if not terminated:
            raise truncated()
        return Complete("completed")


DIALECT = Dialect("sse", query_or_body, PlainDecoder, sse.Parser, write=write_message)
