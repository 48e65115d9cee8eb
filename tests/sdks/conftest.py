import pytest

from tests.sdks.worker import HERE, Worker
from tests.support import node_modules, python_env, require


@pytest.fixture(scope="module")
def node():
    node_modules(HERE)
    with Worker(require("node"), "jobs.mjs") as worker:
        yield worker


@pytest.fixture(scope="module")
def python():
    with Worker(python_env(HERE / "requirements.txt") / "python", "jobs.py") as worker:
        yield worker
