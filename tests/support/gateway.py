"""A real gateway process."""

import contextlib
import json
import os
import re
import signal
import sys
import tempfile
import tomllib
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.support.client import Client
from tests.support.processes import Process, free_port, listening
from tests.support.redis import RedisServer

MODES = tuple(os.environ.get("RUNWIRE_TEST_MODES", "tuned,ordinary,redis").split(","))
_TRACEBACK = re.compile(r'^.*(Traceback \(most recent call last\)|"traceback":)', re.MULTILINE)


class Gateway:
    """Runs `python -m gateway serve --config` on a free port, and is ready when it returns.

        with Gateway({"upstreams": {"chat": {"dialect": "chat", "url": upstream.url}}}) as gateway:
            frames = gateway.client.start("chat", {"message": "hi"}).finish()

    `config` is TOML text or a dict; `[auth]` defaults to `local`. `mode` is one of MODES, and
    "redis" brings a Redis of its own. With `admin=True` there is also an `admin_url`.
    Leaving the block fails the test if the process crashed or logged a traceback.
    """

    def __init__(self, config="", mode="tuned", *, env=None, admin=False, port=None):
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.admin_url = f"http://127.0.0.1:{free_port()}" if admin else None
        self.allow_tracebacks = False
        self._env, self._processes, self._signalled = env, [], False
        with contextlib.ExitStack() as stack:
            self._file = Path(stack.enter_context(tempfile.TemporaryDirectory()), "runwire.toml")
            self.redis = stack.enter_context(RedisServer()) if mode == "redis" else None
            self._file.write_text(to_toml(self._settings(config, mode)), encoding="utf-8")
            self.client = stack.enter_context(Client(self.url))
            self.start()
            self._resources = stack.pop_all()

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.stop()

    @property
    def pid(self):
        return self.process.pid

    @property
    def output(self):
        """All that it wrote, across restarts."""
        return "".join(process.output for process in self._processes)

    @property
    def logs(self):
        """The JSON log lines so far, as dicts."""
        whole_lines = self.output.split("\n")[:-1]
        return [json.loads(line) for line in whole_lines if line.startswith("{")]

    def new_client(self, **options):
        """Another client, closed with the gateway: `new_client(headers={"X-User": "ann"})`."""
        return self._resources.enter_context(Client(self.url, **options))

    def metrics(self):
        """Each metric's value by name, summed over its labels."""
        text = self.client.get(f"{self.admin_url or self.url}/metrics").raise_for_status().text
        values = {}
        for family in text_string_to_metric_families(text):
            for sample in family.samples:
                values[sample.name] = values.get(sample.name, 0) + sample.value
        return values

    def start(self):
        """Start it again after `kill` or `terminate`, on the same port."""
        command = [sys.executable, "-m", "gateway", "serve", "--config", self._file]
        self.process, self._signalled = Process(command, env=self._env), False
        self._processes.append(self.process)
        self.process.wait_until(self._ready, "the gateway was ready")

    def terminate(self):
        """Send SIGTERM and return at once; `wait` gives the exit status."""
        self._signalled = True
        self.process.send_signal(signal.SIGTERM)

    def wait(self, timeout=40):
        return self.process.wait(timeout)

    def kill(self):
        self._signalled = True
        self.process.stop()

    def restart(self):
        """Kill it, unless it has already gone, and start it on the same port."""
        self.kill()
        self.start()

    def stop(self):
        crashed = self.process.returncode is not None and not self._signalled
        self.kill()
        self._resources.close()
        assert not crashed, f"the gateway exited by itself:\n{self.output[-8000:]}"
        found = _TRACEBACK.search(self.output)
        assert self.allow_tracebacks or not found, self.output[found.start() :][:8000]

    def _settings(self, config, mode):
        settings = tomllib.loads(config) if isinstance(config, str) else dict(config)
        settings.setdefault("auth", {"mode": "local"})
        server = settings["server"] = {**settings.get("server", {})}
        server["bind"] = self.url.removeprefix("http://")
        if self.admin_url:
            server["admin_bind"] = self.admin_url.removeprefix("http://")
        if mode == "ordinary":
            server["tuned"] = False
        if self.redis:
            settings["store"] = {**settings.get("store", {}), "url": self.redis.url}
        return settings

    def _ready(self):
        with contextlib.suppress(httpx.TransportError):
            return listening(self.port) and self.client.get("/readyz").status_code == 200


def to_toml(settings):
    return "".join(f"{_toml(key)} = {_toml(value)}\n" for key, value in settings.items())


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(k)} = {_toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str)
