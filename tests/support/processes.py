"""Finding programs, running them in the background, and waiting for conditions."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def unavailable(reason):
    """Skip the test. In CI fail it instead, so that coverage cannot vanish unnoticed."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def require(program, *other_names):
    """Return the path of a program: `require("chromium", "chromium-browser")`."""
    search = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
    for name in (program, *other_names):
        if path := shutil.which(name, path=search):
            return path
    unavailable(f"{program} is not installed")


def wait_until(condition, what="the condition", timeout=20.0):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s in vain for {what}"
        time.sleep(0.01)
    return value


def free_port():
    """Return a loopback port on which nothing listens.

    It is left in TIME_WAIT: for a minute the kernel hands it to no parallel test, yet a server
    that sets SO_REUSEADDR, as they all do, can bind it.
    """
    with socket.create_server(("127.0.0.1", 0)) as server:
        with socket.create_connection(server.getsockname()):
            server.accept()[0].close()
        return server.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Process:
    """A background program, in a process group of its own, whose output is kept.

    with Process(["some-server", "--port", port]) as server:
        server.wait_for_port(port)
    """

    def __init__(self, command, *, env=None, cwd=ROOT):
        self.command = [str(part) for part in command]
        self._output = tempfile.TemporaryFile("a+b")  # noqa: SIM115 - closed by stop()
        self._popen = subprocess.Popen(
            self.command,
            cwd=cwd,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        self._final_output = None
        self.pid = self._popen.pid

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.stop()

    @property
    def output(self):
        """Everything written to stdout and stderr so far."""
        if self._final_output is not None:
            return self._final_output
        descriptor = self._output.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    @property
    def returncode(self):
        """The exit status, or None while it runs."""
        return self._popen.poll()

    def send_signal(self, number):
        self._popen.send_signal(number)

    def wait(self, timeout=30):
        return self._popen.wait(timeout)

    def wait_until(self, condition, what, timeout=60):
        """Wait for a condition, but fail at once, showing the output, if the program exits."""
        try:
            wait_until(lambda: self.returncode is not None or condition(), what, timeout)
            assert self.returncode is None, f"exit status {self.returncode} before {what}"
        except AssertionError as error:
            self.stop()
            raise AssertionError(f"{self.command[0]}: {error}\n{self.output[-8000:]}") from None

    def wait_for_port(self, port, timeout=60):
        self.wait_until(lambda: listening(port), f"port {port} opened", timeout)

    def stop(self):
        """Kill the program and its children. Safe to repeat."""
        if self._final_output is not None:
            return
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self._popen.wait()
        self._final_output = self.output
        self._output.close()
