"""Requests that go straight to a LangGraph server, and what each must satisfy on its way."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext

import httpx
import trio

from gateway.errors import Fault
from gateway.protocols.base import Call, Input
from gateway.protocols.langgraph import requests
from gateway.upstream.backend import Reply
from gateway.upstream.driver import Lock
from gateway.upstream.langgraph.subscription import Subscription
from gateway.upstream.langgraph.thread import THREAD, Server, Thread, forbidden, record_of

# Protocol v2's commands that create a run.
_STARTS = ("run.start", "input.respond")
# The API's own paths under a thread. An application's additions may take other bodies than JSON.
_OWN_PATHS = ("state", "history", "runs", "stream", "commands", "copy")


def needs_json(method: str, path: list[str]) -> bool:
    """Whether the body has to be understood. It is then sent as it was understood."""
    match path:
        case ["threads"] | ["threads", _] | ["runs", "wait" | "cancel"]:
            return method in ("POST", "PATCH", "PUT")
        case ["threads", _, name, *_]:
            return method in ("POST", "PATCH", "PUT") and name in _OWN_PATHS
    return False


class Passage:
    """One request. Where the gateway guards, whatever is not known to be the caller's is 403."""

    def __init__(self, server: Server, lock: Lock, path: list[str], call: Call) -> None:
        """`call.json` is the body if `needs_json` says so and there is one."""
        self._server = server
        self._lock = lock
        self._path = path
        self._call = call
        #: What the pieces of the answer have to pass, if it is a guarded thread-wide stream.
        self.subscription: Subscription | None = None

    async def send(self, content: bytes) -> httpx.Response | Reply:
        """The answer, whose body may be yet to come. Raises Refusal and Fault."""
        server, call = self._server, self._call
        match call.method, self._path:
            case "POST", ["threads"]:
                return await self._create_thread(call.json or {})
            case "DELETE", ["threads", thread_id] if server.guarded:
                thread = Thread(server, thread_id)
                await thread.require()
                return await thread.delete(self._lock, call)
        with trio.move_on_after(server.backend.settings.idle_timeout):
            async with await self._admit(call.json or {}):
                return await server.backend.send(call, server.caller, content)
        raise Fault("upstream_timeout", "The thread stayed busy, or the upstream did not answer.")

    async def _admit(self, body: Input) -> AbstractAsyncContextManager[None]:
        """Checks the request, and gives the block in which to send it."""
        server, call = self._server, self._call
        match call.method, self._path:
            case "POST", ["threads", "search" | "count"]:
                call.json = body | {"metadata": server.marked(body.get("metadata"))}
            case "POST", ["threads", thread_id, "runs"] | ["threads", thread_id, "runs", "wait"]:
                call.json = self._run(body, thread_id)
                return self._turn(Thread(server, thread_id), call.json)
            case "POST", ["threads", thread_id, "commands"] if body.get("method") in _STARTS:
                server.check_body(body, thread_id)
                run = body.get("params")
                return self._turn(Thread(server, thread_id), run if isinstance(run, dict) else {})
            case "POST", ["runs", "wait"]:
                call.json = self._run(body, None)
            case _ if server.guarded:
                await self._scope(body)
        return nullcontext()

    async def _scope(self, body: Input) -> None:
        server = self._server
        match self._call.method, self._path:
            case "GET", ["ok" | "health" | "info"] | ["assistants", *_]:
                pass
            case "POST", ["assistants", "search" | "count"]:
                pass
            case "POST", ["runs", "cancel"] if body.get("thread_id") and not body.get("status"):
                await Thread(server, body["thread_id"]).require()
            case method, ["threads", thread_id, "stream", *rest]:
                server.check_body(body, thread_id)
                thread = Thread(server, thread_id)
                if (method, rest) == ("POST", ["events"]):
                    # This comes before the thread's first run, and would see whoever's that is.
                    await thread.ensure({})
                self.subscription = Subscription(thread)
                await self.subscription.check()
            case method, ["threads", thread_id, *rest] if "crons" not in rest and (
                rest or method != "POST"
            ):
                server.check_body(body, thread_id)
                await Thread(server, thread_id).require()
            case _:
                raise forbidden(
                    "This request cannot be limited to your own threads. It needs an upstream "
                    "that checks credentials itself, and has upstream_authorizes set."
                )

    def _run(self, body: Input, thread_id: str | None) -> Input:
        backend = self._server.backend
        run = backend.with_defaults(body)
        self._server.check_body(body, thread_id)
        self._server.check_run(run)
        return requests.joinable(run, backend.settings.stream_modes, backend.settings.defaults)

    @asynccontextmanager
    async def _turn(self, thread: Thread, run: Input) -> AsyncIterator[None]:
        await thread.ensure(run)
        async with thread.turn(self._lock, requests.strategy_of(run)):
            yield

    async def _create_thread(self, body: Input) -> Reply:
        server, call = self._server, self._call
        call.json = {"if_exists": "do_nothing"} | body
        if server.guarded:
            thread_id = body.get("thread_id")
            server.check_body(body, thread_id)
            if thread_id is not None:
                await Thread(server, thread_id).find()
            call.json["metadata"] = server.marked(body.get("metadata"))
            # These are written to a thread that exists too, and one may have appeared since.
            if body.get("supersteps"):
                call.json["if_exists"] = "raise"
        reply = await server.backend.fetch(call, server.caller)
        if reply.ok and server.guarded:
            server.check_owner(record_of(reply, THREAD))
        return reply
