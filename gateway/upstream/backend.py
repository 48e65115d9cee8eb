"""A configured upstream: how a request to it is made, and what its failures are called."""

from functools import lru_cache
from typing import Any
from urllib.parse import quote, urlencode

import httpx
import trio
from msgspec import Struct

from gateway.caller import Caller
from gateway.config.settings import Limits, Upstream
from gateway.errors import Fault, truncated
from gateway.protocols import DIALECTS
from gateway.protocols.base import Call, Input, error_message
from gateway.protocols.jsontext import digest, dumps, loads_or_text
from gateway.sse import too_large
from gateway.turns import breathe
from gateway.upstream import client
from gateway.upstream.reading import Room, check_values
from gateway.upstream.secrets import scrub, secrets_in

#: Passed to every upstream, so that its logs and traces line up with the gateway's.
TRACE_HEADERS = ("traceparent", "tracestate")
_REFUSAL_BYTES = 1 << 16
_parse_url = lru_cache(maxsize=256)(httpx.URL)


class Reply(Struct):
    """A whole answer, with the credentials that it echoed taken out."""

    status: int
    headers: httpx.Headers
    body: bytes

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def json(self) -> Any:
        return loads_or_text(self.body)

    def fault(self) -> Fault:
        payload = self.json()
        words = "" if "html" in self.headers.get("content-type", "") else error_message(payload)
        message = f"The upstream answered {self.status}" + (f": {words}" if words else ".")
        return Fault("upstream_status", message, {"status": self.status, "body": payload})


class Backend:
    def __init__(self, name: str, settings: Upstream, limits: Limits, http: client.Client) -> None:
        self.name = name
        self.settings = settings
        self.limits = limits
        self.room = Room(max(limits.total_bytes, 2 * limits.event_bytes))
        self.dialect = DIALECTS[settings.dialect]
        urls = f"{settings.url} {settings.attach_url} {settings.cancel_url}"
        self._transport = http.transport(urls, settings.ca_file, settings.proxy, settings.http2)
        self._headers = {name.lower(): value for name, value in settings.headers.items()}
        self._forwarded = [*map(str.lower, settings.forward_headers), *TRACE_HEADERS]
        query = httpx.QueryParams(settings.url.partition("?")[2]).multi_items()
        self._secrets = secrets_in([*self._headers.items(), *query], configured=True)
        self._extensions = {"timeout": {"connect": settings.connect_timeout}}

    def with_defaults(self, input: Input) -> Input:
        return _merge(self.settings.defaults, input)

    def place(self, params: dict[str, str]) -> dict[str, str]:
        """What tells apart the URLs that a route's `{name}` parts lead to."""
        chosen = (name for name in params if f"{{{name}}}" in self.settings.url)
        return {name: digest(params[name]) for name in chosen}

    def secrets(self, caller: Caller) -> tuple[bytes, ...]:
        return secrets_in(self._from(caller).items()) + self._secrets

    async def send(
        self, call: Call, caller: Caller, content: bytes | None = None
    ) -> httpx.Response:
        """Gives the response once its head has come; the caller closes it. Raises Fault.

        `content` is sent as it is, in place of `call.json`.
        """
        headers = {"accept": "text/event-stream, application/json", "user-agent": "runwire"}
        if call.json is not None:
            headers["content-type"], content = "application/json", dumps(call.json)
            await breathe(len(content))
        headers |= {name.lower(): value for name, value in call.headers.items()}
        # gzip can hold a whole stream back.
        headers |= {"accept-encoding": "identity", "x-request-id": caller.request_id}
        raw = {name: value.encode("latin-1", "replace") for name, value in headers.items()}
        raw |= {name: value.encode("latin-1") for name, value in self._from(caller).items()}
        raw |= {name: value.encode() for name, value in self._headers.items()}
        try:
            url = _parse_url(call.url) if not call.query else _with_query(call)
            # Given a stream, httpx leaves these two to us, and does not go over the headers again.
            raw = {"host": url.netloc} | raw
            if content or call.method in ("POST", "PUT", "PATCH"):
                raw["content-length"] = b"%d" % len(content or b"")
            request = httpx.Request(
                call.method,
                url,
                headers=[(name.encode(), value) for name, value in raw.items() if value],
                stream=httpx.ByteStream(content or b""),
                extensions=self._extensions,
            )
            return await self._transport.handle_async_request(request)
        except (httpx.InvalidURL, httpx.LocalProtocolError) as error:
            message = "The request cannot be sent: its URL is too long, or a header is malformed."
            raise Fault("upstream_unreachable", message) from error
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            message = f"The upstream {self.name!r} cannot be reached: {client.cause(error)}."
            raise Fault("upstream_unreachable", message) from error
        except httpx.TransportError as error:
            if isinstance(error, httpx.RemoteProtocolError) and "disconnected" not in str(error):
                raise Fault("upstream_error", "The upstream's answer is not valid HTTP.") from error
            raise truncated("closed the connection without an answer") from error

    async def reply(self, response: httpx.Response, caller: Caller) -> Reply:
        """Reads a response to its end. Raises Fault."""
        limit = self.limits.event_bytes if response.is_success else _REFUSAL_BYTES
        body = b""
        try:
            # A refusal's status is worth passing on even if its body never comes.
            with trio.move_on_after(self.settings.idle_timeout if response.is_success else 2):
                body = await client.read(response, limit)
        except httpx.TransportError as error:
            if response.is_success:
                raise truncated() from error
        if response.is_success and len(body) > limit:
            raise too_large(limit)
        if response.is_success:
            check_values(body, self.limits.json_values)
        return Reply(response.status_code, response.headers, scrub(body, self.secrets(caller)))

    async def fetch(self, call: Call, caller: Caller, timeout: float = 10) -> Reply:
        """A whole request and answer. Raises Fault, but not for a status."""
        with trio.move_on_after(timeout):
            return await self.reply(await self.send(call, caller), caller)
        raise Fault("upstream_timeout", f"The upstream did not answer within {timeout:g} s.")

    def _from(self, caller: Caller) -> dict[str, str]:
        return {name: caller.headers[name] for name in self._forwarded if name in caller.headers}


def _with_query(call: Call) -> httpx.URL:
    """The query that the configuration puts in the URL stays, and a caller cannot override it."""
    fixed = httpx.QueryParams(call.url.partition("?")[2])
    pairs = [pair for pair in call.query if pair[0] not in fixed]
    query = urlencode(pairs, quote_via=quote, errors="replace")
    return httpx.URL(f"{call.url}{'&' if '?' in call.url else '?'}{query}" if query else call.url)


def _merge(under: Input, over: Input) -> Input:
    merged = under | over
    for key, value in under.items():
        if isinstance(value, dict) and isinstance(over.get(key), dict):
            merged[key] = _merge(value, over[key])
    return merged
