"""Every way of getting Runwire running serves the demo, as the README shows it."""

import re
import shutil
import sys

import pytest

from tests.e2e.scripts import ending
from tests.support import ROOT, Process, events_of, free_port, parse_sse, require, text_of
from tests.support.client import Client
from tests.support.environments import run, uv


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the project's files as they are now, committed or not."""
    git, folder = require("git"), tmp_path_factory.mktemp("repository")
    for name in run([git, "ls-files", "-z", "-co", "--exclude-standard"]).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in (["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "test"]):
        run([git, *command], cwd=folder)
    return folder


@pytest.fixture(scope="module")
def servers(repository, tmp_path_factory, request):
    """Each way's port and process. They are started together because the demo takes its time."""
    folder = tmp_path_factory.mktemp("elsewhere")
    run([require("git"), "clone", repository, folder / "clone"])
    uv("build", "--wheel", "--out-dir", folder, cwd=repository)
    commands = {"make run": [require("make"), "-C", "clone", "run", f"PYTHON={sys.executable}"]}
    for way, source in {
        "wheel": next(folder.glob("*.whl")),
        "git": f"git+file://{repository}",
    }.items():
        uv("venv", "--python", sys.executable, folder / way)
        uv("pip", "install", "--python", folder / way, "-c", ROOT / "constraints.txt", source)
        commands[way] = [folder / way / "bin/runwire", "serve"]

    ports = {}
    for way, command in commands.items():
        ports[way] = free_port()
        server = Process(command, cwd=folder, env={"PORT": str(ports[way]), "MAKEFLAGS": ""})
        request.addfinalizer(server.stop)
        server.wait_for_port(ports[way], timeout=240)
    return ports


@pytest.fixture(scope="module")
def readme_runs(servers, tmp_path_factory, request):
    """The README's lines, running in a shell against each server."""
    require("curl")
    block = re.search(r"<!-- demo -->\s*```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    shells = {}
    for way, port in servers.items():
        script = block[1].replace(":8000", f":{port}")
        folder = tmp_path_factory.mktemp("shell")
        shells[way] = Process(["sh", "-c", script], cwd=folder, env={"no_proxy": "*"})
        request.addfinalizer(shells[way].stop)
    return shells


@pytest.mark.timeout(480)
@pytest.mark.parametrize("way", ["make run", "wheel", "git"])
def test_the_readmes_lines_show_a_run_a_cut_and_a_resume(servers, readme_runs, way):
    shell = readme_runs[way]
    assert shell.wait(60) == 0, shell.output
    shown = parse_sse(shell.output.encode())
    with Client(f"http://127.0.0.1:{servers[way]}") as client:
        (only_run,) = client.get("/v1/runs").json()["runs"]
        assert shown == client.follow(only_run["run_id"]).finish()
        assert client.get("/").is_success
        assert client.get("/client.js").is_success
    assert ending(shown)["status"] == "completed"
    assert "Runwire" in text_of(shown)


def test_the_procfile_serves_the_demo_under_honcho_and_stops_cleanly():
    port = free_port()
    path = f"{sys.prefix}/bin:/usr/bin:/bin"
    command = [sys.executable, "-m", "honcho", "start", "--port", port]
    with (
        Process(command, env={"PATH": path}) as honcho,
        Client(f"http://127.0.0.1:{port}", headers={"X-User": "ann"}) as client,
    ):
        try:
            honcho.wait_for_port(port)
            first, again = (client.start("task", {"delay": 0}).finish() for _ in range(2))
        finally:
            # Its child has a process group of its own, which only honcho itself can stop.
            honcho.send_signal(15)
            honcho.wait()
    assert len(events_of(first, "progress")) == 9
    assert not events_of(again, "progress")
    assert events_of(again, "result")[0]["result"] == events_of(first, "result")[0]["result"]
    assert "web.1 stopped (rc=0)" in honcho.output
