import pytest

from tests.support import RedisServer


@pytest.fixture(scope="module")
def redis():
    with RedisServer() as server:
        yield server
