"""Mode `forward`: the application's own endpoint says who is logged in."""

from gateway.config.settings import Auth
from gateway.protocols.jsontext import loads_or_text
from gateway.upstream.client import Client
from gateway.web.asgi import Request
from gateway.web.auth.base import Remembered, ask, unauthorized, unavailable
from gateway.web.fields import dig

_APPLICATION = "The login check (auth.url)"
# These say nothing of the login. Frameworks also refuse one with 400, 403, 419 or 422.
_OUT_OF_ORDER = (404, 405, 408, 429)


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
        if status >= 500 or status in _OUT_OF_ORDER:
            raise unavailable(_APPLICATION)
        # Many applications answer a visitor who is not logged in with 200 and no user.
        value = dig(loads_or_text(body), self._settings.owner_field) if status < 300 else None
        if type(value) not in (str, int) or value == "":
            raise unauthorized(
                "Log in again: the application did not name a user (auth.owner_field)."
            )
        self._known.put(credential, str(value), self._settings.cache_ttl)
        return str(value)
