"""Mode `jwt`, with a shared secret and with an issuer's published keys."""

import time
from concurrent.futures import ThreadPoolExecutor

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from tests.auth.logins import AUTH, SECRET, bearer, token
from tests.support import Gateway, wait_until

KEYS = {
    "RS256": rsa.generate_private_key(65537, 2048),
    "ES256": ec.generate_private_key(ec.SECP256R1()),
    "EdDSA": ed25519.Ed25519PrivateKey.generate(),
}


def serve(auth, upstream):
    chat = {"dialect": "chat", "url": f"{upstream.url}/chat"}
    return Gateway({"auth": auth, "upstreams": {"chat": chat}})


@pytest.fixture(scope="module")
def shared(module_upstream):
    with serve(AUTH | {"cookie": "login"}, module_upstream) as gateway:
        yield gateway


def status(gateway, headers):
    return gateway.client.get("/v1/runs", headers=headers).status_code


def test_the_subject_is_the_owner_whether_the_token_is_a_header_or_a_cookie(shared, upstream):
    run_id = shared.client.submit("chat", headers=bearer("7")).json()["run_id"]
    for headers, expected in [
        ({"Cookie": f"theme=dark; login={token('7')}"}, 200),
        ({"Cookie": f"login={token('7')}", "Authorization": "Basic cHJveHk6cHc="}, 200),
        ({"Authorization": f"bearer  {token(7)}"}, 200),
        (bearer("8"), 403),
        ({"Cookie": f"other={token('7')}"}, 401),
    ]:
        assert shared.client.get(f"/v1/runs/{run_id}", headers=headers).status_code == expected


BAD_TOKENS = {
    "expired": lambda: token("ann", lasts=-1),
    "no expiry": lambda: token("ann", exp=None),
    "endless": lambda: token("ann", exp=float("inf")),
    "not yet valid": lambda: token("ann", nbf=time.time() + 300),
    "wrong audience": lambda: token("ann", aud="another"),
    "no audience": lambda: token("ann", aud=None),
    "wrong issuer": lambda: token("ann", iss="https://login.example.org"),
    "unsigned": lambda: token("ann", None, "none"),
    "signature cut off": lambda: token("ann").rpartition(".")[0] + ".",
    "wrong secret": lambda: token("ann", SECRET[::-1]),
    "public key": lambda: token("ann", KEYS["RS256"], "RS256"),
    "no subject": lambda: token(None),
    "empty subject": lambda: token(""),
    "list as subject": lambda: token(["ann"]),
    "garbage": lambda: "not.a.token",
}


@pytest.mark.parametrize("fault", BAD_TOKENS)
def test_a_bad_token_is_401_and_is_not_repeated(shared, upstream, fault):
    bad = BAD_TOKENS[fault]()
    response = shared.client.submit("chat", headers={"Authorization": f"Bearer {bad}"})
    assert (response.status_code, response.json()["error"]) == (401, "unauthorized")
    assert bad not in response.text + shared.output


def test_an_issuers_clock_may_be_a_little_ahead(shared):
    assert status(shared, bearer("ann", iat=time.time() + 10, nbf=time.time() + 10)) == 200


def test_a_token_that_was_accepted_expires_on_time_and_its_stream_goes_on(shared, upstream):
    upstream.route("/chat", lambda call: call.stall())
    until = time.time() + 1.5
    headers = bearer("ann", exp=until)
    stream = shared.client.start("chat", headers=headers)
    wait_until(lambda: time.time() > until + 0.05)
    assert status(shared, headers) == 401
    shared.client.post(f"/v1/runs/{stream.run_id}/cancel", headers=bearer("ann"))
    assert stream.finish()[-2].json["status"] == "cancelled"


def publish(upstream, *algorithms):
    keys = [
        jwt.get_algorithm_by_name(name).to_jwk(KEYS[name].public_key(), as_dict=True)
        | {"kid": name}
        for name in algorithms
    ]
    upstream.route("/jwks", lambda call: call.respond({"keys": keys}))


def signed(algorithm, **options):
    return bearer("ann", key=KEYS[algorithm], algorithm=algorithm, **{"kid": algorithm} | options)


def test_published_keys_through_outages_and_a_rotation(upstream):
    auth = {name: value for name, value in AUTH.items() if name != "secret"}
    with serve(auth | {"jwks_url": f"{upstream.url}/jwks"}, upstream) as gateway:
        upstream.route("/jwks", lambda call: call.reset())
        response = gateway.client.get("/v1/runs", headers=signed("RS256"))
        assert (response.status_code, "Retry-After" in response.headers) == (503, True)

        publish(upstream, "RS256")
        assert status(gateway, signed("RS256")) == status(gateway, signed("RS256", kid=None)) == 200
        for forged in (
            bearer("ann", kid="RS256"),
            bearer("ann", key=None, algorithm="none", kid="RS256"),
            signed("ES256", kid="RS256"),
            signed("RS256", aud="another"),
        ):
            assert status(gateway, forged) == 401

        upstream.route("/jwks", lambda call: call.respond({"error": "down"}, 500))
        assert [status(gateway, signed(name)) for name in ("ES256", "RS256")] == [503, 200]

        publish(upstream, "ES256", "EdDSA")
        assert [status(gateway, signed(name)) for name in ("ES256", "EdDSA")] == [200, 200]

        fetches, began = len(upstream.calls), time.monotonic()
        with ThreadPoolExecutor(12) as pool:
            assert set(pool.map(lambda _: status(gateway, signed("RS256")), range(12))) == {401}
        assert len(upstream.calls) - fetches <= 1 + time.monotonic() - began
