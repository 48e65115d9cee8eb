"""Route `task`: submit, attach and cancel for a client that keeps two ids and no cursor.

The result cache is the completed run itself, found by a key made from the request and kept for
`cache_ttl`.
"""

from typing import Any

import trio
from quart import Response

from gateway.errors import Fault, Refusal
from gateway.ids import Cursor, id_pattern, is_run_id
from gateway.protocols.task import meta_frame
from gateway.runs.service import Started, gone
from gateway.runs.start import Start, digest, rfc3339
from gateway.store.log import Log, RunInfo
from gateway.upstream.driver import Source
from gateway.web import shapes
from gateway.web.asgi import current_request
from gateway.web.bodies import is_true, json_response
from gateway.web.routes.base import BaseRoute

_IDS_TIMEOUT = 10


class TaskRoute(BaseRoute):
    def mount(self) -> None:
        self.add("", self.submit, "POST")
        self.add(self.route.attach_path or "/runs/{run_id}/stream", self.attach, "GET")
        self.add(self.route.cancel_path or "/runs/{run_id}/cancel", self.cancel, "POST")

    async def submit(self, **params: str) -> Response:
        core = self.core
        body = await core.body()
        if cursor := core.cursor():
            return await self._stream(await core.attach(cursor.run_id), cursor)
        started = await core.start(self._start(body, params))
        log = await core.attach(started.info.run_id)
        if started.run is None and log.info.status == "completed":
            return await _result(log)
        driver, refusal = await self.accepted(started)
        if refusal:
            return refusal
        if driver and driver.document:
            return await _result(log)
        ids = await self._shown_ids(started)
        meta = meta_frame(ids["run_id"], ids["thread_id"], rfc3339(log.info.started_at))
        place = id_pattern(log.info.run_id, self.format.name) % 0
        return await self._stream(log, None, place + meta)

    async def attach(self, run_id: str, **params: str) -> Response:
        info = await self._find(run_id, params)
        cursor = self.core.cursor()
        if cursor and cursor.run_id != info.run_id and run_id != info.run_id:
            cursor = None  # from before a restart; this client copes with a replay
        return await self._stream(await self.core.attach(info.run_id), cursor)

    async def cancel(self, run_id: str, **params: str) -> Response:
        await self.core.body()
        info = await self._find(run_id, params)
        info = await self.core.runs.cancel(current_request().caller, info.run_id)
        summary = shapes.summary(info)
        summary.run_id = run_id
        return json_response(summary)

    def _start(self, body: dict[str, Any], params: dict[str, str]) -> Start:
        request, fields = current_request(), self.route.key_fields
        query = sorted(request.args.items(multi=True), key=lambda pair: pair[0])

        def counts(name: str) -> bool:
            return name != "force" and (fields is None or name in fields)

        asked = (
            request.path.rstrip("/"),
            [pair for pair in query if counts(pair[0])],
            {name: value for name, value in body.items() if counts(name)},
        )
        key = f"task:{digest(asked)}"
        return Start(
            sources=[self.source(body, params)],
            key=key,
            fingerprint=key,
            force=is_true(body.get("force")) or is_true(request.args.get("force")),
            reuse_for=self.route.cache_ttl,
            relay=self.relay,
        )

    async def _stream(self, log: Log, cursor: Cursor | None, prelude: bytes = b"") -> Response:
        # This client forgets its run after a broken connection, and keeps it after a clean close.
        return await self.core.follow(log, self.format, cursor, prelude=prelude, clean_close=True)

    async def _shown_ids(self, started: Started) -> dict[str, str]:
        """The upstream's own ids where they can bring the run back after a restart, else ours."""
        info, store = started.info, self.core.store
        ours = {"run_id": info.run_id, "thread_id": info.thread_id}
        if not self.backend.settings.shows_ids:
            return ours
        with trio.move_on_after(_IDS_TIMEOUT):  # another node may not have stored them yet
            while not (info.handle or info.run_id in self.core.runs.live or info.ended_at):
                await trio.sleep(0.05)
                info = await store.get(info.run_id) or info
        theirs: dict[str, str] = info.handle.get("ids", {})
        if "run_id" not in theirs:
            return ours
        await store.link(info, self._name(theirs["run_id"]))
        return ours | theirs

    async def _find(self, run_id: str, params: dict[str, str]) -> RunInfo:
        """The run that a client's id names, adopting it from the upstream if need be."""
        core, caller = self.core, current_request().caller
        shows_ids = self.backend.settings.shows_ids
        if shows_ids and (info := await core.store.find(caller.owner, self._name(run_id))):
            return await core.runs.get(caller, info.run_id)
        if is_run_id(run_id) and (not shows_ids or await core.store.get(run_id)):
            return await core.runs.get(caller, run_id)
        if not shows_ids or len(run_id) > 256 or run_id in (".", ".."):
            raise gone()
        return await self._adopt(run_id, params)

    async def _adopt(self, run_id: str, params: dict[str, str]) -> RunInfo:
        """The upstream decides, by this caller's credentials, whether they may have the run."""
        core, request = self.core, current_request()
        thread_id = params.get("thread_id") or request.args.get("thread_id")
        ids = {"run_id": run_id} | ({"thread_id": thread_id} if thread_id else {})
        source = Source(upstream=self.route.upstream, handle={"ids": ids, "params": params})
        key = f"task:{digest(self._name(run_id))}"
        started = await core.start(
            Start(sources=[source], key=key, fingerprint=key, relay=self.relay)
        )
        driver = await core.answer(started)
        if driver and (driver.refusal or driver.fault):
            await core.store.delete(started.info.run_id)
            raise _not_adopted(driver.refusal.status if driver.refusal else None, driver.fault)
        await core.store.link(started.info, self._name(run_id))
        return started.info

    def _name(self, upstream_run_id: str) -> str:
        return f"upstream:{self.route.upstream}:{upstream_run_id}"


def _not_adopted(status: int | None, fault: Fault | None) -> Refusal:
    if status == 401:
        return Refusal(401, "unauthorized", "The upstream did not accept your login.")
    if status == 403:
        return Refusal(403, "forbidden_run_owner", "This run belongs to another user.")
    if fault is None or fault.code == "upstream_gone" or (status or 500) < 500:
        return gone()
    return Refusal(503, fault.code, fault.message)


async def _result(log: Log) -> Response:
    state = await log.state()
    result = {"text": state.text} if state.result is None and state.text else state.result
    return json_response(result, headers={"X-Run-Id": log.info.run_id})
