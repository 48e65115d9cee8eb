"""The short form of `make chaos`."""

import pytest

from tests.chaos.checker import Reading, check
from tests.chaos.plants import PLANTS, found_with
from tests.chaos.rig import Rig
from tests.chaos.storm import Storm


@pytest.fixture(scope="module")
def rig():
    with Rig() as rig:
        yield rig


@pytest.mark.parametrize("plant", PLANTS)
def test_the_checker_finds_a_planted_fault(rig, plant):
    assert found_with(rig, plant) == {PLANTS[plant][1]} - {None}


def test_the_checker_finds_readers_who_disagree():
    def reading(text, status, reason="null"):
        end = f'{{"type":"complete","status":"{status}","reason":{reason}}}'
        return Reading([("1", f'{{"type":"text","content":"0 {text}"}}'), (status, end)], "closed")

    def kinds(*readings, **options):
        return [kind for kind, _ in check(readings, 1, **options)]

    good, lost = reading("a", "completed"), reading("a", "failed", '"store_lost"')
    assert kinds(good, reading("b", "completed")) == ["id reused"]
    assert kinds(good, reading("a", "cancelled")) == ["not one end"]
    assert kinds(good, lost) == ["needless loss"]
    assert kinds(good, lost, store_failed=True) == []


@pytest.mark.timeout(240)
def test_no_promise_breaks_under_every_kind_of_fault(rig):
    storm = Storm(rig, seed=1, cuts=400, users=6, pauses=(1.5, 1.5), seconds=120).run()
    assert storm.violations == []
    assert storm.complete, storm.tally
    assert storm.tally["runs completed"] and storm.tally["broken upstreams"]
