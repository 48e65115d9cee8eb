"""`python -m tests.chaos`: exits with 0 if every promise held."""

import time

import click

from tests.chaos.plants import PLANTS, found_with
from tests.chaos.rig import Rig
from tests.chaos.rolling import roll
from tests.chaos.storm import Storm


@click.command(context_settings={"show_default": True})
@click.option("--seed", default=1)
@click.option("--cuts", default=10_000, help="How often readers are cut.")
@click.option("--users", type=int, help="Runs at a time.  [default: 12, or 100 with --rolling]")
@click.option("--seconds", default=300, help="Give up after this long.")
@click.option("--rolling", is_flag=True, help="A rolling restart under locust, and no other fault.")
@click.option("--take-out", is_flag=True, help="With --rolling: take each node out of nginx first.")
def main(seed, cuts, users, seconds, rolling, take_out):
    """Faults against two nodes behind nginx, on loopback."""
    began = time.monotonic()
    if rolling:
        tally, problems = _rolling(users or 100, take_out)
    else:
        tally, problems = _storm(seed=seed, cuts=cuts, users=users or 12, seconds=seconds)
    for name, count in sorted(tally.items()):
        click.echo(f"{count:>9,}  {name}")
    for problem in problems:
        click.echo(problem)
    click.echo(f"{len(problems)} problems in {time.monotonic() - began:.0f} s")
    raise SystemExit(bool(problems))


def _storm(**options):
    with Rig() as rig:
        # Redis is often well for over a lease, or no killed node's run would live to be adopted.
        storm = Storm(rig, pauses=(5, 14), **options).run()
        problems = [f"{kind}: {detail}" for kind, detail in storm.violations]
        if not storm.complete:
            problems.append("The time was over before all cuts and faults were made.")
        for plant, (_, kind) in PLANTS.items():
            found = found_with(rig, plant)
            click.echo(f"planted {plant}, found {', '.join(found) or 'nothing'}")
            if found != {kind} - {None}:
                problems.append(f"The checker misjudged {plant}.")
    return storm.tally, problems


def _rolling(users, take_out):
    tally, output = roll(users, rounds=3, take_out=take_out)
    return tally, [] if tally["runs"] == tally.get("whole runs") else [output]


main()
