"""Judges what the readers of one run got. It knows nothing of the gateway's code."""

import json
from dataclasses import dataclass, field


@dataclass
class Reading:
    """All that one reader got, over all its connections."""

    frames: list[tuple[str, str]] = field(default_factory=list)
    #: "closed" by the gateway, refused with an HTTP status, or "hanging".
    outcome: str | int = "hanging"

    @property
    def events(self):
        return [json.loads(data) for _, data in self.frames]

    @property
    def ends(self):
        return [(e["status"], e.get("reason")) for e in self.events if e["type"] == "complete"]

    @property
    def numbers(self):
        return [
            int(event["content"].split()[0]) if event["type"] == "text" else event["completed"]
            for event in self.events
            if event["type"] in ("text", "progress")
        ]

    @property
    def told_of_loss(self):
        return self.outcome in (400, 410) or self.ends == [("failed", "store_lost")]


def check(readings, count, *, store_failed=False):
    """The broken promises, as (kind, detail). `count` is how many numbers a whole run has.

    Being told of a loss is in order only if Redis failed while the run was kept.
    """
    found = [fault for reading in readings for fault in _check_one(reading, count)]
    if not store_failed and any(reading.told_of_loss for reading in readings):
        found.append(("needless loss", "a reader was told of a loss while Redis was well"))
    whole = [r for r in readings if r.outcome == "closed" and not r.told_of_loss]
    if len(ends := {end for reading in whole for end in reading.ends}) > 1:
        found.append(("not one end", f"readers got different ends: {ends}"))
    furthest = max(max(reading.numbers, default=-1) for reading in readings)
    if any(max(reading.numbers, default=-1) < furthest for reading in whole):
        found.append(("silent loss", f"a reader got the end without {furthest}, which another got"))
    named = {}
    for reading in readings:
        for event_id, data in reading.frames:
            if named.setdefault(event_id, data) != data:
                found.append(("id reused", event_id))
    return found


def _check_one(reading, count):
    numbers, ends = reading.numbers, reading.ends
    distinct = list(dict.fromkeys(numbers))
    if len(distinct) < len(numbers):
        yield "repeat", f"{len(numbers) - len(distinct)} numbers came again"
    if distinct != sorted(distinct):
        yield "reordering", f"the numbers came as {distinct}"
    expected = count if ("completed", None) in ends else max(numbers, default=-1) + 1
    if missing := sorted(set(range(expected)) - set(numbers)):
        yield "silent loss", f"{missing} never came"
    if reading.outcome == "closed":
        if len(ends) != 1 or reading.events[-1]["type"] != "complete":
            yield "not one end", f"the stream closed after the ends {ends}"
    elif reading.outcome == "hanging":
        yield "hanging reader", f"nothing came after {len(reading.frames)} events"
    elif not reading.told_of_loss:
        yield "refused", f"an attach got {reading.outcome}"
