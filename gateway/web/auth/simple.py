"""Modes `local`, `anonymous` and `header`, which need nothing but the request."""

import hashlib
import re
import secrets
from functools import lru_cache
from ipaddress import IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

from gateway.config.address import is_loopback
from gateway.config.settings import Auth
from gateway.errors import Refusal
from gateway.web.asgi import Request
from gateway.web.auth.base import unauthorized

COOKIE = "runwire_id"
_TOKEN = re.compile("[0-9a-f]{32}")
_FORWARDED = (
    "forwarded",
    "x-forwarded-for",
    "x-forwarded-host",
    "x-forwarded-proto",
    "x-real-ip",
    "via",
)


class Proxies:
    def __init__(self, trusted: list[str]) -> None:
        self._networks = [ip_network(text, strict=False) for text in trusted]
        self.trusts = lru_cache(maxsize=1024)(self._trusts)

    def _trusts(self, address: str) -> bool:
        try:
            ip = ip_address(address)
        except ValueError:
            return False
        ip = (isinstance(ip, IPv6Address) and ip.ipv4_mapped) or ip
        return any(ip in network for network in self._networks)

    def client(self, request: Request) -> str:
        """The nearest address that is not a trusted proxy's. Farther ones can be made up."""
        address = peer(request)
        hops = request.fields.get("x-forwarded-for", "").split(",")
        while hops and hops[-1].strip() and self.trusts(address):
            address = hops.pop().strip()[:64]
        return address


def peer(request: Request) -> str:
    return (request.scope["client"] or ("",))[0]


async def local(request: Request) -> str:
    try:
        host = urlsplit("//" + (request.fields.get("host") or "localhost")).hostname or ""
    except ValueError:
        host = ""
    if not is_loopback(host) or any(name in request.fields for name in _FORWARDED):
        raise Refusal(
            403,
            "local_only",
            "Auth mode `local` serves one user at localhost, and this request came through a proxy "
            "or under another name. Set [auth] mode to header, jwt, forward or anonymous.",
        )
    return "local"


async def anonymous(request: Request) -> str:
    token = request.cookies.get(COOKIE, "")
    if not _TOKEN.fullmatch(token):
        token = secrets.token_hex(16)
        request.cookie = f"{COOKIE}={token}; Path=/; Max-Age=31536000; HttpOnly"
        if request.fields.get("x-forwarded-proto") != "https":
            request.cookie += "; SameSite=Lax"
        elif request.fields.get("sec-fetch-site") == "cross-site":  # from a listed origin
            request.cookie += "; SameSite=None; Secure; Partitioned"
        else:
            request.cookie += "; SameSite=Lax; Secure"
    # The cookie is a credential, and owners are written to the store.
    return hashlib.sha256(token.encode()).hexdigest()[:32]


class Header:
    def __init__(self, settings: Auth, proxies: Proxies) -> None:
        self._name = settings.header
        self._raw_name = settings.header.lower().encode()
        self._proxies = proxies

    async def __call__(self, request: Request) -> str:
        if not self._proxies.trusts(peer(request)):
            raise unauthorized("The request did not come through one of auth.trusted_proxies.")
        values = [value for name, value in request.scope["headers"] if name == self._raw_name]
        if len(values) != 1 or not 0 < len(values[0]) <= 1024:
            raise unauthorized(f"The proxy must name the user in one {self._name} header.")
        return values[0].decode("latin-1")
