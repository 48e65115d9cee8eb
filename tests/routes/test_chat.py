"""Route `chat`, as a typewriter front end uses it."""

import pytest

from tests.auth.logins import AUTH, bearer, new_user
from tests.routes.backends import ChatBackend
from tests.routes.clients import ChatPage
from tests.support import Gateway, events_of, free_port, numbered_text, parse_sse, text_of

BEGUN, WHOLE = numbered_text(3), numbered_text(5)
ASK = {"conversationId": "c1", "message": "hi"}


@pytest.fixture(scope="module")
def gateway(mode, module_upstream):
    url = module_upstream.url
    chat = {
        "dialect": "chat",
        "url": f"{url}/chat",
        "cancel_url": f"{url}/stop?id={{conversationId}}",
        "forward_headers": ["Authorization"],
        "upstream_authorizes": True,
    }
    upstreams = {
        "chat": chat,
        "posted": chat | {"method": "POST"},
        "project": chat | {"url": f"{url}/projects/{{project}}/chat"},
        "down": {"dialect": "chat", "url": f"http://127.0.0.1:{free_port()}/"},
        "openai": {"dialect": "openai", "url": url, "defaults": {"model": "small"}},
    }
    routes = [{"path": f"/api/{name}", "upstream": name} for name in ("chat", "posted", "down")]
    routes += [
        {"path": "/api/openai", "upstream": "openai"},
        {"path": "/reject", "upstream": "chat", "on_busy": "reject"},
        {"path": "/parallel", "upstream": "chat", "on_busy": "parallel"},
        {
            "path": "/p/{project}/c/{conversationId}",
            "upstream": "project",
            "attach_path": "/sse",
            "stop_path": "/halt",
        },
    ]
    routes = [route | {"protocol": "chat"} for route in routes]
    with Gateway({"auth": AUTH, "upstreams": upstreams, "routes": routes}, mode) as gateway:
        yield gateway


@pytest.fixture
def backend(upstream):
    backend = ChatBackend(upstream, "*/chat")
    yield backend
    backend.gate.set()


def test_a_message_is_answered_and_its_query_passes_unchanged(user, backend, upstream):
    backend.gate.set()
    page = ChatPage(user).send("50% & más + 你好\n?").read()
    assert (page.text, page.errors, page.done) == (WHOLE, [], True)
    [call] = upstream.calls
    assert call.query == ASK | {"agentType": "helper", "message": "50% & más + 你好\n?"}


def test_payloads_pass_unchanged_under_the_gateways_ids(user, upstream):
    payloads = ['{"type":"text", "content":"a","x":1.10}', '{"type":"mood"}', '{"type":"done"}']
    body = "".join(f"id: theirs\r\ndata:{payload}\r\n\r\n" for payload in payloads)
    upstream.route("/chat", lambda call: call.respond(body.encode()))
    response = user.get("/api/chat/stream", params=ASK)
    frames = parse_sse(response.content)
    assert [frame.data for frame in frames] == [*payloads, "[DONE]"]
    assert b"\r" not in response.content
    assert all(frame.id.startswith(response.headers["X-Run-Id"]) for frame in frames[:-1])


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_either_method_reaches_a_backend_of_the_other(user, backend, upstream, method):
    backend.gate.set()
    if method == "GET":
        response = user.get("/api/posted/stream", params=ASK | {"tag": ["a", "b"], "blank": ""})
        assert upstream.calls[0].json == ASK | {"tag": ["a", "b"], "blank": ""}
    else:
        response = user.post("/api/chat/stream?v=2", json=ASK)
        assert upstream.calls[0].query == ASK | {"v": "2"}
    assert text_of(parse_sse(response.content)) == WHOLE


def test_a_posts_query_and_body_stay_apart(user, backend, upstream):
    stream = user.sse("POST", "/api/posted/stream?conversationId=c1&v=2", json={"message": "hi"})
    stream.until("text")
    [call] = upstream.calls
    assert (call.query, call.json) == ({"conversationId": "c1", "v": "2"}, {"message": "hi"})
    user.post("/api/posted/stop", json={"conversationId": "c1"})
    assert upstream.wait_for_call("/stop").query == {"id": "c1"}
    stream.finish()


def test_a_refresh_and_a_second_tab_get_the_whole_answer_from_one_request(user, backend, upstream):
    ChatPage(user).send("hi").read(until=BEGUN).close()
    tabs = [ChatPage(user).send().read(until=BEGUN) for _ in range(2)]
    backend.gate.set()
    assert [tab.read().text for tab in tabs] == [WHOLE, WHOLE]
    assert ChatPage(user).send().read().text == WHOLE
    assert len(upstream.calls) == 1


def test_event_source_repeats_its_url_after_a_drop_and_starts_nothing(user, backend, upstream):
    with user.sse("GET", "/api/chat/stream", params=ASK) as first:
        cursor = first.until("text").id
    backend.gate.set()
    rest = user.sse("GET", "/api/chat/stream", params=ASK, headers={"Last-Event-ID": cursor})
    assert text_of(first.frames + rest.finish()) == WHOLE
    at_end = {"Last-Event-ID": rest.frames[-2].id}
    assert user.get("/api/chat/stream", params=ASK, headers=at_end).status_code == 204
    assert len(upstream.calls) == 1


@pytest.mark.parametrize("first_token", [True, False])
def test_a_stop_reaches_the_backend_and_ends_the_page(user, backend, upstream, first_token):
    if not first_token:
        upstream.route("/chat", lambda call: call.stall())
    page = ChatPage(user).send("hi")
    call = upstream.wait_for_call("/chat")
    if first_token:
        page.read(until=BEGUN)
    assert [run["status"] for run in page.stop().json()["runs"]] == ["cancelled"]
    assert (page.read().done, page.errors) == (True, [])
    call.wait_closed()
    assert page.stop().json()["runs"] == []
    assert [stop.query for stop in upstream.calls_to("/stop")] == [{"id": "c1"}]


def test_a_stop_needs_a_conversation_and_does_not_mind_its_body(user, backend):
    page = ChatPage(user).send("hi").read(until=BEGUN)
    assert user.post("/api/chat/stop").status_code == 400
    assert user.post("/api/chat/stop?conversationId=c1", content="a=b").json()["runs"]
    assert page.read().done


def test_a_new_message_replaces_the_live_one_after_stopping_it(user, backend, upstream):
    old = ChatPage(user).send("one").read(until=BEGUN)
    other = ChatPage(user, "c2").send("elsewhere").read(until=BEGUN)
    new = ChatPage(user).send("two").read(until=BEGUN)
    assert [call.path for call in upstream.calls] == ["/chat", "/chat", "/stop", "/chat"]
    backend.gate.set()
    assert [page.read().text for page in (old, other, new)] == [BEGUN, WHOLE, WHOLE]
    assert ChatPage(user).send().read().text == WHOLE


@pytest.mark.parametrize(("path", "second"), [("/reject", ("", 1)), ("/parallel", (WHOLE, 0))])
def test_on_busy_can_leave_the_live_run_alone(user, backend, path, second):
    first = ChatPage(user, path=path).send("one").read(until=BEGUN)
    page = ChatPage(user, path=path).send("two")
    backend.gate.set()
    assert (page.read().text, len(page.errors)) == second
    assert page.done
    assert first.read().text == WHOLE


def test_an_expired_login_shows_on_the_page_and_keeps_its_status(gateway, upstream):
    expired = gateway.new_client(headers=bearer("ann", lasts=-1))
    page = ChatPage(expired).send("hi").read()
    assert ([error["code"] for error in page.errors], page.done) == (["unauthorized"], True)
    assert expired.get("/api/chat/stream", params=ASK).status_code == 401
    assert not upstream.calls


def test_a_gone_run_and_a_new_conversation_replay_as_just_done(user, backend):
    backend.gate.set()
    answer = user.get("/api/chat/stream", params=ASK)
    user.delete(f"/v1/runs/{answer.headers['X-Run-Id']}").raise_for_status()
    for query in ({"conversationId": "c1"}, {"conversationId": "new", "message": ""}, {}):
        assert user.get("/api/chat/stream", params=query).text == "data: [DONE]\n\n"
    cursor = {"Last-Event-ID": parse_sse(answer.content)[0].id}
    resumed = user.get("/api/chat/stream", params=ASK, headers=cursor)
    assert resumed.status_code == 410
    assert [frame.type for frame in parse_sse(resumed.content)] == ["error", "[DONE]"]


@pytest.mark.parametrize(
    ("path", "script", "code"),
    [
        ("/api/down", None, "upstream_unreachable"),
        ("/api/chat", lambda call: call.respond({"detail": "no"}, 500), "upstream_status"),
        ("/api/chat", lambda call: call.numbered(2), "upstream_truncated"),
    ],
)
def test_a_backends_failure_shows_on_the_page(user, upstream, path, script, code):
    if script:
        upstream.route("/chat", script)
    page = ChatPage(user, path=path).send("hi").read()
    assert ([error["code"] for error in page.errors], page.done) == ([code], True)


def test_path_parts_reach_the_backend_and_sub_paths_can_be_renamed(user, backend, upstream):
    stream = user.sse("GET", "/p/a b/c/c7/sse", params=ASK)
    stream.until("text")
    [call] = upstream.calls
    assert (call.path, call.query["conversationId"]) == ("/projects/a%20b/chat", "c7")
    assert user.get("/p/a b/c/c7/stop").status_code == 404
    assert user.get("/p/a b/c/c7/halt").json()["runs"][0]["channel"] == "c7"
    assert upstream.wait_for_call("/stop").query == {"id": "c7"}
    stream.finish()


def test_the_same_page_works_on_an_openai_backend(user, upstream):
    @upstream.route("/chat/completions")
    def completions(call):
        for delta, finish in (({"content": "Hel"}, None), ({"content": "lo"}, "stop")):
            call.event({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})
        call.event("[DONE]")

    page = ChatPage(user, path="/api/openai").send("hi").read()
    assert (page.text, page.errors, page.done) == ("Hello", [], True)
    [call] = upstream.calls
    assert (call.json["model"], call.query) == ("small", {})
    assert call.json["messages"] == [{"role": "user", "content": "hi"}]
    assert "agentType" not in call.json


def test_the_run_can_be_read_natively_and_in_any_routes_format(gateway, user, backend):
    backend.gate.set()
    answer = user.get("/api/chat/stream", params=ASK)
    run_id = answer.headers["X-Run-Id"]
    native = user.follow(run_id).finish()
    assert (text_of(native), events_of(native, "meta")[0]["thread_id"]) == (WHOLE, "c1")
    assert user.follow(run_id, format="chat").finish() == parse_sse(answer.content)
    [result] = user.follow(run_id, format="task").finish()
    assert (result.event, result.json) == ("result", {"text": WHOLE})
    assert user.follow(run_id, native[1].id, format="chat").response.status_code == 400
    assert ChatPage(new_user(gateway)).send().read().text == ""


def run_of(stream):
    return stream.response.headers["X-Run-Id"]


def test_equal_ids_at_different_urls_of_the_backend_are_different_conversations(
    user, backend, upstream
):
    def ask(project):
        stream = user.sse("GET", f"/p/{project}/c/1/sse?message=hi")
        stream.until("text")
        return stream

    with ask("alpha") as alpha:
        assert user.get("/p/beta/c/1/sse").text == "data: [DONE]\n\n"
        with ask("beta") as beta:
            with user.sse("GET", "/p/alpha/c/1/sse") as reloaded:
                assert run_of(reloaded) == run_of(alpha)
            stopped = user.get("/p/beta/c/1/halt").json()["runs"]
            assert [run["run_id"] for run in stopped] == [run_of(beta)]
        backend.gate.set()
        assert text_of(alpha.finish()) == WHOLE
    assert len(upstream.calls_to("/stop")) == 1


def test_an_answer_stays_complete_whatever_comes_after(user, upstream):
    @upstream.route("/chat")
    def chat(call):
        call.event({"type": "complete"})
        call.event("[END]") if call.query["message"] == "marked" else call.pause(20)

    for message in ("followed", "marked", "left open"):
        with user.sse("GET", "/api/chat/stream", params=ASK | {"message": message}) as stream:
            stream.until("complete")
            if message != "followed":
                stream.finish()
    assert [run["status"] for run in user.get("/v1/runs").json()["runs"]] == ["completed"] * 3
    assert not upstream.calls_to("/stop")


def test_what_follows_complete_reaches_the_page(user, upstream):
    sent = [{"type": "complete"}, {"type": "recommend", "content": "Why?"}]
    upstream.route("/chat", lambda call: [call.event(each) for each in (*sent, "[DONE]")])
    stream = user.sse("GET", "/api/chat/stream", params=ASK)
    assert events_of(stream.finish()) == sent
    native = events_of(user.follow(run_of(stream)).finish())
    assert [event["type"] for event in native] == ["meta", "recommend", "complete"]
