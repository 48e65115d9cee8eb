"""Runs, readers and faults at once. The seed fixes every choice, but not the timing."""

import itertools
import random
import threading
import time
from collections import Counter
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

from tests.chaos import readers
from tests.chaos.checker import check
from tests.chaos.faults import NODE_FAULTS, STORE_FAULTS
from tests.chaos.readers import Reader

# A node can go on using a replaced primary for a moment after the fault is over.
_AFTERMATH = 1


class Storm:
    """Lasts until readers were cut `cuts` times and each fault has struck, or for `seconds`."""

    def __init__(self, rig, *, seed, cuts, users, pauses, seconds):
        """`pauses`: the usual seconds between faults of nodes, and between those of Redis."""
        self.tally, self.violations = Counter(), []
        self._rig, self._seed, self._cuts, self._users = rig, seed, cuts, users
        self._pauses, self._seconds = pauses, seconds
        self._over, self._lock = threading.Event(), threading.Lock()
        self._store_well_since = 0

    @property
    def complete(self):
        struck = all(self.tally[fault.__name__] for fault in NODE_FAULTS + STORE_FAULTS)
        return struck and self.tally["cuts"] >= self._cuts

    def run(self):
        deadline = time.monotonic() + self._seconds
        with ThreadPoolExecutor(2 + 2 * self._users) as self._pool:
            kinds = zip((NODE_FAULTS, STORE_FAULTS), self._pauses, strict=True)
            jobs = [self._pool.submit(self._strike, faults, pause) for faults, pause in kinds]
            jobs += [self._pool.submit(self._use, number) for number in range(self._users)]
            try:
                while not self.complete and time.monotonic() < deadline:
                    if wait(jobs, 0.1, FIRST_EXCEPTION).done:
                        break
            finally:
                self._over.set()
                wait(jobs)
        for job in jobs:
            job.result()
        return self

    def _count(self, tally):
        with self._lock:
            self.tally.update(tally)

    def _strike(self, faults, pause):
        rng = random.Random(f"{self._seed} {faults[0].__name__}")
        while True:
            for fault in rng.sample(faults, len(faults)):
                if self._over.wait(pause * rng.uniform(0.5, 1.5)):
                    return
                if faults is STORE_FAULTS:
                    self._store_well_since = float("inf")
                fault(self._rig, rng)
                if faults is STORE_FAULTS:
                    self._store_well_since = time.monotonic() + _AFTERMATH
                self._count([fault.__name__])

    def _use(self, user):
        nginx = self._rig.nginx
        client = nginx.new_client(nginx.users[user % len(nginx.users)])
        for turn in itertools.count():
            if self._over.is_set():
                return
            self._one_run(client, f"{self._seed}-{user}-{turn}")

    def _one_run(self, client, key):
        rng, began = random.Random(key), time.monotonic()
        upstream, plan = _plan(rng)
        run_id = readers.start(client, upstream, plan, key)
        first = Reader(client, run_id, random.Random(f"{key} 1"), stalls="padding" in plan)
        second = Reader(client, run_id, random.Random(f"{key} 2"))
        beside = self._pool.submit(second.read)
        readings = [first.read(), beside.result(), Reader(client, run_id).read()]
        found = check(readings, plan["count"], store_failed=began < self._store_well_since)
        self.violations += [(kind, f"run {run_id} ({key}): {detail}") for kind, detail in found]
        status, reason = (readings[-1].ends or [("gone", None)])[0]
        self._count(first.tally + second.tally)
        self._count(
            {
                "runs": 1,
                f"runs {status}" + (f": {reason}" if reason else ""): 1,
                "broken upstreams": "break_at" in plan,
                "events checked": sum(len(reading.frames) for reading in readings),
                "readers told of a loss": sum(reading.told_of_loss for reading in readings),
            }
        )


def _plan(rng):
    upstream = rng.choice(["chat", "chat", "task"])
    plan = {"count": rng.randint(20, 120), "interval": rng.choice([0.005, 0.02, 0.04])}
    if rng.random() < 0.15:
        plan["break_at"] = rng.randrange(1, plan["count"])
    elif upstream == "chat" and rng.random() < 0.12:
        plan |= {"count": 40, "padding": 200_000}  # more than the sockets on the way can hold
    return upstream, plan
