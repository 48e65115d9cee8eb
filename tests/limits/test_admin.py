"""What an operator sees: the admin port, metrics, and ids that line up with the upstream's logs."""

import pytest

from tests.limits.rig import assert_refused, finished, hold, start_gateway, user
from tests.support import events_of, wait_until
from tests.support.client import Client

TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


@pytest.fixture(scope="module")
def gateway(module_upstream):
    url = module_upstream.url
    stoppable = {
        "dialect": "chat",
        "method": "POST",
        "url": f"{url}/echo",
        "cancel_url": f"{url}/stop",
    }
    with start_gateway(module_upstream, upstreams={"stoppable": stoppable}) as gateway:
        yield gateway


@pytest.fixture(scope="module")
def admin(gateway):
    with Client(gateway.admin_url) as client:
        yield client


def test_it_lists_everyones_runs_in_pages_without_their_content(gateway, admin):
    ann, bob = user(gateway, "ann"), user(gateway, "bob")
    first, second = finished(ann, 50, key="private words"), hold(bob, 50)
    page = admin.get("/v1/runs?limit=1")
    following = admin.get("/v1/runs", params={"limit": 1, "before": page.json()["next"]})
    rows = page.json()["runs"] + following.json()["runs"]
    assert [(row["run_id"], row["owner"], row["status"]) for row in rows] == [
        (second, "bob", "running"),
        (first, "ann", "completed"),
    ]
    assert "xxx" not in page.text + following.text and "private" not in following.text
    assert [row["run_id"] for row in admin.get("/v1/runs?owner=ann").json()["runs"]] == [first]
    assert admin.get(f"/v1/runs/{first}/events").status_code == 404
    bob.cancel(second)


def test_its_cancel_reaches_the_upstream_and_the_reader(gateway, admin, module_upstream):
    module_upstream.route("/stop", lambda call: call.respond({}))
    with user(gateway).start("stoppable", {"size": 50, "hold": True}) as stream:
        stream.until("text")
        for _ in range(2):
            answer = admin.post(f"/v1/runs/{stream.run_id}/cancel")
            assert answer.json()["status"] == "cancelled" and "xxx" not in answer.text
        assert events_of(stream.finish())[-1]["reason"] == "operator"
    assert len(module_upstream.calls_to("/stop")) == 1
    assert_refused(admin.post(f"/v1/runs/{'0' * 20}/cancel"), 410, "gone", "no longer held")


@pytest.mark.parametrize(
    "headers",
    [{"Origin": "http://app.test"}, {"Sec-Fetch-Site": "cross-site"}, {"Host": "app.test:9100"}],
)
def test_a_web_page_cannot_use_it(admin, headers):
    assert_refused(admin.get("/v1/runs", headers=headers), 403, "cross_site", "admin port")


def test_metrics_are_scraped_under_any_name_but_not_from_the_public_port(gateway, admin):
    assert admin.get("/metrics", headers={"Host": "node1:9100"}).status_code == 200
    assert user(gateway).get("/metrics").status_code == 404


def test_metrics_count_what_happened(gateway, admin, module_upstream):
    module_upstream.route("/scripted", lambda call: call.respond({}, 500))
    wait_until(lambda: not gateway.metrics()["runwire_readers"], "earlier readers to go")
    client, before = user(gateway), gateway.metrics()
    finished(client, 5000)
    client.start("scripted").finish()
    client.submit("nowhere")
    run_id = hold(client)
    with client.follow(run_id, f"{run_id}.1"):
        after = gateway.metrics()
    client.cancel(run_id)
    change = {name[8:]: value - before.get(name, 0) for name, value in after.items()}
    expected = {
        "runs_total": 2,
        "upstream_errors_total": 1,
        "refusals_total": 1,
        "resumes_total": 1,
        "first_event_seconds_count": 2,
        "live_runs": 1,
        "readers": 1,
    }
    assert {name: change[name] for name in expected} == expected
    assert change["stored_bytes"] > 5000
    text = admin.get("/metrics").text
    assert 'runwire_runs_total{status="failed",upstream="scripted"} 1' in text
    assert 'runwire_upstream_errors_total{code="upstream_status",upstream="scripted"} 1' in text
    wait_until(lambda: gateway.metrics()["runwire_loop_lag_seconds_count"], "a measure of lag")


def test_request_and_trace_ids_reach_the_upstream_and_the_log(gateway, module_upstream):
    headers = {"X-Request-Id": "req-42", "traceparent": TRACE, "tracestate": "a=b"}
    stream = user(gateway).start("echo", headers=headers | {"Cookie": "a=b"})
    stream.finish()
    sent = module_upstream.calls_to("/echo")[-1].headers
    assert {name: sent.get(name) for name in headers} == headers and "Cookie" not in sent
    assert stream.response.headers["X-Request-Id"] == "req-42"

    def logged():
        return {(n["event"], n["run_id"]) for n in gateway.logs if n.get("request_id") == "req-42"}

    wait_until(lambda: logged() == {("request", stream.run_id), ("run ended", stream.run_id)})


@pytest.mark.parametrize("given", [{}, {"X-Request-Id": "a b"}, {"X-Request-Id": "x" * 200}])
def test_a_missing_or_odd_request_id_is_replaced(gateway, module_upstream, given):
    stream = user(gateway).start("echo", headers=given)
    stream.finish()
    made = stream.response.headers["X-Request-Id"]
    assert made.isalnum() and len(made) == 16
    assert module_upstream.calls_to("/echo")[-1].headers["X-Request-Id"] == made
