"""Route `task`: submit, attach and cancel for a client that keeps two ids and no cursor.

The result cache is the completed run itself, found by a key made from the request and kept for
`cache_ttl`.
"""

import re
from typing import Any

import trio
from quart import Response
from quart_trio.wrappers import TrioResponse

from gateway import sse
from gateway.errors import Fault, Refusal
from gateway.ids import Cursor, id_pattern, is_run_id
from gateway.protocols.jsontext import digest
from gateway.protocols.langgraph.requests import modes_of
from gateway.protocols.task import meta_frame
from gateway.runs.service import gone
from gateway.runs.start import Start, rfc3339
from gateway.runs.starter import Started
from gateway.store.log import Log, RunInfo
from gateway.upstream.driver import Driver, Source
from gateway.upstream.langgraph.thread import Server, Thread
from gateway.web import shapes
from gateway.web.asgi import current_request
from gateway.web.bodies import is_true, json_response
from gateway.web.fields import dig
from gateway.web.routes.base import BaseRoute

_IDS_TIMEOUT = 10
# Some servers send no head before their next event, which a cancel cannot wait for.
_CANCEL_PATIENCE = 1
# Servers decode `%2F` before they route, so quoting does not keep an id in its place.
_UPSTREAM_ID = re.compile(r"(?!\.\.?$)[^/\\]{1,256}")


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
        if started.run is None and (cached := await self._result(log)):
            return cached
        driver, refusal = await self.accepted(started, log)
        if refusal:
            return refusal
        if driver and driver.document and (cached := await self._result(log)):
            return cached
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
        await current_request().body  # whatever it holds must not get in the way of a stop
        info = await self._find(run_id, params, to_cancel=True)
        info = await self.core.runs.cancel(current_request().caller, info.run_id)
        summary = shapes.summary(info)
        summary.run_id = run_id
        return json_response(summary)

    def _start(self, body: dict[str, Any], params: dict[str, str]) -> Start:
        args = current_request().args
        key = _request_key(body, self.route.key_fields)
        # Only a task upstream is given the query as such.
        input = body if self.relay else args.to_dict() | body
        source = self.source(input, params)
        if self.backend.dialect.name == "langgraph":  # its last state is the result, nodes or not
            source.input["stream_mode"] = [*modes_of(self.backend.settings.defaults), "values"]
        return Start(
            sources=[source],
            key=key,
            fingerprint=key,
            force=is_true(body.get("force")) or is_true(args.get("force")),
            reuse_for=self.route.cache_ttl,
            relay=self.relay,
        )

    async def _result(self, log: Log) -> Response | None:
        """What the stream of a completed run ends with, byte for byte, as a JSON answer."""
        if log.info.status != "completed":
            return None
        tape = await log.tape(self.format)
        if tape.state != "done":
            return None
        last, _ = tape.batch(len(tape) - 1)
        result = sse.Parser(len(last)).feed(bytes(last))[-1].data
        return TrioResponse(
            result, headers={"X-Run-Id": log.info.run_id}, content_type="application/json"
        )

    async def _stream(self, log: Log, cursor: Cursor | None, prelude: bytes = b"") -> Response:
        # This client forgets its run after a broken connection, and keeps it after a clean close.
        return await self.core.follow(log, self.format, cursor, prelude=prelude, clean_close=True)

    async def _shown_ids(self, started: Started) -> dict[str, str]:
        """The upstream's own ids where they can bring the run back after a restart, else ours."""
        store, live = self.core.store, self.core.runs.live.get(started.info.run_id)
        info = live.info if live else started.info
        ours = {"run_id": info.run_id, "thread_id": info.thread_id}
        if not self.backend.settings.shows_ids:
            return ours
        with trio.move_on_after(_IDS_TIMEOUT):  # another node may not have stored them yet
            while not (info.handle or live or info.ended_at):
                await trio.sleep(0.05)
                info = await store.get(info.run_id) or info
        theirs: dict[str, str] = info.handle.get("ids", {})
        if "run_id" not in theirs:
            return ours
        await store.link(info, self._name(theirs["run_id"]))
        return ours | theirs

    async def _find(self, run_id: str, params: dict[str, str], to_cancel: bool = False) -> RunInfo:
        """The run that a client's id names, adopting it from the upstream if need be."""
        core, caller = self.core, current_request().caller
        if info := await core.store.find(caller.owner, self._name(run_id)):
            return await core.runs.get(caller, info.run_id)
        if is_run_id(run_id) and await core.store.get(run_id):
            return await core.runs.get(caller, run_id)
        thread_id = params.get("thread_id") or current_request().args.get("thread_id") or None
        if self.backend.settings.shows_ids:
            handle = _job_handle(run_id, thread_id, params)
        elif self.backend.dialect.name == "langgraph" and thread_id and is_run_id(run_id):
            handle = await _graph_handle(Server(self.backend, caller, params), thread_id)
        else:
            raise gone()
        return await self._adopt(run_id, thread_id, handle, to_cancel)

    async def _adopt(
        self, run_id: str, thread_id: str | None, handle: dict[str, Any], to_cancel: bool
    ) -> RunInfo:
        core, source = self.core, Source(upstream=self.route.upstream, handle=handle)
        key = f"task:{digest(self._name(run_id))}"
        start = Start(
            sources=[source], key=key, fingerprint=key, relay=self.relay, thread_id=thread_id
        )
        started = await core.start(start, reading=not to_cancel)
        driver = await (self._answer_soon(started) if to_cancel else core.answer(started))
        if driver and driver.fault:
            await core.store.delete(started.info.run_id)
            raise _not_adopted(driver.refusal.status if driver.refusal else None, driver.fault)
        await core.store.link(started.info, self._name(run_id))
        return started.info

    async def _answer_soon(self, started: Started) -> Driver | None:
        """Unlike `Core.answer`, it goes on if the caller leaves: a closing page sends its stop."""
        if started.run is None:
            return None
        with trio.move_on_after(_CANCEL_PATIENCE):
            await started.run.drivers[0].answered.wait()
        return started.run.drivers[0]

    def _name(self, upstream_run_id: str) -> str:
        return f"upstream:{self.route.upstream}:{upstream_run_id}"


def _job_handle(run_id: str, thread_id: str | None, params: dict[str, str]) -> dict[str, Any]:
    """The upstream will decide, by this caller's credentials, whether they may have the run."""
    ids = {"run_id": run_id} | ({"thread_id": thread_id} if thread_id else {})
    if not all(map(_UPSTREAM_ID.fullmatch, ids.values())):
        raise gone()
    return {"ids": ids, "params": params}


async def _graph_handle(server: Server, thread_id: str) -> dict[str, Any]:
    """Each task has a thread to itself, so the thread's id is enough to find its run."""
    try:
        thread = Thread(server, thread_id)
        await thread.require()
        runs = await thread.runs()
    except Refusal as refusal:
        raise _not_adopted(refusal.status, Fault(refusal.code, refusal.message)) from None
    except Fault as fault:
        status = fault.detail["status"] if fault.code == "upstream_status" else None
        raise _not_adopted(status, fault) from None
    if len(runs) != 1:
        raise gone()
    return {"thread_id": thread.id, "run_id": runs[0].run_id, "params": dict(server.params)}


def _not_adopted(status: int | None, fault: Fault) -> Refusal:
    if status == 401:
        return Refusal(401, "unauthorized", "The upstream did not accept your login.")
    if status == 403:
        return Refusal(403, "forbidden_run_owner", "This run belongs to another user.")
    if fault.code == "upstream_gone" or (status and status < 500 and status != 429):
        return gone()
    return Refusal(503, fault.code, fault.message)


def _request_key(body: dict[str, Any], fields: list[str] | None) -> str:
    """The same for requests that ask the same, whatever the order of their fields."""
    request = current_request()
    query = {name: values for name, values in request.args.lists() if name != "force"}
    body = {name: value for name, value in body.items() if name != "force"}
    if fields is not None:
        query = {name: query.get(name, []) for name in fields}
        body = {name: body.get(name, dig(body, name)) for name in fields}
    return f"task:{digest([request.path.rstrip('/'), query, body])}"
