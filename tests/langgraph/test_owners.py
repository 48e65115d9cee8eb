"""A thread is its owner's alone, whichever way it is asked for."""

import json
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.langgraph.helpers import (
    KINDS,
    NODES,
    Script,
    ask,
    config,
    job,
    names,
    new_thread,
    place,
    start,
)
from tests.support import Gateway, wait_until

OWNER_KEY = "runwire_owner"
CALLERS_KEY, SERVERS_KEY = "ann-1234567890-secret", "gateway-0987654321-secret"
RUN = job({"steps": ["intruder"]}, multitask_strategy="interrupt")
COMMAND = {"id": 1, "method": "run.start", "params": RUN}

# <T> is a thread that is not the caller's, <R> its live run, and <OWN> the caller's own thread.
ON_A_THREAD = [
    ("POST", "/threads", {"thread_id": "<T>"}),
    ("POST", "/threads", {"thread_id": "<T>", "supersteps": [{"updates": []}]}),
    ("GET", "/threads/<T>", None),
    ("GET", "/threads/<T>/", None),
    ("PATCH", "/threads/<T>", {"metadata": {OWNER_KEY: "bob"}}),
    ("DELETE", "/threads/<T>", None),
    ("POST", "/threads/<T>/copy", None),
    ("GET", "/threads/<T>/state", None),
    ("POST", "/threads/<T>/state", {"values": {"steps": ["intruder"]}}),
    ("GET", "/threads/<T>/state/<R>", None),
    ("POST", "/threads/<T>/state/checkpoint", {"checkpoint": {}}),
    ("GET", "/threads/<T>/history", None),
    ("POST", "/threads/<T>/history", {"limit": 10}),
    ("GET", "/threads/<T>/storage", None),
    ("GET", "/threads/<T>/stream", None),
    ("POST", "/threads/<T>/stream/events", {"channels": ["values"]}),
    ("POST", "/threads/<T>/commands", COMMAND),
    ("POST", "/threads/<T>/commands", {"id": 1, "method": "state.get", "params": {}}),
    ("GET", "/threads/<T>/runs", None),
    ("POST", "/threads/<T>/runs", RUN),
    ("POST", "/threads/<T>/runs/stream", RUN),
    ("POST", "/threads/<T>/runs/wait", RUN),
    ("GET", "/threads/<T>/runs/<R>", None),
    ("PATCH", "/threads/<T>/runs/<R>", {"status": "interrupted"}),
    ("DELETE", "/threads/<T>/runs/<R>", None),
    ("GET", "/threads/<T>/runs/<R>/join", None),
    ("GET", "/threads/<T>/runs/<R>/stream", None),
    ("POST", "/threads/<T>/runs/<R>/cancel", None),
    ("POST", "/threads/<T>/runs/<R>/cancel?action=rollback", None),
    ("POST", "/runs/cancel", {"thread_id": "<T>", "run_ids": ["<R>"]}),
    ("POST", "/runs/stream", RUN | {"thread_id": "<T>"}),
    ("POST", "/runs/wait", RUN | {"config": {"configurable": {"thread_id": "<T>"}}}),
    ("POST", "/threads/<OWN>/runs/stream", RUN | {"checkpoint": {"thread_id": "<T>"}}),
    ("POST", "/threads/<OWN>/runs", RUN | {"context": {"thread_id": "<T>"}}),
    ("POST", "/threads/<OWN>/history", {"before": {"configurable": {"thread_id": "<T>"}}}),
]
UNSCOPED = [
    ("GET", "/threads", None),
    ("POST", "/threads/prune", {"thread_ids": ["<T>"]}),
    ("POST", "/threads", {"metadata": {OWNER_KEY: "ann"}}),
    ("PATCH", "/threads/<OWN>", {"metadata": {OWNER_KEY: "ann"}}),
    ("PATCH", "/threads/<OWN>", {"metadata": {OWNER_KEY: None}}),
    ("POST", "/threads/<OWN>/runs", RUN | {"metadata": {OWNER_KEY: "ann"}}),
    ("POST", "/threads/<OWN>/runs", RUN | {"webhook": "/hook"}),
    ("POST", "/threads/<OWN>/runs/crons", RUN | {"schedule": "* * * * *"}),
    ("POST", "/runs", RUN),
    ("POST", "/runs/batch", [RUN]),
    ("POST", "/runs/cancel", {"status": "all"}),
    ("POST", "/runs/cancel", {"thread_id": "<OWN>", "status": "all"}),
    ("POST", "/runs/crons", RUN | {"schedule": "* * * * *"}),
    ("POST", "/runs/crons/search", {}),
    ("DELETE", "/runs/crons/<R>", None),
    ("GET", "/runs/<R>/stream", None),
    ("GET", "/store/items?namespace=a&key=b", None),
    ("PUT", "/store/items", {"namespace": ["a"], "key": "b", "value": {}}),
    ("POST", "/store/items/search", {"namespace_prefix": []}),
    ("POST", "/store/namespaces", {}),
    ("POST", "/assistants", {"graph_id": "chat"}),
    ("PATCH", "/assistants/<R>", {"name": "mine"}),
    ("DELETE", "/assistants/<R>", None),
    ("POST", "/a2a/<R>", {}),
    ("POST", "/mcp/", {}),
    ("GET", "/metrics", None),
    ("GET", "/Threads/<T>", None),
]
MALFORMED = [
    "/threads/<OWN>/%2e%2e/<T>",
    "/threads/<OWN>%2F..%2F<T>/state",
    "/threads/<OWN>/%252e%252e/<T>",
    "/assistants/%2e%2e/threads/<T>",
    "/assistants/..;/threads/<T>",
    "/assistants/..%5Cthreads%5C<T>",
    "/threads//<T>",
]


@pytest.fixture(scope="module")
def gateway(servers):
    urls = {kind: server.url for kind, server in servers.items()}
    keys = {"headers": {"X-Service-Token": SERVERS_KEY}, "forward_headers": ["X-Session-Token"]}
    settings = config(urls, **keys)
    trusting = config({"trusted": urls["aegra"]}, upstream_authorizes=True, **keys)
    settings["upstreams"] |= trusting["upstreams"]
    settings["routes"] += trusting["routes"]
    settings["auth"] = {"mode": "header", "trusted_proxies": ["127.0.0.1"]}
    with Gateway(settings) as gateway:
        gateway.ann = gateway.new_client(headers={"X-User": "ann", "X-Session-Token": CALLERS_KEY})
        gateway.bob = gateway.new_client(headers={"X-User": "bob"})
        yield gateway


@pytest.fixture(scope="module", params=KINDS)
def scene(request, gateway, servers, tmp_path_factory):
    """Ann has a run in the middle of its graph. Afterwards it must finish as if left alone."""
    kind, script = request.param, Script(tmp_path_factory.mktemp("script"))
    thread = new_thread()
    stream = start(gateway.ann, kind, thread, job(script.job(hold="n3")))
    script.wait_for("n2")
    own = gateway.bob.post(f"/{kind}/threads", json={}).json()["thread_id"]
    ids = {"<T>": thread, "<R>": place(stream).rpartition("/")[2], "<OWN>": own}

    def send(client, method, path, body=None, **other_ids):
        text = json.dumps([path, body])
        for mark, value in (ids | other_ids).items():
            text = text.replace(mark, value)
        path, body = json.loads(text)
        with client.stream(method, f"/{kind}{path}", json=body) as response:
            return response.status_code

    yield SimpleNamespace(kind=kind, send=send, thread=thread, own=own, stream=stream)
    script.release()
    assert stream.finish()[-1].json == {"status": "success"}
    assert servers[kind].values(thread)["steps"] == script.journal == NODES
    assert (len(servers[kind].runs(thread)), servers[kind].runs(own)) == (1, [])


def test_every_sub_path_is_refused_to_a_second_user_and_to_nobody(gateway, scene):
    for client, status in ((gateway.bob, 403), (gateway.client, 401)):
        answers = [(scene.send(client, *row), row) for row in ON_A_THREAD + UNSCOPED]
        assert [answer for answer in answers if answer[0] != status] == []


def test_an_unmarked_thread_is_nobodys(gateway, servers, scene):
    unmarked = servers[scene.kind].client.post("/threads", json={}).json()["thread_id"]
    answers = [(scene.send(gateway.bob, *row, **{"<T>": unmarked}), row) for row in ON_A_THREAD]

    assert [answer for answer in answers if answer[0] != 403] == []


def test_no_spelling_of_a_path_leads_to_another_thread(gateway, scene):
    assert {path: scene.send(gateway.bob, "GET", path) for path in MALFORMED} == dict.fromkeys(
        MALFORMED, 400
    )


def test_a_run_is_not_reached_through_ones_own_thread(gateway, scene):
    for method, tail in (("GET", ""), ("GET", "/stream"), ("POST", "/cancel")):
        assert scene.send(gateway.bob, method, f"/threads/<OWN>/runs/<R>{tail}") == 404
    cursor = {"Last-Event-ID": f"{scene.stream.response.headers['x-run-id']}.1.langgraph"}
    path = f"/{scene.kind}/threads/{scene.own}/runs/stream"
    assert gateway.bob.post(path, json=RUN, headers=cursor).status_code == 403


def test_the_other_entry_points_guard_the_thread_too(gateway, scene):
    kind, run_id = scene.kind, scene.stream.response.headers["x-run-id"]
    for client, status in ((gateway.bob, 403), (gateway.client, 401)):
        answers = [
            client.submit(kind, RUN | {"thread_id": scene.thread}),
            client.submit(kind, RUN | {"conversation": scene.thread}),
            client.submit(sources=[{"upstream": kind, "input": RUN | {"thread_id": scene.thread}}]),
            client.get(f"/{kind}-chat/stream?message=hi&conversationId={scene.thread}"),
            client.get(f"/v1/runs/{run_id}/events?format=langgraph"),
            client.post(f"/v1/runs/{run_id}/cancel"),
            client.get(f"/{kind}-task/runs/{run_id}/stream?thread_id={scene.thread}"),
            client.post(f"/{kind}-task/runs/{run_id}/cancel?thread_id={scene.thread}"),
            client.get(f"/{kind}-task/runs/{'0' * 20}/stream?thread_id={scene.thread}"),
            client.post(f"/{kind}-task/runs/{'0' * 20}/cancel?thread_id={scene.thread}"),
        ]
        assert [answer.status_code for answer in answers] == [status] * len(answers)
    assert gateway.bob.post(f"/v1/channels/{scene.thread}/cancel").json()["runs"] == []


def test_a_search_finds_only_ones_own_threads(gateway, scene):
    def found(client, **body):
        answer = client.post(f"/{scene.kind}/threads/search", json={"limit": 1000, **body})
        return {thread["thread_id"] for thread in answer.json()}

    assert scene.thread in found(gateway.ann) - found(gateway.bob)
    assert scene.own in found(gateway.bob)
    assert scene.thread not in found(gateway.bob, metadata={OWNER_KEY: "ann"})
    assert scene.thread not in found(gateway.bob, ids=[scene.thread])


def test_the_owner_may_use_the_thread_and_read_the_assistants(gateway, scene):
    rows = [
        ("POST", "/threads", {"thread_id": "<T>"}),
        ("PATCH", "/threads/<T>", {"metadata": {"title": "t", OWNER_KEY: "ann"}}),
        ("GET", "/threads/<T>/state", None),
        ("GET", "/threads/<T>/runs/<R>/stream", None),
        ("POST", "/assistants/search", {}),
        ("GET", "/info", None),
    ]
    assert [scene.send(gateway.ann, *row) for row in rows] == [200] * len(rows)


def test_a_task_runs_in_a_thread_of_its_own_callers(gateway, aegra):
    body = {"topic": "shared", "thread_id": new_thread()}
    runs = [user.sse("POST", "/aegra-task", json=body) for user in (gateway.ann, gateway.bob)]
    anns, bobs = (run.finish()[0].json["thread_id"] for run in runs)

    assert len({anns, bobs, body["thread_id"]}) == 3
    assert gateway.bob.get(f"/aegra/threads/{anns}/state").status_code == 403
    assert gateway.bob.get(f"/aegra/threads/{bobs}/state").json()["values"]["steps"] == NODES
    assert gateway.client.post("/aegra-task", json=body).status_code == 401


def test_a_copy_stays_its_owners(gateway):
    thread = gateway.ann.post("/dev/threads", json={}).json()["thread_id"]
    copy = gateway.ann.post(f"/dev/threads/{thread}/copy").json()["thread_id"]

    statuses = [user.get(f"/dev/threads/{copy}").status_code for user in (gateway.ann, gateway.bob)]
    assert statuses == [200, 403]


def test_subscribing_to_a_new_thread_takes_it(gateway, aegra):
    path = f"/aegra/threads/{new_thread()}"
    with gateway.bob.sse("POST", f"{path}/stream/events", json={"channels": ["values"]}):
        assert gateway.ann.post(f"{path}/commands", json=COMMAND).status_code == 403


@pytest.mark.parametrize("kind", KINDS)
def test_a_subscription_sees_nothing_of_the_next_thread_with_its_id(gateway, kind):
    path, asked = f"/{kind}/threads/{new_thread()}", {"channels": ["values"]}
    command = COMMAND | {"params": job({"topic": "private", "steps": []})}
    with gateway.bob.sse("POST", f"{path}/stream/events", json=asked) as bobs:
        with ThreadPoolExecutor() as pool:
            deleted = pool.submit(gateway.bob.delete, path)
            wait_until(lambda: gateway.ann.post(f"{path}/commands", json=command).is_success)
        assert deleted.result().is_success
        with gateway.ann.sse("POST", f"{path}/stream/events", json=asked) as anns:
            anns.until(lambda frame: "private" in frame.data)

        assert (next(bobs, None), bobs.aborted) == (None, True)


def test_an_upstream_that_authorizes_is_asked_everything_unchanged(gateway):
    thread = gateway.ann.post("/trusted/threads", json={}).json()
    item = {"namespace": ["a"], "key": "b", "value": {"c": 1}}

    assert OWNER_KEY not in thread["metadata"]
    assert gateway.bob.get(f"/trusted/threads/{thread['thread_id']}").status_code == 200
    assert gateway.bob.put("/trusted/store/items", json=item).is_success


def test_debug_events_carry_no_credential(gateway, servers):
    thread = new_thread()
    stream = start(gateway.ann, "dev", thread, ask(stream_mode=["debug", "events"]))
    assert "debug" in names(stream.finish())
    replay = {"Last-Event-ID": "-1"}
    direct = servers["dev"].client.get(f"{place(stream)}/stream", headers=replay).text
    assert CALLERS_KEY in direct and SERVERS_KEY in direct

    native = gateway.ann.get(f"/v1/runs/{stream.response.headers['x-run-id']}/events").text
    passed = [gateway.ann.get(f"/dev{place(stream)}").text]
    passed.append(gateway.ann.get(f"/dev/threads/{thread}/history").text)
    gateway.ann.delete(f"/v1/runs/{stream.response.headers['x-run-id']}")
    renewed = replay | {"X-Session-Token": "ann-renewed-1234567890"}
    passed.append(gateway.ann.get(f"/dev{place(stream)}/stream", headers=renewed).text)
    assert "event: debug" in passed[-1]
    for text in (stream.raw.decode(), native, *passed, gateway.output):
        assert CALLERS_KEY not in text and SERVERS_KEY not in text
    assert "[redacted]" in native
