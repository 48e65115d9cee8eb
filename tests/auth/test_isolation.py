"""Every endpoint of the application, tried by a second user, by nobody and by another site.

The table is held against the URL map, so an endpoint without a row fails here. Each row is also
sent by the owner, to show that it would have read or stopped something.
"""

import contextlib
import json
import uuid
from unittest.mock import Mock

import httpx
import pytest

from gateway.config.loading import load
from gateway.upstream.backend import Backend
from gateway.web.core import Core
from gateway.web.routes import ROUTES
from gateway.web.site import create_site
from tests.auth.logins import AUTH, new_user, user_of
from tests.routes.backends import task_upstream
from tests.support import MODES, Gateway
from tests.support.gateway import to_toml

PUBLIC = ("/healthz", "/readyz", "/openapi.json", "/client.js", "/")
SAID = {"role": "user", "content": "hi"}
THREAD = "/langgraph/threads/{thread}"
#: The owner's requests that leave a live run, by the name under which rows refer to that run.
STARTS = {
    "native": ("/v1/runs", {"upstream": "chat", "channel": "n", "key": "k"}),
    "chat": ("/chat/stream", {"conversationId": "c", "message": "hi"}),
    "task": ("/task", {"topic": "live"}),
    "cached": ("/task", {"topic": "done"}),
    "sdk": ("/ai-sdk", {"id": "s", "messages": [{"role": "user", "id": "m", "parts": [
        {"type": "text", "text": "hi"}]}]}),
    "agui": ("/ag-ui", {"threadId": "a", "runId": "r", "messages": [SAID | {"id": "m"}]}),
    "openai": ("/openai/chat/completions", {"model": "m", "stream": True, "messages": [SAID]}),
    "graph": (f"{THREAD}/runs/stream", {"assistant_id": "g", "multitask_strategy": "interrupt"}),
}  # fmt: skip
#: The owner's run, the method, the path, and the second user's status. A POST to the path of the
#: run's start repeats that start, so that a 200 is the second user's own run or an empty answer.
TABLE = [
    ("native", "POST", "/v1/runs", 200),
    ("native", "GET", "/v1/runs", 200),
    ("native", "GET", "/v1/runs?key=k&channel=n&owner={owner}", 200),
    ("native", "GET", "/v1/runs/{run}", 403),
    ("native", "DELETE", "/v1/runs/{run}", 403),
    ("native", "GET", "/v1/runs/{run}/events", 403),
    ("native", "GET", "/v1/runs/{run}/events?format=openai", 403),
    ("native", "POST", "/v1/runs/{run}/cancel", 403),
    ("native", "GET", "/v1/channels/n/events", 200),
    ("native", "POST", "/v1/channels/n/cancel", 200),
    ("chat", "POST", "/chat/stream", 200),
    ("chat", "GET", "/chat/stream?conversationId=c&message=hi", 200),
    ("chat", "GET", "/chat/stream?conversationId=c", 200),
    ("chat", "GET", "/chat/stop?conversationId=c", 200),
    ("chat", "POST", "/chat/stop?conversationId=c", 200),
    ("task", "POST", "/task", 200),
    ("task", "POST", "/task?force=true", 200),
    ("cached", "POST", "/task", 200),
    ("task", "GET", "/task/runs/{run}/stream", 403),
    ("task", "POST", "/task/runs/{run}/cancel", 403),
    ("sdk", "POST", "/ai-sdk", 200),
    ("sdk", "GET", "/ai-sdk/s/stream", 204),
    ("sdk", "POST", "/ai-sdk/s/stream", 204),
    ("sdk", "POST", "/ai-sdk/s/stop", 200),
    ("agui", "POST", "/ag-ui", 200),
    ("agui", "POST", "/ag-ui/a/stop", 200),
    ("openai", "POST", "/openai/chat/completions", 200),
    ("openai", "POST", "/openai/runs/{run}/cancel", 403),
    ("graph", "POST", f"{THREAD}/runs/stream", 403),
    ("graph", "GET", f"{THREAD}/runs/r/stream", 403),
    ("graph", "POST", f"{THREAD}/runs/r/cancel", 403),
    ("graph", "GET", f"{THREAD}/state", 403),
    ("graph", "PATCH", THREAD, 403),
    ("graph", "PUT", f"{THREAD}/state", 403),
    ("graph", "DELETE", THREAD, 403),
]


def config(upstream):
    told = {"forward_headers": ["Authorization"]}
    chat = {"url": f"{upstream.url}/chat", "cancel_url": f"{upstream.url}/stop"}
    upstreams = {
        "chat": {"dialect": "chat"} | chat | told,
        "task": task_upstream(upstream),
        "langgraph": {"dialect": "langgraph", "url": upstream.url} | told,
    }
    routes = [
        {"path": f"/{name}", "protocol": name, "upstream": name if name in upstreams else "chat"}
        | ({"cache_ttl": 600} if name == "task" else {})
        for name in ROUTES
    ]
    server = {"heartbeat": 0.1, "console": True}
    return {"auth": AUTH, "server": server, "upstreams": upstreams, "routes": routes}


def test_the_table_has_a_row_for_every_endpoint(upstream, tmp_path):
    (tmp_path / "runwire.toml").write_text(to_toml(config(upstream)))
    settings = load(tmp_path / "runwire.toml")
    idle = Mock()  # the application is only built, and serves nothing
    backends = {n: Backend(n, up, settings.limits, idle) for n, up in settings.upstreams.items()}
    urls = create_site(Core(Mock(config=settings, backends=backends)), idle, idle).url_map
    adapter = urls.bind("http", "localhost")
    rows = [(method, path.partition("?")[0]) for _, method, path, _ in TABLE]
    tried = {
        (method, adapter.match(path, method, return_rule=True)[0].rule)
        for method, path in [*rows, ("GET", "/v1/upstreams")]
    }
    assert tried == {
        (method, rule.rule)
        for rule in urls.iter_rules()
        for method in rule.methods - {"HEAD", "OPTIONS"}
        if rule.rule not in PUBLIC and not rule.rule.startswith("/console/")
    }


@pytest.fixture(scope="module")
def gateway(module_upstream):
    with Gateway(config(module_upstream), MODES[0]) as gateway:
        yield gateway


def serve_backends(upstream, owner):
    """They check nobody, and each answer names the user whose request began it."""

    def words(call):
        return f"for {user_of(call)}"

    @upstream.route("/chat")
    def chat(call):
        call.event({"type": "text", "content": words(call)})
        call.stall()

    @upstream.route("/task")
    def task(call):
        call.event({"run_id": "r", "thread_id": "t"}, "meta")
        call.event({"node": words(call), "completed": 1, "total": 2}, "progress")
        return call.event(words(call), "result") if call.json["topic"] == "done" else call.stall()

    thread = {"thread_id": "t", "metadata": {"runwire_owner": owner}, "values": f"for {owner}"}
    upstream.route("/threads/*", lambda call: call.respond(thread))
    upstream.route("/threads/*/runs", lambda call: call.respond([]))
    upstream.route("/threads/*/runs/r", lambda c: c.respond({"run_id": "r", "status": "running"}))

    @upstream.route("/threads/*/stream")
    def graph(call):
        call.event({"run_id": "r"}, "metadata", id="1")
        call.event({"said": f"for {owner}"}, "values", id="2")
        call.stall()


def send(client, method, path, body, **headers):
    """The response, and its body up to a backend's words or, failing those, to a silence."""
    text = ""
    with (
        client.stream(method, path, json=body, headers=headers) as response,
        contextlib.suppress(httpx.RemoteProtocolError),
    ):
        for piece in response.iter_text():
            text += piece
            if "for user-" in text or ("/channels/" in path and text.endswith("\n\n")):
                break
    return response, text


def live_runs(client):
    return {run["run_id"] for run in client.get("/v1/runs?status=running").json()["runs"]}


@pytest.mark.parametrize(("run", "method", "path", "status"), TABLE)
def test_only_the_owner_reads_starts_or_stops_anything(
    gateway, upstream, run, method, path, status
):
    ann, bob, names = new_user(gateway), new_user(gateway), {"thread": uuid.uuid4()}
    serve_backends(upstream, ann.name)
    start_path, start_body = STARTS[run]
    started, text = send(ann, "POST", start_path.format(**names), start_body)
    run_id = started.headers["X-Run-Id"]
    if run == "cached":
        ann.wait_for_end(run_id)
    hers, live, calls = (run_id, f"for {ann.name}"), live_runs(ann), len(upstream.calls)
    repeats_start = (method, path.partition("?")[0]) == ("POST", start_path)
    body = start_body if repeats_start else None if method in ("GET", "DELETE") else {}
    request = method, path.format(**names, run=run_id, owner=ann.name), body

    def new_calls():
        """Apart from the status checks that any silent LangGraph run makes by itself."""
        later = upstream.calls[calls:]
        return [c for c in later if user_of(c) == bob.name or not c.path.endswith("/runs/r")]

    assert send(gateway.client, *request)[0].status_code == 401
    assert send(ann, *request, Origin="https://other.example")[0].status_code == 403
    assert not new_calls()

    cursor = text.partition("id: ")[2].partition("\n")[0]
    refused, leaked = send(bob, *request, **{"Last-Event-ID": cursor})
    assert refused.status_code == 403 or not repeats_start
    response, text = send(bob, *request)
    assert response.status_code == status
    assert not any(mark in leaked + text + json.dumps(dict(response.headers)) for mark in hers)
    assert live_runs(ann) == live
    later = new_calls()
    assert all(user_of(call) == bob.name for call in later)
    allowed = ("/chat", "/task", f"/threads/{names['thread']}")
    assert all(call.path in allowed and call.method != "DELETE" for call in later)

    _, text = send(ann, *request)
    assert any(mark in text for mark in hers) or live_runs(ann) != live


def test_only_health_and_static_files_need_no_login(gateway):
    assert {gateway.client.get(path).status_code for path in PUBLIC} == {200}
    assert gateway.client.get("/v1/upstreams").status_code == 401
    assert gateway.client.get("/metrics").status_code == 404
