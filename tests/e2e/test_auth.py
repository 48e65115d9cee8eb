"""Who owns a run in modes local, header and anonymous; CORS and the cross-site rule."""

import pytest

from tests.e2e.scripts import assert_completed, assert_refused, counts, held, upstreams
from tests.support import Gateway, Nginx

FRIEND = "https://app.example"
STRANGER = "https://elsewhere.example"


@pytest.fixture(scope="module")
def settings(module_upstream):
    return {
        "server": {"cors_origins": [FRIEND]},
        "upstreams": upstreams(module_upstream.url),
        "routes": [{"path": "/api/chat", "protocol": "chat", "upstream": "chat"}],
    }


@pytest.fixture(scope="module")
def local(settings):
    with Gateway(settings) as gateway:
        yield gateway.client


@pytest.fixture(scope="module")
def proxied(settings):
    limits = {"owner_runs": 2, "owner_readers": 2}
    with Gateway(settings | {"auth": Nginx.AUTH, "limits": limits}) as gateway:
        yield gateway


def signed_in(gateway, user):
    return gateway.new_client(headers={"X-User": user})


def assert_hidden_from(other, run_id):
    run = f"/v1/runs/{run_id}"
    for response in (
        other.get(run),
        other.get(f"{run}/events"),
        other.post(f"{run}/cancel"),
        other.delete(run),
        other.submit("chat", headers={"Last-Event-ID": f"{run_id}.1"}),
    ):
        assert_refused(response, 403)
    assert other.get("/v1/runs").json()["runs"] == []


@pytest.mark.parametrize("header", ["X-Forwarded-For", "Forwarded", "X-Real-IP"])
def test_local_mode_refuses_a_forwarded_request_and_names_the_fix(local, header):
    assert "auth" in assert_refused(local.get("/v1/runs", headers={header: "192.0.2.1"}), 403)


def test_local_mode_answers_only_to_loopback_names(local):
    for host in ("localhost:8000", "127.0.0.1", "[::1]:8000"):
        assert local.get("/v1/runs", headers={"Host": host}).status_code == 200
    for host in ("rebound.example", "localhost.rebound.example", "127.0.0.1.rebound.example"):
        assert_refused(local.get("/v1/runs", headers={"Host": host}), 403)


def test_a_run_is_visible_to_its_owner_alone(proxied, upstream, gate):
    upstream.route("/chat", held(gate))
    ann, bob = signed_in(proxied, "ann"), signed_in(proxied, "bob")
    stream = ann.start("chat", key="same", headers={"Idempotency-Key": "same"})
    assert_hidden_from(bob, stream.run_id)
    bobs = bob.submit("chat", key="same", headers={"Idempotency-Key": "same"})
    assert bobs.json()["run_id"] != stream.run_id
    upstream.wait_for_call(number=2)
    gate.set()
    assert_completed(stream.finish(), "0 1 2 3 4 5 ")


def test_owners_who_name_the_same_conversation_get_different_ones(proxied, upstream):
    upstream.route("/chat", counts(1))
    for user in ("cat", "dan", "cat"):
        signed_in(proxied, user).start("chat", {"conversationId": "c"}).finish()
    first, other, again = (call.json["conversationId"] for call in upstream.calls)
    assert first == again != other


def test_header_mode_needs_the_header_but_not_for_health(proxied):
    assert "X-User" in assert_refused(proxied.client.get("/v1/runs"), 401)
    assert_refused(signed_in(proxied, "").get("/v1/runs"), 401)
    assert proxied.client.get("/healthz").status_code == 200
    assert proxied.client.get("/metrics").is_client_error


def test_the_header_counts_only_from_a_trusted_proxy(settings):
    with Gateway(settings | {"auth": Nginx.AUTH | {"trusted_proxies": ["192.0.2.1"]}}) as gateway:
        headers = {"X-User": "ann", "X-Forwarded-For": "192.0.2.1"}
        response = gateway.client.get("/v1/runs", headers=headers)
    assert response.status_code in (401, 403)
    assert "trusted_proxies" in response.json()["message"]


def test_one_owners_limits_do_not_touch_another(proxied, upstream, gate):
    upstream.route("/chat", held(gate))
    greedy = signed_in(proxied, "eve")
    with greedy.start("chat") as first, greedy.start("chat"):
        assert "owner_runs" in assert_refused(greedy.submit("chat"), 429)
        assert "owner_readers" in assert_refused(greedy.follow(first.run_id).response, 429)
        assert signed_in(proxied, "fay").submit("chat").status_code == 202
    upstream.wait_for_call(number=3)


def test_anonymous_owners_are_told_apart_by_an_http_only_cookie(settings, upstream):
    upstream.route("/chat", counts(1))
    with Gateway(settings | {"auth": {"mode": "anonymous"}}) as gateway:
        first, second = gateway.new_client(), gateway.new_client()
        stream = first.start("chat")
        assert "httponly" in stream.response.headers["set-cookie"].lower()
        assert stream.finish() == first.follow(stream.run_id).finish()
        assert_hidden_from(second, stream.run_id)
        assert not any(value in gateway.output for value in first.cookies.values())


def test_the_browser_client_brings_the_cookie_that_first_requests_share(settings):
    with Gateway(settings | {"auth": {"mode": "anonymous"}}) as gateway:
        browser = gateway.new_client()
        embedded = browser.get("/client.js", headers={"Sec-Fetch-Site": "cross-site"})
        assert "set-cookie" not in embedded.headers
        script = browser.get("/client.js")
        assert "runwire_id" in script.cookies and "private" in script.headers["cache-control"]
        for path in ("/v1/runs", "/client.js"):
            assert "set-cookie" not in browser.get(path).raise_for_status().headers


def test_a_listed_origin_passes_the_preflight_and_can_read_streams_and_errors(local, upstream):
    asked = "content-type, last-event-id, idempotency-key"
    headers = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": asked}
    preflight = local.options("/v1/runs", headers={"Origin": FRIEND, **headers})
    assert preflight.is_success
    allowed = preflight.headers["access-control-allow-headers"].lower()
    assert all(name in allowed for name in asked.split(", "))

    upstream.route("/chat", counts(1))
    stream = local.start("chat", headers={"Origin": FRIEND, "Sec-Fetch-Site": "cross-site"})
    assert_completed(stream.finish(), "0 ")
    for response in (preflight, stream.response, local.submit(headers={"Origin": FRIEND})):
        assert response.headers["access-control-allow-origin"] == FRIEND
        assert "origin" in response.headers["vary"].lower()


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": STRANGER},
        {"Origin": "null"},
        {"Origin": f"{FRIEND}.elsewhere.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
    ids=str,
)
def test_another_site_can_neither_start_nor_stop_a_run(local, upstream, gate, headers):
    upstream.route("/chat", held(gate))
    run_id = local.submit("chat", channel="c").json()["run_id"]
    upstream.wait_for_call()
    for response in (
        local.submit("chat", headers=headers),
        local.get("/api/chat/stream?conversationId=c&message=hi", headers=headers),
        local.get("/api/chat/stop?conversationId=c", headers=headers),
        local.post(f"/v1/runs/{run_id}/cancel", headers=headers),
        local.delete(f"/v1/runs/{run_id}", headers=headers),
    ):
        assert response.status_code == 403
        assert "access-control-allow-origin" not in response.headers
    assert (local.status(run_id)["status"], len(upstream.calls)) == ("running", 1)


def test_the_gateways_own_pages_need_no_listing(local, upstream):
    upstream.route("/chat", counts(1))
    origin = {"Origin": str(local.base_url).rstrip("/")}
    for headers in (origin, origin | {"Sec-Fetch-Site": "same-origin"}, {"Sec-Fetch-Site": "none"}):
        assert local.submit("chat", headers=headers).status_code == 202
