"""The soak's own parts: its visits work, and its verdict tells a leak from noise."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.limits.rig import user
from tests.limits.soak import backends, verdict
from tests.limits.soak.visits import VISITS
from tests.support import Gateway, free_port, wait_until


def test_one_of_each_visit_leaves_nothing_behind(upstream):
    settings = backends.settings(upstream, free_port())
    with Gateway(settings, admin=True) as gateway, ThreadPoolExecutor(4) as pool:
        before, client = verdict.read(gateway), user(gateway)
        list(pool.map(lambda visit: visit(client, visit.__name__), VISITS))
        assert verdict.leftovers(before, verdict.read(gateway))
        for run in client.get("/v1/runs").json()["runs"]:
            client.delete(f"/v1/runs/{run['run_id']}")
        client.close()
        wait_until(lambda: not verdict.leftovers(before, verdict.read(gateway)), "nothing left")


@pytest.mark.parametrize(
    ("name", "leak"), [("memory_kb", 60), ("tasks", 0.3), ("descriptors", 0.3)]
)
def test_a_slow_leak_is_told_from_noise(name, leak):
    noise = random.Random(1).randrange
    flat = [
        verdict.Reading(60_000 + noise(2000), 12 + noise(9), 14 + noise(9), 0) for _ in range(120)
    ]
    leaky = [r._replace(**{name: getattr(r, name) + at * leak}) for at, r in enumerate(flat)]
    assert verdict.growth(flat) == []
    assert [line.split()[0] for line in verdict.growth(leaky)] == [name]
