"""The driver of `task` upstreams, which can re-join by `attach_url` and stop by `cancel_url`."""

from gateway import sse
from gateway.errors import Fault
from gateway.events import Complete
from gateway.protocols.base import Call
from gateway.protocols.jsontext import as_text, loads_or_text
from gateway.protocols.task import progress_of
from gateway.templates import PART, expand
from gateway.upstream.backend import Reply
from gateway.upstream.driver import Driver
from gateway.upstream.reading import Reading


class TaskDriver(Driver):
    """Its handle: the upstream's `ids`, the URL `params`, and the furthest `step` reported."""

    async def guard(self) -> None:
        self.ids = dict(self.handle.get("ids", {}))
        self._seen: set[int] = set()
        self._rejoined = False
        await super().guard()

    def accepted(self, reading: Reading) -> None:
        # A route that shows the upstream's ids has to wait for its `meta`.
        if self.handle or not self.backend.settings.shows_ids:
            super().accepted(reading)

    async def stream(self) -> Complete:
        if not self.handle:
            try:
                return await self.read(await self.start(), self._admit)
            except Fault as fault:
                if fault.code != "upstream_truncated" or not self.handle:
                    raise
        self._rejoined = True
        return await self.persist(self._attach, lambda: len(self._seen))

    async def cancel(self) -> Reply | None:
        settings = self.backend.settings
        if settings.cancel_url is None:
            return None
        url = self._url(settings.cancel_url)
        if url is None:
            raise Fault("upstream_error", "The upstream had not sent the ids for its cancel_url.")
        return await self.backend.fetch(Call(settings.cancel_method, url), self.caller)

    async def _attach(self) -> Complete:
        url = self._url(self.backend.settings.attach_url)
        if url is None:
            raise Fault("upstream_gone", "The upstream's attach_url needs ids that are not known.")
        return await self.read(await self.open(Call("GET", url)), self._admit)

    def _url(self, template: str | None) -> str | None:
        values = self.params | self.ids
        if template is None or not all(values.get(name) for name in PART.findall(template)):
            return None
        return expand(template, values)

    def _admit(self, frame: sse.Frame) -> bool:
        """Notes the upstream's ids, and drops what an attach replays."""
        if frame.event in ("result", "error"):
            return True
        body = loads_or_text(frame.data)
        if frame.event == "meta" and isinstance(body, dict) and not self._rejoined:
            self.ids |= {k: as_text(body[k])[:256] for k in ("run_id", "thread_id") if body.get(k)}
            if self._url(self.backend.settings.attach_url):
                self.handle.update(ids=self.ids, params=self.params)
        self.answered.set()
        step = progress_of(body) if frame.event == "progress" else None
        mark = hash((step.node, step.completed) if step else (frame.event, frame.data))
        if self._rejoined and mark in self._seen:
            return False
        if step and self.handle:
            # The marks are lost when another node adopts the run; the step is not.
            count, node = self.handle.get("step", (-1, ""))
            if self._rejoined and (
                step.completed < count or [count, node] == [step.completed, step.node]
            ):
                return False
            self.handle["step"] = [step.completed, step.node]
        if self.handle:
            self._seen.add(mark)
        return True
