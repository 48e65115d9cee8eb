"""Turns a request into its caller."""

from gateway.caller import Caller
from gateway.config.settings import Config
from gateway.upstream.backend import TRACE_HEADERS
from gateway.upstream.client import Client
from gateway.web.asgi import Request
from gateway.web.auth import simple
from gateway.web.auth.base import Identify
from gateway.web.auth.forward import Forward


class Gate:
    def __init__(self, config: Config, http: Client) -> None:
        self._mode = config.auth.mode
        self._proxies = simple.Proxies(config.auth.trusted_proxies)
        self._identify = self._choose(config, http)
        forwarded = [name for up in config.upstreams.values() for name in up.forward_headers]
        self._passed = {*map(str.lower, forwarded), *TRACE_HEADERS}

    async def caller(self, request: Request) -> Caller:
        owner = await self._identify(request)
        local = self._mode == "local"
        # An anonymous caller can be a new owner with every request.
        quota = self._proxies.client(request) if self._mode == "anonymous" else owner
        headers = request.some_headers(self._passed)
        return Caller(owner, None if local else quota, headers, request.notes["request_id"], local)

    async def greet(self, request: Request) -> None:
        """Names a new browser early. Its first requests may go side by side, each to be named."""
        if self._mode == "anonymous" and request.fields.get("sec-fetch-site") != "cross-site":
            await self._identify(request)

    def _choose(self, config: Config, http: Client) -> Identify:
        match config.auth.mode:
            case "local":
                return simple.local
            case "anonymous":
                return simple.anonymous
            case "header":
                return simple.Header(config.auth, self._proxies)
            case "forward":
                return Forward(config.auth, http)
            case "jwt":
                from gateway.web.auth.tokens import Tokens  # its cryptography is slow to import

                return Tokens(config.auth, http)
