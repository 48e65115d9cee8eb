"""The commands against a scripted gateway, for what a real one does not do on demand."""

import json
import subprocess
import sys
import time

import pytest
from click.testing import CliRunner

from gateway.events import Progress
from gateway.terminal import commands, connection
from gateway.terminal.screen import Screen
from tests.support import ROOT, free_port

META = {"type": "meta", "run_id": "r", "thread_id": "t", "started_at": ""}
END = {"type": "complete", "status": "completed"}


def text(content):
    return {"type": "text", "content": content}


def stream(*events, first=0, then=lambda call: None):
    def answer(call):
        frames = (f"id: {n}\ndata: {json.dumps(e)}\n\n" for n, e in enumerate(events, first))
        call.send("".join(frames).encode())
        then(call)

    return answer


def refuse(status):
    return lambda call: call.respond({"error": "code", "message": "Not now."}, status)


@pytest.fixture
def invoke(upstream, monkeypatch):
    """Runs a command against a gateway that gives these answers in turn, the last for ever."""
    monkeypatch.setattr(connection, "_LONGEST_WAIT", 0.01)

    def invoke(arguments, *answers, input=None):
        pending = list(answers)
        upstream.route("*", lambda call: (pending.pop(0) if pending[1:] else pending[0])(call))
        name, *rest = arguments
        options = ["--url", f"{upstream.url}/prefix/", "--format", "text"]
        return CliRunner().invoke(getattr(commands, name), [*options, *rest], input=input)

    return invoke


def test_a_start_is_retried_under_one_key_and_then_resumed(invoke, upstream):
    result = invoke(
        ["run", "chat", "--input", "-", "-H", "X-User:  ann ", "--key", "k", "--force"],
        lambda call: call.reset(),
        refuse(503),
        stream(META, text("a"), then=lambda call: call.send(b"data: [DONE]\n\nid: 2\ndata: {")),
        refuse(502),
        stream({"type": "from_the_future"}, text("b"), END, first=2),
        input='{"message": "é"}',
    )
    assert (result.exit_code, result.stdout) == (0, "ab\n")
    starts, reads = upstream.calls_to("/prefix/v1/runs"), upstream.calls_to("*/r/events")
    assert (len(starts), len({call.headers["Idempotency-Key"] for call in starts})) == (3, 1)
    assert [call.headers["Last-Event-ID"] for call in reads] == ["1", "1"]
    body = {"upstream": "chat", "input": {"message": "é"}, "key": "k", "force": True}
    assert starts[0].json == body
    assert {call.headers["X-User"] for call in upstream.calls} == {"ann"}


def test_a_silent_connection_is_replaced(invoke, monkeypatch):
    monkeypatch.setattr(connection, "SILENCE", 0.2)
    silent = stream(META, then=lambda call: call.stall())
    result = invoke(["tail", "r"], silent, stream(text("a"), END, first=1))
    assert (result.exit_code, result.stdout) == (0, "a\n")


def test_bars_that_come_back_leave_the_lines_above_them_alone(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    screen = Screen()
    for source in ("a", "b"):
        screen.advance(Progress("plan", 1, 2, source=source))
    screen.draw_bars()
    screen.say("A line to keep.")
    screen.draw_bars()
    after = capsys.readouterr().err.partition("A line to keep.")[2]
    screen.settle()
    assert "\x1b[1A" not in after[: after.index("a plan")], "the cursor went up"


def test_an_interrupted_run_exits_4(invoke):
    assert invoke(["tail", "r"], stream(META, {**END, "status": "interrupted"})).exit_code == 4


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (refuse(502), "Gave up"),
        (lambda call: call.send(b": heartbeat\n\n"), "Gave up"),
        (refuse(429), "Not now. (429 code)"),
        (lambda call: call.respond({}), "check --url"),
        (lambda call: call.event("hello"), "check --url"),
    ],
)
def test_no_run_exits_5_and_says_why(invoke, answer, words):
    result = invoke(["run", "chat", "--retry-for", "0.1"], answer)
    assert result.exit_code == 5
    assert words in result.stderr


def test_a_gateway_that_is_not_there_is_reported_at_once_without_the_password(invoke):
    result = invoke(["cancel", "r", "--url", f"http://ann:secret@127.0.0.1:{free_port()}"])
    assert result.exit_code == 5
    assert "Cannot reach http://127.0.0.1" in result.stderr
    assert "secret" not in result.stderr


@pytest.mark.parametrize(
    "option",
    [
        ("--input", "{oops"),
        ("--input", '{"a": NaN}'),
        ("--input", '"hello"'),
        ("--input", "@no-such-file"),
        ("--header", "Bearer secret"),
        ("--header", "A: secret\r\nB: c"),
        ("--url", "ftp://127.0.0.1"),
        ("--url", "http://127.0.0.1:port"),
        ("--url", "http://127.0.0.1:99999"),
        ("--url", "http://127.0.0..1"),
        ("--url", "http://127.0.0.1/\x7f"),
    ],
)
def test_bad_usage_exits_2_and_names_the_option(invoke, upstream, option):
    result = invoke(["run", "chat", *option])
    assert (result.exit_code, upstream.calls) == (2, [])
    assert option[0] in result.stderr
    assert "secret" not in result.stderr


@pytest.mark.parametrize("command", ["tail", "cancel"])
def test_an_empty_run_id_sends_nothing(invoke, upstream, command):
    assert (invoke([command, ""]).exit_code, upstream.calls) == (2, [])


def test_listing_the_commands_loads_neither_httpx_nor_rich():
    script = "import sys, gateway.terminal.commands; print({'httpx', 'rich'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT) == b"set()\n"


@pytest.mark.parametrize(
    "make",
    [lambda size: [text("word ")] * 10_000 * size, lambda size: [text("x" * 1_000_000 * size)]],
    ids=["many events", "one large event"],
)
def test_ten_times_the_run_takes_about_ten_times_as_long(invoke, make):
    seconds = []
    for events in (make(1), make(10)):
        started = time.thread_time()
        result = invoke(["tail", "r"], stream(META, *events, END))
        seconds.append(time.thread_time() - started)
        assert result.stdout == "".join(event["content"] for event in events) + "\n"
    assert seconds[1] < 30 * seconds[0]
