"""Past `total_bytes`: finished runs go, then new runs are refused, then the largest one fails."""

from threading import Event

import pytest

from tests.limits.rig import assert_failed, assert_refused, finished, hold, start_gateway, user
from tests.support import wait_until

TOTAL = 1_000_000


@pytest.fixture(scope="module")
def shared(module_upstream):
    with start_gateway(module_upstream, limits={"total_bytes": TOTAL}) as gateway:
        yield gateway


@pytest.fixture
def gateway(shared):
    yield shared
    for run in shared.client.get(f"{shared.admin_url}/v1/runs").json()["runs"]:
        user(shared, run["owner"]).delete(f"/v1/runs/{run['run_id']}").raise_for_status()
    assert stored(shared) == 0


def stored(gateway):
    return gateway.metrics()["runwire_stored_bytes"]


def held(client, *runs):
    return [{200: True, 410: False}[client.get(f"/v1/runs/{run}").status_code] for run in runs]


def test_the_largest_owners_oldest_finished_run_goes_first(gateway):
    ann, bob = user(gateway), user(gateway)
    oldest_of_all = finished(ann, 150_000)
    live = hold(bob, 200_000)
    older, newer = finished(bob, 250_000), finished(bob, 250_000)
    newest = finished(ann, 200_000)
    assert held(ann, oldest_of_all, newest) == [True, True]
    assert held(bob, live, older, newer) == [True, False, True]
    assert_refused(bob.follow(older).response, 410, "gone", "no longer held")
    assert stored(gateway) <= TOTAL


def test_finished_runs_go_then_new_ones_are_refused_then_the_largest_fails(
    gateway, module_upstream
):
    ann, bob, grow = user(gateway), user(gateway), Event()

    @module_upstream.route("/scripted")
    def small_but_growing(call):
        call.wait(grow)
        for _ in range(20):
            call.event({"type": "text", "content": "x" * 10_000})
        call.stall()

    done = finished(ann, 100_000)
    growing = ann.submit("scripted").json()["run_id"]
    largest, other = hold(bob, 700_000), hold(ann, 310_000)
    assert held(ann, done) == [False]

    assert_refused(user(gateway).submit("echo"), 503, "store_full", "limits.total_bytes")
    assert bob.status(largest)["status"] == "running"

    with bob.follow(largest) as reader:
        grow.set()
        assert_failed(reader.finish(), "too_large", "limits.total_bytes")
    wait_until(lambda: len(ann.status(growing)["text"]) == 200_000, "the small run to grow")
    assert [ann.status(run)["status"] for run in (growing, other)] == ["running", "running"]
    finished(user(gateway))


def test_a_request_counts_for_as_long_as_its_run_is_live(gateway):
    ann, large = user(gateway), {"hold": True, "message": "x" * 600_000}
    run_id = ann.submit("echo", large).json()["run_id"]
    assert_refused(ann.submit("echo", large), 503, "store_full", "limits.total_bytes")
    ann.cancel(run_id)
    assert ann.submit("echo", large).status_code == 202


def test_another_format_of_a_run_counts_once(gateway):
    ann = user(gateway)
    run_id = finished(ann, 100_000)
    sizes = [stored(gateway)]
    for _ in range(2):
        ann.follow(run_id, format="ai-sdk").finish()
        sizes.append(stored(gateway))
    assert sizes[0] + 100_000 < sizes[1] == sizes[2]


def test_a_request_that_can_never_fit_is_not_told_to_try_again(gateway):
    answer = user(gateway).submit("echo", {"message": "x" * TOTAL})
    assert_refused(answer, 413, "too_large", "limits.total_bytes")
