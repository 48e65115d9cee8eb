"""The stock clients, each on an upstream of its own protocol and on one of another."""

import threading
import uuid

import pytest

from tests.protocols.backends import CALL, PIECES, SIGNATURE, TEXT, THINKING, script, typed
from tests.sdks.stage import Stage, config
from tests.support import Gateway, wait_until

#: The route's protocol, the worker, its module, and what else the module is told.
CLIENTS = {
    "ai 6": ("ai-sdk", "node", "ai-sdk", {}),
    "ai 7": ("ai-sdk", "node", "ai-sdk", {"version": "ai7"}),
    "ag-ui": ("ag-ui", "node", "ag-ui", {}),
    "openai js": ("openai", "node", "openai", {}),
    "openai py": ("openai", "python", "completions", {}),
}


class Session(Stage):
    def __init__(self, request, name, dialect, gateway):
        self.protocol, worker, self._module, self._options = CLIENTS[name]
        super().__init__(request.getfixturevalue("upstream"), dialect or self.protocol)
        self._worker, self._gateway = request.getfixturevalue(worker), gateway

    def run(self, job, **arguments):
        url = f"{self._gateway.url}/{self.protocol}/{self.dialect}"
        given = {"url": url, "id": f"chat {uuid.uuid4()}", "release": self.release}
        arguments |= given | self._options
        return self._worker(f"{self._module}.{job}", opening=PIECES[0], **arguments)


@pytest.fixture(scope="module")
def gateway(module_upstream):
    with Gateway(config(module_upstream)) as gateway:
        yield gateway


@pytest.fixture(params=[None, "anthropic"], ids=["passed through", "translated"])
def dialect(request):
    return request.param


@pytest.fixture(params=CLIENTS)
def client(request, dialect, gateway):
    return Session(request, request.param, dialect, gateway)


def test_text_and_reasoning_arrive(client):
    seen = client.play("text").run("ask")
    assert (seen["end"], seen["text"], seen["thinking"]) == ("success", TEXT, THINKING)


def test_a_tool_call_reaches_the_client_and_its_result_the_upstream(client):
    seen = client.play("tool", "text").run("ask")
    assert (seen["end"], seen["text"], seen["calls"]) == ("success", TEXT * 2, [list(CALL)])
    assert all(word in client.calls[1].body.decode() for word in (CALL[0], "Oslo", "Sunny"))
    if client.dialect == "anthropic":
        thought = {"type": "thinking", "thinking": THINKING, "signature": SIGNATURE}
        assert client.calls[1].json["messages"][1]["content"][0] == thought


@pytest.mark.parametrize(
    ("scene", "words"),
    [
        ("error", "overloaded"),
        ("opening", "closed its stream"),
        ("broken", "closed its stream"),
        ("refusal", "slow down"),
    ],
)
def test_a_failed_or_cut_run_is_an_error_to_the_client(client, scene, words):
    seen = client.play(scene).run("ask")
    assert seen["end"] in ("failed", "thrown")
    assert words in seen["error"]


def test_a_resume_in_mid_answer_loses_and_repeats_nothing(client):
    seen = client.play("held").run("resume")
    assert (seen["end"], seen["text"], seen["thinking"]) == ("success", TEXT, THINKING)
    assert len(client.calls) == 1


def test_a_stop_reaches_the_upstream_and_is_no_success(client):
    seen = client.play("held").run("stop")
    assert (seen["end"], seen["text"]) == ("cancelled", PIECES[0])
    client.calls[0].wait_closed()


@pytest.mark.parametrize("name", ["ai 6", "ag-ui", "openai js", "openai py"])
def test_a_gateway_that_dies_in_mid_answer_is_no_success(request, name, upstream):
    def kill_once_read():
        wait_until(lambda: client.calls, "the upstream to be called")
        (run,) = gateway.client.get("/v1/runs").json()["runs"]
        wait_until(lambda: gateway.client.status(run["run_id"])["text"], "the first words")
        gateway.kill()

    with Gateway(config(upstream, [(CLIENTS[name][0], "anthropic")])) as gateway:
        client = Session(request, name, "anthropic", gateway).play("held")
        killer = threading.Thread(target=kill_once_read)
        killer.start()
        assert client.run("ask")["end"] in ("failed", "thrown")
        killer.join()


@pytest.mark.parametrize("name", ["ai 6", "ai 7"])
def test_a_resume_after_a_tool_result_keeps_the_messages_earlier_step(
    request, name, dialect, gateway
):
    seen = (
        Session(request, name, dialect, gateway).play("tool", "held").run("resume", afterTool=True)
    )
    assert (seen["end"], seen["text"], seen["calls"]) == ("success", TEXT * 2, [list(CALL)])
    _, answer = seen["messages"]
    assert [part["output"] for part in answer["parts"] if "toolCallId" in part] == ["Sunny"]


def test_an_ag_ui_reattach_doubles_neither_calls_nor_state(request, gateway):
    def scene(call):
        answer = script("ag-ui")
        work = [
            typed("STATE_DELTA", delta=[{"op": "add", "path": "/steps/-", "value": 2}]),
            typed("TOOL_CALL_CHUNK", toolCallId="a", toolCallName="f", delta="{}"),
            typed("TOOL_CALL_RESULT", toolCallId="a", messageId="result", content="ok"),
        ]
        call.send(b"".join([answer.opening[0], *work, *answer.opening[1:]]))
        call.wait(client.gate)
        call.send(b"".join(answer.rest))

    client = Session(request, "ag-ui", None, gateway).play(scene)
    seen = client.run("resume", state={"steps": [1]})
    assert (seen["text"], seen["calls"], seen["state"]) == (
        TEXT,
        [["a", "f", "{}"]],
        {"steps": [1, 2]},
    )
    roles = ["user", "assistant", "tool", "reasoning", "assistant"]
    assert [message["role"] for message in seen["messages"]] == roles


def test_an_openai_call_without_streaming_gets_a_completion_or_an_error(request, dialect, gateway):
    client = Session(request, "openai py", dialect, gateway).play("tool", "opening")
    completion = client.run("ask_whole")["completion"]
    (choice,) = completion["choices"]
    assert (choice["message"]["content"], choice["finish_reason"]) == (TEXT, "tool_calls")
    assert choice["message"]["tool_calls"][0]["function"]["arguments"] == CALL[2]
    assert completion["usage"]["total_tokens"] == 12
    assert "closed its stream" in client.run("ask_whole")["error"]
