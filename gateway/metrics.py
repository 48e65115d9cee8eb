"""Prometheus metrics. Nothing here is touched per event."""

import trio
from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

disable_created_metrics()  # type: ignore[no-untyped-call]

RUNS = Counter("runwire_runs", "Runs that have ended", ["upstream", "status"])
UPSTREAM_ERRORS = Counter("runwire_upstream_errors", "Sources that failed", ["upstream", "code"])
REFUSALS = Counter("runwire_refusals", "Requests that were refused", ["code"])
RESUMES = Counter("runwire_resumes", "Streams that began at a cursor")
DROPPED = Counter("runwire_dropped_readers", "Readers that took no bytes for send_timeout")
FIRST_EVENT = Histogram(
    "runwire_first_event_seconds",
    "From a source's start to its first event",
    ["upstream"],
    buckets=(0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60),
)
LOOP_LAG = Histogram(
    "runwire_loop_lag_seconds",
    "How late a timer fired",
    buckets=(0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1),
)
LIVE_RUNS = Gauge("runwire_live_runs", "Runs that this node is pumping")
READERS = Gauge("runwire_readers", "Open streams to readers")
STORED_BYTES = Gauge("runwire_stored_bytes", "Bytes that count against limits.total_bytes")
TASKS = Gauge("runwire_tasks", "Trio tasks")
TASKS.set_function(lambda: trio.lowlevel.current_statistics().tasks_living)


async def measure_loop_lag() -> None:
    while True:
        due = trio.current_time() + 0.25
        await trio.sleep_until(due)
        LOOP_LAG.observe(trio.current_time() - due)
