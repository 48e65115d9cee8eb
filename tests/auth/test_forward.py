"""Mode `forward`, in which the application says who is logged in."""

import time
import uuid

import pytest

from tests.routes.backends import ChatBackend
from tests.support import Gateway, numbered_text, text_of, wait_until

CACHE_TTL = 0.5


@pytest.fixture(scope="module")
def gateway(module_upstream):
    url = module_upstream.url
    auth = {"mode": "forward", "url": f"{url}/me", "owner_field": "user.id", "cache_ttl": CACHE_TTL}
    upstreams = {"chat": {"dialect": "chat", "url": f"{url}/chat"}}
    with Gateway({"auth": auth, "upstreams": upstreams}) as gateway:
        yield gateway


def session(gateway):
    return gateway.new_client(headers={"Cookie": f"sid={uuid.uuid4().hex}"})


def answer(upstream, body, status=200, headers=None):
    upstream.route("/me", lambda call: call.respond(body, status, headers))


def test_the_application_names_the_owner_by_cookie_or_authorization(gateway, upstream):
    answer(upstream, {"user": {"id": 7}}, headers={"Set-Cookie": "sid=renewed"})
    ann = session(gateway)
    run_id = ann.submit("chat", headers={"X-Private": "1"}).json()["run_id"]
    asked = upstream.calls[0].headers
    assert (asked["Cookie"], "X-Private" in asked) == (ann.headers["Cookie"], False)

    assert gateway.new_client(headers={"Authorization": "Token abc"}).status(run_id)
    asked = upstream.calls_to("/me")[-1].headers
    assert (asked["Authorization"], "Cookie" in asked) == ("Token abc", False)

    answer(upstream, {"user": {"id": 8}})
    assert session(gateway).get(f"/v1/runs/{run_id}").status_code == 403
    assert "Cookie" not in upstream.wait_for_call("/chat").headers


def test_a_request_without_credentials_is_401_unasked(gateway, upstream):
    assert gateway.client.get("/v1/runs").status_code == 401
    assert not upstream.calls_to("/me")


@pytest.mark.parametrize(
    ("status", "body", "expected"),
    [
        (401, {}, 401),
        (403, {"user": {"id": 7}}, 401),
        (422, {"msg": "Signature verification failed"}, 401),
        (302, {"user": {"id": 7}}, 401),
        (200, {}, 401),
        (200, {"user": {"id": ""}}, 401),
        (200, {"user": {"id": True}}, 401),
        (200, b"<html>Log in</html>", 401),
        (404, {}, 503),
        (429, {}, 503),
        (500, {"user": {"id": 7}}, 503),
    ],
)
def test_a_refusal_is_401_an_outage_503_and_neither_is_remembered(
    gateway, upstream, status, body, expected
):
    answer(upstream, body, status, {"Location": f"{upstream.url}/login"})
    client = session(gateway)
    assert client.get("/v1/runs").status_code == expected
    answer(upstream, {"user": {"id": 7}})
    assert client.get("/v1/runs").status_code == 200
    assert not upstream.calls_to("/login")


def test_a_logout_shows_after_cache_ttl(gateway, upstream):
    answer(upstream, {"user": {"id": 7}})
    client, began = session(gateway), time.monotonic()
    client.get("/v1/runs").raise_for_status()
    answer(upstream, {}, 401)
    wait_until(lambda: client.get("/v1/runs").status_code == 401, "the logout to show")
    assert time.monotonic() - began >= CACHE_TTL
    assert len(upstream.calls_to("/me")) == 2


def test_an_open_stream_goes_on_through_an_outage(gateway, upstream):
    backend = ChatBackend(upstream)
    answer(upstream, {"user": {"id": 7}})
    client = session(gateway)
    stream = client.start("chat")
    upstream.route("/me", lambda call: call.reset())
    wait_until(lambda: client.get("/v1/runs").status_code == 503, "the outage to show")
    assert client.get("/v1/runs").headers["Retry-After"]
    backend.gate.set()
    assert text_of(stream.finish()) == numbered_text(5)
    assert client.headers["Cookie"].removeprefix("sid=") not in gateway.output
