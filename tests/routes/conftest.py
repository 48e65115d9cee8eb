import pytest

from tests.auth.logins import new_user
from tests.routes.backends import TaskBackend


@pytest.fixture
def user(gateway):
    return new_user(gateway)


@pytest.fixture
def tasks(upstream):
    return TaskBackend(upstream)
