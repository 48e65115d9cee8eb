"""Finds the new messages in a node's update.

Servers stream a returned message only if it is a LangChain object, and not if it is a dict or a
tuple. But an update may also repeat the history, so what the run began with has to be known.
"""

from collections.abc import Iterator
from typing import Any

import msgspec

from gateway.protocols.answers import obj
from gateway.protocols.jsontext import loads, parse
from gateway.protocols.langgraph import written
from gateway.protocols.langgraph.messages import Message

_SPOKEN = ("ai", "tool")


class _Named(msgspec.Struct, gc=False):
    id: str | None = None


class _State(msgspec.Struct):
    messages: list[_Named] = []


_STATE = msgspec.json.Decoder(_State)


class UpdateReader:
    def __init__(self) -> None:
        self._old: set[str] = set()
        # How many messages the graph, and each subgraph, began with.
        self._counts: dict[str, int] = {}

    def state(self, namespace: str, data: bytes) -> None:
        """Only a graph's first state is read, and of that only the ids."""
        if namespace in self._counts:
            return
        try:
            ids = [each.id for each in parse(data, _STATE).messages]
        except msgspec.ValidationError:
            ids = [written.read(each).id for each in written.entries(loads(data))]
        self._counts[namespace] = len(ids)
        self._old.update(filter(None, ids))

    def news(self, namespace: str, update: dict[str, Any]) -> Iterator[Message]:
        """The answers and tool results of an update that are not from before the run."""
        # A run that is resumed repeats the updates of nodes that had finished beside the pause.
        cached = obj(update.get("__metadata__")).get("cached")
        for writes in update.values():
            for write in writes if isinstance(writes, list) else [writes]:
                entries = written.entries(write)
                if cached:
                    self._old.update(str(entry["id"]) for entry in entries if entry.get("id"))
                    continue
                for entry in entries[self._repeated(namespace, entries) :]:
                    if written.type_of(entry) in _SPOKEN and str(entry.get("id")) not in self._old:
                        yield written.read(entry)

    def _repeated(self, namespace: str, entries: list[dict[str, Any]]) -> int:
        """How many entries are history by their place. Ids may be missing, or made anew."""
        types = [written.type_of(entry) for entry in entries]
        if "human" not in types:
            return 0
        count, named = self._counts.get(namespace), entries[0].get("id")
        if named and count is not None and types[0] in _SPOKEN:
            return 0
        asked = len(types) - types[::-1].index("human")
        return max(asked, count) if count and not named and count <= len(entries) else asked
