"""A translated route gives a thread the history that its client holds."""

import random

import pytest

from gateway.protocols.langgraph.history import changes
from tests.langgraph.helpers import new_thread
from tests.support import Gateway

PROTOCOLS = ("ai-sdk", "ag-ui", "openai")


@pytest.fixture(scope="module")
def client(servers):
    upstreams = {
        f"{kind}-{graph}": {"dialect": "langgraph", "url": server.url}
        | {"defaults": {"assistant_id": graph}}
        for kind, server in servers.items()
        for graph in ("echo", "plain", "forked")
    }
    routes = [
        {"path": f"/{name}/{protocol}", "protocol": protocol, "upstream": name}
        for name in upstreams
        for protocol in PROTOCOLS
    ]
    with Gateway({"upstreams": upstreams, "routes": routes}) as gateway:
        yield gateway.client


def user(text, id=None):
    return {"id": id or text, "role": "user", "content": text}


class Chat:
    def __init__(self, client, server, protocol, graph="echo"):
        self._client, self._server, self._protocol = client, server, protocol
        self._path, self._id = f"/{server.kind}-{graph}/{protocol}", new_thread()

    def post(self, *messages):
        path, body = self._path, {"id": self._id}
        if self._protocol == "ag-ui":
            body = {"threadId": self._id, "runId": new_thread()}
        elif self._protocol == "openai":
            path, body = f"{path}/chat/completions", {"conversationId": self._id, "stream": True}
        return self._client.post(path, json=body | {"messages": messages})

    def send(self, *messages):
        """Gives the thread's last message, as a client would hold it."""
        self.post(*messages).raise_for_status()
        return {"id": new_thread(), "role": "assistant", "content": self.thread[-1]}

    @property
    def thread(self):
        return [message["content"] for message in self._server.values(self._id)["messages"]]


def turn(question, answer):
    """With the graph's own call and its result."""
    return [question, "", "done", answer["content"]]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_regenerating_and_editing(client, server, protocol):
    chat = Chat(client, server, protocol)
    first = [user("one"), chat.send(user("one"))]
    stands = turn("one", first[1])
    chat.send(*first, user("two"))

    again = chat.send(*first, user("two"))
    assert chat.thread == stands + turn("two", again)

    third = chat.send(*first, user("two"), again, user("three"))
    assert chat.thread == stands + turn("two", again) + turn("three", third)

    edited = chat.send(*first, user("dos"))
    if protocol == "openai":  # without ids, only the newest turn can be gone back on
        stands += turn("two", again) + turn("three", third)
    assert chat.thread == stands + turn("dos", edited)


@pytest.mark.parametrize("protocol", ["ai-sdk", "ag-ui"])
def test_the_first_message_is_known_by_its_id(client, server, protocol):
    chat = Chat(client, server, protocol)
    chat.send(user("one"))
    again = chat.send(user("one"))
    assert chat.thread == turn("one", again)

    chat.send(user("one"), again, user("two"))
    edited = chat.send(user("uno", id="one"))
    assert chat.thread == turn("uno", edited)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_client_that_sends_only_its_newest_message_loses_nothing(client, server, protocol):
    chat = Chat(client, server, protocol)
    answers = [chat.send(user("yes", id)) for id in "12"]

    assert chat.thread == turn("yes", answers[0]) + turn("yes", answers[1])


def test_a_message_whose_run_failed_is_not_doubled(client, server):
    chat = Chat(client, server, "openai")
    for _ in range(2):
        chat.send(user("boom"))
        assert chat.thread == ["boom"]

    answer = chat.send(user("boom"), user("next"))
    assert chat.thread == ["boom", *turn("next", answer)]


def test_a_clients_tool_result_joins_the_graphs_own_traffic(client, server):
    chat = Chat(client, server, "openai")
    chat.send(user("client tool"))
    call = {"id": "theirs", "function": {"name": "look", "arguments": "{}"}}
    asked = {"role": "assistant", "tool_calls": [call]}
    result = {"role": "tool", "tool_call_id": "theirs", "content": "seen"}
    for _ in range(2):
        answer = chat.send(user("client tool"), asked, result)
        assert chat.thread == ["client tool", "", "done", "", "seen", answer["content"]]


def test_a_write_of_an_unfinished_step_is_not_removed(client, server):
    """The state shows it, but a new run has not got it, and would fail at removing it."""
    chat = Chat(client, server, "ai-sdk", "forked")
    chat.send(user("pause"))
    assert chat.thread == ["pause", "Wait. "]

    assert '"error"' not in chat.post(user("other", id="pause")).text
    assert chat.thread == ["other"]


def test_what_cannot_be_done_is_refused_and_changes_nothing(client, server):
    chat = Chat(client, server, "ai-sdk", "plain")
    first = [user("dict"), chat.send(user("dict"))]
    chat.send(*first, user("dict", "2"))

    refusal = chat.post(user("dict"))
    assert (refusal.status_code, refusal.json()["error"]) == (400, "untranslatable")
    assert "add_messages" in refusal.json()["message"]
    assert chat.thread == ["dict", "hello world"] * 2


def merged(thread, held):
    """Each word is a message: an answer if in capitals, a tool's result if `t`, else a question."""

    def kind(word):
        return "tool" if word == "t" else "ai" if word.isupper() else "human"

    old = [{"type": kind(w), "content": w, "id": f"m{n}"} for n, w in enumerate(thread.split())]
    sent = changes([{"role": kind(w), "content": w} for w in held.split()], {"messages": old})
    gone = {each["id"] for each in sent if each["role"] == "remove"}
    return " ".join(each["content"] for each in old + sent if each.get("id") not in gone)


@pytest.mark.parametrize(
    ("thread", "held", "after"),
    [
        pytest.param("", "a A b", "a A b", id="a new thread"),
        pytest.param("a t A", "HI a A b", "a t A b", id="a greeting"),
        pytest.param("y t A y t B y t C", "y C d", "y t A y t B y t C d", id="a window"),
        pytest.param("y t A y t A", "y A y", "y t A y t A y", id="equal turns"),
        pytest.param("sum b t B", "a A b B c", "sum b t B c", id="a summary"),
        pytest.param("sum t B", "a A b B c", "sum t B c", id="a summary without a question"),
        pytest.param("a A check t B", "a AB c", "a A check t B c", id="the graph asks itself"),
        pytest.param("a note t A", "a A b", "a note t A b", id="the graph adds a note"),
        pytest.param("a t A", "a PLANA b", "a t A b", id="more was shown than kept"),
        pytest.param("a t A b", "a A b HALF c", "a t A b HALF c", id="a stopped answer"),
        pytest.param(
            "y D b B y D d E", "b B y D d E f", "y D b B y D d E f", id="a repeat in a window"
        ),
        pytest.param("a A masked B", "a A b B c", "a A masked B c", id="a masked question"),
        pytest.param("a A b t CITED", "a A b RAW c", "a A b t CITED c", id="an edited answer"),
        pytest.param("a A a t CITED", "a A a RAW c", "a A a t CITED c", id="the same, asked twice"),
        pytest.param("a A b t B", "a A b", "a A b", id="a regeneration"),
        pytest.param("a A b t B", "a A c", "a A c", id="an edit"),
        pytest.param("a A b B c C", "a A d", "a A b B c C d", id="an earlier edit, without ids"),
        pytest.param("a t", "a", "a t a", id="a turn that ends in a tool's result"),
        pytest.param("b B", "a A b", "b B b", id="a trimmed thread"),
        pytest.param("a A", "b B c", "a A c", id="a strange history"),
        pytest.param("a t A b", "a A c", "a t A b c", id="a graph's closing note"),
        pytest.param("a t A", "b c", "a t A b c", id="two new messages"),
    ],
)
def test_turns_are_matched(thread, held, after):
    assert merged(thread, held) == after


def test_a_conversation_goes_on_after_a_failure_or_a_stop_where_nothing_can_be_removed():
    asked = [user("a")]
    assert changes(asked, {"messages": asked}) == []
    later = [{"role": "assistant", "content": "half"}, user("b")]
    assert changes(asked + later, {"messages": asked}) == later


@pytest.mark.parametrize("seed", range(5))
def test_a_conversation_that_only_goes_on_never_loses_a_message(seed):
    """Few different words, any window, failures, stops, and a graph that rewrites both sides."""
    rng = random.Random(seed)
    for _ in range(100):
        thread, held, named, masks = [], [], rng.random() < 0.5, rng.random() < 0.3
        cites = rng.random() < 0.3
        for _ in range(12):
            held.append(
                user(rng.choice("abc"), str(rng.random())) | ({} if named else {"id": None})
            )
            sent = changes(held[-rng.randint(1, 9) :], {"messages": thread})
            assert not any(each["role"] == "remove" for each in sent), (thread, held)
            for each in sent:
                text = "masked" if masks and each["content"] == "a" else each["content"]
                id = each.get("id") or str(rng.random())
                thread.append({"type": each["role"], "content": text, "id": id})
            answer, fate = rng.choice("XY"), rng.random()
            if fate > 0.1:
                held.append({"role": "assistant", "content": answer})
            if fate > 0.2:
                text = "cited" if cites and answer == "X" else answer
                thread.append({"type": "ai", "content": text, "id": str(rng.random())})
