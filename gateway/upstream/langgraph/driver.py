"""The driver of `langgraph` upstreams: it guards the thread, waits its turn and starts the run."""

import contextlib
import re
import uuid
from typing import Any

import httpx
import trio

from gateway import sse
from gateway.errors import Fault, Refusal
from gateway.events import Complete
from gateway.protocols.answers import obj
from gateway.protocols.base import Input
from gateway.protocols.jsontext import as_text, dumps, loads_or_text
from gateway.protocols.langgraph import history, requests
from gateway.protocols.langgraph.decoder import LangGraphDecoder
from gateway.protocols.messages import typed
from gateway.templates import PART
from gateway.upstream.backend import Reply
from gateway.upstream.grace import with_grace
from gateway.upstream.langgraph.follower import Follower
from gateway.upstream.reading import Reading

_RUN_IN_LOCATION = re.compile(r"/runs/([\w-]{1,256})(?:/stream)?(?:\?|$)")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
# How long a stop waits for the answer to a start, which has the id of the run to be stopped.
_GRACE = 3.0


class LangGraphDriver(Follower):
    """Its handle: the upstream's `thread_id` and `run_id`, the URL `params`, and `options`."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._run: Input = {}
        self._name: str | None = None
        self._options: dict[str, bool] = self.handle.get("options", {})
        self._new_thread = self._thread_ready = False
        self._response: httpx.Response | None = None
        if self.handle:
            self.ids = {key: self.handle[key] for key in ("thread_id", "run_id")}
        else:
            self._read_request()
        keep_updates = bool(self.relay or self._options.get("updates"))
        self.decoder = LangGraphDecoder(self.backend.settings.nodes, keep_updates, bool(self.relay))
        self.decoder.gives_result = self._options.get("result", True)

    @property
    def thread_id(self) -> str:
        return self._name or self.thread.id

    async def guard(self) -> None:
        if self.handle:
            return
        thread, settings = self.thread, self.backend.settings
        thread.server.check_body(self.source.input, thread.id)  # the defaults are trusted
        thread.server.check_run(self._run)
        self.source.input = {}
        if not self.relay:
            self._run = requests.for_events(self._run)
        self._run = requests.joinable(self._run, settings.stream_modes, settings.defaults)
        if self.guarded and not self._new_thread:
            # A failing upstream is for the run to report, which therefore asks again.
            with contextlib.suppress(Fault):
                await thread.ensure(self._run)
                self._thread_ready = True

    async def stream(self) -> Complete:
        try:
            if not self.handle:
                await self._begin()
            complete = await self.follow(self._response)
        except Fault:
            if not self.working:
                await self._tidy()
            raise
        finally:
            if self._response:  # a stop may have come before it was read
                await self._response.aclose()
        await self._tidy()
        return complete

    async def cancel(self) -> Reply | None:
        if "run_id" not in self.ids:
            raise Fault("upstream_error", "The upstream had not said which run it started.")
        reply = await self.thread.cancel(self.ids["run_id"])
        await self._tidy()
        return None if reply.status == 404 else reply  # some say so of a run that has ended

    def accepted(self, reading: Reading) -> None:
        if self.handle:
            self.answered.set()

    def first_frame(self, frame: sse.Frame) -> None:
        super().first_frame(frame)
        match frame.event, loads_or_text(frame.data):
            case "metadata", {"run_id": str(run_id)} if not self.handle:
                self._identify(run_id)
        self.answered.set()

    def _read_request(self) -> None:
        self._run = self.backend.with_defaults(self.source.input)
        values = self._run | self.source.params
        names = PART.findall(self.backend.settings.url)
        self.params = {name: values[name] for name in names if name in values}
        thread_id = self._run.pop("thread_id", None)
        if name := as_text(self._run.pop("conversation", None)):
            self._name, thread_id = name[:256], self._thread_named(name)
        self._new_thread = thread_id is None
        self.ids["thread_id"] = str(uuid.uuid4()) if self._new_thread else thread_id
        modes = requests.modes_of(self._run)
        self._options = {
            "updates": "updates" in modes,
            "result": bool(self.relay or self.backend.settings.nodes or "values" in modes),
            "temporary": self._new_thread and self._run.pop("on_completion", None) == "delete",
        }

    def _thread_named(self, name: str) -> str:
        """Two users may both call a conversation "1", and `langgraph dev` takes only UUIDs."""
        if self.backend.settings.upstream_authorizes or _UUID.fullmatch(name):
            return name
        return str(uuid.uuid5(uuid.NAMESPACE_OID, as_text([self.caller.owner, name])))

    async def _begin(self) -> None:
        """Starts the run. What keeps it from starting is also the `refusal` for a route."""
        try:
            await self._start_in_turn()
        except Refusal as refusal:
            self._refuse(refusal.status, {"error": refusal.code, "message": refusal.message})
            raise Fault(refusal.code, refusal.message) from refusal
        except Fault as fault:
            if fault.code == "upstream_status" and not self.refusal:
                self._refuse(fault.detail["status"], fault.detail["body"])
            raise

    def _refuse(self, status: int, body: Any) -> None:
        headers = httpx.Headers({"content-type": "application/json"})
        self.refusal = Reply(status, headers, dumps(body))

    async def _start_in_turn(self) -> None:
        thread, run, self._run = self.thread, self._run, {}
        held = typed(run.pop("history", []), list[history.Entry])
        if self._new_thread:
            await thread.create(run.get("metadata"))
            return await self._send_start(run, held)
        if not self._thread_ready:
            await thread.ensure(run)
        async with thread.turn(self.lock, requests.strategy_of(run), idle=bool(held)):
            await self._send_start(run, held)

    async def _send_start(self, run: Input, held: list[history.Entry]) -> None:
        if held:
            messages = history.changes(held, await self.thread.saved_values())
            run = run | {"input": obj(run.get("input")) | {"messages": messages}}
        self._start = self.backend.dialect.call(self.thread.url(), None, run)
        self._start.query = self.source.query

        async def send() -> None:
            self._response = await self.start()
            headers = self._response.headers
            place = headers.get("content-location") or headers.get("location", "")
            if found := _RUN_IN_LOCATION.search(place):
                self._identify(found[1])

        await trio.lowlevel.checkpoint()
        await with_grace(trio.CancelScope(), _GRACE, send)
        await trio.lowlevel.checkpoint_if_cancelled()

    def _identify(self, run_id: str) -> None:
        self.ids["run_id"] = run_id
        self.handle.update(
            thread_id=self.thread.id, run_id=run_id, params=self.params, options=self._options
        )

    async def _tidy(self) -> None:
        """A stateless run gets a thread only because no server lets one without be re-joined."""
        if self._options.get("temporary"):
            with contextlib.suppress(Fault):
                await self.thread.ask("DELETE")
