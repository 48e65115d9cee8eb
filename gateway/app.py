"""The process: wires the parts together, serves until a signal comes, and drains."""

import gc
import resource
import signal
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, suppress

import trio

from gateway import __version__, logs, metrics
from gateway.config.address import parse_bind
from gateway.config.loading import place_demo
from gateway.config.settings import Config
from gateway.errors import Refusal
from gateway.logs import log
from gateway.runs.node import Node
from gateway.store import memory
from gateway.store.base import Store
from gateway.upstream.backend import Backend
from gateway.upstream.client import open_client
from gateway.web.admin import create_admin
from gateway.web.asgi import Traffic, adapt
from gateway.web.core import Core
from gateway.web.server import Server
from gateway.web.site import create_site
from gateway.web.writer import send_heartbeats

# How long readers who are behind get to reach their runs' ends before the process exits.
_FAREWELL = 3


def run(config: Config) -> None:
    """Raises Refusal if the gateway cannot start."""
    logs.configure(config.server.log_level)
    # Each stream takes two descriptors, and the usual soft limit is 1,024.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most if most > 0 else 10_240, most))
    try:
        trio.run(serve, config)
    except BaseExceptionGroup as group:
        error: BaseException = group
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, Refusal):
            raise error from None
        raise


async def serve(config: Config) -> None:
    settings = config.server
    server = _listen(settings.bind, config)
    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        async with (
            _open_store(config) as store,
            open_client(settings.tuned, settings.read_interval) as http,
            trio.open_nursery() as nursery,
        ):
            if config.demo:
                _start_demo(config, nursery)
            backends = {
                name: Backend(name, upstream, config.limits, http)
                for name, upstream in config.upstreams.items()
            }
            node = Node(config, store, backends, nursery)
            core = Core(node)
            traffic = Traffic(config.limits, logged=True)
            nursery.start_soon(server.serve, create_site(core, http, traffic))
            if settings.admin_bind:
                nursery.start_soon(_listen(settings.admin_bind, config).serve, create_admin(core))
            nursery.start_soon(send_heartbeats, traffic.writers, settings.heartbeat)
            nursery.start_soon(metrics.measure_loop_lag)
            metrics.LIVE_RUNS.set_function(lambda: len(node.live))
            metrics.READERS.set_function(lambda: len(traffic.writers))
            metrics.STORED_BYTES.set_function(lambda: store.stored_bytes)
            _tune_collector()
            routes = [route.path for route in config.routes]
            log.info("serving", url=server.url, version=__version__, routes=routes)
            await _drain_on_signal(signals, node)
            await _see_readers_off(server, traffic)
            nursery.cancel_scope.cancel()
    log.info("stopped")


def _listen(bind: str, config: Config) -> Server:
    try:
        return Server(parse_bind(bind), config.server)
    except OSError as error:
        raise Refusal(503, "bind", f"Cannot listen on {bind}: {error.strerror}") from None


def _open_store(config: Config) -> AbstractAsyncContextManager[Store]:
    if config.store.url == "memory":
        return memory.open_store(config)
    from gateway.store import redis  # an extra

    return redis.open_store(config)


def _start_demo(config: Config, nursery: trio.Nursery) -> None:
    from gateway.demo import create_app

    server = _listen("127.0.0.1:0", config)
    place_demo(config, server.url)
    nursery.start_soon(server.serve, adapt(create_app(), Traffic(config.limits, logged=False)))


def _tune_collector() -> None:
    """Streams make little cyclic garbage and hold many objects, which collections walk.

    Small young generations keep each pause to a few milliseconds, and full collections are rare.
    """
    gc.collect()
    gc.freeze()
    gc.set_threshold(4_000, 2, 1_000)


async def _drain_on_signal(signals: AsyncIterator[int], node: Node) -> None:
    """A second signal ends the wait. Ctrl-C does not wait at all."""
    first = await anext(signals)
    log.info("draining", live_runs=len(node.live))
    if first == signal.SIGTERM:
        async with trio.open_nursery() as nursery:

            async def hurry() -> None:
                await anext(signals)
                nursery.cancel_scope.cancel()

            nursery.start_soon(hurry)
            await node.drain()
            nursery.cancel_scope.cancel()
    await node.shut_down()


async def _see_readers_off(server: Server, traffic: Traffic) -> None:
    """Waits for every response but those of parked readers, for whom nothing more will come."""
    with trio.move_on_after(_FAREWELL):
        while server.busy > sum(writer.parked for writer in traffic.writers):
            await trio.sleep(0.02)
