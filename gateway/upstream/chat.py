"""The driver of `chat` upstreams: conversations are kept apart, and a stop calls `cancel_url`."""

import hashlib
import uuid
from contextlib import suppress
from typing import Any

from gateway.protocols.base import Call, Input
from gateway.protocols.jsontext import as_text, dumps
from gateway.templates import expand
from gateway.upstream.backend import Reply
from gateway.upstream.driver import Driver

_ID = "conversationId"


class ChatDriver(Driver):
    @property
    def thread_id(self) -> str | None:
        return as_text(self.source.input.get(_ID))[:256] or None

    def prepare(self, input: Input) -> None:
        source, settings = self.source, self.backend.settings
        places = input, dict(source.query), source.params
        given = next((place[_ID] for place in places if as_text(place.get(_ID))), None)
        # Left without an id, a backend may put everyone in one default conversation.
        if self.guarded or (given is None and f"{{{_ID}}}" in (settings.cancel_url or "")):
            given = str(uuid.uuid4()) if given is None else given
            input = input | {_ID: given}
        if given is not None:
            source.params = source.params | {_ID: given}
        if self.guarded:
            input = {name: self._scoped(name, value) for name, value in input.items()}
            source.query = [(name, self._scoped(name, value)) for name, value in source.query]
            source.params = {name: self._scoped(name, v) for name, v in source.params.items()}
        super().prepare(input)

    async def cancel(self) -> Reply | None:
        settings = self.backend.settings
        if settings.cancel_url is None:
            return None
        call = Call(settings.cancel_method, expand(settings.cancel_url, self.params))
        return await self.backend.fetch(call, self.caller)

    def _scoped(self, name: str, value: Any) -> Any:
        # Some frameworks bind `conversation_id` or `CONVERSATIONID` to the same parameter.
        if "".join(filter(str.isalpha, name.lower())) != _ID.lower():
            return value
        return scope(self.caller.owner, as_text(value))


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
