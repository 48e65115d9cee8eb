"""What types cannot say about settings. Each rule yields `key: cause and fix`, never a secret."""

import re
import ssl
from collections.abc import Iterator
from importlib.util import find_spec
from ipaddress import ip_network

import httpx

from gateway.config.address import is_loopback, parse_bind
from gateway.config.reader import suggest
from gateway.config.settings import Auth, Config, Route, Server, Upstream
from gateway.protocols import DIALECTS, FORMATS, accepts
from gateway.templates import PART

PROTOCOLS = [name for name in FORMATS if name != "native"]
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_PATH = re.compile(r"(/([^/?#<>{}\s]+|\{[A-Za-z_]\w*\}))*/?", re.ASCII)
_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://[^/\s*A-Z]+")
_OUR_HEADERS = ("content-length", "transfer-encoding", "connection", "accept-encoding")
_OUR_PATHS = re.compile(r"/(v1/(runs|channels|upstreams)|healthz|readyz|metrics|console)(/.*)?")
# Keys that only some kinds use. Set on another, they would silently do nothing.
_AUTH_KEYS = {
    "header": "header",
    "secret jwks_url issuer audience cookie": "jwt",
    "url owner_field cache_ttl": "forward",
}
_UPSTREAM_KEYS = {
    "cancel_url cancel_method": "chat task",
    "nodes stream_modes owner_key": "langgraph",
    "attach_url": "task",
    "method": "chat task sse",
}
_ROUTE_KEYS = {
    "cancel_path cache_ttl key_fields": "task",
    "attach_path": "task ai-sdk",
    "stop_path": "chat ai-sdk",
    "on_busy": "chat ai-sdk ag-ui",
}


def check_server(server: Server, local: bool) -> Iterator[str]:
    for key, bind in (("bind", server.bind), ("admin_bind", server.admin_bind)):
        try:
            if bind is not None and not is_loopback(parse_bind(bind)[0]) and local:
                yield f"server.{key}: mode local serves loopback only; choose another auth.mode"
        except ValueError as error:
            yield f"server.{key}: {error}"
    for origin in server.cors_origins:
        if not _ORIGIN.fullmatch(origin):
            yield (
                f"server.cors_origins: {origin!r} is not an origin; list each one in full, "
                'in lower case and without a path, such as "https://app.example.com"'
            )


def check_auth(auth: Auth) -> Iterator[str]:
    yield from _unused("auth", auth, Auth(mode=auth.mode), _AUTH_KEYS, "mode", auth.mode)
    for proxy in auth.trusted_proxies:
        try:
            ip_network(proxy, strict=False)
        except ValueError:
            yield f'auth.trusted_proxies: {proxy!r} is not an address or a range like "10.0.0.0/8"'
    if auth.mode == "header" and not auth.trusted_proxies:
        yield 'auth.trusted_proxies: is required; list who sets the header: ["127.0.0.1"]'
    if not _TOKEN.fullmatch(auth.header):
        yield 'auth.header: must be a header\'s name, such as "X-User"'
    if auth.mode == "forward" and auth.url is None:
        yield "auth.url: is required; give the endpoint that says who is logged in"
    if auth.mode == "jwt":
        if (auth.secret is None) == (auth.jwks_url is None):
            yield "auth.secret: give either it or auth.jwks_url"
        if auth.secret is not None and (len(auth.secret) < 32 or "-----BEGIN" in auth.secret):
            yield "auth.secret: must be a shared secret of 32 characters or more; else use jwks_url"
        for key in ("issuer", "audience"):
            if auth.jwks_url and not getattr(auth, key):
                yield f"auth.{key}: is required with jwks_url, or others' tokens would pass"
    yield from _url("auth.url", auth.url)
    yield from _url("auth.jwks_url", auth.jwks_url)


def check_upstream(name: str, upstream: Upstream) -> Iterator[str]:
    path = f"upstreams.{name}"
    if not re.fullmatch(r"[\w.-]{1,64}", name):
        yield f"{path}: a name has only letters, digits, dots, dashes and underscores"
    if upstream.dialect not in DIALECTS:
        yield f"{path}.dialect: unknown dialect; {suggest(upstream.dialect, DIALECTS)}"
    else:
        plain = Upstream(dialect="", url="")
        yield from _unused(path, upstream, plain, _UPSTREAM_KEYS, "dialect", upstream.dialect)
    for key in ("url", "attach_url", "cancel_url"):
        yield from _url(f"{path}.{key}", getattr(upstream, key))
    for key, names in (
        ("headers", upstream.headers),
        ("forward_headers", upstream.forward_headers),
    ):
        for header in names:
            if not _TOKEN.fullmatch(header) or header.lower() in _OUR_HEADERS:
                yield f"{path}.{key}: {header!r} is not a header that can be set; remove it"
    for header, value in upstream.headers.items():
        if not value.isprintable() or value != value.strip():
            yield f"{path}.headers.{header}: remove the line break or the space around its value"
        if re.search(r"(^| )\$[A-Z_]{2}[A-Z0-9_]*$", value):
            yield f"{path}.headers.{header}: write a variable with braces, as ${{NAME}}"
    if upstream.upstream_authorizes and not upstream.forward_headers:
        yield f"{path}.upstream_authorizes: set forward_headers, or it has nothing to check"
    if upstream.proxy is not None and not re.match("https?://.", upstream.proxy):
        yield f"{path}.proxy: must begin with http:// or https://"
    if upstream.ca_file is not None:
        try:
            ssl.create_default_context(cafile=upstream.ca_file)
        except OSError:
            yield f"{path}.ca_file: must be a readable file of PEM certificates"


def check_route(path: str, route: Route, config: Config) -> Iterator[str]:
    if not route.path or not _PATH.fullmatch(route.path):
        yield f'{path}.path: must be a path, such as "/api/chat" or "/projects/{{id}}/chat"'
    elif _OUR_PATHS.fullmatch(route.path):
        yield f"{path}.path: the gateway uses this path itself; choose another"
    for key in ("attach_path", "cancel_path", "stop_path"):
        if (sub_path := getattr(route, key)) is not None:
            names = PART.findall(route.path + sub_path)
            if not _PATH.fullmatch(sub_path) or len(set(names)) < len(names):
                yield f"{path}.{key}: must be a path below `path`, with each {{name}} used once"
            elif route.protocol == "task" and "run_id" not in names:
                yield f"{path}.{key}: must contain {{run_id}}"
    names = PART.findall(route.path)
    if len(set(names)) < len(names) or {"run_id", "self"} & set(names):
        yield f"{path}.path: each {{name}} is used once, and is neither run_id nor self"
    if route.upstream not in config.upstreams:
        yield f"{path}.upstream: no such upstream; {suggest(route.upstream, config.upstreams)}"
    if route.protocol not in PROTOCOLS:
        yield f"{path}.protocol: unknown protocol; {suggest(route.protocol, PROTOCOLS)}"
        return
    plain = Route(path="", protocol="", upstream="")
    yield from _unused(path, route, plain, _ROUTE_KEYS, "protocol", route.protocol)
    upstream = config.upstreams.get(route.upstream)
    if upstream and upstream.dialect in DIALECTS and not accepts(route.protocol, upstream.dialect):
        fitting = ", ".join(dialect for dialect in DIALECTS if accepts(route.protocol, dialect))
        yield f"{path}.upstream: a {route.protocol} route needs an upstream of dialect {fitting}"


def check(config: Config) -> Iterator[str]:
    """Tables that could not be read are None here, and have been reported already."""
    yield from check_server(config.server, config.auth.mode == "local")
    yield from check_auth(config.auth)
    if config.store.url != "memory" and find_spec("coredis") is None:
        yield "store.url: the Redis store needs the `redis` extra; install runwire with it"
    for name, upstream in config.upstreams.items():
        yield from check_upstream(name, upstream) if upstream else ()
    taken = set()
    for number, route in enumerate(config.routes):
        if route:
            yield from check_route(f"routes[{number}]", route, config)
            if (shape := PART.sub("{}", route.path).rstrip("/")) in taken:
                yield f"routes[{number}].path: another route has this path; choose another"
            taken.add(shape)


def _url(key: str, url: str | None) -> Iterator[str]:
    if url is None:
        return
    try:
        parsed = httpx.URL(url)
    except httpx.InvalidURL:
        parsed = httpx.URL("")
    spaced = any(map(str.isspace, url))
    if (
        parsed.scheme not in ("http", "https")
        or not parsed.host
        or (parsed.port or 0) > 65535
        or spaced
    ):
        yield f'{key}: must be a whole URL without spaces, such as "http://127.0.0.1:9000/path"'
    elif parsed.userinfo:
        yield f"{key}: put credentials in `headers`, not in the URL"
    elif "{" in url.split("/")[2]:
        yield f"{key}: callers must not choose the host; put {{name}} parts in the path or query"


def _unused(
    path: str, given: object, plain: object, users: dict[str, str], what: str, kind: str
) -> Iterator[str]:
    for keys, kinds in users.items():
        for key in keys.split():
            if kind not in kinds.split() and getattr(given, key) != getattr(plain, key):
                yield f"{path}.{key}: only {what} {kinds.replace(' ', ' or ')} uses this; remove it"
