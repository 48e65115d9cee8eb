"""A browser that reaches a gateway through a relay that can be cut, and through nginx."""

import pytest
from playwright.sync_api import expect

from tests.client.relay import Relay
from tests.support import Nginx

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def nginx(gateway):
    with Nginx(gateway.port) as server:
        yield server


@pytest.fixture(scope="module")
def relay(nginx):
    with Relay(nginx.port) as link:
        yield link


@pytest.fixture(scope="module")
def context(browser, nginx, relay):
    """A signed-in browser profile with one tab. Tests share it, since a new one takes a second."""
    with browser.new_context(
        base_url=f"https://127.0.0.1:{relay.port}",
        ignore_https_errors=True,
        http_credentials={"username": nginx.users[0], "password": nginx.password},
    ) as profile:
        profile.new_page()
        yield profile


@pytest.fixture(scope="module")
def faults(context):
    seen = []
    context.on("weberror", lambda fault: seen.append(str(fault.error)))
    context.on("console", lambda line: "Policy" in line.text and seen.append(line.text))
    return seen


@pytest.fixture
def page(context, relay, faults):
    """The tab, left as it was found. An uncaught exception or a policy violation fails the test."""
    faults.clear()
    [tab] = context.pages
    tab.set_viewport_size({"width": 1360, "height": 850})
    yield tab
    relay.down = False
    context.set_offline(False)
    for other in context.pages[1:]:
        other.close()
    for routed in (tab, context):
        routed.unroute_all(behavior="ignoreErrors")
    tab.goto("/client.js")
    tab.evaluate("localStorage.clear(), sessionStorage.clear()")
    assert not faults
