"""Chatters, long tasks, and readers that drop and resume.

`python -m tests.load` sets everything up. The gateway needs the upstreams `load-chat` and
`load-task`, served by backend.py on the machine that runs locust, since delays compare clocks.

Rows in the report, in milliseconds:
  FIRST   from sending the request to the first event that came from the upstream
  DELAY   from the upstream sending an event to a connected reader having it
  RUN     a whole run; it fails on any lost, repeated or reordered event, or a bad ending
"""

import http.client
import itertools
import json
import os
import random
import ssl
import time
from base64 import b64encode
from contextlib import closing
from urllib.parse import urlsplit

from locust import User, between, events, task

from tests.load.tally import StreamFault, Tally

_numbers = itertools.count()
_tls = ssl.create_default_context(cafile=os.environ.get("LOAD_CA_FILE"))


@events.init_command_line_parser.add_listener
def add_options(parser):
    parser.add_argument("--pace", type=float, default=1.0, help="scales each run's duration")


class Reader(User):
    """Signs in as user0, user1 and so on, with the password in LOAD_PASSWORD."""

    abstract = True
    wait_time = between(0.5, 2)

    def on_start(self):
        credentials = f"user{next(_numbers)}:{os.environ.get('LOAD_PASSWORD', '')}"
        self.headers = {"Authorization": f"Basic {b64encode(credentials.encode()).decode()}"}

    def follow(self, upstream, count, interval, drop_after=lambda: None):
        """Start a run and read it to its end, reconnecting after every `drop_after()` events."""
        input = {"events": count, "interval": interval * self.environment.parsed_options.pace}
        request = "POST", "/v1/runs", json.dumps({"upstream": upstream, "input": input})
        tally, started, fault = Tally(count), time.time(), None
        try:
            while not self._read(request, tally, drop_after()):
                time.sleep(random.uniform(0, 4 * input["interval"]))
                request = "GET", f"/v1/runs/{tally.run_id}/events", None
        except (StreamFault, OSError, http.client.HTTPException) as error:
            fault = error
        self._report("RUN", started, fault)

    def _read(self, request, tally, drop_after):
        """One connection. True if the run ended, False if this reader dropped on purpose."""
        headers = {**self.headers, "Content-Type": "application/json"}
        if tally.cursor:
            headers["Last-Event-ID"] = tally.cursor
        connected, seen_before = time.time(), tally.seen
        with closing(self._connect()) as connection:
            connection.request(*request, headers)
            response = connection.getresponse()
            if response.status != 200:
                raise StreamFault(f"status {response.status}")
            for sent_at in tally.read(response):
                if tally.seen == 1:
                    self._report("FIRST", connected)
                if sent_at >= connected:  # an earlier event was replayed, not delayed
                    self._report("DELAY", sent_at)
                if tally.seen - seen_before == drop_after:
                    return False
        return True

    def _connect(self):
        url = urlsplit(self.host)
        if url.scheme == "https":
            return http.client.HTTPSConnection(url.netloc, timeout=30, context=_tls)
        return http.client.HTTPConnection(url.netloc, timeout=30)

    def _report(self, kind, since, fault=None):
        self.environment.events.request.fire(
            request_type=kind,
            name=type(self).__name__,
            response_time=(time.time() - since) * 1000,
            response_length=0,
            exception=fault,
        )


class Chatter(Reader):
    weight = 5

    @task
    def ask(self):
        self.follow("load-chat", count=50, interval=0.1)


class LongTask(Reader):
    weight = 3

    @task
    def submit(self):
        self.follow("load-task", count=9, interval=2.5)


class Resumer(Reader):
    weight = 2

    @task
    def ask_on_a_bad_network(self):
        self.follow("load-chat", count=50, interval=0.1, drop_after=lambda: random.randint(5, 30))
