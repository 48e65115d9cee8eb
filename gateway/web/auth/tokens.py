"""Mode `jwt`."""

import time
from math import inf
from typing import Any

import jwt
import trio

from gateway.config.settings import Auth
from gateway.errors import Refusal
from gateway.protocols.jsontext import loads
from gateway.upstream.client import Client
from gateway.web.asgi import Request
from gateway.web.auth.base import Remembered, ask, unauthorized, unavailable

_SHARED = ["HS256", "HS384", "HS512"]
_PUBLIC = [f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)] + ["EdDSA"]
_KEYS_FRESH = 300
_KEYS_RETRY = 30
# Unknown key ids must not let a caller have the keys fetched at will.
_KEYS_PAUSE = 1
_ISSUER = "The server of auth.jwks_url"
# An issuer's clock may be ahead of ours. Expiry gets no such allowance.
_SKEW = 30


class Tokens:
    def __init__(self, settings: Auth, http: Client) -> None:
        self._settings = settings
        self._keys = _Keys(settings.jwks_url, http) if settings.jwks_url else None
        self._verified = Remembered()

    async def __call__(self, request: Request) -> str:
        scheme, _, token = request.fields.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            token = request.cookies.get(name, "") if (name := self._settings.cookie) else ""
        if not (token := token.strip()):
            raise unauthorized("Send a token, as `Authorization: Bearer` or in the login cookie.")
        if owner := self._verified.get(token):
            return owner
        try:
            claims = await self._verify(token)
        except jwt.InvalidAudienceError:
            raise unauthorized("The token's `aud` does not match auth.audience.") from None
        except jwt.InvalidIssuerError:
            raise unauthorized("The token's `iss` does not match auth.issuer.") from None
        except jwt.PyJWTError as error:
            cause = type(error).__name__.removesuffix("Error")
            raise unauthorized(f"The token is not valid ({cause}). Log in again.") from None
        except (TypeError, ValueError, OverflowError, RecursionError):
            raise unauthorized("The token is malformed. Log in again.") from None
        left = float(claims["exp"]) - time.time()
        if left <= 0:
            raise unauthorized("The token has expired. Log in again.")
        owner = claims["sub"]
        if type(owner) not in (str, int) or owner == "":
            raise unauthorized("The token's `sub` names no user.")
        self._verified.put(token, str(owner), min(left, 60))
        return str(owner)

    async def _verify(self, token: str) -> dict[str, Any]:
        settings = self._settings
        key: Any = settings.secret
        if self._keys:
            key = await self._keys.find(jwt.get_unverified_header(token).get("kid"))
        return jwt.decode(
            token,
            key,
            _PUBLIC if self._keys else _SHARED,
            options={"require": ["exp", "sub"], "verify_sub": False},
            issuer=settings.issuer,
            audience=settings.audience,
            leeway=_SKEW,
        )


class _Keys:
    """The issuer's public keys. Through an outage, the ones fetched last still serve."""

    def __init__(self, url: str, http: Client) -> None:
        self._url = url
        self._transport = http.transport(url)
        self._keys: dict[str | None, Any] = {}
        self._tried_at = self._stale_at = -inf
        self._reachable = False
        self._lock = trio.Lock()

    async def find(self, key_id: str | None) -> Any:
        now = trio.current_time()
        if key_id not in self._keys or (now > self._stale_at and not self._lock.locked()):
            async with self._lock:
                # Only a fetch that began after the token came can show that its key is unknown.
                if self._tried_at < now:
                    await trio.sleep_until(self._tried_at + _KEYS_PAUSE)
                    await self._refresh()
        if key_id in self._keys:
            return self._keys[key_id]
        if not self._reachable:
            raise unavailable(_ISSUER)
        raise unauthorized("The token is not signed with one of the issuer's keys.")

    async def _refresh(self) -> None:
        self._tried_at = trio.current_time()
        try:
            self._keys, self._reachable = await self._fetch(), True
        except (Refusal, ValueError, jwt.PyJWTError, AttributeError, TypeError):
            self._reachable = False
        self._stale_at = trio.current_time() + (_KEYS_FRESH if self._reachable else _KEYS_RETRY)

    async def _fetch(self) -> dict[str | None, Any]:
        _, body = await ask(self._transport, self._url, {}, _ISSUER)
        keys = jwt.PyJWKSet.from_dict(loads(body)).keys
        signing = [key for key in keys if key.public_key_use in ("sig", None)]
        by_id = {key.key_id: key.key for key in signing}
        # A token need not name the issuer's only key.
        return by_id | {None: signing[0].key} if len(signing) == 1 else by_id
