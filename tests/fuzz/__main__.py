"""Fuzzes each target for a bounded time, and fails if any of them finds a fault."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from tests.fuzz import api
from tests.fuzz.targets import TARGETS
from tests.support import ROOT, python_env

HERE = Path(__file__).parent
WORK = ROOT / ".cache/fuzz"


def main():
    names = [*TARGETS, "api"]
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"by default, all of: {' '.join(names)}")
    parser.add_argument("--seconds", type=int, default=20, help="for each target")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if unknown := set(options.targets) - set(names):
        parser.error(f"no such target: {' '.join(unknown)}")
    failed = False
    for name in options.targets or names:
        folder = WORK / name
        folder.mkdir(parents=True, exist_ok=True)
        done = (api.fuzz if name == "api" else fuzz)(folder, options.seconds, options.seed)
        lines = done.stdout.splitlines()
        counts = [line.strip() for line in lines if "DONE " in line or " generated, " in line]
        print(f"{name:18}", "FAILED" if done.returncode else "ok", *counts[-1:], flush=True)
        if done.returncode:
            failed = True
            print(
                *[
                    line
                    for line in lines
                    if not line.startswith(("#", "INFO", "WARNING", "0x", "Base64"))
                ][-120:],
                sep="\n",
            )
    return failed


def fuzz(folder, seconds, seed):
    """The corpus stays in `folder` for the next time, and so does an input that fails."""
    corpus = folder / "corpus"
    corpus.mkdir(exist_ok=True)
    seeds = TARGETS[folder.name].seeds
    for number, sample in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(sample)
    packages = next(python_env(HERE / "atheris.txt").parent.glob("lib/*/site-packages"))
    flags = [f"-max_total_time={seconds}", f"-seed={seed}", f"-artifact_prefix={folder}/"]
    flags += [f"-max_len={4 * max(map(len, seeds))}", "-timeout=20"]
    return subprocess.run(
        [sys.executable, "-m", "tests.fuzz.engine", folder.name, corpus, *flags],
        env=os.environ | {"PYTHONPATH": str(packages)},
        cwd=ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        timeout=seconds + 300,
    )


if __name__ == "__main__":
    sys.exit(main())
