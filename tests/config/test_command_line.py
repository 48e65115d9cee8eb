"""`runwire serve` and `runwire check`, with their options and variables."""

import json
import signal
import socket
import sys

import pytest
import trustme

from gateway.config.loading import load
from tests.support import Process, free_port, text_of
from tests.support.client import Client

DEMO = 'demo = true\n[auth]\nmode = "local"\n[server]\nbind = "localhost:7000"\n'


def serve(*arguments, **env):
    return Process([sys.executable, "-m", "gateway", "serve", *arguments], env=env)


def test_one_option_puts_it_in_front_of_a_backend(upstream):
    chunk = {"choices": [{"delta": {"content": "hello"}, "finish_reason": "stop"}]}
    upstream.route("/v1/chat/completions", lambda call: call.event(chunk))
    port = free_port()
    arguments = "--upstream", f"llm=openai:{upstream.url}/v1", "--bind", f"127.0.0.1:{port}"
    with serve(*arguments, PORT="1") as process, Client(f"http://127.0.0.1:{port}") as client:
        process.wait_for_port(port)
        assert text_of(client.start("llm").finish()) == "hello"
        assert text_of(client.sse("GET", "/api/llm/chat/stream?message=hi").finish()) == "hello"
        assert client.get("/v1/upstreams").json() == {
            "upstreams": [{"name": "llm", "dialect": "openai"}]
        }
        assert client.get("/").status_code == 200
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0


def test_the_environment_names_the_file_and_the_port(file):
    file.write_text(DEMO)
    port = free_port()
    with serve(RUNWIRE_CONFIG=str(file), PORT=str(port)) as process:
        process.wait_until(lambda: process.output.endswith("\n"), "its first log line")
        first = json.loads(process.output.splitlines()[0])
        assert first["url"] == f"http://127.0.0.1:{port}" and "/api/task" in first["routes"]
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 0


def test_a_port_in_use_is_one_line_and_status_1():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        bind = f"127.0.0.1:{taken.getsockname()[1]}"
        with serve("--bind", bind) as process:
            assert process.wait() == 1
    (line,) = process.output.splitlines()
    assert f"Cannot listen on {bind}" in line and "in use" in line


@pytest.mark.parametrize(
    ("port", "option", "bind"),
    [
        ("", None, "localhost:7000"),
        ("7001", None, "localhost:7001"),
        ("nonsense", "[::1]:7002", "[::1]:7002"),
    ],
)
def test_bind_wins_over_port_which_wins_over_the_file(file, monkeypatch, port, option, bind):
    file.write_text(DEMO)
    monkeypatch.setenv("PORT", port)
    assert load(file, bind=option).server.bind == bind


def test_with_nothing_given_it_is_the_demo_for_one_local_user():
    config = load(None)
    assert (config.auth.mode, config.server.bind) == ("local", "127.0.0.1:8000")
    assert list(config.upstreams) == ["chat", "task"]
    assert {route.protocol for route in config.routes} == {
        "chat",
        "task",
        "openai",
        "ai-sdk",
        "ag-ui",
    }


def test_the_demo_leaves_the_files_own_upstream_alone(file):
    file.write_text(DEMO + '[upstreams.chat]\ndialect = "openai"\nurl = "http://mine"')
    config = load(file)
    assert config.upstreams["chat"].url == "http://mine"
    assert [route.upstream for route in config.routes] == ["task"]


def test_ca_file_is_relative_to_the_configuration(file):
    folder = file.parent / "etc"
    folder.mkdir()
    trustme.CA().cert_pem.write_to_path(folder / "ca.pem")
    upstream = '[upstreams.a]\ndialect = "sse"\nurl = "https://a"\nca_file = "ca.pem"'
    (folder / file.name).write_text(DEMO + upstream)
    assert load(folder / file.name).upstreams["a"].ca_file == str(folder / "ca.pem")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("serve --upstream http://a/v1?key=SECRET", "--upstream: write it as NAME=DIALECT:URL"),
        ("serve --upstream chat=http://a/v1", "--upstream: write it as NAME=DIALECT:URL"),
        ("serve --upstream chat=openai:a:1/v1", "upstreams.chat.url: must be a whole URL"),
        ("serve --upstream chat=olama:http://a", "did you mean ollama?"),
        ("serve --upstream a=sse:http://a --upstream a=sse:http://b", "choose another name"),
        ("serve --bind 8000", "--bind: write it as HOST:PORT"),
        ("serve --bind 0.0.0.0:8000", "--bind: auth mode local serves loopback only"),
        ("serve --config missing.toml", "missing.toml: cannot be read: No such file"),
        ("check --config .", "cannot be read: Is a directory"),
        ("check", "--config or RUNWIRE_CONFIG"),
    ],
)
def test_a_mistyped_command_says_the_fix_and_exits_with_2(runwire, arguments, words):
    status, lines = runwire(*arguments.split())
    assert status == 2 and words in lines[-1] and "SECRET" not in str(lines)


def test_a_bad_port_variable_is_blamed_and_not_the_file(check, monkeypatch):
    monkeypatch.setenv("PORT", "tcp://10.0.0.1:80")
    status, (line,) = check(DEMO)
    assert status == 2 and "PORT: this environment variable must be a port number" in line
