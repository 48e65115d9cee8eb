"""Mode `forward`: the application's own endpoint says who is logged in."""

from typing import Any

from gateway.config.settings import Auth
from gateway.protocols.jsontext import loads_or_text
from gateway.upstream.client import Client
from gateway.web.asgi import Request
from gateway.web.auth.base import Remembered, ask, unauthorized, unavailable

_APPLICATION = "The login check (auth.url)"


class Forward:
    def __init__(self, settings: Auth, http: Client) -> None:
        assert settings.url
        self._url = settings.url
        self._settings = settings
        self._transport = http.transport(settings.url)
        self._known = Remembered()

    async def __call__(self, request: Request) -> str:
        headers = request.some_headers(("cookie", "authorization"))
        if not headers:
            raise unauthorized("Log in first: the request has no Cookie and no Authorization.")
        credential = repr(headers)
        if owner := self._known.get(credential):
            return owner
        headers["x-request-id"] = request.notes["request_id"]
        status, body = await ask(self._transport, self._url, headers, _APPLICATION)
        if status >= 400 and status not in (401, 403):
            raise unavailable(_APPLICATION)
        # Many applications answer a visitor who is not logged in with 200 and no user.
        value: Any = loads_or_text(body) if status < 300 else None
        for name in self._settings.owner_field.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        if type(value) not in (str, int) or value == "":
            raise unauthorized(
                "Log in again: the application did not name a user (auth.owner_field)."
            )
        self._known.put(credential, str(value), self._settings.cache_ttl)
        return str(value)
