"""Real LangGraph servers: Aegra on PostgreSQL, and `langgraph dev`."""

import contextlib
import json
import os
import shutil
import tempfile
from pathlib import Path

import httpx

from tests.support import Process, free_port, python_env, require
from tests.support.environments import run

HERE = Path(__file__).parent
GRAPHS = ("chat", "nested", "pipeline", "failure", "approval")
GRAPHS += ("returning", "returning_nested", "plain", "plain_nested", "forked", "echo")
NO_TELEMETRY = {
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "LANGSMITH_TRACING": "false",
    "OTEL_ENABLED": "false",
    "OTEL_TARGETS": "",
}


def programs():
    """The `bin` folder of the environment that holds both servers and the Python SDK."""
    return python_env(HERE / "requirements.txt", python=">=3.12")


def isolated(command, **settings):
    """The command with none of this process's environment, so that no API key reaches it."""
    return ["env", "-i", *(f"{k}={v}" for k, v in (NO_TELEMETRY | settings).items()), *command]


@contextlib.contextmanager
def postgres():
    """Yield the URL of an empty database."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = Path(require("initdb", *map(str, debian))).resolve()
    port, user = free_port(), []
    with tempfile.TemporaryDirectory() as folder:
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            user = [require("setpriv"), "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
            shutil.chown(folder, "nobody")
        run(
            [*user, initdb, "-D", folder, "-U", "postgres", "-A", "trust", "-N", "-E", "UTF8"],
            cwd=folder,
        )
        options = ["-D", folder, "-h", "127.0.0.1", "-p", port, "-k", folder, "-F"]
        with Process([*user, initdb.with_name("postgres"), *options], cwd=folder) as server:
            server.wait_until(lambda: "ready to accept" in server.output, "PostgreSQL was ready")
            try:
                yield f"postgresql://postgres@127.0.0.1:{port}/postgres"
            finally:
                server.send_signal(3)  # its children leave the process group; it ends them itself
                server.wait()


class Server:
    """`Server("aegra")` or `Server("dev")`. It starts in the background: see `ready`."""

    def __init__(self, kind):
        self.kind, self.port = kind, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._programs = programs()
        with contextlib.ExitStack() as stack:
            self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            shutil.copy(HERE / "graphs.py", self._folder)
            graphs = {name: f"./graphs.py:{name}" for name in GRAPHS}
            manifest = self._folder / ("aegra.json" if kind == "aegra" else "langgraph.json")
            echo = {"configurable_headers": {"includes": ["x-*-token"]}}  # into `debug` events
            http = {"http": echo} if kind == "dev" else {}
            manifest.write_text(json.dumps({"dependencies": ["."], "graphs": graphs, **http}))
            self._database = stack.enter_context(postgres()) if kind == "aegra" else None
            self.client = stack.enter_context(
                httpx.Client(base_url=self.url, trust_env=False, verify=False, timeout=30)
            )
            self._start()
            self._resources = stack.pop_all()

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.process.stop()
        self._resources.close()

    def ready(self):
        self.process.wait_until(self._answers, f"{self.kind} was ready", timeout=110)
        return self

    def restart(self):
        self.process.stop()
        self._start()
        self.ready()

    def runs(self, thread):
        return self.client.get(f"/threads/{thread}/runs").raise_for_status().json()

    def values(self, thread):
        return self.client.get(f"/threads/{thread}/state").raise_for_status().json()["values"]

    def _start(self):
        address = ["--host", "127.0.0.1", "--port", self.port]
        if self.kind == "aegra":
            command = [self._programs / "uvicorn", "aegra_api.main:app", *address]
            command = isolated(command, CRON_ENABLED="false", DATABASE_URL=self._database)
        else:
            options = ["--no-browser", "--no-reload", "--allow-blocking", "--n-jobs-per-worker", 20]
            command = isolated([self._programs / "langgraph", "dev", *address, *options])
        self.process = Process(command, cwd=self._folder)

    def _answers(self):
        with contextlib.suppress(httpx.TransportError):
            return self.client.get("/health" if self.kind == "aegra" else "/ok").is_success
