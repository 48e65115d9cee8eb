"""Route `task`, as a front end with a progress bar uses it."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.auth.logins import AUTH, bearer, new_user
from tests.routes.backends import STEPS, ChatBackend, progress, task_upstream
from tests.routes.clients import TaskPage
from tests.support import Gateway, events_of, free_port, numbered_text, parse_sse, wait_until

ALL = list(range(1, STEPS + 1))
ASK = {"topic": "tides", "depth": 2}
JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def gateway(mode, module_upstream):
    url = module_upstream.url
    upstreams = {
        "task": task_upstream(module_upstream),
        "shown": task_upstream(module_upstream, upstream_authorizes=True),
        "project": task_upstream(
            module_upstream,
            url=f"{url}/{{project}}/task",
            cancel_url=f"{url}/{{project}}/task/runs/{{run_id}}/cancel",
        ),
        "down": {"dialect": "task", "url": f"http://127.0.0.1:{free_port()}/"},
        "chat": {"dialect": "chat", "url": f"{url}/chat", "method": "POST"},
    }
    routes = [{"path": f"/api/{n}", "upstream": n} for n in ("task", "shown", "down", "chat")]
    routes += [
        {"path": "/cached", "cache_ttl": 600},
        {"path": "/brief", "cache_ttl": 0.3},
        {"path": "/narrow", "cache_ttl": 600, "key_fields": ["topic", "options.lang"]},
        {
            "path": "/p/{project}",
            "upstream": "project",
            "attach_path": "/watch/{run_id}",
            "cancel_path": "/{thread_id}/{run_id}/abort",
        },
    ]
    routes = [{"protocol": "task", "upstream": "task"} | route for route in routes]
    with Gateway({"auth": AUTH, "upstreams": upstreams, "routes": routes}, mode) as gateway:
        yield gateway


@pytest.fixture(params=["/api/task", "/api/shown"])
def page(request, user):
    """On a route that shows the gateway's ids, and on one that shows the backend's."""
    return TaskPage(user, request.param)


@pytest.fixture
def quick(tasks):
    tasks.head_start = STEPS
    return tasks


def ask(user, path, body=ASK, **query):
    return TaskPage(user, path).submit(body, **query).read()


def test_a_submit_gives_meta_progress_and_the_result(page, quick, upstream):
    page.submit(ASK, lang="en").read()
    assert page.names == ["meta", *["progress"] * STEPS, "result"]
    assert (page.steps, page.result) == (ALL, quick.job().result)
    assert all(page.storage.values())
    assert (page.storage["run_id"] == "job-1") == (page.path == "/api/shown")
    [call] = upstream.calls
    assert (call.json, call.query) == (ASK, {"lang": "en"})


def test_a_refresh_and_a_second_tab_attach_from_the_start_without_meta(page, tasks, upstream):
    page = page.submit(ASK).read(steps=2).reload().read(steps=2)
    other = page.second_tab()
    tasks.job().finish()
    for tab in (page.read(), other.read(), page.second_tab().read()):
        assert (tab.steps, tab.result, tab.names[0]) == (ALL, tasks.job().result, "progress")
    assert len(upstream.calls) == 1


def test_after_a_network_drop_the_same_submit_joins_the_live_run(page, tasks, upstream):
    page.submit(ASK).read(steps=1).close()
    again = TaskPage(page.http, page.path).submit(dict(reversed(ASK.items())))
    tasks.job().finish()
    assert (again.read().steps, again.storage) == (ALL, page.storage)
    assert len(upstream.calls) == 1


def test_simultaneous_submits_make_one_job(user, tasks):
    with ThreadPoolExecutor(6) as pool:
        pages = list(pool.map(lambda _: TaskPage(user, "/api/shown").submit(ASK), range(6)))
    tasks.job().finish()
    assert [(page.storage["run_id"], page.read().steps) for page in pages] == [("job-1", ALL)] * 6
    assert len(tasks.jobs) == 1


def test_a_submit_repeated_with_a_cursor_resumes_even_with_force(user, tasks):
    with user.sse("POST", "/api/task", json=ASK | {"force": True}) as first:
        cursor = {"Last-Event-ID": first.until(lambda frame: frame.event == "progress").id}
    tasks.job().finish()
    rest = user.sse("POST", "/api/task", json=ASK | {"force": True}, headers=cursor).finish()
    assert [frame.json.get("completed") for frame in rest] == [*ALL[1:], None]
    assert len(tasks.jobs) == 1


def test_a_cancel_reaches_the_backend_and_ends_every_tab_with_an_error(page, tasks, upstream):
    other = page.submit(ASK).read(steps=2).second_tab()
    for _ in range(2):
        assert page.cancel().json()["status"] == "cancelled"
    assert tasks.job().cancelled
    assert [tab.read().error["error"] for tab in (page, other)] == ["cancelled"] * 2
    assert len(upstream.calls_to("*/cancel")) == 1


def test_a_stop_before_the_backend_has_named_its_job_still_stops_it(user, tasks, upstream):
    @upstream.route("/task")
    def slow(call):
        call.start()
        wait_until(stopping.is_set)
        call.pause(0.2)
        tasks.submit(call)

    stopping = threading.Event()
    page = TaskPage(user).submit(ASK)
    stopping.set()
    run = page.cancel().json()
    assert (run["status"], run["cancel_error"], tasks.job().cancelled) == ("cancelled", None, True)
    assert page.read().error["error"] == "cancelled"


def test_an_id_in_the_input_cannot_aim_a_cancel_at_another_job(user, tasks, upstream):
    upstream.route("/task", lambda call: (call.start(), call.stall()))
    page = TaskPage(user).submit({"run_id": "job-of-another", "thread_id": "t"})
    run = page.cancel().json()
    assert (run["status"], "ids" in run["cancel_error"]) == ("cancelled", True)
    upstream.calls[0].wait_closed()
    assert len(upstream.calls) == 1
    page.close()


@pytest.mark.parametrize("where", ["body", "query"])
def test_force_is_forwarded_and_supersedes_the_live_run(user, tasks, upstream, where):
    old = TaskPage(user).submit(ASK).read(steps=2)
    body, query = (ASK | {"force": True}, {}) if where == "body" else (ASK, {"force": "true"})
    new = TaskPage(user).submit(body, **query)
    assert (old.read().error["error"], tasks.job().cancelled) == ("cancelled", True)
    call = upstream.calls_to("/task")[1]
    assert (call.json, call.query) == (body, query)
    joined = TaskPage(user).submit(ASK | {"force": False})
    tasks.job(2).finish()
    assert new.read().result == joined.read().result == tasks.job(2).result


def test_the_backends_cache_hit_is_passed_on_as_it_came(page, upstream):
    body = b'{"total": 1.10,\n "id": 12345678901234567890123}'
    upstream.route("/task", lambda call: call.respond(body, 200, JSON))
    response = page.http.post(page.path, json=ASK)
    assert (response.headers["Content-Type"], response.content) == ("application/json", body)


def test_the_routes_cache_is_off_unless_set(user, quick):
    assert [ask(user, "/api/task").cached for _ in range(2)] == [False, False]


def test_the_cache_serves_the_same_request_of_the_same_owner(gateway, user, quick):
    first, second = ask(user, "/cached", a="1", b="2"), ask(user, "/cached/", b="2", a="1")
    assert (first.cached, second.cached, second.result) == (False, True, first.result)
    assert not ask(user, "/cached", a="1").cached
    assert not ask(user, "/cached", ASK | {"depth": 3}, a="1", b="2").cached
    assert not ask(new_user(gateway), "/cached", a="1", b="2").cached


def test_force_evicts_the_cached_result_even_if_its_own_run_fails(user, quick, upstream):
    ask(user, "/cached")
    upstream.route("/task", lambda call: call.event({"error": "boom", "message": "!"}, "error"))
    assert ask(user, "/cached", force="1").error == {"error": "boom", "message": "!"}
    upstream.route("/task", quick.submit)
    pages = [ask(user, "/cached") for _ in range(2)]
    assert [(page.cached, page.result) for page in pages] == [
        (False, quick.job(2).result),
        (True, quick.job(2).result),
    ]


def test_a_cached_result_lasts_for_cache_ttl(user, quick):
    began = time.monotonic()
    ask(user, "/brief")
    wait_until(lambda: not ask(user, "/brief").cached, "the result to expire")
    assert time.monotonic() - began >= 0.3


def test_key_fields_narrow_what_counts_as_the_same_request(user, quick):
    ask(user, "/narrow", {"topic": "a", "options": {"lang": "en", "nonce": 1}, "sent": 1}, t="1")
    assert ask(user, "/narrow", {"topic": "a", "options": {"lang": "en"}}, t="2").cached
    assert not ask(user, "/narrow", {"topic": "a", "options": {"lang": "fr"}}).cached
    assert not ask(user, "/narrow", {"topic": "b", "options": {"lang": "en"}}).cached
    assert [ask(user, "/narrow", {}, topic=t).cached for t in "xyx"] == [False, False, True]


def test_an_expired_login_is_401_and_the_run_is_there_after_the_next(page, tasks):
    page.submit(ASK).read(steps=2)
    page.http.headers.update(bearer(page.http.name, lasts=-1))
    assert (page.reload().status, page.cancel().status_code) == (401, 401)
    page.http.headers.update(bearer(page.http.name))
    tasks.job().finish()
    assert page.second_tab().read().result == tasks.job().result


@pytest.mark.parametrize("run_id", ["0" * 20, "job-9", "%2E%2E", "a%5Cb", "x" * 300])
def test_a_run_that_is_gone_is_410(page, tasks, run_id):
    page.storage.update(run_id=run_id, thread_id="t")
    assert (page.second_tab().status, page.cancel().status_code) == (410, 410)
    assert page.http.get("/v1/runs").json()["runs"] == []


def test_another_users_run_is_403(gateway, page, tasks):
    page.submit(ASK).read(steps=2)
    thief = TaskPage(new_user(gateway), page.path, page.storage)
    errors = thief.second_tab().error, thief.cancel().json()
    assert [error["error"] for error in errors] == ["forbidden_run_owner"] * 2
    tasks.job().finish()
    assert (page.read().steps, tasks.job().cancelled) == (ALL, False)


@pytest.mark.parametrize("status", [401, 422, 429])
def test_the_backends_refusal_is_passed_on(page, upstream, status):
    upstream.route("/task", lambda call: call.respond({"detail": "no"}, status))
    assert (page.submit(ASK).status, page.error) == (status, {"detail": "no"})


def test_an_unreachable_backend_is_502(user):
    page = ask(user, "/api/down")
    assert (page.status, page.error["error"]) == (502, "upstream_unreachable")


def test_a_re_join_repeats_nothing_and_keeps_new_frames_that_look_like_old(user, tasks, upstream):
    frames = [(progress(1, "a"), "progress"), ({}, "tick"), (progress(1, "b"), "progress")]

    def send(call, frames):
        for frame in frames:
            call.event(*frame)

    upstream.route("/task", lambda call: (tasks.begin(call), send(call, frames), call.close()))
    upstream.route("*/stream", lambda call: send(call, [*frames, ({}, "tick"), ({}, "result")]))
    assert " ".join(ask(user, "/api/task").names) == "meta progress tick progress tick result"


def test_a_submit_joins_a_run_whose_re_join_is_being_refused(user, tasks, upstream):
    upstream.route("/task", lambda call: (tasks.begin(call), call.close()))
    upstream.route("*/stream", lambda call: call.respond({}, 503))
    first = TaskPage(user).submit(ASK)
    upstream.wait_for_call("*/stream", 2)
    second = TaskPage(user).submit(ASK)
    tasks.job().finish()
    upstream.route("*/stream", tasks.attach)
    assert first.read().steps == second.read().steps == ALL


def test_path_parts_reach_the_backend_and_sub_paths_can_be_renamed(user, tasks, upstream):
    pages = [TaskPage(user, f"/p/{project}").submit(ASK).read(steps=1) for project in "ab"]
    run_id = pages[1].storage["run_id"]
    assert user.post(f"/p/b/thread/{run_id}/abort", content="null").status_code == 200
    assert parse_sse(user.get(f"/p/b/watch/{run_id}").content)[-1].event == "error"
    paths = [call.path for call in upstream.calls]
    assert paths == ["/a/task", "/b/task", "/b/task/runs/job-2/cancel"]
    tasks.job().finish()
    assert [bool(page.read().result) for page in pages] == [True, False]


def test_the_same_page_works_on_a_chat_backend(user, upstream):
    ChatBackend(upstream).gate.set()
    page = ask(user, "/api/chat", {"message": "hi"}, force="true")
    assert (page.names, page.result) == (["meta", "result"], {"text": numbered_text(5)})
    assert upstream.calls[0].json.items() >= {"message": "hi", "force": "true"}.items()


def test_the_run_can_be_read_natively(user, quick):
    run_id = ask(user, "/api/task").storage["run_id"]
    frames = user.follow(run_id).finish()
    assert [event["completed"] for event in events_of(frames, "progress")] == ALL
    assert user.status(run_id)["result"] == quick.job().result
