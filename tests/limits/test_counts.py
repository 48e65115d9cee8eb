"""Limits on how many runs, readers and sources there are."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.limits.rig import assert_refused, finished, hold, start_gateway, user
from tests.support import wait_until

LIMITS = {"live_runs": 5, "owner_runs": 3, "owner_readers": 2, "channel_runs": 2, "sources": 2}


@pytest.fixture(scope="module")
def shared(module_upstream):
    routes = [{"path": "/chat", "protocol": "chat", "upstream": "echo"}]
    with start_gateway(module_upstream, limits=LIMITS, routes=routes) as gateway:
        yield gateway


@pytest.fixture
def gateway(shared):
    yield shared
    runs = f"{shared.admin_url}/v1/runs"
    for run in shared.client.get(runs, params={"status": "running"}).json()["runs"]:
        shared.client.post(f"{runs}/{run['run_id']}/cancel").raise_for_status()
    wait_until(lambda: not shared.metrics()["runwire_live_runs"], "all runs to end")


def test_an_owner_at_the_limit_gets_429_until_a_run_ends_and_others_do_not(gateway):
    ann = user(gateway)
    runs = [hold(ann) for _ in range(3)]
    assert_refused(ann.submit("echo"), 429, "too_many", "limits.owner_runs")
    finished(user(gateway))
    ann.cancel(runs[0])
    finished(ann)


def test_a_full_gateway_gives_everyone_503(gateway):
    for _ in range(5):
        hold(user(gateway))
    assert_refused(user(gateway).submit("echo"), 503, "overloaded", "limits.live_runs")


def test_starts_at_the_same_moment_do_not_pass_the_limit(gateway):
    ann = user(gateway)
    with ThreadPoolExecutor(12) as pool:
        answers = pool.map(lambda n: ann.submit("echo", {"hold": True}, key=str(n)), range(12))
        assert sorted(answer.status_code for answer in answers) == [202] * 3 + [429] * 9


def test_joining_and_superseding_need_no_room(gateway):
    ann = user(gateway)
    runs = [hold(ann, key=key) for key in "abc"]
    assert hold(ann, key="a") == runs[0]
    assert hold(ann, key="b", force=True) != runs[1]


def test_readers_of_runs_and_channels_count_until_they_leave(gateway, module_upstream):
    ann = user(gateway)
    run_id = hold(ann)
    with ann.follow(run_id), ann.sse("GET", "/v1/channels/c/events") as channel:
        assert_refused(ann.follow(run_id).response, 429, "too_many", "limits.owner_readers")
        assert_refused(ann.start("echo").response, 429, "too_many", "limits.owner_readers")
        assert len(ann.get("/v1/runs").json()["runs"]) == 1, "the refused start began a run"
        finished(user(gateway))
        channel.close()
        wait_until(lambda: gateway.metrics()["runwire_readers"] == 1, "the reader to be gone")
        finished(ann)


def test_an_owner_with_too_many_readers_can_still_look_and_cancel(gateway):
    ann = user(gateway)
    run_id = hold(ann)
    with ann.follow(run_id), ann.follow(run_id):
        assert ann.status(run_id)["status"] == "running"
        assert ann.cancel(run_id)["status"] == "cancelled"


def test_event_source_is_told_to_come_back_since_it_would_give_up_on_429(gateway):
    ann = user(gateway)
    run_id = hold(ann)
    headers = {"Accept": "text/event-stream", "Cache-Control": "no-cache"}
    with ann.follow(run_id), ann.follow(run_id):
        stream = ann.sse("GET", f"/v1/runs/{run_id}/events", headers=headers)
        stream.finish()
    assert (stream.response.status_code, stream.raw) == (200, b"retry: 1000\n\n")
    assert stream.aborted


def test_a_route_refuses_in_its_clients_form_with_retry_after(gateway):
    ann = user(gateway)
    for _ in range(3):
        hold(ann)
    stream = ann.sse("GET", "/chat/stream?conversationId=c&message=hi")
    assert [frame.type for frame in stream.finish()] == ["error", "[DONE]"]
    assert (stream.response.status_code, stream.response.headers["Retry-After"]) == (429, "1")


def test_a_channel_has_a_limit_of_live_runs(gateway):
    ann = user(gateway)
    for _ in range(2):
        hold(ann, channel="c")
    assert_refused(ann.submit("echo", channel="c"), 429, "too_many", "limits.channel_runs")
    finished(ann, channel="other")


def test_a_run_has_a_limit_of_sources(gateway):
    sources = [{"upstream": "echo", "name": name} for name in "abc"]
    assert_refused(user(gateway).submit(sources=sources), 400, "bad_request", "limits.sources")
    assert user(gateway).submit(sources=sources[:2]).status_code == 202


def test_anonymous_callers_share_their_addresss_allowance(module_upstream):
    auth = {"mode": "anonymous", "trusted_proxies": ["127.0.0.1"]}
    with start_gateway(module_upstream, auth=auth, limits={"owner_runs": 1}) as gateway:

        def browser(address):
            return gateway.new_client(headers={"X-Forwarded-For": address})

        hold(browser("192.0.2.1"))
        for address in ("192.0.2.1", "192.0.2.9, 192.0.2.1"):
            assert_refused(browser(address).submit("echo"), 429, "too_many", "limits.owner_runs")
        hold(browser("192.0.2.2"))


def test_the_local_user_has_no_allowance_but_the_gateways(module_upstream):
    limits = {"owner_runs": 1, "owner_readers": 1, "live_runs": 2}
    with start_gateway(module_upstream, auth={"mode": "local"}, limits=limits) as gateway:
        client = gateway.client
        with client.follow(hold(client)), client.follow(hold(client)) as second:
            assert second.response.status_code == 200
            assert_refused(client.submit("echo"), 503, "overloaded", "limits.live_runs")
