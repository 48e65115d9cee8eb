"""Faults planted in a run's stored log, to show that readers and checker would notice them."""

import secrets

from tests.chaos import readers
from tests.chaos.checker import check
from tests.store.servers import command

_COUNT = 8

#: Each plant's change to the events, and the kind of violation that it must cause.
PLANTS = {
    "nothing": (lambda events: events, None),
    "a missing event": (lambda events: events[:3] + events[4:], "silent loss"),
    "a missing tail": (lambda events: events[:-3] + events[-1:], "silent loss"),
    "a repeated event": (lambda events: events[:4] + events[3:], "repeat"),
    "two swapped events": (lambda e: [*e[:3], e[4], e[3], *e[5:]], "reordering"),
    "a second end": (lambda events: events + events[-1:], "not one end"),
    "no end": (lambda events: events[:-1], "not one end"),
    "a run that nobody will end": (lambda events: events[:-1], "hanging reader"),
}


def found_with(rig, plant):
    """The kinds of violation that are found in a real run after `plant` has changed it."""
    change, kind = PLANTS[plant]
    client, primary = rig.nginx.client, rig.redis.primary
    plan = {"count": _COUNT, "interval": 0}
    original = readers.start(client, "chat", plan, secrets.token_hex())
    events = [data for _, data in readers.Reader(client, original).read().frames]
    # Under another id, of which no node has a copy.
    run_id = original[0] + secrets.token_hex(10)[1:]
    source, key = (f"runwire:1:{{{name[0]}}}:run:{name}" for name in (original, run_id))
    frames = (f"id: {run_id}.{n}\ndata: {data}\n\n" for n, data in enumerate(change(events), 1))
    command(primary, "SET", f"{key}:events", "".join(frames))
    command(primary, "COPY", source, key)
    record = command(primary, "HGET", key, "info").decode().replace(original, run_id)
    command(primary, "HSET", key, "info", record)
    patience = readers.PATIENCE
    if kind == "hanging reader":
        command(primary, "HDEL", key, "ended")
        command(primary, "HSET", key, "lease", 2**46)
        patience = 1.5
    reading = readers.Reader(client, run_id, patience=patience).read()
    return {found for found, _ in check([reading], _COUNT)}
