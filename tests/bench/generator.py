"""Builds and drives the load generator in load/, which is both the upstream and the readers."""

import hashlib
import itertools
import json
import select
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.support import require
from tests.support.environments import run
from tests.support.interpreters import CACHE

SOURCES = Path(__file__).with_name("load")


class DeliveryError(Exception):
    """Events were lost, repeated, reordered or misrouted, or a stream did not end properly."""

    def __init__(self, faults, detail):
        self.faults = {kind: count for kind, count in faults.items() if count}
        super().__init__(f"{self.faults}\n{detail}")


class Percentiles(NamedTuple):
    """Milliseconds."""

    p50: float
    p99: float
    worst: float

    @classmethod
    def of(cls, microseconds):
        return cls(*(value / 1000 for value in microseconds))


class Progress(NamedTuple):
    """What a batch has done since its latest `start`."""

    started: int
    seconds: float
    body_bytes: int
    first_event: Percentiles
    location: str
    last_job: str


def build():
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(SOURCES.iterdir())))
    program = CACHE / f"load-{digest.hexdigest()[:12]}"
    if not program.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        run([require("cc"), "-O2", "-Wall", "-Wextra", "-o", program, *SOURCES.glob("*.c")])
    return program


class Generator:
    """The generator's process. Any call raises DeliveryError once its checker has seen a fault."""

    def __init__(self, timeout=40):
        self._timeout, self._names = timeout, itertools.count()
        self._temporary = tempfile.TemporaryDirectory(prefix="runwire-bench-")
        self.folder = Path(self._temporary.name)
        with (self.folder / "errors").open("w") as errors:
            self._process = subprocess.Popen(
                [build()], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors
            )
        self.pid = self._process.pid
        self.port = self._reply("start-up")["port"]
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self._process.kill()
        self._process.communicate()
        self._temporary.cleanup()

    def runs(self, port, script, events=1, held=False):
        """Define a batch of runs that get `events` at once, and then end unless they are held.

        With port 0 the upstream only stands ready, and some other client starts the runs.
        """
        frames = (script.head, script.event, script.tail)
        reply = self.command("runs", port, script.request, script.ending, events, held, *frames)
        return Batch(self, reply["batch"])

    def readers(self, port, request, of, ending=b""):
        """Define a batch of further readers, who are dealt in turn to the runs of a batch."""
        return Batch(self, self.command("readers", port, request, ending, of.number)["batch"])

    def answer(self, request_line, response):
        """Have the upstream send `response` when a request's first line holds this text."""
        self.command("answer", request_line.encode(), response)

    def command(self, name, *arguments):
        line = " ".join([name, *map(self._word, arguments)])
        self._process.stdin.write(f"{line}\n".encode())
        self._process.stdin.flush()
        return self._reply(name)

    def _word(self, value):
        if not isinstance(value, bytes):
            return str(int(value))
        path = self.folder / str(next(self._names))
        path.write_bytes(value)
        return str(path)

    def _reply(self, name):
        if not select.select([self._process.stdout], [], [], self._timeout)[0]:
            raise TimeoutError(f"events were still missing after `{name}`\n{self._errors()}")
        if not (line := self._process.stdout.readline()).endswith(b"\n"):
            raise RuntimeError(f"the generator stopped\n{self._errors()}")
        reply = json.loads(line)
        if any(reply["faults"].values()):
            raise DeliveryError(reply["faults"], self._errors())
        return reply

    def _errors(self):
        lines = (self.folder / "errors").read_text(errors="replace").splitlines()
        return "\n".join(dict.fromkeys(lines))[:2000]


class Batch:
    """`start`, `settle` and `finish` return when each reader has all that was sent to it."""

    def __init__(self, generator, number):
        self._generator, self.number = generator, number

    def start(self, count, at_once=32, within=3600):
        """Start `count` more, or as many as `within` seconds allow."""
        return self._progress("start", count, at_once, within * 1e6)

    def settle(self):
        return self._progress("settle")

    def finish(self):
        """End the held runs."""
        return self._progress("finish")

    def drop(self):
        """Disconnect the readers."""
        self._generator.command("drop", self.number)

    def publish(self, port):
        """Send the runs' events to a port, for a relay that does not fetch them."""
        self._generator.command("publish", self.number, port)

    def pace(self, streams, per_second=1):
        """Send events on the first so many held runs, and on no others."""
        self._generator.command("pace", self.number, streams, 1e6 / per_second)

    def _progress(self, name, *arguments):
        reply = self._generator.command(name, self.number, *arguments)
        return Progress(
            reply["started"],
            reply["elapsed"] / 1e6,
            reply["body_bytes"],
            Percentiles.of(reply["first_event"]),
            reply["location"],
            f"job-{reply['last_stream']:06}",
        )
