"""Puts a gateway under a light mixed load, and fails unless what it holds stays flat."""

import argparse
import random
import socket
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import psutil

from tests.limits.soak import backends, verdict
from tests.limits.soak.visits import VISITS
from tests.support import Gateway, MockUpstream
from tests.support.client import Client

READINGS = 120
ROW = "{:>8} {:>8} {:>10} {:>6} {:>12} {:>10}"


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.limits.soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=15)
    parser.add_argument("--rate", type=float, default=4, help="visits per second")
    parser.add_argument("--mode", choices=("tuned", "ordinary", "redis"), default="tuned")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with MockUpstream() as upstream, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # held, so that no other program comes to listen there
        settings = backends.settings(upstream, closed.getsockname()[1])
        with Gateway(settings, options.mode, admin=True) as gateway:
            faults = soak(gateway, upstream, options)
    print("\n".join(faults) or "flat")
    return bool(faults)


def soak(gateway, upstream, options):
    faults, before = [], verdict.read(gateway)
    readings, visits = load(gateway, upstream, options, faults)
    deadline = time.monotonic() + 4 * backends.TTL
    while verdict.leftovers(before, after := verdict.read(gateway)) and time.monotonic() < deadline:
        time.sleep(0.5)
    early, late = verdict.medians(readings)
    for name, reading in (("2nd 1/4", early), ("last 1/4", late), ("at first", before)):
        print(ROW.format(name, "", *reading))
    print(ROW.format("at rest", "", *after))
    runs = int(gateway.metrics()["runwire_runs_total"])
    cpu = sum(psutil.Process(gateway.pid).cpu_times()[:2])
    print(
        f"{visits} visits, {runs} runs; CPU: gateway {cpu:.0f} s, load {time.process_time():.0f} s"
    )
    faults += [str(line) for line in gateway.logs if line["level"] == "error"]
    return faults + verdict.growth(readings) + verdict.leftovers(before, after)


def load(gateway, upstream, options, faults):
    """Gives the readings and the number of visits, and adds the failed visits to `faults`."""
    choose, readings = random.Random(options.seed).choice, []
    visits, began = round(options.minutes * 60 * options.rate), time.monotonic()

    def pay(visit, number):
        # Owners come and go, so that whatever is kept per owner has to be let go too.
        try:
            with Client(gateway.url, headers={"X-User": f"user{number // 3}"}) as client:
                visit(client, f"name{number}")
        except Exception:
            faults.append(f"visit {number}: {traceback.format_exc(3)}")

    print(ROW.format("seconds", "visits", *verdict.Reading._fields))
    with ThreadPoolExecutor(16) as users:
        for number in range(visits):
            time.sleep(max(0, began + number / options.rate - time.monotonic()))
            if number * READINGS >= len(readings) * visits:
                readings.append(verdict.read(gateway))
                upstream.calls.clear()
                if len(readings) % 8 == 0:
                    seconds = round(time.monotonic() - began)
                    print(ROW.format(seconds, number, *readings[-1]), flush=True)
            users.submit(pay, choose(VISITS), number)
    return readings, visits


if __name__ == "__main__":
    sys.exit(main())
