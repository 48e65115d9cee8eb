"""Fixtures that every test folder shares. The servers behind them are in tests/support."""

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")

from tests.support import MODES, MockUpstream, chromium  # noqa: E402

settings.register_profile(
    "repeatable",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("repeatable")


@pytest.fixture(scope="module", params=MODES)
def mode(request):
    """Repeats a module's tests for each way of running the gateway.

    @pytest.fixture(scope="module")
    def gateway(mode, module_upstream):
        with Gateway(config, mode) as gateway:
            yield gateway
    """
    return request.param


@pytest.fixture(scope="module")
def module_upstream():
    """One mock upstream per module, for module-wide gateways to point at."""
    with MockUpstream() as server:
        yield server


@pytest.fixture
def upstream(module_upstream):
    """The module's mock upstream, without the handlers and calls of earlier tests."""
    module_upstream.clear()
    return module_upstream


@pytest.fixture(scope="module")
def browser():
    with chromium() as instance:
        yield instance


@pytest.fixture
def page(browser):
    """A page in a fresh browser profile."""
    with browser.new_context() as context:
        yield context.new_page()
