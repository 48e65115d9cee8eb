"""Runs each step on fresh processes and within a time limit, saving results as they come."""

import contextlib
import signal
import time
from dataclasses import dataclass
from pathlib import Path

import click

from tests.bench import chart, report
from tests.bench.features import FEATURES
from tests.bench.generator import Generator
from tests.bench.profiler import Profiler
from tests.bench.relays import RELAYS
from tests.bench.results import Results, number
from tests.bench.rig import Rig
from tests.bench.workloads import WORKLOADS

STEP_SECONDS = 75


class OutOfTime(Exception):
    pass


@contextlib.contextmanager
def _time_limit(seconds):
    def give_up(*_):
        raise OutOfTime(f"the step took more than {seconds} s")

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(seconds)
    try:
        yield
    finally:
        signal.alarm(0)


@dataclass
class Runner:
    results: Results
    folder: Path
    quick: bool
    profile: bool

    def run(self, steps, repeats, seconds):
        """Repeats take turns, so that a slow minute on the machine does not fall on one relay.

        A later repeat of a step is left out if it would not end within `seconds`.
        """
        deadline, took = time.monotonic() + seconds, {}
        for step in steps * repeats:
            began = time.monotonic()
            if step in took and began + took[step] > deadline:
                click.echo(f"{' '.join(step)}: left out for lack of time", err=True)
                continue
            self._step(*step)
            took[step] = time.monotonic() - began

    def write(self):
        self.results.save(self.folder / "results.json")
        (self.folder / "chart.svg").write_text(chart.svg(self.results))
        text = report.markdown(self.results, "chart.svg")
        (self.folder / "results.md").write_text(f"{text}\n")
        return text

    def _step(self, workload, subject):
        profiler, began = self._profiler(workload, subject), time.monotonic()
        try:
            with _time_limit(STEP_SECONDS), Generator() as generator:
                figures = self._measure(generator, workload, subject, profiler)
            outcome = {"figures": figures}
            line = " ".join(f"{name}={number(value)}" for name, value in figures.items())
        except Exception as error:  # one relay's failure must not cost the others' results
            outcome = {"error": f"{type(error).__name__}: {error}"}
            line = f"FAILED {outcome['error']}"
        self.results.samples.append({"workload": workload, "subject": subject, **outcome})
        self.write()
        click.echo(f"{workload} {subject} [{time.monotonic() - began:.0f} s] {line}", err=True)
        if profiler:
            click.echo(profiler.summary(), err=True)

    def _profiler(self, workload, subject):
        if self.profile and (workload == "features" or subject.startswith("runwire")):
            return Profiler(self.folder / f"{workload}-{subject}.folded")
        return None

    def _measure(self, generator, workload, subject, profiler):
        def rig_for(relay):
            return Rig(generator, relay, quick=self.quick, profiler=profiler)

        if workload == "features":
            return FEATURES[subject](generator, rig_for)
        earlier = {"streams": self.results.median(workload, subject, "streams")}
        with RELAYS[subject](generator) as relay:
            rig = rig_for(relay)
            return WORKLOADS[workload].measure(rig, earlier) | {"others_pct": rig.disturbance()}
