"""The side-by-side workloads. Each takes a Rig and earlier figures, and returns its figures."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

from tests.bench import scripts
from tests.bench.rig import DELAY_LIMIT_MS

TOKEN_RATE = 50
MOST_STREAMS = 9000  # two sockets each, within 20,000 open files


def _per_event(reading):
    figures = {
        "cpu_us": reading.cpu_us_per_event,
        "p50_ms": reading.delay.p50,
        "p99_ms": reading.delay.p99,
        "generator_us": reading.generator_cpu / reading.delivered * 1e6,
    }
    if reading.redis_cpu:
        figures["redis_us"] = reading.redis_cpu / reading.delivered * 1e6
    return figures


def busy(rig, earlier):
    streams = rig.held(100)
    reading = rig.sample(streams, 100, TOKEN_RATE, lead_in=0.7)
    streams.finish()
    return _per_event(reading)


def idle(rig, earlier):
    streams = rig.held(2000)
    reading = rig.sample(streams, 2000, 1, lead_in=1)
    grown = rig.process.memory() - rig.memory_at_rest
    streams.finish()
    return {**_per_event(reading), "stream_kb": grown / 2000 / 1000}


def capacity(rig, earlier):
    streams, opened, readings = rig.runs(held=True), 0, {}

    def sample(count, seconds=2.0):
        nonlocal opened
        opened += streams.start(max(0, count - opened)).started
        return rig.sample(streams, count, TOKEN_RATE, seconds)

    def holds(count):
        reading = readings[count] = sample(count)
        return max(reading.delay.p99, reading.lateness.p99) < DELAY_LIMIT_MS

    if known := earlier.get("streams"):
        most, too_many = search(holds, known, step=1.1)
    else:
        # Events cost less under load, where one wake-up serves many, so the limit lies higher.
        full_core = 1e6 / sample(20, seconds=0.4).cpu_us_per_event / TOKEN_RATE
        most, too_many = search(holds, 1.5 * full_core, step=1.3)
    streams.finish()
    figures = _per_event(readings[most]) if most else {}
    at_least = too_many is None or readings[too_many].generator_bound
    return {"streams": most, **figures, "at_least": at_least}


def search(holds, guess, step):
    """The most streams that hold and the fewest that do not, about a tenth apart."""
    low, high, count = 0, None, min(max(1, round(guess)), MOST_STREAMS)
    while True:
        low, high = (count, high) if holds(count) else (low, count)
        if low == MOST_STREAMS or (high and high <= low * 1.11 + 1):
            return low, high
        if low and high:
            count = round((low * high) ** 0.5)
        elif high:
            count = max(1, int(high / step))
        else:
            count = min(int(low * step) + 1, MOST_STREAMS)
        step *= 1.1


def _follow(rig, run):
    """Readers of the one run in a batch."""
    return rig.readers(scripts.request(run.settle().location), of=run)


def fanout(rig, earlier):
    if rig.relay.script.head:
        run = rig.held(1)
        readers = _follow(rig, run)
        readers.start(999)
    else:
        run = rig.generator.runs(0, rig.relay.script, held=True)
        run.start(1)
        run.publish(rig.relay.port)
        readers = rig.readers(rig.relay.script.request, of=run)
        readers.start(1000)
    return _per_event(rig.sample(run, 1, 10, lead_in=0.55, readers=readers))


def replay(rig, earlier):
    # The run stays live, since resumable-stream replays no other.
    run = rig.runs(events=100_000, held=True)
    run.start(1)
    readers = _follow(rig, run)

    def replay_for(seconds):
        times, deadline = [], time.monotonic() + seconds
        while not times or time.monotonic() < deadline:
            times.append(readers.start(1).seconds)
        return statistics.median(times) * 1000

    with rig.metered() as alone:
        replay_ms = replay_for(0.3)
    with rig.paced(rig.held(100), 100, TOKEN_RATE) as reading:
        replay_for(1)
    return {
        "replay_ms": replay_ms,
        "live_p99_ms": reading.delay.p99,
        "generator_bound": alone.generator_cpu > alone.cpu + alone.redis_cpu,
    }


def starts(rig, earlier):
    first_event = rig.runs(events=20).start(300, at_once=1, within=0.5).first_event
    with rig.metered() as reading:
        done = rig.runs(events=20).start(500_000, within=1 if rig.quick else 2)
    return {
        "runs_per_s": done.started / done.seconds,
        "first_event_ms": first_event.p50,
        "cpu_us": reading.cpu / done.started * 1e6,
        "at_least": reading.generator_bound,
    }


def many_runs(rig, earlier):
    """The same 4,000 events a second, over 800 open runs and then over 8,000."""
    streams, opened, figures = rig.runs(held=True), 0, {}
    for count in (800, 8000):
        with rig.metered() as opening:
            started = streams.start(count - opened).started
        opened += started
        reading = rig.sample(streams, count, 4000 / count)
        figures[f"start_us_{count}"] = opening.cpu / started * 1e6
        figures[f"cpu_us_{count}"] = reading.cpu_us_per_event
    streams.finish()
    return {"open_streams": opened, "p99_ms": reading.delay.p99, **figures}


def long_runs(rig, earlier):
    """The same 300,000 events, in runs of 10,000 and then in runs of 100,000."""
    total, figures = 300_000, {}
    rig.runs(events=100_000).start(1)  # grows the buffers that later runs reuse
    before, encoded = rig.process.memory(), 0
    for events in (10_000, 100_000):
        with rig.metered() as reading:
            encoded += rig.runs(events=events).start(total // events, at_once=1).body_bytes
        figures[f"cpu_us_{events}"] = reading.cpu / total * 1e6
    grown = rig.process.memory() - before
    return {
        **figures,
        "encoded_bytes": encoded / (2 * total),
        "extra_bytes": (grown - encoded) / (2 * total),
    }


class Workload(NamedTuple):
    measure: Callable
    relays: tuple[str, ...]
    on_request: tuple[str, ...] = ()


_RESUMABLE = ("runwire", "fastapi", "node", "aiohttp")
_REDIS = ("runwire-redis",)
WORKLOADS = {
    "capacity": Workload(capacity, (*_RESUMABLE, *_REDIS, "litellm", "nginx")),
    "busy": Workload(busy, (*_RESUMABLE, "runwire-at-once", *_REDIS, "nginx")),
    "idle": Workload(idle, (*_RESUMABLE, "runwire-at-once", "nginx"), _REDIS),
    "fanout": Workload(fanout, (*_RESUMABLE, "nchan"), _REDIS),
    "replay": Workload(replay, _RESUMABLE, _REDIS),
    "starts": Workload(starts, (*_RESUMABLE, "nginx"), (*_REDIS, "litellm")),
    "many-runs": Workload(many_runs, ("runwire",), (*_REDIS, "aiohttp", "nginx")),
    "long-runs": Workload(long_runs, ("runwire",), (*_REDIS, "aiohttp")),
}
