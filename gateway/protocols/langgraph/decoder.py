"""A LangGraph run's stream as events."""

from collections.abc import Collection
from typing import Any

import msgspec

from gateway import events as ev
from gateway import sse
from gateway.errors import truncated
from gateway.protocols.base import Decoder, upstream_error
from gateway.protocols.jsontext import as_text, loads, loads_or_text, parse
from gateway.protocols.langgraph.messages import Message, MessageReader
from gateway.protocols.langgraph.seam import Gap
from gateway.protocols.langgraph.updates import UpdateReader

INTERRUPT = "__interrupt__"
#: The statuses of a run that has not ended.
LIVE = ("pending", "running")


class _Unread(msgspec.Struct, gc=False):
    """A token's metadata is most of its frame, and is skipped over."""


_PIECE = msgspec.json.Decoder(tuple[Message, _Unread | None])
_MESSAGES = msgspec.json.Decoder(list[Message])


def opens_run(frame: sse.Frame) -> bool:
    """Whether nothing of the run came before this frame."""
    body = loads_or_text(frame.data) if frame.event == "metadata" else None
    return isinstance(body, dict) and body.get("attempt", 1) == 1


class LangGraphDecoder(Decoder):
    """States are not events, since each repeats the one before: the last becomes the result."""

    def __init__(
        self, nodes: Collection[str] = (), keep_updates: bool = True, rewinds: bool = False
    ) -> None:
        """`rewinds` says that the reader takes back what it showed if the run starts over."""
        #: The upstream's word for how the run ended.
        self.status = ""
        #: The graph waits for a person.
        self.paused = False
        #: The last connection's body came to a proper end, which by itself proves nothing.
        self.closed = False
        #: The last state is wanted as the result.
        self.gives_result = True
        self._nodes = frozenset(nodes)
        self._keep_updates = keep_updates
        self._rewinds = rewinds
        self._done: set[str] = set()
        self._interrupts: set[str] = set()
        self._messages = MessageReader()
        self._updates = UpdateReader()
        self._tuples = self._begun = False
        self._state: bytes | None = None

    def feed(self, frame: sse.Frame, out: list[ev.Event]) -> None:
        mode, _, namespace = frame.event.partition("|")
        if mode.startswith("messages"):
            self._read_messages(mode, frame, out)
        elif mode == "values":
            self._updates.state(namespace, frame.data)
            if not namespace:
                self._read_state(frame.data, out)
        elif mode == "updates":
            self._read_update(frame, namespace, out)
        elif frame.event == "metadata":
            self._read_metadata(loads(frame.data), out)
        elif frame.event == "error":
            self.status = "error"
            raise upstream_error(loads_or_text(frame.data), "The graph failed")
        elif frame.event == "end":
            body = loads_or_text(frame.data)
            self.status = as_text(body.get("status")) if isinstance(body, dict) else ""
            self.ended = True
        elif frame.data.strip():
            # What a node writes means the same whichever subgraph the node is in.
            out.append(ev.Custom(mode if mode == "custom" else frame.event, loads(frame.data)))

    def finish(self, terminated: bool, out: list[ev.Event]) -> ev.Complete:
        self.closed = terminated
        if self.status in ("", *LIVE):
            raise truncated()
        self._messages.flush(out)
        if self.status not in ("success", "interrupted"):
            raise upstream_error(self.status, "The graph's run ended with the status")
        if self.paused:
            return ev.Complete("interrupted")
        if self.status == "interrupted":
            return ev.Complete("cancelled", "upstream")
        if self._state is not None:
            out.append(ev.Result(loads(self._state)))
        return ev.Complete("completed")

    def _read_messages(self, mode: str, frame: sse.Frame, out: list[ev.Event]) -> None:
        try:
            if mode == "messages":
                self._tuples = True
                self._messages.piece(parse(frame.data, _PIECE)[0], out)
            elif mode != "messages/metadata" and not self._tuples:
                read = self._messages.partial if "partial" in mode else self._messages.whole
                for message in parse(frame.data, _MESSAGES):
                    read(message, out)
        except msgspec.ValidationError:
            out.append(ev.Custom(frame.event, loads(frame.data)))

    def _read_state(self, data: bytes, out: list[ev.Event]) -> None:
        # A state is parsed only if it must be, since there can be many and each can be large.
        if b'"__interrupt__"' in data:
            self._read_interrupts(loads(data), out)
        if self.gives_result:
            self._state = data

    def _read_update(self, frame: sse.Frame, namespace: str, out: list[ev.Event]) -> None:
        update = loads(frame.data)
        if isinstance(update, dict):
            for message in self._updates.news(namespace, update):
                self._messages.returned(message, out)
        if self._keep_updates:
            out.append(ev.Custom(frame.event, update))
        if frame.event == "updates" and isinstance(update, dict):
            self._read_interrupts(update, out)
            for node in update:
                if node in self._nodes:
                    self._done.add(node)
                    out.append(ev.Progress(node, len(self._done), len(self._nodes)))

    def _read_interrupts(self, body: Any, out: list[ev.Event]) -> None:
        if not isinstance(body, dict) or INTERRUPT not in body:
            return
        self.paused = True
        self._messages.flush(out)
        found = body[INTERRUPT] or []
        for interrupt in found if isinstance(found, list) else [found]:
            # `updates` and `values` both tell of it.
            if (text := as_text(interrupt)) not in self._interrupts:
                self._interrupts.add(text)
                out.append(ev.Custom("interrupt", interrupt))

    def _read_metadata(self, body: Any, out: list[ev.Event]) -> None:
        if not self._begun:
            self._begun = True
        elif self._messages.unfinished and not self._rewinds:
            raise Gap("started the graph's step over in the middle of a message")
        else:
            out.append(ev.Custom("metadata", body))
