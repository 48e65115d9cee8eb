"""One thread of a LangGraph server, as one caller may use it."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import msgspec
import trio

from gateway.caller import Caller
from gateway.errors import Fault, Refusal, bad_request
from gateway.protocols.base import Call, Input
from gateway.protocols.jsontext import dumps, parse
from gateway.protocols.langgraph.decoder import LIVE
from gateway.protocols.langgraph.requests import strategy_of
from gateway.templates import expand, segment
from gateway.upstream.backend import Backend, Reply
from gateway.upstream.driver import Lock

T = TypeVar("T")

# Where a body can name a thread, which some servers then use in place of the path's.
_NESTS = ("params", "config", "configurable", "context", "checkpoint", "before", "metadata")
#: How long a look at a thread's owner holds for a subscription.
TRUST = 0.5
_DELETE_TIMEOUT = 60


class ThreadRecord(msgspec.Struct):
    thread_id: str
    status: str | None = None
    metadata: dict[str, Any] | None = None
    created_at: Any = None
    #: Not every server has these two.
    interrupts: Any = True
    error: Any = None


class RunRecord(msgspec.Struct):
    run_id: str
    status: str
    #: Only a server that keeps a thread's runs apart by itself records this.
    multitask_strategy: str | None = None


class _State(msgspec.Struct):
    values: Any = None
    tasks: list[Any] | None = None
    checkpoint: dict[str, Any] | None = None


THREAD = msgspec.json.Decoder(ThreadRecord)
_RUN = msgspec.json.Decoder(RunRecord)
_RUNS = msgspec.json.Decoder(list[RunRecord])
_STATE = msgspec.json.Decoder(_State)


def forbidden(message: str) -> Refusal:
    return Refusal(403, "forbidden", message)


def path_part(text: Any, name: str = "thread_id") -> str:
    """Servers decode `%2F` before they route, so quoting does not keep a slash in its place."""
    if (
        not isinstance(text, str)
        or not 0 < len(text) <= 256
        or text in (".", "..")
        or not text.isprintable()
        or any(mark in text for mark in "/\\%;?#")
    ):
        raise bad_request(
            f"The {name} must be 1 to 256 characters, more than dots, and without / \\ % ; ? #."
        )
    return text


def record_of(reply: Reply, decoder: msgspec.json.Decoder[T]) -> T:
    if not reply.ok:
        raise reply.fault()
    try:
        return parse(reply.body, decoder)
    except (ValueError, RecursionError) as error:
        message = "The upstream does not answer as a LangGraph server does. Check its url."
        raise Fault("upstream_error", message) from error


class Server:
    """Coroutines here and in `Thread` raise Fault when the upstream fails or refuses."""

    def __init__(self, backend: Backend, caller: Caller, params: Mapping[str, Any]) -> None:
        self.backend = backend
        self.caller = caller
        self.params = params
        self.guarded = not (caller.local or backend.settings.upstream_authorizes)
        self._root, mark, query = expand(backend.settings.url, params).partition("?")
        self._query = mark + query

    def url(self, path: Sequence[str]) -> str:
        parts = (segment("path", part) for part in path)
        return "/".join((self._root.rstrip("/"), *parts)) + self._query

    def marked(self, metadata: Any) -> dict[str, Any]:
        """Metadata, or a filter on it, that names the caller as the owner if one is needed."""
        if not isinstance(metadata, dict | None):
            raise bad_request("`metadata` must be an object.")
        mark = {self.backend.settings.owner_key: self.caller.owner} if self.guarded else {}
        return (metadata or {}) | mark

    def check_owner(self, thread: ThreadRecord) -> None:
        key = self.backend.settings.owner_key
        if self.guarded and (thread.metadata or {}).get(key) != self.caller.owner:
            raise forbidden(f"This thread is not yours: `{key}` in its metadata does not name you.")

    def check_run(self, run: Input) -> None:
        """Refuses a run that would be refused later anyway, before its thread is created."""
        self.marked(run.get("metadata"))
        strategy_of(run)

    def check_body(self, body: Input, thread_id: str | None) -> None:
        """Refuses a body that reaches beyond the thread, or that would give the thread away."""
        if not self.guarded:
            return
        key, parts = self.backend.settings.owner_key, [("", body)]
        for name, part in parts:
            if any(part.get(field) not in (None, thread_id) for field in ("thread_id", "threadId")):
                raise forbidden("The request's body names another thread than its path.")
            if name == "metadata" and part.get(key, self.caller.owner) != self.caller.owner:
                raise forbidden(f"`{key}` in the metadata names the owner, and cannot be changed.")
            if name in ("", "params") and part.get("webhook"):
                raise forbidden("A `webhook` needs an upstream with upstream_authorizes.")
            parts += [(nest, part[nest]) for nest in _NESTS if isinstance(part.get(nest), dict)]


class Thread:
    def __init__(self, server: Server, thread_id: str) -> None:
        self.server = server
        self.id = path_part(thread_id)

    def url(self, *path: str) -> str:
        return self.server.url(("threads", self.id, *path))

    async def ask(self, method: str, *path: str, **query: str) -> Reply:
        call = Call(method, self.url(*path), query=list(query.items()))
        return await self.server.backend.fetch(call, self.server.caller)

    async def read(self) -> ThreadRecord:
        return record_of(await self.ask("GET"), THREAD)

    async def find(self) -> ThreadRecord | None:
        """Raises Refusal if the thread is someone else's."""
        reply = await self.ask("GET")
        if reply.status == 404:
            return None
        thread = record_of(reply, THREAD)
        self.server.check_owner(thread)
        return thread

    async def require(self) -> ThreadRecord:
        if not (thread := await self.find()):
            raise Refusal(404, "not_found", "There is no such thread.")
        return thread

    async def ensure(self, run: Input) -> None:
        """Makes sure that the thread of a run is there, and that it is the caller's."""
        if run.get("if_not_exists") == "reject":
            await self.require()
        elif not await self.find():
            await self.create(run.get("metadata"))

    async def create(self, metadata: Any) -> None:
        server = self.server
        body = {"thread_id": self.id, "metadata": server.marked(metadata)}
        call = Call("POST", server.url(["threads"]), json=body | {"if_exists": "do_nothing"})
        # Someone else may have been quicker.
        server.check_owner(record_of(await server.backend.fetch(call, server.caller), THREAD))

    async def delete(self, lock: Lock, call: Call) -> Reply:
        """Keeps runs off the id until no subscription trusts it, even if the caller leaves."""
        async with lock(self._lock_name("deleted thread")):
            with trio.CancelScope(shield=True):
                reply = await self.server.backend.fetch(call, self.server.caller, _DELETE_TIMEOUT)
                await trio.sleep(TRUST)
        return reply

    async def runs(self, **query: str) -> list[RunRecord]:
        return record_of(await self.ask("GET", "runs", **query), _RUNS)

    async def state(self) -> bytes:
        return dumps(record_of(await self.ask("GET", "state"), _STATE).values)

    async def saved_values(self) -> Any:
        """What a new run begins with. The state also shows the writes of an unfinished step."""
        state = record_of(await self.ask("GET", "state"), _STATE)
        if state.tasks and (checkpoint := (state.checkpoint or {}).get("checkpoint_id")):
            state = record_of(await self.ask("GET", "state", str(checkpoint)), _STATE)
        return state.values

    async def status(self, run_id: str) -> str:
        return record_of(await self.ask("GET", "runs", run_id), _RUN).status

    async def cancel(self, run_id: str) -> Reply:
        return await self.ask("POST", "runs", run_id, "cancel", action="interrupt", wait="0")

    @asynccontextmanager
    async def turn(self, lock: Lock, strategy: str, idle: bool = False) -> AsyncIterator[None]:
        """A block in which one run may be created on the thread without another running there.

        Aegra runs them all at once, and the writes of all but one are lost. The upstream is asked
        what runs, so runs that no gateway follows count too. The caller bounds the wait.
        `idle` is for a block that reads the state, and so cannot leave the queueing to the server.
        """
        if strategy != "enqueue":
            await self._make_way(strategy)  # not behind those who are queued for the lock
        async with lock(self._lock_name("thread")):
            pause = 0.02
            while await self._make_way(strategy, idle and strategy == "enqueue"):
                await trio.sleep(pause)
                pause = min(pause * 1.5, 1)
            if self.server.guarded:
                async with lock(self._lock_name("deleted thread")):
                    pass
            yield

    def _lock_name(self, kind: str) -> str:
        return f"{kind} {self.url().partition('?')[0]}"

    async def _make_way(self, strategy: str, idle: bool = False) -> bool:
        """Whether other runs are in the way. They are told to stop, if the strategy is that."""
        runs = []
        for status in LIVE:  # in the order of a run's life, so that none slips between the two
            runs += await self.runs(status=status)
        live = (run for run in runs if run.status in LIVE)
        in_the_way = [run for run in live if idle or not run.multitask_strategy]
        if in_the_way and strategy == "reject":
            raise Refusal(409, "thread_busy", "The thread has a run. Wait for it, or cancel it.")
        if in_the_way and strategy == "rollback":
            message = "The thread has a run, and this server cannot undo one. Use `interrupt`."
            raise Refusal(409, "thread_busy", message)
        if strategy != "enqueue":
            for run in in_the_way:
                await self.cancel(run.run_id)
        return bool(in_the_way)
