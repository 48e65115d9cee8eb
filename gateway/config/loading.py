"""Puts the configuration together from the file, the command line and the environment."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from gateway.config import rules
from gateway.config.files import ConfigError, read_file
from gateway.config.reader import Reader
from gateway.config.settings import Config, Route, Upstream
from gateway.protocols import accepts

# The demo's port is known only once it listens.
DEMO_URL = "http://demo.invalid"
_UPSTREAM = re.compile(rf"({rules.NAME})=([\w-]+):(?!//)(.+)")


def load(
    path: Path | None,
    upstreams: Sequence[str] = (),
    bind: str | None = None,
    more_rules: Callable[[Config], Iterable[str]] = lambda config: (),
) -> Config:
    """Raises ConfigError with every fault."""
    plain = {"auth": {"mode": "local"}, "server": {"console": True}, "demo": not upstreams}
    reader = Reader(Config)
    config: Config = reader.table(read_file(path) if path else plain, Config, "")
    for upstream in config.upstreams.values():
        if path and upstream.ca_file:
            upstream.ca_file = str(path.parent / upstream.ca_file)
    found = [*_set_bind(config, bind), *_add_upstreams(config, upstreams)]
    if config.demo:
        _add_demo(config)
    found += [
        *rules.check(config, "server.bind" if bind is None else "--bind"),
        *more_rules(config),
    ]
    faults = reader.faults + [fault for fault in found if not reader.follows_from_mine(fault)]
    if not faults and not config.upstreams:
        faults.append("upstreams: there are none; add an [upstreams.NAME] table, or demo = true")
    if faults:
        raise ConfigError(list(dict.fromkeys(faults)))
    return config


def _set_bind(config: Config, bind: str | None) -> Iterator[str]:
    server, port = config.server, os.environ.get("PORT", "").strip()
    if bind is not None:
        server.bind = bind
    elif re.fullmatch("[0-9]{1,5}", port) and int(port) <= 65535:
        server.bind = re.sub(r":[0-9]+$", f":{port}", server.bind)
    elif port:
        yield "PORT: this environment variable must be a port number, such as 8000"


def _add_upstreams(config: Config, arguments: Sequence[str]) -> Iterator[str]:
    for argument in arguments:
        if not (match := _UPSTREAM.fullmatch(argument)):
            yield "--upstream: write it as NAME=DIALECT:URL, such as chat=openai:http://HOST/v1"
        elif (name := match[1]) in config.upstreams:
            yield f"--upstream: there is an upstream {name!r} already; choose another name"
        else:
            config.upstreams[name] = Upstream(dialect=match[2], url=match[3])
            config.routes += [
                Route(path=f"/api/{name}/{protocol}", protocol=protocol, upstream=name)
                for protocol in rules.PROTOCOLS
                if accepts(protocol, match[2])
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
    taken = {route.path.rstrip("/") for route in config.routes}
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
