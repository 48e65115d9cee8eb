"""The rows of the comparison, and what Runwire must reach in each."""

from typing import NamedTuple

from tests.bench.rig import DELAY_LIMIT_MS

NAMES = {
    "runwire": "Runwire",
    "runwire-at-once": "Runwire, no rounds",
    "runwire-redis": "Runwire on Redis",
    "fastapi": "FastAPI",
    "node": "Node",
    "aiohttp": "aiohttp",
    "litellm": "LiteLLM",
    "nginx": "nginx",
    "nchan": "Nchan",
}
USUAL = ("fastapi", "node")


class Target(NamedTuple):
    """A bound on Runwire's figure divided by the best of `peers`. An aim is a stretch target."""

    peers: tuple[str, ...]
    ratio: float
    aim: bool = False
    subject: str = "runwire"


class Row(NamedTuple):
    title: str
    workload: str
    figure: str
    targets: tuple[Target, ...] = ()
    more_is_better: bool = False


_HALF, _AIOHTTP = Target(USUAL, 0.5), Target(("aiohttp",), 1)
_CPU = (_HALF, _AIOHTTP, Target(("nginx",), 1.5, aim=True))
_CAPACITY = (
    Target(USUAL, 2),
    Target(USUAL, 4, aim=True),
    _AIOHTTP,
    Target(("node",), 1, subject="runwire-redis"),
)
ROWS = [
    Row("Streams at 50 events/s, p99 under 50 ms", "capacity", "streams", _CAPACITY, True),
    Row("CPU per event, 100 streams at 50/s (µs)", "busy", "cpu_us", _CPU),
    # Reading in rounds buys CPU with delay, so the two stand side by side.
    Row("Added delay, 100 streams at 50/s, p99 (ms)", "busy", "p99_ms"),
    Row("CPU per event, 2,000 streams at 1/s (µs)", "idle", "cpu_us", _CPU),
    Row("Added delay, 2,000 streams at 1/s, p99 (ms)", "idle", "p99_ms"),
    Row(
        "Memory per stream, 2,000 open (kB)",
        "idle",
        "stream_kb",
        (_HALF, _AIOHTTP._replace(aim=True)),
    ),
    Row(
        "CPU per delivery, 1,000 readers (µs)",
        "fanout",
        "cpu_us",
        (_HALF, Target(("nchan",), 1.5, aim=True)),
    ),
    Row("Replay of 100,000 events (ms)", "replay", "replay_ms", (Target(USUAL, 0.2),)),
    Row(
        "Runs of 20 events per second",
        "starts",
        "runs_per_s",
        (Target(USUAL, 1), Target(USUAL, 2, aim=True)),
        True,
    ),
    Row(
        "Time to the first event (ms)",
        "starts",
        "first_event_ms",
        (Target(USUAL, 1), _HALF._replace(aim=True)),
    ),
]
DETAILS = [
    Row("CPU per event at capacity (µs)", "capacity", "cpu_us"),
    Row("Redis's CPU per event at capacity (µs)", "capacity", "redis_us"),
    Row("Generator's CPU per event at capacity (µs)", "capacity", "generator_us"),
    Row("Redis's CPU per event, 100 at 50/s (µs)", "busy", "redis_us"),
    Row("Redis's CPU per delivery, 1,000 readers (µs)", "fanout", "redis_us"),
    Row("Added delay, 100 at 50/s, p50 (ms)", "busy", "p50_ms"),
    Row("Added delay, 2,000 at 1/s, p50 (ms)", "idle", "p50_ms"),
    Row("Added delay at capacity, p50 (ms)", "capacity", "p50_ms"),
    Row("Added delay, 1,000 readers, p99 (ms)", "fanout", "p99_ms"),
    Row("Added delay during replays, p99 (ms)", "replay", "live_p99_ms"),
    Row("CPU per run of 20 events (µs)", "starts", "cpu_us"),
]


class Limit(NamedTuple):
    """A bound on one of Runwire's figures, or on its ratio to another."""

    title: str
    workload: str
    figure: str
    bound: float
    over: str | None = None
    more_is_better: bool = False


FLAT = 1.25
LIMITS = [
    Limit("Streams open at once", "many-runs", "open_streams", 8000, more_is_better=True),
    Limit("CPU per event, 8,000 runs over 800", "many-runs", "cpu_us_8000", FLAT, "cpu_us_800"),
    Limit("CPU per start, 8,000 runs over 800", "many-runs", "start_us_8000", FLAT, "start_us_800"),
    Limit(
        "CPU per event, 100,000 events over 10,000",
        "long-runs",
        "cpu_us_100000",
        FLAT,
        "cpu_us_10000",
    ),
    Limit("Bytes per kept event, beyond its encoding", "long-runs", "extra_bytes", 16),
    Limit("Live p99 during replays (ms)", "replay", "live_p99_ms", DELAY_LIMIT_MS),
]

ROUTE_COST = 1.5  # times the native API's CPU per event
TENFOLD = 13  # what "about ten times" allows


def meets(value, bound, more_is_better):
    return value >= bound if more_is_better else value <= bound
