"""SIGTERM and crashes on the memory store: what is drained, let go, adopted or ended."""

import pytest

from tests.auth.logins import AUTH, bearer, new_user
from tests.routes.backends import STEPS, ChatBackend, TaskBackend, task_upstream
from tests.routes.clients import ChatPage, TaskPage
from tests.support import Gateway, events_of, numbered_text, wait_until


def config(upstream, drain):
    chat = {"dialect": "chat", "url": f"{upstream.url}/chat", "cancel_url": f"{upstream.url}/stop"}
    plain = task_upstream(upstream)
    del plain["attach_url"]
    task = task_upstream(upstream, upstream_authorizes=True)
    upstreams = {"chat": chat, "task": task, "plain": plain, "unseen": task_upstream(upstream)}
    routes = [
        {"path": f"/api/{name}", "protocol": settings["dialect"], "upstream": name}
        for name, settings in upstreams.items()
    ]
    return {"auth": AUTH, "server": {"drain": drain}, "upstreams": upstreams, "routes": routes}


@pytest.fixture(scope="module")
def gateway(module_upstream):
    with Gateway(config(module_upstream, drain=0.1)) as gateway:
        yield gateway


def left_behind(user, tasks, upstream):
    """A page that holds the ids of a job which this gateway process has never seen."""
    with user.sse("POST", f"{upstream.url}/task", json={}) as direct:
        return TaskPage(user, storage=next(direct).json)


def test_a_drain_serves_readers_refuses_new_runs_and_ends_with_the_last_run(upstream):
    chat, tasks = ChatBackend(upstream), TaskBackend(upstream)
    with Gateway(config(upstream, drain=60)) as gateway:
        user = new_user(gateway)
        ChatPage(user).send("hi").read(until=numbered_text(3)).close()
        task = TaskPage(user).submit({}).read(steps=2)
        gateway.terminate()
        wait_until(lambda: user.get("/readyz").status_code == 503, "the drain to begin")

        assert TaskPage(user).submit({"new": 1}).status == 503
        assert ChatPage(user).send("again").read().errors[0]["code"] == "shutdown"
        page, task = ChatPage(user).send(), task.reload()
        chat.gate.set()
        tasks.job().finish()
        assert (page.read().text, task.read().result) == (numbered_text(5), tasks.job().result)
        assert gateway.wait(timeout=20) == 0


def test_a_task_is_let_go_and_adopted_by_attach_or_cancel_and_the_rest_are_ended(
    gateway, user, tasks, upstream
):
    ChatBackend(upstream)
    kept, dropped = (TaskPage(user).submit({"n": n}).read(steps=2) for n in (1, 2))
    plain = TaskPage(user, "/api/plain").submit({}).read(steps=2)
    # These could be re-joined, but their clients do not hold the ids that it takes.
    unseen = TaskPage(user, "/api/unseen").submit({}).read(steps=2)
    native = user.start("task", {})
    native.until(lambda frame: frame.json["type"] == "progress")
    chat = ChatPage(user).send("hi").read(until=numbered_text(3))
    gateway.terminate()

    for page in (kept.read(), dropped.read()):
        assert (page.error, bool(page.storage)) == (None, True)
    assert plain.read().error["error"] == chat.read().errors[0]["code"] == "shutdown"
    [error] = events_of(native.finish(), "error")
    assert unseen.read().error["error"] == error["code"] == "shutdown"
    assert gateway.wait() == 0
    assert [job.cancelled for job in tasks.jobs] == [False, False, True, True, True]
    assert len(upstream.calls_to("/stop")) == 1

    gateway.start()
    user.headers.update(bearer(user.name))
    tabs = [kept.second_tab().read(steps=2), kept.second_tab()]
    [attach] = upstream.calls_to("*/stream")
    assert attach.query == {"thread_id": "thread-of-job-1"}
    assert attach.headers["Authorization"] == user.headers["Authorization"]
    assert dropped.cancel().json().items() >= {"run_id": "job-2", "status": "cancelled"}.items()
    tasks.job().finish()
    for tab in tabs:
        assert (len(tab.read().steps), tab.result) == (STEPS, tasks.job().result)
    assert [job.cancelled for job in tasks.jobs] == [False, True, True, True, True]
    assert plain.second_tab().status == 410


def test_a_task_that_ended_while_the_gateway_was_dead_gives_its_result(gateway, user, tasks):
    page = TaskPage(user).submit({}).read(steps=2)
    gateway.kill()
    tasks.job().finish()
    gateway.start()
    assert (page.reload().read().result, len(tasks.jobs)) == (tasks.job().result, 1)


def test_an_attach_with_a_login_that_the_backend_refuses_does_not_stop_the_job(
    user, tasks, upstream
):
    page = left_behind(user, tasks, upstream)
    upstream.route("*/stream", lambda call: call.respond({}, 401))
    assert page.second_tab().status == 401
    upstream.route("*/stream", tasks.attach)
    tasks.job().finish()
    assert (page.second_tab().read().result, tasks.job().cancelled) == (tasks.job().result, False)


def test_a_cancel_does_not_wait_for_a_backend_that_is_slow_to_attach(user, tasks, upstream):
    page = left_behind(user, tasks, upstream)
    upstream.route("*/stream", lambda call: call.stall())
    assert (page.cancel().json()["status"], tasks.job().cancelled) == ("cancelled", True)


def test_a_backend_may_answer_an_attach_with_the_result_itself(user, tasks, upstream):
    page = left_behind(user, tasks, upstream)
    upstream.route("*/stream", lambda call: call.respond({"report": "kept"}))
    assert page.second_tab().read().result == {"report": "kept"}


@pytest.mark.parametrize("thread_id", ["..", "../../admin", ""])
def test_ids_that_cannot_be_the_backends_do_not_reach_it(user, tasks, upstream, thread_id):
    assert (
        TaskPage(user, storage={"run_id": "r", "thread_id": thread_id}).second_tab().status == 410
    )
    assert not upstream.calls
