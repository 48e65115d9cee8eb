"""The official clients, unmodified, as a signed-in user of a gateway that guards threads."""

import json
from pathlib import Path
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.langgraph.cutter import Cutter
from tests.langgraph.helpers import NODES, config
from tests.langgraph.servers import isolated, programs
from tests.support import Gateway, node_modules, numbered_text, require, wait_until
from tests.support.environments import run

CLIENTS = Path(__file__).parent / "clients"
PATIENCE = {"timeout": 20_000}


@pytest.fixture(scope="module")
def gateway(servers, module_upstream):
    settings = config({kind: server.url for kind, server in servers.items()})
    settings["auth"] = {"mode": "header", "trusted_proxies": ["127.0.0.1"]}
    settings["server"] = {"cors_origins": [module_upstream.url]}
    with Gateway(settings) as gateway:
        yield gateway


@pytest.fixture(scope="module")
def site(module_upstream):
    """The React application, on another origin than the gateway."""
    esbuild = node_modules(CLIENTS) / ".bin/esbuild"
    bundle = run([esbuild, "page.jsx", "--bundle", "--jsx=automatic", "--minify"], cwd=CLIENTS)
    files = {
        "/": ("text/html", '<div id="root"></div><script src="/page.js"></script>'),
        "/page.js": ("text/javascript; charset=utf-8", bundle),
    }
    for path, (kind, text) in files.items():
        module_upstream.route(
            path, lambda call, k=kind, t=text: call.respond(t.encode(), 200, {"Content-Type": k})
        )
    return module_upstream.url


@pytest.fixture
def send(page, site, gateway):
    def send(server, hook, text, graph="chat"):
        page.set_extra_http_headers({"X-User": "ann"})
        query = {"api": f"{gateway.url}/{server.kind}", "hook": hook, "graph": graph}
        page.goto(f"{site}/?{urlencode(query)}")
        page.fill("input", text)
        page.press("input", "Enter")

    return send


def shows(page, tokens, status):
    expect(page.locator("p.ai").last).to_have_text(numbered_text(tokens), **PATIENCE)
    expect(page.locator("#status")).to_have_text(status, **PATIENCE)
    expect(page.locator("p")).to_have_count(4)  # the question, the call, its result, the answer
    expect(page.locator("#error")).to_be_empty()


# The JS SDK also meets `dev` below, inside `useStream`.
@pytest.mark.parametrize(("kind", "language"), [("dev", "python"), ("aegra", "js")])
def test_the_sdk_streams_across_a_cut_and_uses_the_rest_of_the_api(gateway, kind, language):
    node_modules(CLIENTS)
    python, node = [programs() / "python", "sdk.py"], [require("node"), "sdk.mjs"]
    with Cutter(gateway.port) as cutter:
        cutter.arm(1, every=12_000)
        arguments = [f"{cutter.url}/{kind}", '{"tokens": 40}']
        command = isolated([*(python if language == "python" else node), *arguments])
        seen = json.loads(run(command, cwd=CLIENTS))

    chunks = [part["data"][0] for part in seen["streamed"] if part["event"] == "messages"]
    tokens = [chunk["content"] for chunk in chunks if chunk["type"] == "AIMessageChunk"]
    assert (cutter.made, "".join(tokens)) == (1, numbered_text(40))
    assert seen["joined"] == [part for part in seen["streamed"] if part["event"] != "messages"]
    assert seen["values"]["messages"][-1]["content"] == numbered_text(40)
    assert (seen["status"], seen["listed"], seen["waited"]) == ("success", True, {"steps": NODES})


@pytest.mark.parametrize("hook", ["resume", "v2"])
def test_use_stream_survives_a_refresh_mid_answer_and_after_the_end(
    page, send, server, script, hook
):
    paths = []
    page.on("request", lambda request: paths.append(request.url.partition("?")[0]))
    send(server, hook, script.chat(20, hold=10))
    shows(page, 10, "loading")
    page.reload()
    shows(page, 10, "loading")
    script.release()
    shows(page, 20, "idle")
    page.reload()
    shows(page, 20, "idle")

    assert script.journal == numbered_text(20).split()
    assert any(path.endswith("/stream/events") for path in paths) == (hook == "v2")


def test_use_stream_finds_the_answer_that_ended_while_it_was_away(page, send, aegra, script):
    send(aegra, "resume", script.chat(20, hold=10))
    shows(page, 10, "loading")
    url, thread = page.url, page.text_content("#thread")
    page.goto("about:blank")
    script.release()
    wait_until(lambda: aegra.runs(thread)[0]["status"] == "success")

    page.goto(url)
    shows(page, 20, "idle")
    page.wait_for_function("sessionStorage.length === 0")


@pytest.mark.parametrize(
    ("kind", "hook"), [("aegra", "resume"), ("dev", "resume"), ("aegra", "plain")]
)
def test_use_streams_stop_reaches_the_graph(page, send, servers, script, kind, hook):
    send(servers[kind], hook, script.chat(20, hold=10))
    shows(page, 10, "loading")
    page.click("button")

    expect(page.locator("#status")).to_have_text("idle")
    script.wait_for("cancelled")
    thread = page.text_content("#thread")
    wait_until(lambda: servers[kind].runs(thread)[0]["status"] == "interrupted")
