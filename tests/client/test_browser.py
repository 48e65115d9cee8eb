"""The examples in the docs, installed with npm, and in Chromium through nginx."""

import json
import shutil
import typing
from pathlib import Path

import pytest
from playwright.sync_api import expect

from gateway.events import Event
from tests.client.scripts import HALF, WHOLE, answer_in_halves, examples, upstreams, work_in_halves
from tests.support import ROOT, Gateway, Nginx, node_modules, require
from tests.support.environments import run

HERE = Path(__file__).parent
DOCS = "browser-client.md"
NAMES = """
import * as client from "runwire-client";
const [task, channel] = [client.createTask(), client.followChannel({ channel: "c" })];
const all = { Exports: client, Task: task, Channel: channel };
Object.assign(all, { TaskSnapshot: task.getSnapshot(), ChannelSnapshot: channel.getSnapshot() });
for (const [type, value] of Object.entries(all)) {
  console.log(`export type ${type} = "${Object.keys(value).join('" | "')}";`);
}
"""
REACT_MAIN = """
import { StrictMode } from "react";
import { createRoot } from "react-dom/client";
import { Report } from "./report.tsx";
const root = createRoot(document.querySelector("main"));
root.render(<StrictMode><Report topic="tides" /></StrictMode>);
"""


@pytest.fixture(scope="module")
def gateway(module_upstream):
    settings = {"server": {"heartbeat": 600}, "upstreams": upstreams(module_upstream)}
    with Gateway({"auth": Nginx.AUTH, **settings}) as server:
        yield server


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A user's project, with the client installed by the command in the docs."""
    folder = tmp_path_factory.mktemp("project")
    (folder / "package.json").write_text('{"type": "module"}')
    [command] = examples(DOCS, "sh")
    arguments = [word.replace("path/to/runwire", str(ROOT)) for word in command.split()[1:]]
    run([require("npm"), *arguments, "--offline", "--no-audit"], cwd=folder)
    for package in node_modules(HERE).iterdir():
        if package.name in (".bin", "@types", "react", "react-dom"):
            (folder / "node_modules" / package.name).symlink_to(package.resolve())
    [report] = examples(DOCS, "tsx")
    (folder / "report.tsx").write_text(report)
    return folder


def run_module(project, source):
    return run([require("node"), "--input-type=module", "--eval", source], cwd=project, timeout=30)


def serve(page, **files):
    for name, (kind, body) in files.items():
        page.context.route(
            f"**/{name}", lambda route, _, k=kind, b=body: route.fulfill(body=b, content_type=k)
        )


def open_example(page):
    [html] = examples(DOCS, "html")
    serve(page, example=("text/html", html))
    page.goto("/example")


def expect_page(page, status, answer):
    expect(page.locator("#status")).to_have_text(status)
    page.wait_for_function("text => answer.textContent === text", arg=answer)


@pytest.fixture
def gate(upstream):
    return answer_in_halves(upstream)


@pytest.fixture
def halfway(page, upstream, gate):
    """The plain example with half an answer. However the test goes on, it was asked once."""
    open_example(page)
    page.get_by_role("button", name="Ask").dblclick()
    expect_page(page, "streaming", HALF)
    yield page
    assert len(upstream.calls) == 1


def stored(page):
    return json.loads(page.evaluate("sessionStorage.getItem('answer')") or "null")


def test_a_reload_mid_answer_carries_on(halfway, gate):
    entry = stored(halfway)
    halfway.reload()
    expect_page(halfway, "streaming", HALF)
    assert stored(halfway) == entry
    assert entry.keys() == {"run_id", "thread_id", "started_at_ms"}
    gate.set()
    expect_page(halfway, "completed", WHOLE)
    assert stored(halfway) is None


def test_going_offline_and_back_loses_nothing(halfway, gate, context, relay, nginx):
    context.set_offline(True)
    relay.cut()
    expect_page(halfway, "reattaching", HALF)
    gate.set()
    nginx.client.wait_for_end(stored(halfway)["run_id"])
    relay.down = False
    context.set_offline(False)
    expect_page(halfway, "completed", WHOLE)


def test_a_return_from_the_background_reconnects_from_the_cursor(halfway, gate):
    with halfway.expect_request("**/events*", timeout=10_000) as reconnect:
        halfway.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    assert reconnect.value.headers["last-event-id"]
    gate.set()
    expect_page(halfway, "completed", WHOLE)


def test_a_stream_with_nothing_to_say_opens_before_any_heartbeat_over_http2(page):
    page.goto("/v1/upstreams")
    request = "fetch('/v1/channels/empty/events', { signal: AbortSignal.timeout(10000) })"
    # More than once, since other traffic, such as the page's icon, also sets a held head free.
    for _ in range(3):
        assert page.evaluate(f"{request}.then(response => response.status)") == 200


def test_a_second_tab_follows_the_same_run(halfway, gate):
    with halfway.expect_popup() as popup:
        halfway.evaluate("void open(location.href)")
    expect_page(popup.value, "streaming", HALF)
    gate.set()
    for tab in (halfway, popup.value):
        expect_page(tab, "completed", WHOLE)


def test_stop_reaches_the_upstream_and_keeps_the_text(halfway, upstream):
    halfway.get_by_role("button", name="Stop").click()
    upstream.wait_for_call().wait_closed()
    expect_page(halfway, "idle", HALF)
    assert stored(halfway) is None


def test_a_run_that_is_gone_gives_idle(halfway, nginx):
    run_id = stored(halfway)["run_id"]
    halfway.goto("/healthz")
    nginx.client.delete(f"/v1/runs/{run_id}").raise_for_status()
    halfway.goto("/example")
    expect_page(halfway, "idle", "")
    assert stored(halfway) is None


def test_damaged_storage_is_dropped_and_the_page_works(page, upstream, gate):
    open_example(page)
    sound = {"run_id": "0" * 20, "thread_id": "t", "started_at_ms": 1}
    changes = [{"run_id": 7}, {"thread_id": ""}, {"started_at_ms": "1"}, {"run_id": "no/such id"}]
    for damaged in ["{", "null", "[]", *(json.dumps(sound | change) for change in changes)]:
        page.evaluate("entry => sessionStorage.setItem('answer', entry)", damaged)
        page.reload()
        page.wait_for_function("sessionStorage.length === 0")
    gate.set()
    page.get_by_role("button", name="Ask").click()
    expect_page(page, "completed", WHOLE)
    assert len(upstream.calls) == 1


def test_a_submit_whose_answer_is_lost_starts_one_run(page, upstream, gate, nginx):
    def lose_the_answer(route):
        key = {"Idempotency-Key": route.request.headers["idempotency-key"]}
        nginx.client.start(headers=key, **route.request.post_data_json).close()
        route.abort()

    gate.set()
    open_example(page)
    page.evaluate("delete Crypto.prototype.randomUUID")  # as on a plain-http origin
    page.route("**/v1/runs", lose_the_answer, times=1)
    page.get_by_role("button", name="Ask").click()
    expect_page(page, "completed", WHOLE)
    assert len(upstream.calls) == 1


def test_a_reload_before_the_submit_is_answered_finds_the_run(page, upstream, gate, nginx):
    open_example(page)
    page.route("**/v1/runs", lambda route: None)
    with page.expect_request("**/v1/runs") as held:
        page.get_by_role("button", name="Ask").click()
    nginx.client.start(**held.value.post_data_json).close()
    page.reload()
    expect_page(page, "streaming", HALF)
    gate.set()
    expect_page(page, "completed", WHOLE)
    assert (len(upstream.calls), stored(page)) == (1, None)


def test_the_react_example_survives_a_reload_under_strict_mode(project, page, upstream):
    gate = work_in_halves(upstream)
    (project / "main.jsx").write_text(REACT_MAIN)
    bundler = [project / "node_modules/.bin/esbuild", "main.jsx", "--bundle", "--jsx=automatic"]
    html = "<main></main><script src=bundle></script>"
    serve(page, react=("text/html", html), bundle=("text/javascript", run(bundler, cwd=project)))
    page.goto("/react")
    page.get_by_role("button", name="Start").dblclick()
    expect(page.locator("progress")).to_have_attribute("value", "1")
    page.reload()
    expect(page.get_by_role("status")).to_have_text("streaming, after a reload")
    gate.set()
    expect(page.get_by_role("article")).to_have_text("All done.")
    assert [call.json for call in upstream.calls] == [{"topic": "tides"}]


def test_the_node_examples_run(project, upstream, gate):
    gate.set()
    work_in_halves(upstream).set()
    with Gateway({"upstreams": upstreams(upstream)}) as local:
        sources = [js.replace("http://127.0.0.1:8000", local.url) for js in examples(DOCS, "js")]
        printed = [run_module(project, source) for source in sources]
    assert printed == [f"completed {WHOLE}\n", f"{WHOLE}\nAll done.\n"]


def test_the_declarations_match_the_client_and_its_users(project):
    tags = " | ".join(f'"{kind.__struct_config__.tag}"' for kind in typing.get_args(Event))
    names = run_module(project, NAMES) + f"export type EventTypes = {tags};"
    (project / "names.ts").write_text(names)
    shutil.copy(HERE / "usage.ts", project)
    options = ["--noEmit", "--strict", "--module", "nodenext", "--jsx", "react-jsx"]
    tsc = project / "node_modules/.bin/tsc"
    assert run([tsc, *options, "usage.ts", "report.tsx"], cwd=project) == ""


def test_without_the_console_only_the_client_is_served_and_needs_no_login(gateway):
    response = gateway.client.get("/client.js")
    assert response.content == (ROOT / "gateway/static/client.js").read_bytes()
    assert response.headers["Content-Type"].startswith("text/javascript")
    again = gateway.client.get("/client.js", headers={"If-None-Match": response.headers["ETag"]})
    assert (again.status_code, again.content) == (304, b"")
    assert [gateway.client.get(path).status_code for path in ("/", "/console/main.js")] == [404] * 2
