"""A client that resumes as EventSource does, and drops or stalls its own connections."""

import time
from collections import Counter

import httpx

from tests.chaos.checker import Reading
from tests.support.sse import Parser

#: nginx's answers while nodes are away, and a node's while it drains or Redis is away.
PASSING = (502, 503, 504)
PATIENCE = 60


def start(client, upstream, plan, key):
    """The id of a new run. The key makes it safe to try again."""
    deadline = time.monotonic() + PATIENCE
    while True:
        response = client.submit(upstream, plan, headers={"Idempotency-Key": key})
        # 410: a failover lost the run between its start and the answer.
        if response.status_code not in (*PASSING, 410) or time.monotonic() > deadline:
            return response.raise_for_status().json()["run_id"]
        time.sleep(0.05)


class Reader:
    def __init__(self, client, run_id, rng=None, *, stalls=False, patience=PATIENCE):
        """Without `rng` it does nothing to its connections."""
        self.reading, self.tally = Reading(), Counter()
        self._client, self._run_id, self._rng, self._stalls = client, run_id, rng, stalls
        self._patience = patience
        self._heard_at = time.monotonic()

    def read(self):
        """Reads until it is told that the run is over, or no event has come for too long."""
        while self.reading.outcome == "hanging" and not self._overdue():
            try:
                self._connect()
            except httpx.TimeoutException:
                break
            except httpx.TransportError:
                self.tally["broken connections"] += 1
        return self.reading

    def _overdue(self):
        return time.monotonic() > self._heard_at + self._patience

    def _connect(self):
        frames = self.reading.frames
        headers = {"Last-Event-ID": frames[-1][0]} if frames else {}
        url = f"/v1/runs/{self._run_id}/events"
        with self._client.stream("GET", url, headers=headers) as response:
            status = response.status_code
            if status == 200:
                self._consume(response)
            elif status in PASSING:
                self.tally["passing refusals"] += 1
                time.sleep(0.1)
            else:
                self.reading.outcome = "closed" if status == 204 else status

    def _consume(self, response):
        allowed = self._rng.choice([0, 1, 1, 2, 3, 5, 8, 21]) if self._rng else None
        if self._stalls:
            self._stalls, allowed = False, None
            self.tally["stalls"] += 1
            time.sleep(self._rng.uniform(1, 4))
        parser, taken = Parser(), 0
        for chunk in response.iter_bytes():
            if self._overdue():  # heartbeats alone would keep it waiting
                return
            for frame in parser.feed(chunk):
                if taken == allowed:
                    self.tally["cuts"] += 1
                    return
                taken += 1
                if frame.id:
                    self.reading.frames.append((frame.id, frame.data))
                    self._heard_at = time.monotonic()
        self.reading.outcome = "closed"
