"""Puts the configuration together from the file, the command line and the environment."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from gateway.config import rules
from gateway.config.reader import ConfigError, Reader, read_file
from gateway.config.settings import Config, Route, Upstream
from gateway.protocols import DIALECTS, accepts

# The demo's port is known only once it listens.
DEMO_URL = "http://demo.invalid"


def load(
    path: Path | None,
    upstreams: Sequence[str] = (),
    bind: str | None = None,
    more_rules: Callable[[Config], Iterable[str]] = lambda config: (),
) -> Config:
    """Raises ConfigError with every fault."""
    raw: dict[str, Any] = {"auth": {"mode": "local"}, "server": {"console": True}}
    raw = read_file(path) if path else raw | {"demo": not upstreams}
    reader = Reader(Config)
    config: Config | None = reader.table(raw, Config, "")
    if config is None:  # without a usable [auth], the other tables are still worth checking
        config = Reader(Config).table(raw | {"auth": {"mode": "anonymous"}}, Config, "")
        assert config
    if port := os.environ.get("PORT"):
        config.server.bind = f"{config.server.bind.rpartition(':')[0]}:{port}"
    config.server.bind = bind or config.server.bind
    for upstream in config.upstreams.values():
        if path and upstream and upstream.ca_file:
            upstream.ca_file = str(path.parent / upstream.ca_file)
    faults = [*reader.faults, *_add_upstreams(config, upstreams)]
    if config.demo:
        _add_demo(config)
    faults += [*rules.check(config), *more_rules(config)]
    if not faults and not config.upstreams:
        faults.append("upstreams: there are none; add an [upstreams.NAME] table, or demo = true")
    if faults:
        raise ConfigError(faults)
    return config


def _add_upstreams(config: Config, arguments: Sequence[str]) -> Iterable[str]:
    for argument in arguments:
        name, _, rest = argument.partition("=")
        dialect, _, url = rest.partition(":")
        if not url or url.startswith("//"):
            yield "--upstream: write it as NAME=DIALECT:URL, such as chat=openai:http://HOST/v1"
        elif name in config.upstreams:
            yield f"--upstream: there is an upstream {name!r} already; choose another name"
        else:
            config.upstreams[name] = Upstream(dialect=dialect, url=url)
            config.routes += [
                Route(path=f"/api/{name}/{protocol}", protocol=protocol, upstream=name)
                for protocol in rules.PROTOCOLS
                if dialect in DIALECTS and accepts(protocol, dialect)
            ]


def _add_demo(config: Config) -> None:
    """The file's own upstreams and routes keep their names and paths."""
    chat = Upstream(
        dialect="chat",
        url=f"{DEMO_URL}/chat/stream",
        method="POST",
        cancel_url=f"{DEMO_URL}/chat/stop?conversationId={{conversationId}}",
    )
    task = Upstream(
        dialect="task",
        url=f"{DEMO_URL}/task",
        attach_url=f"{DEMO_URL}/task/runs/{{run_id}}/stream",
        cancel_url=f"{DEMO_URL}/task/runs/{{run_id}}/cancel",
    )
    taken = {route.path for route in config.routes if route}
    for protocol in rules.PROTOCOLS:
        name = "task" if protocol == "task" else "chat"
        path = f"/api/{protocol}"
        if name not in config.upstreams and path not in taken and accepts(protocol, name):
            config.routes.append(Route(path=path, protocol=protocol, upstream=name))
    config.upstreams = {"chat": chat, "task": task} | config.upstreams


def place_demo(config: Config, url: str) -> None:
    for upstream in config.upstreams.values():
        for key in ("url", "attach_url", "cancel_url"):
            if value := getattr(upstream, key):
                setattr(upstream, key, value.replace(DEMO_URL, url))
