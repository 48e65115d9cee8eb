"""The two cores, and what processes use of them."""

import contextlib
import os
import platform
import re
from pathlib import Path

import psutil

_CORES = sorted(os.sched_getaffinity(0))
# The first and the last are the least likely to be two threads of one physical core.
LOAD_CORE, RELAY_CORE = _CORES[0], _CORES[-1]


@contextlib.contextmanager
def on_core(core):
    """Run on one core. So do the processes started meanwhile, for good."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


class Family:
    """A process and its descendants."""

    def __init__(self, pid):
        children = psutil.Process(pid).children(recursive=True)
        self._folders = [Path(f"/proc/{member}") for member in [pid, *(c.pid for c in children)]]

    def cpu(self):
        """Seconds on a core, user and system, from the scheduler's nanosecond counters."""
        files = (file for folder in self._folders for file in folder.glob("task/*/schedstat"))
        return sum(int(file.read_text().split()[0]) for file in files) / 1e9

    def memory(self, field="VmRSS"):
        """Resident bytes; with "VmHWM", their peak."""
        texts = ((folder / "status").read_text() for folder in self._folders)
        return sum(int(re.search(rf"{field}:\s*(\d+)", text)[1]) for text in texts) * 1024

    def reset_peak(self):
        for folder in self._folders:
            (folder / "clear_refs").write_text("5")


def relay_core_idle():
    """Seconds for which the relay's core has had nothing to run."""
    times = psutil.cpu_times(percpu=True)[RELAY_CORE]
    return times.idle + times.iowait


def describe():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = psutil.virtual_memory().total / 2**30
    kernel = platform.release().partition("-")[0]
    name = model[1] if model else platform.machine()
    return f"{name}, {len(_CORES)} cores, {memory:.0f} GiB, Linux {kernel}"
