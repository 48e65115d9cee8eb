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
NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}"
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_PATH = re.compile(r"(/([^/?#<>{}\s:*%][^/?#<>{}\s*%]*|\{[A-Za-z_]\w*\}))*/?", re.ASCII)
# As browsers send it, which is without the scheme's own port.
_ORIGIN = re.compile(r"(?!http:.*:80$|https:.*:443$)[a-z][a-z0-9+.-]*://[a-z0-9_.:\[\]-]+")
_BARE_VARIABLE = re.compile(r"(^|[ =/])(\$[A-Z_]{2}[A-Z0-9_]*|%[A-Z]+_[A-Z0-9_]+%)($|[&/])")
# How other programs write a part of a URL, and near misses of a task's two ids.
_FOREIGN_PART = re.compile(r"[<>]|/:[A-Za-z_]+(/|$)")
_NEAR_ID = re.compile(r"\{(?!run_id\}|thread_id\})(?i:(run|thread)_?id|id)\}")
_NEAR_CONVERSATION = re.compile(r"\{(?!conversationId\})(?i:conversation_?id)\}")
_OUR_HEADERS = ("content-length", "transfer-encoding", "connection", "accept-encoding")
_OUR_PATHS = re.compile(
    r"/(v1/(runs|channels|upstreams)|healthz|readyz|metrics|console|client\.js|openapi\.json)(/.*)?"
)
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
    "cache_ttl key_fields": "task",
    "attach_path": "chat task ai-sdk",
    "cancel_path": "task openai",
    "stop_path": "chat ai-sdk ag-ui",
    "on_busy": "chat ai-sdk ag-ui openai",
}


def check(config: Config, bind_key: str) -> Iterator[str]:
    """`bind_key` says where `server.bind` came from."""
    yield from _check_server(config.server, bind_key, config.auth.mode == "local")
    yield from _check_auth(config.auth)
    if config.store.url.startswith("redis") and find_spec("coredis") is None:
        yield "store.url: the Redis store needs the `redis` extra; install runwire with it"
    if config.store.url != "memory" and config.limits.run_bytes > 500_000_000:
        yield "limits.run_bytes: Redis holds at most 512 MB in a key; lower it to 500000000"
    if not re.fullmatch(r"[A-Za-z0-9_.:-]+", config.store.prefix):
        yield "store.prefix: use only letters, digits and _ . : -"
    for name, upstream in config.upstreams.items():
        yield from _check_upstream(name, upstream)
        yield from _check_headers(f"upstreams.{name}", upstream)
    taken = set()
    for number, route in enumerate(config.routes):
        yield from _check_paths(f"routes[{number}]", route)
        yield from _check_route(f"routes[{number}]", route, config)
        if (shape := PART.sub("{}", route.path).rstrip("/")) in taken:
            yield f"routes[{number}].path: another route has this path; choose another"
        taken.add(shape)


def _check_server(server: Server, bind_key: str, local: bool) -> Iterator[str]:
    for key, bind in ((bind_key, server.bind), ("server.admin_bind", server.admin_bind)):
        try:
            if bind is not None and not is_loopback(parse_bind(bind)[0]) and local:
                yield (
                    f"{key}: auth mode local serves loopback only; use 127.0.0.1, "
                    "or a configuration file with another auth.mode"
                )
        except ValueError as error:
            yield f"{key}: {error}"
    if server.admin_bind == server.bind and not server.bind.endswith(":0"):
        yield "server.admin_bind: is the same as server.bind; give it a port of its own"
    for number, origin in enumerate(server.cors_origins):
        if not _ORIGIN.fullmatch(origin):
            yield (
                f"server.cors_origins[{number}]: must be a whole origin in lower case, without a "
                'wildcard, a path or a default port, such as "https://app.example.com"'
            )


def _check_auth(auth: Auth) -> Iterator[str]:
    if auth.mode:
        yield from _unused("auth", auth, Auth(mode=auth.mode), _AUTH_KEYS, "mode", auth.mode)
    for proxy in auth.trusted_proxies:
        try:
            if ip_network(proxy, strict=False).prefixlen == 0 and auth.mode == "header":
                yield f"auth.trusted_proxies: {proxy!r} lets anyone be any user; name your proxy"
        except ValueError:
            yield f'auth.trusted_proxies: {proxy!r} must be an IP address or a range: "10.0.0.0/8"'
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


def _check_upstream(name: str, upstream: Upstream) -> Iterator[str]:
    path = f"upstreams.{name}"
    if not re.fullmatch(NAME, name):
        yield f"{path}: name it with up to 64 ASCII letters, digits, dots, dashes and underscores"
    if upstream.dialect not in DIALECTS:
        yield f"{path}.dialect: unknown dialect; {suggest(upstream.dialect, DIALECTS)}"
    else:
        plain = Upstream(dialect="", url="")
        yield from _unused(path, upstream, plain, _UPSTREAM_KEYS, "dialect", upstream.dialect)
    for key in ("url", "attach_url", "cancel_url"):
        url = getattr(upstream, key)
        yield from _url(f"{path}.{key}", url)
        if upstream.dialect == "task" and key != "url" and _NEAR_ID.search(url or ""):
            yield f"{path}.{key}: a task's ids are written {{run_id}} and {{thread_id}}"
    if upstream.dialect == "chat" and _NEAR_CONVERSATION.search(upstream.cancel_url or ""):
        yield f"{path}.cancel_url: a conversation's id is written {{conversationId}}"
    if upstream.proxy is not None and not _parse_url(upstream.proxy):
        yield f'{path}.proxy: must be an HTTP proxy\'s URL, such as "http://127.0.0.1:3128"'
    if upstream.ca_file is not None:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(upstream.ca_file)
        except (OSError, ValueError):
            yield f"{path}.ca_file: must be a readable file of PEM certificates"


def _check_headers(path: str, upstream: Upstream) -> Iterator[str]:
    for key in ("headers", "forward_headers"):
        for header in getattr(upstream, key):
            if not _TOKEN.fullmatch(header):  # it may be a whole header, with its secret
                yield f'{path}.{key}: name each header with no colon or space: "X-Api-Key"'
            elif header.lower() in _OUR_HEADERS:
                yield f"{path}.{key}: the gateway sets {header} itself; remove it"
    for header, value in upstream.headers.items():
        key = f"{path}.headers.{header}" if _TOKEN.fullmatch(header) else f"{path}.headers"
        if not value.isprintable() or value != value.strip():
            yield f"{key}: remove the line break or the odd space in its value"
        if _BARE_VARIABLE.search(value):
            yield f"{key}: write a variable as ${{NAME}}"
    # A configured header replaces the caller's.
    passed = {*map(str.lower, upstream.forward_headers)} - {*map(str.lower, upstream.headers)}
    if upstream.upstream_authorizes and not passed:
        yield (
            f"{path}.upstream_authorizes: the upstream gets no credential of the caller's; "
            "list one in forward_headers that `headers` does not set"
        )


def _check_paths(path: str, route: Route) -> Iterator[str]:
    names = PART.findall(route.path)
    if not route.path or not _PATH.fullmatch(route.path):
        yield f'{path}.path: must be a path, such as "/api/chat" or "/projects/{{id}}/chat"'
    elif _OUR_PATHS.fullmatch(route.path):
        yield f"{path}.path: the gateway uses this path itself; choose another"
    elif len(set(names)) < len(names) or {"run_id", "self"} & set(names):
        yield f"{path}.path: use each {{name}} once, and neither run_id nor self"
    for key in ("attach_path", "cancel_path", "stop_path"):
        if (sub_path := getattr(route, key)) is not None:
            parts = names + PART.findall(sub_path)
            if not _PATH.fullmatch(sub_path) or len(set(parts)) < len(parts) or "self" in parts:
                yield f"{path}.{key}: must be a path below `path`, with each {{name}} used once"
            elif route.protocol in ("task", "openai") and "run_id" not in parts:
                yield f"{path}.{key}: must contain {{run_id}}"


def _check_route(path: str, route: Route, config: Config) -> Iterator[str]:
    upstream = config.upstreams.get(route.upstream)
    if upstream is None:
        yield f"{path}.upstream: no such upstream; {suggest(route.upstream, config.upstreams)}"
    if route.protocol not in PROTOCOLS:
        yield f"{path}.protocol: unknown protocol; {suggest(route.protocol, PROTOCOLS)}"
        return
    plain = Route(path="", protocol="", upstream="")
    yield from _unused(path, route, plain, _ROUTE_KEYS, "protocol", route.protocol)
    if upstream and upstream.dialect in DIALECTS and not accepts(route.protocol, upstream.dialect):
        fitting = ", ".join(dialect for dialect in DIALECTS if accepts(route.protocol, dialect))
        yield f"{path}.upstream: protocol {route.protocol} needs an upstream of dialect {fitting}"


def _parse_url(url: str) -> httpx.URL | None:
    try:
        parsed = httpx.URL(url)
        whole = parsed.scheme in ("http", "https") and parsed.host and not re.search(r"\s", url)
    except (httpx.InvalidURL, ValueError):
        return None
    return parsed if whole and (parsed.port is None or 0 < parsed.port <= 65535) else None


def _url(key: str, url: str | None) -> Iterator[str]:
    if url is None:
        return
    if _BARE_VARIABLE.search(url):
        yield f"{key}: write a variable as ${{NAME}}"
    elif re.match("[^/]*//[^/?]*{", url):
        yield f"{key}: callers must not choose the host; put {{name}} parts in the path or query"
    elif not (parsed := _parse_url(url)) or "#" in url:
        yield f'{key}: must be a whole URL, with no space or #, such as "http://127.0.0.1:9000/v1"'
    elif parsed.userinfo:
        yield f"{key}: put credentials in `headers`, not in the URL"
    elif _FOREIGN_PART.search(url) or {"{", "}"} & set(PART.sub("", url)):
        yield f"{key}: write a part that varies as {{name}}; percent-encode other brackets"


def _unused(
    path: str, given: object, plain: object, users: dict[str, str], what: str, kind: str
) -> Iterator[str]:
    for keys, kinds in users.items():
        for key in keys.split():
            if kind not in kinds.split() and getattr(given, key) != getattr(plain, key):
                yield f"{path}.{key}: only {what} {kinds.replace(' ', ' or ')} uses this; remove it"
