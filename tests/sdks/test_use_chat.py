"""React's `useChat` with `resume: true` in Chromium, set up as the manual says."""

import os
import subprocess
import uuid

import pytest
from playwright.sync_api import expect

from tests.protocols.backends import DONE, PIECES, TEXT, THINKING, chunk
from tests.sdks.documented import documented_config, example
from tests.sdks.stage import Stage
from tests.sdks.worker import HERE
from tests.support import Gateway, node_modules

PAGE = "routes/ai-sdk.md"


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    modules, hook = node_modules(HERE), tmp_path_factory.mktemp("chat") / "documented.js"
    hook.write_text(example(PAGE, "js"))
    options = ["--bundle", "--minify", "--jsx=automatic", f"--alias:documented={hook}"]
    command = [modules / ".bin/esbuild", HERE / "programs/page.jsx", *options]
    return subprocess.check_output(command, env=os.environ | {"NODE_PATH": str(modules)})


@pytest.fixture(scope="module")
def gateway(module_upstream):
    with Gateway(documented_config(PAGE, module_upstream)) as gateway:
        yield gateway


@pytest.fixture
def stage(upstream):
    return Stage(upstream, "openai")


@pytest.fixture
def chat(page, gateway, bundle):
    html = '<meta charset="utf-8"><body><script src="/page.js"></script>'
    page.route("**/page.html", lambda route: route.fulfill(body=html, content_type="text/html"))
    page.route("**/page.js", lambda route: route.fulfill(body=bundle))
    with page.expect_response("**/stream") as nothing_to_resume:
        page.goto(f"{gateway.url}/page.html#{uuid.uuid4()}")
    assert nothing_to_resume.value.status == 204
    return page


def shows(page, **texts):
    for id, text in texts.items():
        expect(page.locator(f"#{id}")).to_have_text(text, timeout=20_000)


def test_a_reload_in_mid_answer_and_after_it_shows_the_answer_once(chat, stage):
    stage.play("held")
    chat.click("text=Send")
    shows(chat, text=PIECES[0])
    chat.reload()
    shows(chat, status="streaming", text=PIECES[0])
    stage.gate.set()
    shows(chat, status="ready", text=TEXT, thinking=THINKING)
    chat.evaluate("sessionStorage.clear()")
    chat.reload()
    shows(chat, text=TEXT, thinking=THINKING, status="ready")
    assert len(stage.calls) == 1


def test_a_tool_round_trip_survives_a_reload(chat, stage):
    stage.play("tool", "held")
    chat.click("text=Send")
    shows(chat, text=TEXT + PIECES[0])
    chat.reload()
    shows(chat, status="streaming")
    stage.gate.set()
    shows(chat, status="ready", text=TEXT * 2, outputs="Sunny")
    assert [call.json["messages"][-1]["content"] for call in stage.calls] == ["hi", "Sunny"]


def test_stop_after_a_reload_reaches_the_upstream(chat, stage):
    stage.play("held")
    chat.click("text=Send")
    shows(chat, text=PIECES[0])
    chat.reload()
    shows(chat, status="streaming")
    chat.click("text=Stop")
    stage.calls[0].wait_closed()
    shows(chat, status="ready", text=PIECES[0])


@pytest.mark.parametrize(("scene", "words"), [("error", "overloaded"), ("opening", "closed its")])
def test_a_failed_or_cut_answer_is_an_error_before_and_after_a_reload(chat, stage, scene, words):
    stage.play(scene)
    chat.click("text=Send")
    for _ in range(2):
        shows(chat, status="error", text=PIECES[0])
        assert words in chat.inner_text("#error")
        chat.reload()


def test_a_reload_keeps_a_tool_output_that_was_not_sent(chat, stage):
    stage.play("tool")
    chat.evaluate("sessionStorage.manual = true")
    chat.click("text=Send")
    shows(chat, outputs="Sunny", status="ready")
    chat.reload()
    chat.wait_for_function("window.finished")
    shows(chat, outputs="Sunny", text=TEXT, status="ready")
    assert chat.evaluate("sessionStorage.ran") == "1"


def test_a_reload_puts_no_old_answer_under_a_refused_edit(chat, stage):
    stage.play("text")
    chat.click("text=Send")
    shows(chat, text=TEXT, status="ready")
    chat.click("text=Edit")
    shows(chat, text="", status="error")
    with chat.expect_response("**/stream") as resumed:
        chat.reload()
    assert resumed.value.status == 204


def test_a_reload_in_a_calls_arguments_doubles_nothing(chat, stage):
    def scene(call):
        begun = {"index": 0, "id": "a", "function": {"name": "f", "arguments": "{"}}
        call.send(chunk({"content": TEXT}) + chunk({"tool_calls": [begun]}))
        call.wait(stage.gate)
        rest = {"index": 0, "function": {"arguments": "}"}}
        call.send(chunk({"tool_calls": [rest]}, "tool_calls") + DONE)

    stage.play(scene)
    chat.evaluate("sessionStorage.manual = true")
    chat.click("text=Send")
    chat.wait_for_function("sessionStorage[location.hash.slice(1)].includes('input-streaming')")
    chat.reload()
    shows(chat, status="streaming")
    stage.gate.set()
    shows(chat, status="ready", text=TEXT, outputs="Sunny")
