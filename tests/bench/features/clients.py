"""The shipped clients (the size is events), and start-up (the size is upstreams and routes)."""

import contextlib
import sys
import time
from functools import partial
from pathlib import Path

from tests.bench import relays
from tests.bench.features.tenfold import tenfold
from tests.bench.machine import Family
from tests.bench.scripts import OPENAI, dumps
from tests.support import Process, require

HEADER = "X-User: ann"


def _browser(url, input):
    return [require("node"), Path(__file__).with_name("browser.mjs"), url, input]


def _terminal(url, input):
    options = ["--url", url, "--header", HEADER, "--format", "text", "--input", input]
    return [sys.executable, "-m", "gateway", "run", "chat", *options]


def _follow(command, events):
    """Run a client to its end. Its time includes its own start, and the memory is its own."""
    peak = 0
    # It shares the generator's core, and must not make the live streams look held up.
    with Process(["nice", "-n", 19, *command]) as client:
        family = Family(client.pid)
        while client.returncode is None:
            with contextlib.suppress(OSError, TypeError):  # it has just exited
                peak = family.memory("VmHWM")
            time.sleep(0.01)
    assert (client.returncode, client.output.count("^")) == (0, events), client.output[-500:]
    return {"mb": peak / 1e6}


def client(command, generator, rig_for):
    def prepare(events):
        job = generator.runs(0, relay.script, events=events).start(1).last_job
        input = OPENAI.input | {"messages": [{"role": "user", "content": job}]}
        return partial(_follow, command(relay.url, dumps(input).decode()), events)

    with relays.runwire(generator) as relay:
        return tenfold(rig_for(relay), 10_000, prepare)


def start_up(generator, rig_for):
    figures = {"size": 10}
    for name, count in [("small", 10), ("large", 100)]:
        upstreams = {f"u{n}": {"dialect": "chat", "url": generator.url} for n in range(count)}
        routes = [{"path": f"/{key}", "protocol": "chat", "upstream": key} for key in upstreams]
        began = time.perf_counter()
        with relays.runwire(generator, upstreams=upstreams, routes=routes) as relay:
            figures[f"{name}_ms"] = (time.perf_counter() - began) * 1000
            figures[f"{name}_mb"] = Family(relay.pid).memory() / 1e6
    return figures


FEATURES = {
    "client-browser": partial(client, _browser),
    "client-terminal": partial(client, _terminal),
    "boot": start_up,
}
