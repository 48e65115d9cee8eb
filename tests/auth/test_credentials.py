"""What a backend is told about its caller, and what is kept from logs, events and the store."""

import json
import socket
import threading
import uuid
from itertools import takewhile

import pytest

from gateway.upstream.secrets import scrub, secrets_in
from tests.auth.logins import AUTH, bearer, new_user
from tests.routes.backends import ChatBackend, TaskBackend, progress, task_upstream
from tests.support import Gateway, wait_until

API_KEY, URL_KEY, SESSION = "sk-configured-12345", "in-the-url-12345", "s%3Asession/value.12345"
ROW = "665f1c2ab9e4d3a7c8e01f42"


@pytest.fixture(scope="module")
def gateway(module_upstream):
    url = module_upstream.url
    chat = {
        "dialect": "chat",
        "url": f"{url}/chat",
        "cancel_url": f"{url}/stop?id={{conversationId}}",
    }
    trusted = {
        "headers": {"X-Api-Key": API_KEY},
        "forward_headers": ["Authorization", "Cookie", "X-Tenant", "X-Api-Key"],
    }
    upstreams = {
        "chat": chat,
        "posted": chat | {"method": "POST"},
        "trusted": chat | trusted | {"url": f"{url}/chat?key={URL_KEY}"},
        "task": task_upstream(module_upstream, **trusted),
    }
    routes = [
        {"path": f"/{name}", "protocol": settings["dialect"], "upstream": name}
        for name, settings in upstreams.items()
    ]
    routes.append({"path": "/c/{conversationId}", "protocol": "chat", "upstream": "chat"})
    routes += [
        {"path": f"/{protocol}", "protocol": protocol, "upstream": "posted"}
        for protocol in ("ai-sdk", "ag-ui", "openai")
    ]
    routes.append({"path": "/job", "protocol": "task", "upstream": "posted"})
    config = {"auth": AUTH, "upstreams": upstreams, "routes": routes}
    with Gateway(config | {"server": {"log_level": "debug"}}, "redis") as gateway:
        yield gateway


@pytest.fixture
def user(gateway):
    user = new_user(gateway)
    user.headers["Cookie"] = f"sid={SESSION}"
    return user


def test_only_listed_headers_are_forwarded_and_configured_ones_win(user, upstream):
    ChatBackend(upstream).gate.set()
    for name in ("chat", "trusted"):
        user.start(name, headers={"X-Tenant": "t", "X-Api-Key": "mine", "X-Other": "o"}).finish()
    names = "Authorization", "Cookie", "X-Tenant", "X-Api-Key", "X-Other"
    plain, trusted = ([call.headers.get(name) for name in names] for call in upstream.calls)
    assert plain == [None] * 5
    assert trusted == [user.headers["Authorization"], f"sid={SESSION}", "t", API_KEY, None]


def test_re_join_and_cancel_use_the_owners_most_recent_credentials(user, upstream):
    tasks, cut = TaskBackend(upstream), threading.Event()
    upstream.route("/task", lambda call: (tasks.begin(call), call.wait(cut), call.close()))
    run_id = user.submit("task").json()["run_id"]
    tasks.job()
    second, third = bearer(user.name), bearer(user.name)
    user.get(f"/v1/runs/{run_id}", headers=second)
    cut.set()
    assert upstream.wait_for_call("*/stream").headers["Authorization"] == second["Authorization"]
    user.post(f"/v1/runs/{run_id}/cancel", headers=third)
    assert upstream.wait_for_call("*/cancel").headers["Authorization"] == third["Authorization"]


def test_a_channel_opened_long_ago_does_not_bring_back_its_old_credentials(user, upstream):
    tasks, cut = TaskBackend(upstream), threading.Event()
    upstream.route("/task", lambda call: (tasks.begin(call), call.wait(cut), call.close()))
    with user.sse("GET", "/v1/channels/c/events") as channel:
        fresh = bearer(user.name)
        user.submit("task", channel="c", headers=fresh)
        channel.until("meta")
        cut.set()
        attach = upstream.wait_for_call("*/stream")
    tasks.job().finish()
    assert attach.headers["Authorization"] == fresh["Authorization"]


@pytest.fixture
def stored(gateway):
    """Gives every command that the gateway's Redis has had since the test began."""
    address = "127.0.0.1", gateway.redis.port
    with socket.create_connection(address, 20) as monitor, monitor.makefile("rb") as lines:
        monitor.sendall(b"MONITOR\r\n")
        assert next(lines) == b"+OK\r\n"

        def commands():
            with socket.create_connection(address, 20) as other:
                other.sendall(b"ECHO that-is-all\r\n")
                return b"".join(takewhile(lambda line: b"that-is-all" not in line, lines)).decode()

        yield commands


def echo(call):
    """All that it was sent, also as PHP would write it."""
    text = json.dumps({"target": call.target, "headers": dict(call.headers), "sid": SESSION})
    return f'{{"plain": {text}, "php": {text.replace("/", chr(92) + "/")}}}'


def echo_in_frames(call):
    call.event({"run_id": "r", "thread_id": "t"}, "meta")
    call.event(progress(1, call.headers["Authorization"]), "progress")
    call.event({"type": "text", "content": call.headers["Authorization"]})
    call.event(echo(call), "debug")
    call.event(echo(call), "error")


ECHOES = {
    "frames": echo_in_frames,
    "refusal": lambda call: call.respond(echo(call).encode(), 401),
    "json": lambda call: call.respond(json.loads(echo(call))),
}


@pytest.mark.parametrize("how", ECHOES)
@pytest.mark.parametrize("path", ["/trusted/stream", "/task"])
def test_credentials_that_a_backend_echoes_reach_no_event_log_or_store(
    gateway, user, upstream, stored, path, how
):
    upstream.route("*", ECHOES[how])
    token = user.headers["Authorization"].removeprefix("Bearer ")
    seen = user.post(path, json={"message": "private words"}, params={"q": "private"}).text
    [run] = user.get("/v1/runs").json()["runs"]
    seen += "".join(user.get(f"/v1/runs/{run['run_id']}{end}").text for end in ("", "/events"))
    wait_until(lambda: f"{run['run_id']}/events" in gateway.output, "the last log line")
    kept = stored()
    assert "[redacted]" in seen
    assert "[redacted]" in kept
    for secret in (token, API_KEY, URL_KEY, "value.12345"):
        assert secret not in seen + gateway.output + kept
    assert "private" not in gateway.output


@pytest.mark.parametrize(
    ("name", "value", "text", "kept"),
    [
        ("authorization", "Bearer ollama", "ollama runs models", True),
        ("authorization", "Bearer ollama", "sent Bearer ollama", False),
        ("authorization", "Token p@ssword-of-mine", "p@ssword-of-mine", False),
        ("x-auth-request-user", "christopher-lee", "Hello christopher-lee", True),
        ("x-tenant", "tenant-12345678", "tenant-12345678", True),
        ("cookie", "lang=English; sid=lettersonlysecret", "in English", True),
        ("cookie", "lang=English; sid=lettersonlysecret", "lettersonlysecret", False),
        ("cookie", "session_start=1735833600", '{"created":1735833600}', True),
        ("cookie", 'session="s%3Aabc.def/12345"', "s:abc.def\\/12345", False),
        ("cookie", f"project={uuid.UUID(int=1)}", str(uuid.UUID(int=1)), True),
        ("cookie", f"sessionid={uuid.UUID(int=1)}", str(uuid.UUID(int=1)), False),
        ("cookie", f"project={ROW}; model=claude-sonnet-4-5", f"/?project={ROW}", True),
        ("cookie", f"project={ROW}; model=claude-sonnet-4-5", "claude-sonnet-4-5", True),
        ("cookie", "theme=system; sidebar=true", "set theme=system or sidebar=true", True),
        ("cookie", "theme=system", "set theme=system", True),
        ("cookie", "author=christopher-lee-jr", "by christopher-lee-jr", True),
        ("cookie", f"back=/Projects/{ROW}/edit", f"/Projects/{ROW}/edit", True),
        ("cookie", "last_session=1745678901234567890", '{"id":1745678901234567890}', True),
        ("x-session-start", "1735833600", '{"created":1735833600}', True),
        ("cookie", f"a=b; app={ROW}", f'{{"cookie":"a=b; app={ROW}"}}', False),
        ("cookie", f"app={ROW}", f'{{"cookie":"app={ROW}"}}', False),
        ("cookie", f"a=b; app=eyJhbGciOi.{ROW}", f'{{"app":"eyJhbGciOi.{ROW}"}}', False),
    ],
)
def test_credentials_are_told_from_ordinary_words(name, value, text, kept):
    assert (scrub(text.encode(), secrets_in([(name, value)])) == text.encode()) == kept


def test_the_operators_own_values_are_secret_whatever_they_look_like():
    headers = [("x-api-key", "4815162342108151"), ("cookie", f"lang=en; login={ROW}")]
    text = f"en 4815162342108151 {ROW}".encode()
    assert scrub(text, secrets_in(headers, configured=True)) == b"en [redacted] [redacted]"


def conversations(call):
    """Every conversation id in a request."""
    fields = [*call.query.items(), *(call.json.items() if call.body else ())]
    return {str(value) for name, value in fields if "conversation" in name.lower()}


def entry_points(name):
    ask = {"conversationId": name, "message": "hi"}
    said = {"role": "user", "id": "m", "content": "hi"}
    parts = {"role": "user", "id": "m", "parts": [{"type": "text", "text": "hi"}]}
    return [
        ("POST", "/job", {}, ask),
        ("POST", "/ai-sdk", {}, {"id": name, "messages": [parts]}),
        ("POST", "/ag-ui", {}, {"threadId": name, "runId": "r", "messages": [said]}),
        ("POST", "/openai/chat/completions", {}, {"conversationId": name, "messages": [said]}),
        ("GET", "/chat/stream", ask, None),
        ("POST", "/chat/stream", {}, ask),
        ("GET", "/posted/stream", ask, None),
        ("POST", "/posted/stream", {"conversationId": name}, {"message": "hi"}),
        ("POST", "/posted/stream", {"conversation_id": name}, ask | {"CONVERSATIONID": name}),
        ("GET", f"/c/{name}/stream", {"message": "hi"}, None),
        ("POST", "/v1/runs", {}, {"upstream": "chat", "input": ask}),
        ("POST", "/v1/runs", {}, {"sources": [{"upstream": "posted", "input": ask}]}),
    ]


def scoped(user, upstream, name):
    """The one id under which the backend sees a conversation, whichever way the user comes in."""
    upstream.clear()
    ChatBackend(upstream).gate.set()
    for method, path, query, body in entry_points(name):
        user.request(method, path, params=query, json=body).raise_for_status()
    assert len(upstream.calls) == len(entry_points(name))
    assert all(map(conversations, upstream.calls))
    [seen] = set().union(*map(conversations, upstream.calls))
    return seen


def test_a_conversation_is_scoped_to_its_owner_on_every_entry_point(gateway, user, upstream):
    ann, bob = user, new_user(gateway)
    hers = scoped(ann, upstream, "c1")
    others = [(ann, "c2"), (bob, "c1"), (bob, hers)]
    assert len({"c1", hers, *(scoped(who, upstream, name) for who, name in others)}) == 5
    assert uuid.UUID(hers).version == 4


def test_an_id_that_the_backend_echoed_leads_to_the_same_conversation(user, upstream):
    hers = scoped(user, upstream, "c1")
    assert scoped(user, upstream, hers) == hers


def test_a_stop_names_the_scoped_conversation(user, upstream):
    ChatBackend(upstream)
    with user.sse("GET", "/chat/stream?conversationId=c1&message=hi") as stream:
        stream.until("text")
        user.get("/chat/stop?conversationId=c1")
    start, stop = upstream.calls
    assert stop.query["id"] == start.query["conversationId"] != "c1"


def test_a_message_without_a_conversation_never_lands_in_a_shared_one(user, upstream):
    ChatBackend(upstream).gate.set()
    for _ in range(2):
        user.get("/chat/stream?conversationId=&message=hi")
    assert len({call.query["conversationId"] for call in upstream.calls} - {""}) == 2
