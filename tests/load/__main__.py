"""Runs locust through nginx, then checks that the gateway returns to its idle numbers."""

import argparse
import resource
import subprocess
import sys
import time
from contextlib import ExitStack

from tests.support import ROOT, Gateway, Nginx, Process, free_port

GAUGES = (
    "runwire_tasks",
    "process_open_fds",
    "runwire_stored_bytes",
    "runwire_live_runs",
    "runwire_readers",
)
# nginx holds idle connections to the gateway for a minute.
SETTLE_SECONDS = 75


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m tests.load", description=__doc__)
    parser.add_argument("--users", type=int, default=500)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--pace", type=float, default=1.0, help="scales each run's duration")
    parser.add_argument("--ttl", type=float, default=10)
    parser.add_argument("--keep-alive", type=float, default=75, help="the gateway's setting")
    parser.add_argument("--mode", choices=["tuned", "ordinary", "redis"], default="tuned")
    return parser.parse_args()


def settings(options, backend_port):
    backend = f"http://127.0.0.1:{backend_port}"
    return {
        "auth": Nginx.AUTH,
        "server": {"keep_alive": options.keep_alive},
        "runs": {"ttl": options.ttl},
        "upstreams": {
            "load-chat": {"dialect": "chat", "url": f"{backend}/chat", "method": "POST"},
            "load-task": {"dialect": "task", "url": f"{backend}/task"},
        },
    }


def run_locust(options, nginx):
    command = [
        *("env", f"LOAD_CA_FILE={nginx.ca_file}", f"LOAD_PASSWORD={nginx.password}"),
        *(sys.executable, "-m", "locust", "-f", "tests/load/locustfile.py"),
        *("--headless", "--only-summary", "--loglevel", "WARNING", "--host", nginx.url),
        *("--users", options.users, "--spawn-rate", 100, "--run-time", options.seconds),
        # Runs in progress are read to their end, so that every one is checked.
        *("--stop-timeout", 60, "--pace", options.pace),
    ]
    return subprocess.run(list(map(str, command)), cwd=ROOT).returncode == 0


def gauges(gateway):
    metrics = gateway.metrics()
    return {name: int(metrics[name]) for name in GAUGES}


def above(values, idle):
    return [name for name in GAUGES if values[name] > idle[name]]


def settle(gateway, idle, seconds):
    deadline = time.monotonic() + seconds
    while above(values := gauges(gateway), idle) and time.monotonic() < deadline:
        time.sleep(0.25)
    return values


def main():
    options = parse_options()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65536), most_files))
    with ExitStack() as stack:
        port = free_port()
        backend = stack.enter_context(Process([sys.executable, "-m", "tests.load.backend", port]))
        backend.wait_for_port(port)
        gateway = stack.enter_context(Gateway(settings(options, port), options.mode, admin=True))
        users = [f"user{number}" for number in range(options.users)]
        nginx = stack.enter_context(Nginx(gateway.port, users=users))
        # The connection that waited for readiness must not count as part of idle.
        gateway.client.get("/readyz", headers={"Connection": "close"})
        idle = gauges(gateway)
        passed = run_locust(options, nginx)
        loaded = gauges(gateway)
        print("Waiting for runs to expire and idle connections to close.", flush=True)
        settled = settle(gateway, idle, options.ttl + SETTLE_SECONDS)

    print(f"\n{'':24}{'idle':>12}{'after load':>12}{'after TTL':>12}")
    for name in GAUGES:
        print(f"{name:24}{idle[name]:12}{loaded[name]:12}{settled[name]:12}")
    if not passed:
        sys.exit("FAILED: locust reported failures.")
    if leaked := above(settled, idle):
        sys.exit(f"FAILED: still above idle: {', '.join(leaked)}.")
    print("No failures, and the gateway is back at its idle numbers.")


if __name__ == "__main__":
    main()
