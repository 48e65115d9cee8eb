"""`runwire run`, `tail` and `cancel` as processes, in a pipe and on a terminal."""

import contextlib
import json
import os
import pty
import re
import signal
import subprocess
import sys
import threading

import pytest

from tests.client.relay import Relay
from tests.client.scripts import (
    HALF,
    HOSTILE,
    WHOLE,
    answer_in_halves,
    answer_with,
    examples,
    hostile_events,
    upstreams,
    work_in_halves,
)
from tests.support import ROOT, Gateway, Nginx, wait_until

ASK = ("run", "chat", "--input", '{"message": "hi"}')
OUR_ESCAPES = re.compile(r"\x1b\[(\d+(;\d+)*m|\?25[lh]|2K|1A)")


class Command:
    """A running command. On a terminal, `out` holds both of its streams."""

    def __init__(self, url, *arguments, terminal=False, env=None):
        ours, theirs = pty.openpty() if terminal else os.pipe()
        self.process = subprocess.Popen(
            [sys.executable, "-m", "gateway", *arguments],
            cwd=ROOT,
            env={"RUNWIRE_URL": url, "TERM": "xterm", "PYTHONUTF8": "1", **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=theirs,
            stderr=theirs if terminal else subprocess.PIPE,
        )
        os.close(theirs)
        self._received = bytearray()
        self._reader = threading.Thread(target=self._read, args=(ours,), daemon=True)
        self._reader.start()

    @property
    def out(self):
        return bytes(self._received).decode(errors="replace")

    @property
    def events(self):
        return [json.loads(line) for line in self.out.split("\n")[:-1]]

    @property
    def text(self):
        return "".join(event["content"] for event in self.events if event["type"] == "text")

    def finish(self):
        self.err = (self.process.communicate(timeout=30)[1] or b"").decode()
        self._reader.join()
        return self.process.returncode

    def _read(self, descriptor):
        with contextlib.suppress(OSError):  # how a terminal says that it has closed
            while data := os.read(descriptor, 65536):
                self._received += data
        os.close(descriptor)


@pytest.fixture(scope="module")
def gateway(module_upstream):
    with Gateway({"upstreams": upstreams(module_upstream)}) as server:
        yield server


@pytest.fixture
def runwire(gateway):
    started = []

    def start(*arguments, **options):
        started.append(Command(gateway.url, *arguments, **options))
        return started[-1]

    yield start
    for command in started:
        command.process.kill()
        command.process.wait()


def test_a_pipe_gets_json_lines_as_they_come_and_across_a_cut(runwire, gateway, upstream):
    gate = answer_in_halves(upstream)
    with Relay(gateway.port) as relay:
        command = runwire(*ASK, "--url", f"127.0.0.1:{relay.port}")
        wait_until(lambda: command.text == HALF)
        relay.cut()
        gate.set()
        gateway.client.wait_for_end(command.events[0]["run_id"])
        relay.down = False
        assert command.finish() == 0
    assert command.text == WHOLE
    assert command.events[-1] == {"type": "complete", "status": "completed"}
    assert "Reconnecting: the connection broke" in command.err
    assert len(upstream.calls) == 1


def test_a_terminal_gets_the_text_before_its_line_is_whole(runwire, upstream):
    gate = answer_in_halves(upstream)
    command = runwire(*ASK, terminal=True)
    wait_until(lambda: HALF in command.out)
    gate.set()
    assert command.finish() == 0
    assert OUR_ESCAPES.sub("", command.out).splitlines()[1:] == [WHOLE, "completed"]


def test_a_terminal_gets_a_live_bar_and_then_the_result(runwire, upstream):
    gate = work_in_halves(upstream)
    command = runwire("run", "task", terminal=True)
    wait_until(lambda: re.search("━.* 1/2 plan", OUR_ESCAPES.sub("", command.out)))
    gate.set()
    assert command.finish() == 0
    assert re.search(r'2/2 write\s+{\s+"summary": "All done."', OUR_ESCAPES.sub("", command.out))
    assert command.out.rfind("\x1b[?25h") > command.out.rfind("\x1b[?25l"), "the cursor is hidden"


def test_text_in_a_pipe_is_the_answer_alone(runwire, upstream):
    kinds = [("text", "One\r"), ("text", "\nli"), ("thinking", "Hm."), ("text", "ne.")]
    links = {"type": "reference", "content": '[{"title": "Docs", "url": "https://example.com"}]'}
    answer_with(upstream, *({"type": kind, "content": content} for kind, content in kinds), links)
    command = runwire(*ASK, "--format", "text")
    assert (command.finish(), command.out) == (0, "One\nline.\n")
    asides = command.err.splitlines()[1:]
    assert asides == ["Hm.", "reference: Docs https://example.com", "completed"]


def test_escapes_in_any_field_show_as_text(runwire, upstream):
    answer_with(upstream, *hostile_events())
    work_in_halves(upstream, nodes=[HOSTILE[-24:]], result={HOSTILE: HOSTILE}).set()
    chat, task = runwire(*ASK, terminal=True), runwire("run", "task", terminal=True)
    lines = runwire(*ASK, "--format", "json", terminal=True)
    for command in (chat, task, lines):
        assert command.finish() == 0
        assert not re.search("[\x1b\x07\x9b]", OUR_ESCAPES.sub("", command.out))
    assert chat.out.count(r"[red]\x1b]0;title\x07\x1b[2J\x9b31m") >= 8
    assert r"[red]\x1b]0;title\x07" in task.out
    assert lines.text == HOSTILE


def test_ctrl_c_leaves_the_run_to_tail_and_cancel(runwire, gateway, upstream):
    answer_in_halves(upstream)
    # A suite that was started in the background ignores Ctrl-C, and its children would too.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    first = runwire(*ASK)
    wait_until(lambda: first.text == HALF)
    run_id = first.events[0]["run_id"]
    first.process.send_signal(signal.SIGINT)
    assert first.finish() == 130
    assert f"runwire tail {run_id} --url {gateway.url}" in first.err

    tail = runwire("tail", run_id)
    wait_until(lambda: tail.text == HALF)
    cancel = runwire("cancel", run_id)
    assert (cancel.finish(), cancel.events[0]["status"]) == (0, "cancelled")
    assert tail.finish() == 3
    upstream.wait_for_call().wait_closed()


def test_a_failed_run_exits_1_and_says_why(runwire, upstream):
    upstream.route("/chat", lambda call: call.numbered(1))
    command = runwire(*ASK, "--format", "text")
    assert command.finish() == 1
    assert "upstream_truncated" in command.err


def test_a_refusal_exits_5_with_the_gateways_words(runwire):
    unknown, gone = runwire("run", "nothing"), runwire("tail", "0" * 20)
    assert (unknown.finish(), gone.finish()) == (5, 5)
    assert "nothing" in unknown.err
    assert "410" in gone.err


def test_it_signs_in_through_nginx(runwire, upstream):
    answer_in_halves(upstream).set()
    settings = {"auth": Nginx.AUTH, "upstreams": upstreams(upstream)}
    with Gateway(settings) as gateway, Nginx(gateway.port) as nginx:
        url = nginx.url.replace("//", f"//ann:{nginx.password}@")
        command = runwire(*ASK, "--url", url, env={"SSL_CERT_FILE": str(nginx.ca_file)})
        assert (command.finish(), command.text) == (0, WHOLE)


def test_a_closed_pipe_ends_it_quietly(gateway, upstream):
    upstream.route("/chat", lambda call: call.numbered(2000, interval=0.01))
    script = '"$0" -m gateway run chat --url "$1" | head -n 1; exit "${PIPESTATUS[0]}"'
    shell = ["bash", "-c", script, sys.executable, gateway.url]
    done = subprocess.run(shell, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (141, "")
    gateway.client.cancel(json.loads(done.stdout)["run_id"])


def test_a_full_disk_is_not_taken_for_a_failed_run(gateway, upstream):
    answer_in_halves(upstream).set()
    script = '"$0" -m gateway run chat --url "$1" > /dev/full'
    shell = ["bash", "-c", script, sys.executable, gateway.url]
    done = subprocess.run(shell, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (
        5,
        "The output cannot be written: No space left on device.\n",
    )


def test_the_documented_commands_run(gateway, upstream, tmp_path):
    answer_in_halves(upstream).set()
    work_in_halves(upstream).set()
    [commands] = examples("terminal.md", "sh")
    script = f'runwire() {{ "$0" -m gateway "$@"; }}\n{commands}'
    env = {**os.environ, "PYTHONPATH": str(ROOT), "RUNWIRE_URL": gateway.url}
    shell = ["bash", "-ec", script, sys.executable]
    done = subprocess.run(shell, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert '{\n  "summary": "All done."\n}' in done.stdout
