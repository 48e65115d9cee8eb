"""The console, in Chromium through nginx."""

import json
import re

import pytest
from playwright.sync_api import expect

from gateway.protocols import DIALECTS
from tests.client.scripts import (
    HALF,
    HOSTILE,
    WHOLE,
    answer_in_halves,
    answer_with,
    hostile_events,
    upstreams,
    work_in_halves,
)
from tests.support import Gateway, Nginx, numbered_text, wait_until

OTHER_DIALECTS = [name for name in DIALECTS if name not in ("chat", "task")]
SHOWN = HOSTILE.replace("\x1b", "␛").replace("\x07", "␇")


@pytest.fixture(scope="module")
def gateway(module_upstream):
    others = {
        name: {"dialect": name, "url": f"{module_upstream.url}/v1"} for name in OTHER_DIALECTS
    }
    settings = {"upstreams": upstreams(module_upstream) | others}
    with Gateway({"auth": Nginx.AUTH, "server": {"console": True}, **settings}) as server:
        yield server


@pytest.fixture
def console(page, upstream):
    page.goto("/")
    expect(page.locator("#connection")).to_have_text("connected")
    return page


def ask(page, question="Why?"):
    page.get_by_label("Message").fill(question)
    page.keyboard.press("Enter")


def start_task(page):
    page.get_by_role("button", name="Run", exact=True).click()


def expect_answer(page, status, text):
    expect(page.locator("#chat .run").last).to_have_attribute("data-status", status)
    answer = page.locator("#chat .text").last
    wait_until(lambda: answer.text_content() == text, "the exact answer")


def test_a_reload_brings_back_chat_and_task_over_one_connection(console, upstream):
    gates = [answer_in_halves(upstream), work_in_halves(upstream)]
    ask(console)
    start_task(console)
    expect_answer(console, "running", HALF)
    expect(console.locator("#task progress")).to_have_count(1)
    expect(console.locator("#banner")).to_be_hidden()

    requests = []
    console.on("request", lambda request: requests.append(request.url))
    console.reload()
    expect(console.locator("#banner")).to_contain_text(re.compile(r"started [1-9]\d* s ago"))
    expect(console.locator("#chat .prompt")).to_have_text("Why?")
    for gate in gates:
        gate.set()
    expect_answer(console, "completed", WHOLE)
    expect(console.locator("#task .result")).to_contain_text("All done.")
    expect(console.locator("#task .progress li")).to_have_text(["plan1/2", "write2/2"])
    expect(console.locator("#banner")).to_be_hidden()
    assert sum("/events" in url for url in requests) == 1
    assert sorted(call.path for call in upstream.calls) == ["/chat", "/task"]


def test_cutting_the_connection_resumes_from_the_last_id_shown(console, upstream):
    gate = answer_in_halves(upstream)
    ask(console)
    expect_answer(console, "running", HALF)
    last_id = console.locator("#wire .id").last.text_content()
    console.get_by_role("button", name="Cut").click()
    expect(console.locator("#connection")).to_have_text("reconnecting")
    gate.set()
    expect_answer(console, "completed", WHOLE)
    expect(console.locator("#wire .note").last).to_contain_text(f"Last-Event-ID: {last_id}")
    assert len(upstream.calls) == 1


def test_a_second_tab_follows_and_can_stop_the_run(console, context, upstream):
    answer_in_halves(upstream)
    second = context.new_page()
    second.goto("/")
    ask(console)
    expect_answer(second, "running", HALF)
    second.get_by_role("button", name="Stop").click()
    upstream.wait_for_call().wait_closed()
    for tab in (console, second):
        expect_answer(tab, "cancelled", HALF)
    assert len(upstream.calls) == 1


def test_a_hidden_tab_frees_its_connection_after_the_run_and_catches_up(console, upstream, nginx):
    def set_hidden(hidden):
        script = """value => {
            Object.defineProperty(document, "hidden", { value, configurable: true });
            document.dispatchEvent(new Event("visibilitychange"));
        }"""
        console.evaluate(script, hidden)

    gate = answer_in_halves(upstream)
    ask(console)
    expect_answer(console, "running", HALF)
    with console.expect_event("requestfailed", lambda request: "/events" in request.url):
        set_hidden(True)
        gate.set()
    expect_answer(console, "completed", WHOLE)
    answer_with(upstream, {"type": "text", "content": "Meanwhile."})
    nginx.client.start("chat", {"message": "hi"}, channel=console.url.partition("=")[2]).finish()
    set_hidden(False)
    expect(console.locator("#chat .text")).to_have_text([WHOLE, "Meanwhile."])


def test_a_run_that_went_while_the_page_was_away_is_shown_as_gone(console, upstream, relay, nginx):
    answer_in_halves(upstream)
    ask(console)
    expect_answer(console, "running", HALF)
    relay.cut()
    run_id = console.locator("#chat footer .id").text_content()
    nginx.client.delete(f"/v1/runs/{run_id}").raise_for_status()
    relay.down = False
    expect_answer(console, "gone", HALF)
    expect(console.locator("#gap")).to_be_visible()
    expect(console.get_by_role("button", name="Send")).to_be_enabled()


def test_references_are_links_and_a_recommendation_is_asked_on_a_click(console, upstream):
    links = [{"title": "Docs", "url": "https://example.com/"}, {"url": "javascript:alert(1)"}]
    answer_with(
        upstream,
        {"type": "reference", "content": json.dumps(links)},
        {"type": "recommend", "content": '["And then?"]'},
    )
    ask(console)
    expect(console.locator(".references li")).to_have_text(["Docs", "javascript:alert(1)"])
    expect(console.locator(".references a")).to_have_text(["Docs"])
    expect_answer(console, "completed", "")
    console.get_by_role("button", name="And then?").click()
    assert upstream.wait_for_call(number=2).query["message"] == "And then?"


def test_a_cached_result_is_marked_and_force_goes_upstream(console, upstream):
    upstream.route("/task", lambda call: call.respond({"summary": "As before."}))
    start_task(console)
    expect(console.locator("#task .cached")).to_be_visible()
    console.get_by_label("Force").check()
    start_task(console)
    assert upstream.wait_for_call(number=2).json["force"] is True
    console.get_by_label("Task input").fill("{oops")
    start_task(console)
    expect(console.get_by_role("alert")).to_contain_text("must be a JSON object")


def test_a_model_gets_the_conversation_in_its_own_body_after_a_reload(console, upstream):
    choice = {"delta": {"content": "Because."}, "finish_reason": "stop"}
    upstream.route("/v1/chat/completions", lambda call: call.event({"choices": [choice]}))
    console.get_by_label("Chat upstream").select_option("openai")
    console.get_by_label("model", exact=True).fill("small")
    ask(console)
    expect_answer(console, "completed", "Because.")
    console.reload()
    expect_answer(console, "completed", "Because.")
    ask(console, "Really?")
    body = upstream.wait_for_call(number=2).json
    assert body["model"] == "small"
    turns = [(message["role"], message["content"]) for message in body["messages"]]
    assert turns == [("user", "Why?"), ("assistant", "Because."), ("user", "Really?")]


def test_a_question_reaches_an_upstream_of_every_dialect(console, upstream):
    upstream.route("*", lambda call: call.respond({"error": "Refused."}, 400))
    upstream.route("/v1/threads", lambda call: call.respond(call.json))
    for number, dialect in enumerate(OTHER_DIALECTS, 1):
        console.get_by_label("Chat upstream").select_option(dialect)
        if (choice := console.locator("[name=model]")).is_visible():
            choice.fill("small")
        ask(console, f"question{number}")
        expect(console.locator("#chat .run[data-status=failed]")).to_have_count(number)
        sent = "".join(call.target + call.body.decode() for call in upstream.calls)
        assert f"question{number}" in sent, dialect


def test_markup_and_escapes_in_any_field_show_as_text(console, upstream):
    answer_with(upstream, *hostile_events())
    work_in_halves(upstream, nodes=[HOSTILE], result={HOSTILE: HOSTILE}).set()
    ask(console, HOSTILE)
    start_task(console)
    expect_answer(console, "completed", SHOWN)
    for part in ("#chat .prompt", ".timeline b", ".references", ".recommendations", ".progress"):
        expect(console.locator(part).filter(has_text=SHOWN).first).to_be_visible()
    expect(console.locator(".timeline .body").filter(has_text=SHOWN)).to_have_count(3)
    for part in ("#task .result", "#wire", "#runs"):
        expect(console.locator(part)).to_contain_text("<img src=x onerror=alert(1)>")
    expect(console.locator("img[src=x]")).to_have_count(0)


def test_the_policy_allows_nothing_inline_or_foreign(nginx):
    policy = nginx.client.get("/").headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none';")
    sources = {source for rule in policy.split(";") for source in rule.split()[1:]}
    assert sources == {"'none'", "'self'", "'script'"}


def test_the_list_opens_runs_that_were_started_elsewhere(page, upstream, nginx):
    answer_in_halves(upstream).set()
    nginx.client.start("chat", {"message": "hi"}, channel="other/one").finish()
    gate = answer_in_halves(upstream)
    nginx.client.submit("chat", {"message": "hi"}).raise_for_status()
    page.goto("/")
    page.locator("#runs li button").first.click()
    expect(page.locator("#viewer .text")).to_have_text(HALF)
    gate.set()
    expect(page.locator("#viewer .text")).to_have_text(WHOLE)
    page.keyboard.press("Escape")
    page.locator("#runs li button").nth(1).click()
    expect_answer(page, "completed", WHOLE)
    page.get_by_role("button", name="New conversation").click()
    expect(page.locator(".welcome")).to_be_visible()


def test_it_works_under_a_prefix_on_a_phone_by_keyboard_with_damaged_storage(page, upstream):
    def unmount(route):
        assert "/ai/" in route.request.url
        route.continue_(url=route.request.url.replace("/ai/", "/"))

    answer_with(upstream, {"type": "text", "content": "w" * 300})
    page.goto("/client.js")
    page.evaluate("""sessionStorage.setItem("runwire.console", '{"fields":7,"runs":1}')""")
    page.route("**/*", unmount)
    page.set_viewport_size({"width": 320, "height": 640})
    page.goto("/ai/")
    expect(page.locator("#connection")).to_have_text("connected")
    page.keyboard.press("Tab")
    for _ in range(4):  # the upstream, the conversation, the suggestion, the message
        page.keyboard.press("Tab")
    page.keyboard.type("Why?\n")
    expect_answer(page, "completed", "w" * 300)
    for tab, panel in (("Task", "#task"), ("Wire", "#wire"), ("Runs", "#runs"), ("Chat", "#chat")):
        page.locator("nav").get_by_role("button", name=tab).press("Enter")
        expect(page.locator(panel)).to_be_in_viewport(ratio=1)
        assert page.evaluate("document.documentElement.scrollWidth") == 320

    page.evaluate("document.body.style.letterSpacing = '2px'")  # as a wider system font would
    page.locator("#cut").press("Enter")
    expect(page.locator("#connection")).to_have_text("reconnecting")
    expect(page.locator("#cut")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_a_very_long_answer_is_whole_and_the_page_stays_small(console, upstream):
    huge = "😀" * 9001 + "x" * 100_000

    @upstream.route("/chat")
    def chat(call):
        call.numbered(10_000)
        call.event({"type": "text", "content": huge})
        call.event({"type": "complete"})

    ask(console)
    expect_answer(console, "completed", numbered_text(10_000) + huge)
    blocks = console.locator("#chat .text > div")
    assert blocks.evaluate_all("all => all.every(block => block.textContent.isWellFormed())")
    assert console.locator("*").count() < 1500
