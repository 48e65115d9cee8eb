"""What a stop and a reload leave of an AI SDK message that has tool calls."""

import uuid

import pytest

from tests.protocols.backends import DONE, typed
from tests.sdks.stage import Stage, config
from tests.support import Gateway, wait_until

QUESTION = {"id": "q", "role": "user", "parts": [{"type": "text", "text": "hi"}]}
STEP = {"type": "step-start"}
CALL = {"type": "tool-pay", "toolCallId": "c", "input": {"sum": 1}}
ASKS = typed("tool-input-available", toolCallId="c", toolName="pay", input={"sum": 1})
OPENING = typed("start") + typed("start-step")
WORDS = typed("text-start", id="t") + typed("text-delta", id="t", delta="done")
ENDING = typed("start-step") + WORDS + typed("text-end", id="t") + typed("finish") + DONE
PAID = typed("tool-output-available", toolCallId="c", output="paid")
DENIED = typed("tool-output-denied", toolCallId="c")


class Tab:
    def __init__(self, node, messages, **options):
        self._node, self._name, self._options = node, str(uuid.uuid4()), options
        node("tabs.open", tab=self._name, messages=messages, **options)

    def call(self, method, argument=None):
        self._node("tabs.call", tab=self._name, method=method, argument=argument)
        return self

    def look(self):
        return self._node("tabs.look", tab=self._name)

    def until(self, name, value):
        wait_until(lambda: self.look()[name] == value, f"{name} to be {value}")
        return self

    def reloaded(self, **options):
        messages = self.look()["messages"]
        return Tab(self._node, messages, **self._options | options).call("resumeStream")

    def settled(self):
        seen = self.until("ended", 1).look()
        assert (seen["status"], seen["error"], seen["invalid"]) == ("ready", None, None)
        return seen

    def parts(self):
        """Without what says nothing: a false flag, and the text of an input that is there."""
        _, answer = self.settled()["messages"]
        return [
            {k: v for k, v in part.items() if v is not False and k != "rawInput"}
            for part in answer["parts"]
        ]


class Chat(Stage):
    def __init__(self, upstream, node, gateway, version):
        super().__init__(upstream, "ai-sdk")
        self.version, self._node, self._gateway = version, node, gateway
        self._id, self._path = str(uuid.uuid4()), "/ai-sdk/ai-sdk"

    def answers(self, before, after=None):
        def scene(call):
            call.send(before)
            if after:
                call.wait(self.gate)
                call.send(after)

        self.play(scene)

    def translated(self):
        self.dialect, self._path = "openai", "/ai-sdk/openai"
        Stage.__init__(self, self._upstream, "openai")

    def tab(self, *parts, **options):
        messages = [QUESTION, {"id": "a", "role": "assistant", "parts": parts}][: 1 + bool(parts)]
        options |= {"url": self._gateway.url + self._path, "id": self._id, "version": self.version}
        return Tab(self._node, messages, **options)

    def stop(self):
        wait_until(lambda: self.calls, "the upstream to be called")
        assert self._gateway.client.post(f"{self._path}/{self._id}/stop").json()["runs"]


@pytest.fixture(scope="module")
def gateway(module_upstream):
    pairs = [("ai-sdk", "ai-sdk"), ("ai-sdk", "openai")]
    with Gateway(config(module_upstream, pairs)) as gateway:
        yield gateway


@pytest.fixture(params=[6, 7])
def chat(request, upstream, node, gateway):
    return Chat(upstream, node, gateway, request.param)


@pytest.fixture(params=[False, True], ids=["plain resume", "resume with the message"])
def tells(request):
    return request.param


def responded(approved):
    approval = {"id": "p", "signature": "s", "approved": approved, "reason": "too dear"}
    return CALL | {"state": "approval-responded", "approval": approval}


def test_a_stopped_call_is_neither_sent_nor_run_again(chat, tells):
    chat.answers(OPENING + ASKS, ENDING)
    first = chat.tab(output="ok", tells=tells).call("sendMessage").until("ran", 1)
    second = first.reloaded().until("status", "streaming")
    chat.stop()
    assert (first.settled()["sent"], second.settled()["sent"]) == (1, 0)
    later = first.reloaded()
    assert (later.settled()["sent"], later.settled()["ran"]) == (0, 0)
    if tells:
        assert later.parts() == first.parts()
    else:
        assert later.parts()[1]["errorText"] == "The run was stopped."
    assert len(chat.calls) == 1


def test_a_result_that_comes_after_the_stop_is_not_sent(chat):
    chat.answers(OPENING + ASKS, ENDING)
    tab = chat.tab().call("sendMessage").until("ran", 1)
    chat.stop()
    tab.settled()
    assert tab.call("addToolOutput", {"toolCallId": "c", "output": "ok"}).settled()["sent"] == 1


def test_a_stop_does_not_repeat_an_approved_tool(chat, tells):
    chat.answers(typed("start"), ENDING)
    tab = chat.tab(STEP, responded(True), tells=tells).call("sendMessage")
    chat.stop()
    assert tab.settled()["sent"] == 1
    assert tab.reloaded().settled()["sent"] == 0


@pytest.mark.parametrize("translated", [False, True])
def test_a_stop_before_the_first_frame_does_not_send_the_results_again(chat, translated):
    if translated:
        chat.translated()
    chat.play(lambda call: call.wait(chat.gate))
    tab = chat.tab(STEP, CALL | {"state": "output-available", "output": "ok"}).call("sendMessage")
    chat.stop()
    assert (tab.settled()["sent"], tab.reloaded().settled()["sent"]) == (1, 0)


def test_a_stopped_text_gains_nothing(chat):
    chat.answers(OPENING + WORDS, ENDING)
    tab = chat.tab().call("sendMessage").until("status", "streaming")
    chat.stop()
    assert [part["type"] for part in tab.parts()] == ["step-start", "text"]


@pytest.mark.parametrize("approved", [True, False])
@pytest.mark.parametrize("live", [True, False], ids=["before the outcome", "after the end"])
def test_a_reload_keeps_what_came_of_an_approval(chat, tells, approved, live):
    chat.answers(typed("start", messageId="a"), (PAID if approved else DENIED) + ENDING)
    earlier = responded(False) | {"toolCallId": "b", "state": "output-denied", "title": "Pay"}
    earlier["approval"]["id"] = "o"
    first = chat.tab(STEP, earlier, STEP, responded(approved), tells=tells).call("sendMessage")
    wait_until(lambda: chat.calls, "the upstream to be called")
    if live:
        second = first.reloaded().until("status", "streaming")
    chat.gate.set()
    expected = first.parts()
    if not live:
        second = first.reloaded()
    if not (tells and chat.version == 7):
        for part in expected:
            if part.pop("approval", None) and part["state"] == "output-denied":
                part |= {"state": "output-error", "errorText": "too dear"}
    assert second.parts() == expected
    assert second.reloaded().parts() == expected
    assert (second.settled()["ran"], len(chat.calls)) == (0, 1)


def test_a_reload_keeps_unsent_answers_and_runs_only_the_other_calls(chat):
    asks = [typed("tool-input-available", toolCallId=i, toolName="f", input={}) for i in "de"]
    request = typed("tool-approval-request", toolCallId="c", approvalId="p")
    chat.answers(OPENING + ASKS + request + b"".join(asks) + typed("finish") + DONE)
    first = chat.tab(tells=True).call("sendMessage").until("ended", 1)
    first.call("addToolOutput", {"toolCallId": "d", "output": "ok"})
    if chat.version == 7:
        first.call("addToolApprovalResponse", {"id": "p", "approved": True})
    second = first.reloaded()
    assert second.parts() == first.parts()
    assert second.settled()["ran"] == (1 if chat.version == 7 else 2)


def test_an_earlier_steps_output_does_not_answer_a_call_with_the_same_id(chat):
    chat.answers(OPENING + ASKS + typed("finish") + DONE)
    done = CALL | {"state": "output-available", "output": "ok"}
    first = chat.tab(STEP, done, tells=True).call("sendMessage").until("ended", 1)
    assert first.reloaded().parts() == first.parts()


def test_a_replay_keeps_earlier_steps_under_an_id_that_the_upstream_changed(chat):
    chat.answers(typed("start", messageId="new") + PAID + ENDING)
    first = chat.tab(STEP, responded(True)).call("sendMessage").until("ended", 1)
    assert first.reloaded().settled()["messages"][-1]["parts"][1]["output"] == "paid"


def test_an_earlier_denial_does_not_fall_on_a_later_call_with_the_same_id(chat):
    chat.answers(OPENING, ASKS + PAID + ENDING)
    first = chat.tab(STEP, responded(False) | {"state": "output-denied"}).call("sendMessage")
    wait_until(lambda: chat.calls, "the upstream to be called")
    second = first.reloaded().until("status", "streaming")
    chat.gate.set()
    assert second.parts()[3] == first.parts()[3]
