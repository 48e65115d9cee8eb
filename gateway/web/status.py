"""A run and its state so far as a response, in pieces if it is large."""

from collections.abc import AsyncIterator

import msgspec
import trio
from quart import Response
from quart_trio.wrappers import TrioResponse

from gateway.events import Event, Fold, Text, Thinking
from gateway.protocols.jsontext import dumps
from gateway.store.log import Log
from gateway.turns import LARGE
from gateway.web import shapes


async def status_response(log: Log, status: int, headers: dict[str, str]) -> Response:
    # Both as of one moment: a run that ends meanwhile must not show a part as the whole.
    summary = shapes.summary(log.info)
    if log.events.state == "open":
        summary.status, summary.reason, summary.ended_at = "running", None, None
    document = _Document()
    await log.read(document.add)
    pieces = document.pieces(summary)
    size = sum(map(len, pieces))
    body = _in_turns(pieces) if size > LARGE else b"".join(pieces)
    headers = {**headers, "Content-Length": str(size)}
    return TrioResponse(body, status, headers, content_type="application/json")


class _Document:
    """Text is encoded as it is read. Joining and encoding a whole run's would stop every stream."""

    def __init__(self) -> None:
        self._fold = Fold()
        self._strings: dict[str, list[bytes]] = {"text": [], "thinking": []}

    def add(self, events: list[Event]) -> None:
        for name, kind in (("text", Text), ("thinking", Thinking)):
            if text := "".join([event.content for event in events if isinstance(event, kind)]):
                self._strings[name].append(dumps(text)[1:-1])
        self._fold.add(event for event in events if not isinstance(event, (Text, Thinking)))

    def pieces(self, summary: shapes.RunSummary) -> list[bytes]:
        fields = msgspec.structs.asdict(shapes.detail(summary, self._fold.state()))
        others = {name: value for name, value in fields.items() if name not in self._strings}
        pieces = [dumps(others)[:-1]]
        for name, string in self._strings.items():
            pieces += [b',"%b":"' % name.encode(), *string, b'"']
        return [*pieces, b"}"]


async def _in_turns(pieces: list[bytes]) -> AsyncIterator[bytes]:
    for piece in pieces:
        yield piece
        await trio.lowlevel.checkpoint()
