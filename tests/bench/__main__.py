"""The benchmark's command line."""

import datetime
import re
import resource
import shlex
import signal
import sys
from fnmatch import fnmatchcase
from pathlib import Path

import click
import psutil

from tests.bench import chart, generator, machine, relays, report
from tests.bench.features import FEATURES
from tests.bench.results import Results
from tests.bench.runner import Runner
from tests.bench.workloads import WORKLOADS
from tests.support import ROOT
from tests.support.interpreters import CACHE

OPEN_FILES = 20_000


def _choose(wanted, known, option):
    """The known names that a comma-separated list of patterns matches."""
    patterns = wanted.split(",")
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in known):
            message = f"{pattern!r} matches none of: {', '.join(known)}"
            raise click.BadParameter(message, param_hint=option)
    return [name for name in known if any(fnmatchcase(name, pattern) for pattern in patterns)]


def _steps(only, wanted_relays):
    chosen = _choose(only, [*WORKLOADS, "features", *FEATURES], "--only")
    names = _choose(wanted_relays or "*", relays.RELAYS, "--relays")
    steps = [
        (name, relay)
        for name, workload in WORKLOADS.items()
        for relay in workload.relays + (workload.on_request if wanted_relays else ())
        if name in chosen and relay in names
    ]
    steps += [("features", name) for name in FEATURES if name in chosen or "features" in chosen]
    if not steps:
        raise click.UsageError("None of these relays takes part in these workloads.")
    return steps


def _prepare(steps):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if machine.LOAD_CORE == machine.RELAY_CORE or hard < OPEN_FILES:
        raise click.ClickException(f"This needs two cores and {OPEN_FILES} open files.")
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the relay is stopped too
    generator.build()
    relays.install([subject for _, subject in steps])
    load = psutil.cpu_percent(0.3, percpu=True)
    if (busy := max(load[machine.LOAD_CORE], load[machine.RELAY_CORE])) > 20:
        click.echo(f"Warning: other programs use {busy:.0f}% of a core; expect noise.", err=True)


def _new_results():
    command = shlex.join(["python", "-m", "tests.bench", *sys.argv[1:]])
    command = re.sub(r" --out[ =]('[^']*'|\S+)", "", command)
    return Results(str(datetime.date.today()), machine.describe(), relays.versions(), [command])


def _publish(results):
    chart_file = "performance.svg"
    (ROOT / "docs" / chart_file).write_text(chart.svg(results))
    report.publish(report.markdown(results, chart_file), ROOT / "docs/performance.md")


@click.command(
    epilog=f"Workloads: {', '.join(WORKLOADS)}, features.\n\nFeatures: {', '.join(FEATURES)}."
    f"\n\nRelays: {', '.join(relays.RELAYS)}."
)
@click.option("--only", default="*", help="Workloads or features, such as 'busy,route-*'.")
@click.option("--relays", "wanted_relays", help="Such as 'runwire,aiohttp'.")
@click.option("--repeats", type=click.IntRange(1), help="3, or 1 with --quick.")
@click.option("--quick", is_flag=True, help="One repeat, and samples of half the length.")
@click.option("--profile", is_flag=True, help="Sample the gateway with py-spy as it is measured.")
@click.option("--minutes", default=20.0, show_default=True, help="No repeats after this time.")
@click.option("--out", type=Path, default=CACHE / "bench", help="Folder for the results.")
@click.option("--from", "saved", type=Path, multiple=True, help="Measure nothing; read this JSON.")
@click.option("--publish", is_flag=True, help="Rewrite the results in docs/performance.md.")
def main(only, wanted_relays, repeats, quick, profile, minutes, out, saved, publish):
    """Measure Runwire beside other relays, each on one core with the load on another."""
    results = Results.load(saved) if saved else _new_results()
    if publish and re.search("--quick|--profile", " ".join(results.commands)):
        raise click.UsageError("Figures from --quick or --profile are not fit to publish.")
    out.mkdir(parents=True, exist_ok=True)
    runner = Runner(results, out, quick, profile)
    if not saved:
        steps = _steps(only, wanted_relays)
        _prepare(steps)
        with machine.on_core(machine.LOAD_CORE):
            runner.run(steps, repeats or (1 if quick else 3), minutes * 60)
    click.echo(runner.write())
    if publish:
        _publish(runner.results)
    sys.exit(1 if runner.results.failures() else 0)


main()
