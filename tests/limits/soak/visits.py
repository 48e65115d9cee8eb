"""What the soak's users do. Each visit checks its outcome, and has a `name` that is new."""

import socket

from tests.limits.soak.backends import EVENTS
from tests.protocols.conversations import greeting
from tests.support import events_of, numbered_text, text_of

TEXT = numbered_text(EVENTS)
VISITS = []


def visit(function):
    VISITS.append(function)
    return function


def _end(frames):
    last = events_of(frames)[-1]
    return last["status"], last.get("reason")


@visit
def read(client, name):
    for upstream in ("good", "gzipped", "openai"):
        assert text_of(client.start(upstream, {"message": "x" * 5000}).finish()) == TEXT


@visit
def leave_and_resume(client, name):
    with client.start("good") as stream:
        cursor = stream.until("text").id
    assert text_of(stream.frames + client.follow(stream.run_id, cursor).finish()) == TEXT


@visit
def poll_and_replay(client, name):
    run_id = client.submit("good").json()["run_id"]
    for format in ("ai-sdk", "ag-ui", "openai", "task", "langgraph"):
        assert client.follow(run_id, format=format).finish()
    assert text_of(client.follow(run_id, compact=True).finish()) == TEXT
    assert client.status(run_id)["text"] == TEXT
    assert client.get("/v1/runs").json()["runs"]


@visit
def cancel_and_delete(client, name):
    with client.start("held") as stream:
        stream.until("text")
        assert client.cancel(stream.run_id)["status"] == "cancelled"
    assert client.delete(f"/v1/runs/{stream.run_id}").status_code == 204


@visit
def join_and_supersede(client, name):
    first = client.submit("held", key=name, headers={"Idempotency-Key": name}).json()["run_id"]
    assert client.submit("held", key=name).json()["run_id"] == first
    assert text_of(client.start("good", key=name, force=True).finish()) == TEXT
    assert client.status(first)["reason"] == "superseded"


@visit
def follow_a_channel(client, name):
    with client.sse("GET", f"/v1/channels/{name}/events") as stream:
        for upstream in ("good", "held"):
            client.submit(upstream, channel=name).raise_for_status()
        stream.until("complete")
        assert client.post(f"/v1/channels/{name}/cancel").json()["runs"]


@visit
def fan_in(client, name):
    sources = [{"upstream": "good"}, {"upstream": "cut", "optional": True}, {"upstream": "task"}]
    assert _end(client.start(sources=sources).finish())[0] == "completed"
    sources = [{"upstream": "held"}, {"upstream": "refuse"}]
    assert _end(client.start(sources=sources).finish())[0] == "failed"


@visit
def broken_upstreams(client, name):
    for upstream, code in (
        ("cut", "upstream_truncated"),
        ("reset", "upstream_truncated"),
        ("refuse", "upstream_status"),
        ("down", "upstream_unreachable"),
        ("idle", "upstream_timeout"),
    ):
        end = _end(client.start(upstream).finish())
        assert end == ("failed", code), (upstream, end)


@visit
def oversized_upstreams(client, name):
    for upstream in ("line", "flood"):
        assert _end(client.start(upstream).finish()) == ("failed", "too_large")


@visit
def abandon(client, name):
    with client.start("abandoned") as stream:
        stream.until("meta")


@visit
def use_routes(client, name):
    for path, body, last in (
        ("chat/stream", {"conversationId": name, "message": "hi"}, b'"completed"'),
        ("task", {"name": name}, b"event: result"),
        ("openai/chat/completions", greeting("openai"), b'"stop"'),
        ("ai-sdk", greeting("ai-sdk", name), b'"finish"'),
        ("ag-ui", greeting("ag-ui", name), b"RUN_FINISHED"),
    ):
        assert last in client.post(f"/api/{path}", json=body).raise_for_status().content


@visit
def be_refused(client, name):
    assert client.post("/v1/runs", content=b"{").status_code == 400
    assert client.post("/v1/runs", content=b" " * (1 << 18)).status_code == 413
    assert client.get(f"/v1/runs/{'0' * 20}").status_code == 410
    assert client.get(f"/{name}").status_code == 404
    assert client.get("/v1/runs", headers={"X-User": ""}).status_code == 401


@visit
def break_connections(client, name):
    half_a_body = b"POST /v1/runs HTTP/1.1\r\nHost: x\r\nX-User: u\r\nContent-Length: 9\r\n\r\n{"
    for request in (b"", b"GET /v1/ru", b"\x16\x03\x01 nonsense\r\n\r\n", half_a_body):
        with socket.create_connection((client.base_url.host, client.base_url.port)) as sock:
            sock.sendall(request)
