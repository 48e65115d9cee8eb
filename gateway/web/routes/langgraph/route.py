"""Run streams, joins and cancels go through the log, under the upstream's own ids."""

import trio
from quart import Response

from gateway import metrics
from gateway.errors import Fault, Refusal
from gateway.ids import Cursor
from gateway.protocols.jsontext import digest
from gateway.protocols.langgraph.requests import modes_in_query
from gateway.runs.feeds import Feed, TapeFeed, position_of
from gateway.runs.start import Start
from gateway.store.base import Query
from gateway.store.log import Log, RunInfo
from gateway.templates import segment
from gateway.upstream.driver import Source
from gateway.upstream.langgraph.thread import Server, Thread, path_part
from gateway.web.asgi import current_request, until_disconnect
from gateway.web.bodies import is_true, json_response
from gateway.web.core import stream
from gateway.web.routes.base import BaseRoute
from gateway.web.routes.langgraph.feed import JoinFeed
from gateway.web.routes.langgraph.passing import pass_through

_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
# How long a run that is to end with its connection waits for the SDK to connect again.
_RECONNECT = 3.0


class LangGraphRoute(BaseRoute):
    def mount(self) -> None:
        self.add("/<path:_rest>", self.serve, *_METHODS)

    async def serve(self, _rest: str, **params: str) -> Response:
        request = current_request()
        path = [path_part(part, "path's parts") for part in _rest.removesuffix("/").split("/")]
        server = Server(self.backend, request.caller, params)
        try:
            return await self._dispatch(server, request.method, path)
        except Refusal as refusal:
            if refusal.status == 410:  # which the SDKs would go on retrying
                raise Refusal(404, refusal.code, refusal.message) from None
            raise
        except Fault as fault:
            if fault.code == "upstream_status" and fault.detail["status"] >= 400:
                return json_response(fault.detail["body"], fault.detail["status"])
            raise

    async def _dispatch(self, server: Server, method: str, path: list[str]) -> Response:
        match method, path:
            case "POST", ["runs", "stream"]:
                return await self._start(server, None)
            case "POST", ["threads", thread_id, "runs", "stream"]:
                return await self._start(server, thread_id)
            case "GET", ["threads", thread_id, "runs", run_id, "stream"]:
                return await self._join(Thread(server, thread_id), run_id)
            case "POST", ["threads", thread_id, "runs", run_id, "cancel"]:
                return await self._cancel(Thread(server, thread_id), run_id)
        response = await pass_through(self.core, server, path)
        if method == "DELETE" and response.status_code < 300:
            await self._forget(server, path)
        return response

    async def _start(self, server: Server, thread_id: str | None) -> Response:
        core, body = self.core, await self.core.body()
        if cursor := core.cursor():
            return await self._stream(await core.attach(cursor.run_id), cursor)
        server.check_body(body, thread_id)
        body.pop("conversation", None)
        body = body | {"thread_id": thread_id} if thread_id else {"on_completion": "delete"} | body
        source = self.source(body, dict(server.params))
        if body.get("on_disconnect") == "cancel":
            # Without `reconnectOnMount`, this is the only stop that `useStream` has.
            source.abandon_after = _RECONNECT
        started = await core.start(Start(sources=[source], channel=thread_id, relay=self.relay))
        log = await core.attach(started.info.run_id)
        driver, refusal = await self.accepted(started, log)
        if refusal:
            return refusal
        info = started.info
        # An Idempotency-Key may have joined a run that another node is still starting.
        async with until_disconnect(current_request().connection):
            while not (driver or info.handle or info.ended_at):
                await trio.sleep(0.05)
                info = await core.runs.get(server.caller, info.run_id)
        handle = driver.handle if driver else info.handle
        if handle:
            thread = Thread(server, handle["thread_id"])
            await core.store.link(info, self._name(thread, handle["run_id"]))
        return await self._stream(log, None, handle)

    async def _join(self, thread: Thread, run_id: str) -> Response:
        core, allowed = self.core, self.backend.settings.stream_modes
        asked = modes_in_query(current_request().args.getlist("stream_mode"))
        modes = [mode for mode in asked if allowed is None or mode in allowed]
        cursor = core.cursor()
        info = await self._held(thread, run_id) or await self._adopt(thread, run_id)
        log = await core.attach(info.run_id)
        handle = {"thread_id": thread.id, "run_id": run_id}
        # An adopted run is logged anew, and has its frames in the places that they had before.
        stale = False
        if cursor and info.key and cursor.format == self.format.name:
            stale = not await core.store.get(cursor.run_id)
        return await self._stream(log, cursor, handle, modes, stale)

    async def _cancel(self, thread: Thread, run_id: str) -> Response:
        """Idempotent, which `langgraph dev` is not."""
        request = current_request()
        await self.core.body()
        info, rollback = await self._held(thread, run_id), request.args.get("action") == "rollback"
        answer = {"run_id": run_id, "thread_id": thread.id}
        if info and not rollback:
            info = await self.core.runs.cancel(request.caller, info.run_id)
            if not (info.cancel_error or is_true(request.args.get("wait"))):
                return json_response(answer)
        path = ["threads", thread.id, "runs", run_id, "cancel"]
        response = await pass_through(self.core, thread.server, path)
        if response.status_code != 404:
            return response
        if not info:
            await thread.status(run_id)
        return json_response(answer)

    async def _forget(self, server: Server, path: list[str]) -> None:
        """What its owner has deleted upstream is not replayed from here."""
        runs: list[RunInfo] = []
        match path:
            case ["threads", thread_id]:
                query = Query(owner=server.caller.owner, channel=thread_id, limit=10_000)
                runs = await self.core.store.select(query)
            case ["threads", thread_id, "runs", run_id]:
                info = await self._held(Thread(server, thread_id), run_id)
                runs = [info] if info else []
        for info in runs:
            if info.upstreams == [self.route.upstream]:
                await self.core.runs.delete(server.caller, info.run_id)

    async def _held(self, thread: Thread, run_id: str) -> RunInfo | None:
        core, caller = self.core, thread.server.caller
        if info := await core.store.find(caller.owner, self._name(thread, run_id)):
            return info
        # A client that left while its run was queued never had it linked.
        for info in await core.runs.running_in(caller, thread.id):
            if info.relay == self.relay and info.handle.get("run_id") == run_id:
                return info
        return None

    async def _adopt(self, thread: Thread, run_id: str) -> RunInfo:
        """Begins to follow a run that the upstream has and the gateway does not."""
        if thread.server.guarded:
            await thread.require()
        await thread.status(run_id)
        name = self._name(thread, run_id)
        handle = {"thread_id": thread.id, "run_id": run_id, "params": dict(thread.server.params)}
        start = Start(
            sources=[Source(upstream=self.route.upstream, handle=handle)],
            channel=thread.id,
            key=name,
            fingerprint=name,
            relay=self.relay,
        )
        started = await self.core.start(start)
        _, refusal = await self.accepted(started)
        if refusal:
            await self.core.store.delete(started.info.run_id)
            raise Refusal(refusal.status_code, "upstream_status", "The upstream refused the join.")
        await self.core.store.link(started.info, name)
        return started.info

    async def _stream(
        self,
        log: Log,
        cursor: Cursor | None,
        handle: dict[str, str] | None = None,
        modes: list[str] | None = None,
        stale: bool = False,
    ) -> Response:
        """Never 204 at the end of a run: that makes one SDK throw and the other retry."""
        tape = await log.tape(self.format)
        if cursor:
            metrics.RESUMES.inc()
        place = cursor.position if cursor and stale else position_of(cursor, log, self.format, tape)
        feed: Feed = (
            JoinFeed(tape, place, modes, stale) if modes or stale else TapeFeed(tape, place)
        )
        headers = {"X-Run-Id": log.info.run_id}
        if "run_id" in (ids := handle or log.info.handle):
            # Without the route's path: the SDKs append these to their `apiUrl`.
            thread_id, run_id = (segment(key, ids[key]) for key in ("thread_id", "run_id"))
            headers["Content-Location"] = f"/threads/{thread_id}/runs/{run_id}"
            headers["Location"] = f"{headers['Content-Location']}/stream"
        return stream(feed, headers)

    def _name(self, thread: Thread, run_id: str) -> str:
        return f"langgraph:{digest([self.route.upstream, thread.url('runs', run_id)])}"
