"""Runs as the layer above the store would write them."""

import secrets
import time

import msgspec
import trio

from gateway import sse
from gateway.config.settings import Config
from gateway.events import Complete, Meta, Text
from gateway.ids import id_pattern, new_run_id
from gateway.protocols import native
from gateway.store import memory, redis
from gateway.store.log import RunInfo


def settings(url, *, lease=10, prefix=None, **sections):
    """Each has keys of its own, so that tests can share a server."""
    store = {"url": url, "lease": lease, "prefix": prefix or secrets.token_hex(4)}
    return msgspec.convert({"auth": {"mode": "local"}, "store": store, **sections}, Config)


def open_store(config):
    return (memory if config.store.url == "memory" else redis).open_store(config)


async def until(condition, timeout=20):
    """Polls a plain or an async function until it is true, and gives its value."""
    with trio.fail_after(timeout):
        while True:
            value = condition()
            if value := (await value if hasattr(value, "__await__") else value):
                return value
            await trio.sleep(0.005)


async def gone(store, run_id):
    return await store.get(run_id) is None


async def orphaned(store, run_id):
    return (await store.get(run_id)).orphaned


def texts(log):
    return [e.content for e in native.decode(log.events.data) if isinstance(e, Text)]


class Run:
    """Numbers its frames, and keeps them and its interrupts for comparison."""

    def __init__(self):
        self.interrupts, self.events, self.relayed = [], [], []

    @classmethod
    async def create(cls, store, *, names=(), request_bytes=0, **fields):
        run = cls()
        defaults = {"run_id": new_run_id(), "owner": "ann", "started_at": time.time(), "ttl": 60}
        info = RunInfo(thread_id="thread", upstreams=["chat"], **defaults | fields)
        run.writer = await store.create(info, list(names), request_bytes, run.interrupts.append)
        run.add(Meta(run_id=run.id, thread_id="thread", started_at="2027-01-01T00:00:00Z"))
        return run

    async def pass_to(self, store):
        """Claims the run on `store`. False if that is refused."""
        writer = await store.claim(self.id, self.interrupts.append)
        self.writer = writer or self.writer
        return writer is not None

    @property
    def id(self):
        return self.writer.info.run_id

    @property
    def data(self):
        return b"".join(self.events)

    @property
    def codes(self):
        return [getattr(cause, "code", cause) for cause in self.interrupts]

    def say(self, *contents):
        for content in contents:
            self.add(Text(content=str(content)))

    def add(self, event):
        self.writer.append(*self._frames(event))

    async def finish(self, status="completed"):
        self.writer.info.status, self.writer.info.ended_at = status, time.time()
        await self.writer.finish(*self._frames(Complete(status)))

    def _frames(self, event):
        data, relay = msgspec.json.encode(event), self.writer.info.relay
        self.events.append(id_pattern(self.id) % (len(self.events) + 1) + sse.encode(data))
        if not relay:
            return self.events[-1:], []
        head = id_pattern(self.id, relay) % (len(self.relayed) + 1)
        self.relayed.append(head + sse.encode(b"two\nlines " + data, "own"))
        return self.events[-1:], self.relayed[-1:]
