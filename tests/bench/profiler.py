"""Samples the gateway's stacks with py-spy while it is being measured."""

import contextlib
import re
import signal
from collections import Counter
from pathlib import Path

from tests.support import Process, python_env


class Profiler:
    """Collects folded stacks, which speedscope and flamegraph.pl read, in one file."""

    def __init__(self, path):
        self._program = python_env(Path(__file__).with_name("profiler.txt")) / "py-spy"
        self._path, self._stacks = path, Counter()

    @contextlib.contextmanager
    def sampling(self, pid):
        options = ["--format", "raw", "--rate", 400, "--nonblocking", "--output", self._path]
        self._path.write_text("")
        with Process([self._program, "record", "--pid", pid, *options]) as spy:
            spy.wait_until(lambda: "Sampling" in spy.output, "py-spy attached")
            yield
            spy.send_signal(signal.SIGINT)
            spy.wait()
        for line in self._path.read_text().splitlines():
            stack, _, count = line.rpartition(" ")
            if count.isdecimal():  # a sample that was read while the stack changed can be garbled
                self._stacks[stack] += int(count)
        self._path.write_text("".join(f"{stack} {n}\n" for stack, n in self._stacks.items()))

    def summary(self, rows=25):
        packages, lines, functions = Counter(), Counter(), Counter()
        for stack, count in self._stacks.items():
            frames = stack.split(";")
            lines[frames[-1]] += count
            if package := re.search(r"\((\w+)/", frames[-1]):
                packages[package[1]] += count
            functions.update({frame.rpartition(":")[0] + ")": count for frame in frames})
        total = self._stacks.total()
        text = [f"{total} samples, in {self._path}"]
        for title, counts in [
            ("Packages, by own time", packages),
            ("Lines, by own time", lines),
            ("Functions, with callees", functions),
        ]:
            text += [title, *(f"{n / total:7.1%}  {name}" for name, n in counts.most_common(rows))]
        return "\n".join(text)
