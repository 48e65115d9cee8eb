"""The driver of `task` upstreams, which can re-join by `attach_url` and stop by `cancel_url`."""

from collections import Counter

import trio

from gateway import sse
from gateway.errors import Fault
from gateway.events import Complete, Custom, Event, Progress
from gateway.protocols.base import Call, Input
from gateway.protocols.jsontext import as_text, dumps, loads_or_text
from gateway.protocols.task import progress_of
from gateway.templates import PART, expand
from gateway.upstream.backend import Reply
from gateway.upstream.driver import Logged
from gateway.upstream.grace import with_grace
from gateway.upstream.reading import Reading
from gateway.upstream.scoping import ScopingDriver

_IDS = ("run_id", "thread_id")
# How long a stop waits for the `meta` without which `cancel_url` cannot be called.
_META_GRACE = 2


class TaskDriver(ScopingDriver):
    """Its handle: the upstream's `ids` and the URL `params`."""

    # A task's `thread_id` is the backend's own, which it tells in `meta`.
    id_names = tuple(name for name in ScopingDriver.id_names if name != "threadid")

    @property
    def outlives_store(self) -> bool:
        """Only the task route shows its client the upstream's own ids."""
        return self.backend.settings.shows_ids and self.relay is not None

    async def guard(self) -> None:
        self.ids = dict(self.handle.get("ids", {}))
        #: How often each frame has been admitted, and how often the present attach may replay it.
        self._seen: Counter[int] = Counter()
        self._replayable: Counter[int] = Counter()
        self._furthest = -1
        self._rejoined = False
        self._until_named = trio.CancelScope()
        await super().guard()

    async def recall(self, logged: Logged) -> None:
        def note(events: list[Event]) -> None:
            for event in events:
                if isinstance(event, Progress | Custom):
                    self._note(event, _mark(event))

        await logged(note)

    def prepare(self, input: Input) -> None:
        super().prepare(input)
        if self.guarded:
            # An id in the input could aim an attach or a cancel at another owner's run.
            for name in set(_IDS).difference(PART.findall(self.backend.settings.url)):
                self.params.pop(name, None)

    def accepted(self, reading: Reading) -> None:
        # A route that shows the upstream's ids has to wait for its `meta`.
        if self.handle or not self.backend.settings.shows_ids:
            super().accepted(reading)

    async def stream(self) -> Complete:
        if not self.handle:
            try:
                return await self._submit()
            except Fault as fault:
                if fault.code != "upstream_truncated" or not self.handle:
                    raise
        self._rejoined = True
        try:
            return await self.persist(self._attach, self._seen.total)
        except Fault:
            # An adoption that the upstream never let in is no reason to stop its work.
            self.working &= self.answered.is_set()
            raise

    async def cancel(self) -> Reply | None:
        settings = self.backend.settings
        if settings.cancel_url is None or self.decoder.ended:
            return None
        url = self._url(settings.cancel_url)
        if url is None:
            raise Fault("upstream_error", "The upstream had not sent the ids for its cancel_url.")
        return await self.backend.fetch(Call(settings.cancel_method, url), self.caller)

    @property
    def _can_stop(self) -> bool:
        template = self.backend.settings.cancel_url
        return template is None or self._url(template) is not None

    async def _submit(self) -> Complete:
        async def submit() -> Complete:
            return await self.read(await self.start(), self._admit)

        if self._can_stop:
            return await submit()
        # Hanging up before the upstream has named its run would leave that run unstoppable.
        return await with_grace(self._until_named, _META_GRACE, submit)

    async def _attach(self) -> Complete:
        url = self._url(self.backend.settings.attach_url)
        if url is None:
            raise Fault("upstream_gone", "The upstream's attach_url needs ids that are not known.")
        try:
            response = await self.open(Call("GET", url))
        finally:
            if self.answered.is_set():
                self.refusal = None  # a submit that joins between two tries is not refused
        self._replayable = self._seen.copy()
        return await self.read(response, self._admit)

    def _url(self, template: str | None) -> str | None:
        values = self.params | self.ids
        if template is None or any(values.get(n) in (None, "") for n in PART.findall(template)):
            return None
        return expand(template, values)

    def _admit(self, frame: sse.Frame) -> bool:
        """Notes the upstream's ids, and drops what an attach replays."""
        if frame.event in ("result", "error"):
            return True
        if frame.event == "meta" and not self._rejoined:
            self._note_ids(loads_or_text(frame.data))
        self.answered.set()
        if not self.handle:
            return True
        body = loads_or_text(frame.data)
        step = progress_of(body) if frame.event == "progress" else None
        event = step or Custom(frame.event, body)
        mark = _mark(event)
        if step and self._rejoined and (step.completed < self._furthest or mark in self._seen):
            return False
        if self._replayable[mark]:
            self._replayable[mark] -= 1
            return False
        self._note(event, mark)
        return True

    def _note(self, event: Progress | Custom, mark: int) -> None:
        self._seen[mark] += 1
        if isinstance(event, Progress):
            self._furthest = max(self._furthest, event.completed)

    def _note_ids(self, meta: object) -> None:
        if isinstance(meta, dict):
            self.ids |= {name: as_text(meta[name])[:256] for name in _IDS if meta.get(name)}
        if self._url(self.backend.settings.attach_url):
            self.handle.update(ids=self.ids, params=self.params)
        if self._can_stop:
            self._until_named.shield = False


def _mark(event: Progress | Custom) -> int:
    """The same for a frame and for the event that the log has of it."""
    if isinstance(event, Progress):
        return hash((event.node, event.completed))
    return hash((event.name, dumps(event.data)))
