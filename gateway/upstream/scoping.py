"""Keeps owners' conversations apart on a backend that knows them only by an id."""

import hashlib
import uuid
from contextlib import suppress
from typing import Any

from gateway.protocols.base import Input
from gateway.protocols.jsontext import as_text, dumps
from gateway.upstream.driver import Driver


class ScopingDriver(Driver):
    """Gives the backend the owner's own id for a conversation, in the body, query and URL."""

    #: The fields that name a conversation, as their letters in lower case: some frameworks bind
    #: `conversation_id` or `CONVERSATIONID` to the same parameter.
    id_names: tuple[str, ...] = ("conversationid", "chatid", "threadid", "sessionid")

    def prepare(self, input: Input) -> None:
        if self.guarded:
            source = self.source
            input = {name: self._field(name, value) for name, value in input.items()}
            source.query = [(name, self._field(name, value)) for name, value in source.query]
            source.params = {name: self._field(name, v) for name, v in source.params.items()}
        super().prepare(input)

    def scoped(self, id: Any) -> str:
        return scope(self.caller.owner, as_text(id))

    def _field(self, name: str, value: Any) -> Any:
        named = "".join(filter(str.isalpha, name.lower())) in self.id_names
        return self.scoped(value) if named and value is not None else value


def scope(owner: str, conversation: str) -> str:
    """The owner's own id for a conversation: a UUID, which fits a column of either type.

    Its second half ties the first to the owner. So an id that the backend told the client, and
    that the client sends back, is recognised and stays as it is, for this owner alone.
    """
    with suppress(ValueError):
        if _tied(owner, uuid.UUID(conversation).bytes[:8]) == conversation:
            return conversation
    return _tied(owner, _hash(owner, conversation))


def _tied(owner: str, half: bytes) -> str:
    head = uuid.UUID(bytes=half * 2, version=4).bytes[:8]
    return str(uuid.UUID(bytes=head + _hash(owner, "tie", head.hex()), version=4))


def _hash(*parts: str) -> bytes:
    return hashlib.sha256(dumps(parts)).digest()[:8]
