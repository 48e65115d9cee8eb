"""Readings of a gateway, and what counts as flat."""

from statistics import median
from typing import NamedTuple

import psutil


class Reading(NamedTuple):
    memory_kb: int
    tasks: int
    descriptors: int
    stored_kb: int


# How far the median may move under load: about what a few more visits in progress take.
SLACK = {"memory_kb": 2048, "tasks": 10, "descriptors": 10}


def read(gateway):
    process, metrics = psutil.Process(gateway.pid), gateway.metrics()
    return Reading(
        process.memory_info().rss >> 10,
        int(metrics["runwire_tasks"]),
        process.num_fds(),
        -(-int(metrics["runwire_stored_bytes"]) // 1024),
    )


def medians(readings):
    """Of the second quarter, which follows the warm-up, and of the last."""
    quarter = len(readings) // 4
    parts = readings[quarter : 2 * quarter], readings[-quarter:]
    return [Reading(*(round(median(column)) for column in zip(*p, strict=True))) for p in parts]


def growth(readings):
    early, late = medians(readings)
    return [
        f"{name} grew from {getattr(early, name)} to {getattr(late, name)} under load"
        for name, slack in SLACK.items()
        if getattr(late, name) > getattr(early, name) + slack
    ]


def leftovers(before, after):
    """What an idle gateway holds, once every run has expired, that it did not hold at first."""
    return [
        f"{name} was {getattr(before, name)} before the load and is {getattr(after, name)} after"
        for name in ("tasks", "descriptors", "stored_kb")
        if getattr(after, name) > getattr(before, name)
    ]
