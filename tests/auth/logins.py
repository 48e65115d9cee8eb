"""Tokens for gateways in mode `jwt`."""

import time
import uuid

import jwt

SECRET = "a shared secret for the tests, long enough"
CLAIMS = {"iss": "https://login.example", "aud": "runwire"}
AUTH = {"mode": "jwt", "secret": SECRET, "issuer": CLAIMS["iss"], "audience": CLAIMS["aud"]}


def token(user, key=SECRET, algorithm="HS256", kid=None, lasts=600, **claims):
    """A new token each time. A claim that is None is left out."""
    claims = CLAIMS | {"sub": user, "exp": time.time() + lasts, "jti": uuid.uuid4().hex} | claims
    given = {name: value for name, value in claims.items() if value is not None}
    return jwt.encode(given, key, algorithm, {"kid": kid} if kid else None)


def bearer(user, **options):
    return {"Authorization": f"Bearer {token(user, **options)}"}


def user_of(call):
    """Whom a request to a mock backend comes from, by its forwarded token."""
    text = call.headers.get("Authorization", "").removeprefix("Bearer ")
    return text and jwt.decode(text, options={"verify_signature": False})["sub"]


def new_user(gateway):
    """A client of a user whom no other test has used, and who so has no runs and no cache."""
    name = f"user-{uuid.uuid4().hex[:8]}"
    client = gateway.new_client(headers=bearer(name))
    client.name = name
    return client
