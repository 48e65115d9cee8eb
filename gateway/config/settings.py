"""Every setting, with its type and default. Times are seconds and sizes are bytes."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from gateway.protocols.jsontext import MOST_DEPTH, MOST_VALUES

# TOML has `inf`, which timers, socket options and Redis cannot take.
Seconds = Annotated[float, Meta(gt=0, le=10**9)]
SecondsOrZero = Annotated[float, Meta(ge=0, le=10**9)]
Count = Annotated[int, Meta(gt=0, le=10**15)]
Method = Literal["GET", "POST", "PUT", "PATCH", "DELETE"]


class Server(Struct, kw_only=True):
    bind: str = "127.0.0.1:8000"
    admin_bind: str | None = None
    heartbeat: Seconds = 5
    send_timeout: Seconds = 30
    head_timeout: Seconds = 10
    body_timeout: Seconds = 60
    # Longer than nginx keeps its upstream connections, so that nginx is the one to close them.
    keep_alive: Seconds = 75
    drain: SecondsOrZero = 25
    cors_origins: list[str] = []
    console: bool = False
    tuned: bool = True
    read_interval: SecondsOrZero = 0.008
    log_level: Literal["debug", "info", "warning", "error"] = "info"


class Auth(Struct, kw_only=True):
    mode: Literal["local", "anonymous", "header", "jwt", "forward"]
    trusted_proxies: list[str] = []
    # header
    header: str = "X-User"
    # jwt
    secret: str | None = None
    jwks_url: str | None = None
    issuer: str | None = None
    audience: str | None = None
    cookie: str | None = None
    # forward
    url: str | None = None
    owner_field: str = "id"
    cache_ttl: SecondsOrZero = 10


class Runs(Struct, kw_only=True):
    ttl: Seconds = 3600
    max_duration: Seconds = 7200


class Limits(Struct, kw_only=True):
    request_bytes: Count = 32 << 20
    event_bytes: Count = 16 << 20
    run_bytes: Count = 128 << 20
    total_bytes: Count = 1 << 30
    live_runs: Count = 20_000
    owner_runs: Count = 1_000
    owner_readers: Count = 2_000
    channel_runs: Count = 100
    sources: Count = 32
    json_depth: Annotated[int, Meta(gt=0, le=MOST_DEPTH)] = 128
    json_values: Count = MOST_VALUES


class Store(Struct, kw_only=True):
    url: str = "memory"
    lease: Seconds | None = None
    prefix: str = "runwire"


class Upstream(Struct, kw_only=True):
    dialect: str
    url: str
    method: Method | None = None
    headers: dict[str, str] = {}
    forward_headers: list[str] = []
    defaults: dict[str, Any] = {}
    connect_timeout: Seconds = 10
    idle_timeout: Seconds = 600
    abandon_after: Seconds | None = None
    upstream_authorizes: bool = False
    ca_file: str | None = None
    proxy: str | None = None
    http2: bool = False
    # chat and task
    cancel_url: str | None = None
    cancel_method: Method = "POST"
    attach_url: str | None = None
    # langgraph
    nodes: list[str] = []
    stream_modes: list[str] | None = None
    owner_key: str = "runwire_owner"  # Aegra overwrites `owner` with its own identity

    @property
    def shows_ids(self) -> bool:
        """A task's clients hold the upstream's own ids, which outlive a restart of the gateway."""
        return self.dialect == "task" and self.upstream_authorizes and self.attach_url is not None


class Route(Struct, kw_only=True):
    path: str
    protocol: str
    upstream: str
    attach_path: str | None = None
    cancel_path: str | None = None
    stop_path: str | None = None
    on_busy: Literal["replace", "reject", "parallel"] = "replace"
    # task
    cache_ttl: SecondsOrZero = 0
    key_fields: list[str] | None = None


class Config(Struct, kw_only=True):
    auth: Auth
    demo: bool = False
    server: Server = field(default_factory=Server)
    runs: Runs = field(default_factory=Runs)
    limits: Limits = field(default_factory=Limits)
    store: Store = field(default_factory=Store)
    upstreams: dict[str, Upstream] = {}
    routes: list[Route] = []
