"""Users who start runs of two to four seconds and read them to the end; see rolling.py."""

import itertools
import json
import os
import random
import time
from collections import Counter
from pathlib import Path

import requests
from locust import HttpUser, events, task

tally = Counter()
_seeds = itertools.count()


class Reader(HttpUser):
    def on_start(self):
        self.rng = random.Random(next(_seeds))
        self.session = requests.Session()
        self.session.trust_env = False
        self.session.auth = tuple(os.environ["LOGIN"].split(":"))
        self.session.verify = os.environ["CA_FILE"]

    @task
    def read_a_run(self):
        count = self.rng.randint(20, 40)
        with self.environment.events.request.measure("SSE", "run"):
            tally["runs"] += 1
            got = self._read({"upstream": "chat", "input": {"count": count, "interval": 0.1}})
            text = "".join(event["content"] for event in got if event["type"] == "text")
            assert got[-1] == {"type": "complete", "status": "completed"}, got[-2:]
            assert text.split() == list(map(str, range(count))), text
            tally["whole runs"] += 1

    def _read(self, body):
        """Sends the start again, with the last id, as fetch-event-source does."""
        got, headers, deadline = [], {}, time.monotonic() + 60
        while not got or got[-1]["type"] != "complete":
            assert time.monotonic() < deadline, "the run never ended"
            try:
                self._connect(body, got, headers)
            except requests.exceptions.ChunkedEncodingError:
                tally["streams resumed"] += 1
            except requests.ConnectionError:
                # A reload of nginx closes kept connections. Browsers send the request again too.
                tally["kept connections found closed, tried again"] += 1
        return got

    def _connect(self, body, got, headers):
        options = {"json": body, "headers": headers, "stream": True, "timeout": 30}
        with self.session.post(f"{self.host}/v1/runs", **options) as response:
            if response.status_code in (502, 503):
                tally[f"answers with {response.status_code}, tried again"] += 1
                time.sleep(float(response.headers.get("Retry-After", 1)))
            else:
                response.raise_for_status()
                _take(response, got, headers)


def _take(response, got, headers):
    event_id = None
    for line in response.iter_lines(chunk_size=None):
        if line.startswith(b"id: "):
            event_id = line[4:].decode()
        elif line.startswith(b"data: {"):
            got.append(json.loads(line[6:]))
            headers["Last-Event-ID"] = event_id


@events.quit.add_listener
def _report(**_):
    Path(os.environ["TALLY_FILE"]).write_text(json.dumps(tally))
