"""The driver of `chat` upstreams: conversations are kept apart, and a stop calls `cancel_url`."""

import hashlib
import uuid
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
        source = self.source
        given = input.get(_ID) or dict(source.query).get(_ID) or source.params.get(_ID)
        # Left without an id, a backend may put everyone in one default conversation.
        if self.guarded or f"{{{_ID}}}" in (self.backend.settings.cancel_url or ""):
            input = input | {_ID: given or str(uuid.uuid4())}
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
        digest = hashlib.sha256(dumps([self.caller.owner, as_text(value)])).digest()
        # A UUID fits a backend's column whether that is text or a UUID.
        return str(uuid.UUID(bytes=digest[:16], version=4))
