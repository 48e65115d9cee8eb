"""One gateway per module and mode, with an upstream of each core dialect on the module's mock."""

import threading

import pytest

from tests.e2e.scripts import upstreams
from tests.support import Gateway, wait_until


@pytest.fixture(scope="module")
def settings(module_upstream):
    """The gateway's configuration. Modules override this fixture to change it."""
    return {"upstreams": upstreams(module_upstream.url)}


@pytest.fixture(scope="module")
def gateway(mode, settings):
    with Gateway(settings, mode) as gateway:
        yield gateway


@pytest.fixture
def client(gateway):
    yield gateway.client
    # A run left behind could call the upstream during the next test.
    wait_until(lambda: gateway.metrics()["runwire_live_runs"] == 0, "the test's runs to end")


@pytest.fixture
def gate():
    """Holds a scripted upstream back; opened at the end, so that no run outlives its test."""
    event = threading.Event()
    yield event
    event.set()
