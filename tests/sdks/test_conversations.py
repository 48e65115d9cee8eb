"""A backend that keeps conversations by id never gets the same id from two owners."""

import pytest

from tests.protocols.backends import script, typed
from tests.protocols.conversations import greeting
from tests.sdks.stage import Stage, config
from tests.sdks.test_routes import send
from tests.support import Gateway

FIELDS = {"ai-sdk": "id", "ag-ui": "threadId", "sse": "conversationId", "task": "conversationId"}


@pytest.fixture(scope="module")
def gateway(module_upstream):
    settings = config(module_upstream)
    upstreams = settings["upstreams"]
    upstreams["trusted"] = upstreams["ag-ui"] | {
        "upstream_authorizes": True,
        "forward_headers": ["Cookie"],
    }
    auth = {"mode": "header", "trusted_proxies": ["127.0.0.1"]}
    with Gateway(settings | {"auth": auth}) as gateway:
        yield gateway


@pytest.fixture(scope="module")
def users(gateway):
    return [gateway.new_client(headers={"X-User": name}) for name in ("ann", "bob")]


def run_natively(user, upstream, input):
    user.sse("POST", "/v1/runs", json={"upstream": upstream, "input": input}).finish()


def id_in(call, field):
    return call.query.get(field) or call.json[field]


@pytest.mark.parametrize("dialect", FIELDS)
def test_an_id_is_its_owners_own_on_every_entry_point(dialect, users, upstream):
    stage, field = Stage(upstream, dialect).play(*["text"] * 8), FIELDS[dialect]
    for user in users:
        run_natively(user, dialect, {field: dialect})
        for protocol in ("chat", "ai-sdk", "ag-ui"):
            send(user, protocol, dialect, greeting(protocol, dialect)).finish()
    ids = [id_in(call, field) for call in stage.calls]
    assert ids == [ids[0]] * 4 + [ids[4]] * 4
    assert len({ids[0], ids[4], dialect}) == 3


@pytest.mark.parametrize("dialect", ["ai-sdk", "ag-ui", "openai"])
def test_another_owners_id_is_out_of_reach_in_any_spelling_and_place(dialect, users, upstream):
    stage, (ann, bob) = Stage(upstream, dialect).play("text", "text"), users
    send(ann, dialect, dialect, greeting(dialect, "mine") | {"chatId": "mine"}).finish()
    anns = stage.calls[0].json["chatId"]
    named = {"thread_id": anns, "CHATID": anns, "conversationId": anns}
    send(bob, dialect, dialect, greeting(dialect, anns) | named, params=named).finish()
    assert anns not in (*stage.calls[1].json.values(), *stage.calls[1].query.values())


def test_a_client_hears_its_own_ids_back_also_when_it_attaches_again(users, upstream):
    def echo(call):
        ids = {name: call.json[name] for name in ("threadId", "runId")}
        middle = script("ag-ui").frames[1:-1]
        call.send(b"".join([typed("RUN_STARTED", **ids), *middle, typed("RUN_FINISHED", **ids)]))

    Stage(upstream, "ag-ui").play(echo)
    body = greeting("ag-ui", 'a "b"')
    for _ in range(2):
        first, *_, last = send(users[0], "ag-ui", "ag-ui", body).finish()
        for frame in (first, last):
            assert (frame.json["threadId"], frame.json["runId"]) == ('a "b"', 'a "b"-1')


@pytest.mark.parametrize("field", ["sessionId", "chat_id"])
@pytest.mark.parametrize("dialect", ["chat", "task", "sse"])
def test_other_names_for_a_conversation_are_kept_apart_too(dialect, field, users, upstream):
    stage = Stage(upstream, dialect).play("text", "text")
    for user in users:
        run_natively(user, dialect, {field: "ours"})
    assert len({"ours", *(id_in(call, field) for call in stage.calls)}) == 3


def test_requests_without_an_id_share_no_conversation(users, upstream):
    stage = Stage(upstream, "ai-sdk").play("text", "text")
    for input in ({}, {"id": None}):
        run_natively(users[0], "ai-sdk", input)
    assert len({call.json["id"] for call in stage.calls} - {None}) == 2


def test_a_backend_that_authorizes_gets_ids_unchanged(users, upstream):
    stage = Stage(upstream, "ag-ui").play("text")
    run_natively(users[0], "trusted", {"threadId": "t"})
    assert stage.calls[0].json["threadId"] == "t"


@pytest.mark.parametrize(
    ("field", "body"),
    [
        ("conversation", {"conversation": "x"}),
        ("previous_response_id", {"previous_response_id": "x"}),
        ("item_reference", {"input": [{"type": "item_reference", "id": "msg_1"}]}),
        ("item_reference", {"input": [{"role": "user", "content": "hi"}, {"id": "msg_1"}]}),
    ],
)
def test_a_providers_stored_conversation_is_refused(field, body, users, upstream):
    response = users[0].submit("openai-responses", {"input": "hi"} | body)
    assert (response.status_code, upstream.calls) == (403, [])
    assert field in response.json()["message"]
