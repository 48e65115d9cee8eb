"""A nine-node task backend, in the `task` dialect, with a cache.

A job's progress follows from the clock, so it goes on without a reader and needs no task.
"""

import hashlib
import json
import uuid
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, TypeVar

import trio
from quart import Blueprint, Response, jsonify
from quart.typing import ResponseReturnValue

from gateway.demo.common import event_stream, frame, read_input, shorten, stopped_before, take_delay

NODES = ("plan", "search", "read", "extract", "compare", "outline", "draft", "review", "publish")
_DELAY = 1.0
_KEPT = 4096
_GONE = {"error": "run_gone", "message": "The demo task holds no such run."}, 410

_Key = TypeVar("_Key")


@dataclass
class _Job:
    topic: str
    delay: float
    run_id: str = field(default_factory=lambda: str(uuid.uuid4()))
    started: float = field(default_factory=trio.current_time)
    cancelled: trio.Event = field(default_factory=trio.Event)

    @property
    def succeeded(self) -> bool:
        return not self.cancelled.is_set() and trio.current_time() >= self._due(len(NODES))

    @property
    def result(self) -> dict[str, Any]:
        summary = f'A pretend report on "{self.topic}". Submit it again to get it from the cache.'
        return {"topic": self.topic, "summary": summary, "steps": NODES}

    async def frames(self, *, with_meta: bool) -> AsyncGenerator[bytes, None]:
        if with_meta:
            ids = {"run_id": self.run_id, "thread_id": self.run_id}
            yield frame({**ids, "started_at": datetime.now(UTC).isoformat()}, "meta")
        for completed, node in enumerate(NODES, 1):
            if await stopped_before(self._due(completed), self.cancelled):
                yield frame({"error": "cancelled", "message": "The task was cancelled."}, "error")
                return
            yield frame({"node": node, "completed": completed, "total": len(NODES)}, "progress")
        yield frame(self.result, "result")

    def _due(self, completed: int) -> float:
        return self.started + completed * self.delay


def blueprint() -> Blueprint:
    routes = Blueprint("task", __name__)
    by_id: dict[str, _Job] = {}
    by_input: dict[bytes, _Job] = {}

    @routes.post("")
    async def submit() -> Response:
        input = await read_input()
        delay = take_delay(input, _DELAY)
        force = input.pop("force", False) in (True, "true", "1")
        key = hashlib.sha256(json.dumps(input, sort_keys=True).encode()).digest()
        if not force and key in by_input and by_input[key].succeeded:
            return jsonify(by_input[key].result)
        job = _Job(shorten(input.get("topic", "anything")), delay)
        _remember(by_id, job.run_id, job)
        _remember(by_input, key, job)
        return event_stream(job.frames(with_meta=True))

    @routes.get("/runs/<run_id>/stream")
    async def attach(run_id: str) -> ResponseReturnValue:
        job = by_id.get(run_id)
        return event_stream(job.frames(with_meta=False)) if job else _GONE

    @routes.post("/runs/<run_id>/cancel")
    async def cancel(run_id: str) -> ResponseReturnValue:
        if (job := by_id.get(run_id)) is None:
            return _GONE
        if not job.succeeded:
            job.cancelled.set()
        return {"cancelled": job.cancelled.is_set()}

    return routes


def _remember(jobs: dict[_Key, _Job], key: _Key, job: _Job) -> None:
    jobs.pop(key, None)
    jobs[key] = job
    if len(jobs) > _KEPT:
        del jobs[next(iter(jobs))]
