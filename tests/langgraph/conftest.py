import contextlib

import pytest

from tests.langgraph.helpers import KINDS, Script
from tests.langgraph.servers import Server


@pytest.fixture(scope="package")
def servers():
    with contextlib.ExitStack() as stack:
        starting = {kind: stack.enter_context(Server(kind)) for kind in KINDS}
        yield {kind: server.ready() for kind, server in starting.items()}


@pytest.fixture(params=KINDS)
def server(request, servers):
    return servers[request.param]


@pytest.fixture
def aegra(servers):
    return servers["aegra"]


@pytest.fixture
def script(tmp_path):
    script = Script(tmp_path)
    yield script
    script.release()
