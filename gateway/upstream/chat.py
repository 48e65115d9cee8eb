"""The driver of `chat` upstreams: conversations are kept apart, and a stop calls `cancel_url`."""

import uuid

import trio

from gateway.events import Complete
from gateway.protocols.base import Call, Input
from gateway.protocols.chat import ChatDecoder
from gateway.protocols.jsontext import as_text
from gateway.templates import expand
from gateway.upstream.backend import Reply
from gateway.upstream.scoping import ScopingDriver

_ID = "conversationId"
# For how many seconds after `complete` a backend that keeps its stream open may add to it.
_AFTERWORD = 3


class ChatDriver(ScopingDriver):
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
        super().prepare(input)

    async def stream(self) -> Complete:
        assert isinstance(self.decoder, ChatDecoder)
        with trio.CancelScope() as scope:

            def bound() -> None:
                scope.deadline = min(scope.deadline, trio.current_time() + _AFTERWORD)

            self.decoder.on_complete = bound
            return await super().stream()
        return self.decoder.finish(False, [])

    def ended_before_stop(self) -> Complete | None:
        whole = isinstance(self.decoder, ChatDecoder) and self.decoder.whole
        return self.decoder.finish(False, []) if whole else None

    async def cancel(self) -> Reply | None:
        settings = self.backend.settings
        if settings.cancel_url is None:
            return None
        call = Call(settings.cancel_method, expand(settings.cancel_url, self.params))
        return await self.backend.fetch(call, self.caller)
