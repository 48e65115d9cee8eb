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


@pytest.fixture
def relay(nginx):
    with Relay(nginx.port) as link:
        yield link


@pytest.fixture
def context(browser, nginx, relay):
    """A signed-in browser profile. An uncaught exception or a policy violation fails the test."""
    faults = []
    with browser.new_context(
        base_url=f"https://127.0.0.1:{relay.port}",
        ignore_https_errors=True,
        http_credentials={"username": nginx.users[0], "password": nginx.password},
        viewport={"width": 1360, "height": 850},
    ) as profile:
        profile.on("weberror", lambda fault: faults.append(str(fault.error)))
        profile.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        yield profile
    assert not faults


@pytest.fixture
def page(context):
    return context.new_page()
