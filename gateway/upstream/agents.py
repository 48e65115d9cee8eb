"""The drivers of the SDKs' dialects, whose backends may keep a history under the client's ids."""

import uuid
from collections.abc import Callable
from functools import cached_property
from typing import Any

import httpx

from gateway import sse
from gateway.errors import Refusal
from gateway.events import Complete
from gateway.protocols.base import Input
from gateway.protocols.jsontext import dumps
from gateway.upstream.driver import Driver
from gateway.upstream.scoping import ScopingDriver


class AgentDriver(ScopingDriver):
    """Scopes the ids on their way out, and gives the client its own back."""

    #: The protocol's own field for the conversation, if it has one.
    id_field: str | None = None

    @cached_property
    def _originals(self) -> dict[bytes, bytes]:
        """Each id as the caller gave it, under the one that the backend got. Both are JSON."""
        return {}

    def prepare(self, input: Input) -> None:
        # Left without an id, a backend may put everyone in one default conversation.
        if self.guarded and self.id_field and input.get(self.id_field) is None:
            input = input | {self.id_field: str(uuid.uuid4())}
        super().prepare(input)

    def scoped(self, id: Any) -> str:
        scoped = super().scoped(id)
        # Bounded, since every frame is searched for each and grows by what replaces it.
        if len(self._originals) < 8 and len(original := dumps(id)) <= 1024:
            self._originals[dumps(scoped)] = original
        return scoped

    async def read(
        self, response: httpx.Response, admit: Callable[[sse.Frame], bool] | None = None
    ) -> Complete:
        reading = super().read(response, self._restore if self._originals else None)
        del response  # it need not stay for as long as its stream does
        return await reading

    def _restore(self, frame: sse.Frame) -> bool:
        for scoped, original in self._originals.items():
            frame.data = frame.data.replace(scoped, original)
        return True


class AiSdkDriver(AgentDriver):
    id_names = (*AgentDriver.id_names, "id")
    id_field = "id"


class AgUiDriver(AgentDriver):
    id_names = (*AgentDriver.id_names, "runid", "parentrunid")
    id_field = "threadId"


class ResponsesDriver(Driver):
    """The provider issues these ids, so they cannot be scoped, and it knows only one account."""

    def prepare(self, input: Input) -> None:
        if self.guarded and (name := _stored_part(input)):
            raise Refusal(
                403,
                "forbidden",
                f"`{name}` could name another user's conversation. Send the history in "
                "`input`, or set upstream_authorizes if the backend checks its owner.",
            )
        super().prepare(input)


def _stored_part(input: Input) -> str | None:
    items = input.get("input")
    if isinstance(items, list) and any(map(_is_reference, items)):
        return "item_reference"
    return next((n for n in ("conversation", "previous_response_id") if input.get(n)), None)


def _is_reference(item: Any) -> bool:
    """A reference may leave its type out, as a message may."""
    if not isinstance(item, dict):
        return False
    kind = item.get("type")
    return kind == "item_reference" or (kind is None and "id" in item and "content" not in item)
