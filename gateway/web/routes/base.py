"""What the routes share."""

from collections.abc import Awaitable, Callable
from typing import Any

import httpx
from quart import Blueprint, Response
from quart_trio.wrappers import TrioResponse

from gateway.config.settings import Route
from gateway.errors import Fault
from gateway.events import Error, Event
from gateway.protocols import FORMATS, translate
from gateway.protocols.jsontext import as_text
from gateway.runs.starter import Started
from gateway.store.log import Log, RunInfo
from gateway.templates import PART
from gateway.upstream.backend import Reply
from gateway.upstream.driver import Driver, Source
from gateway.web import shapes
from gateway.web.asgi import current_request
from gateway.web.bodies import json_response
from gateway.web.core import Core


class BaseRoute:
    def __init__(self, blueprint: Blueprint, route: Route, core: Core) -> None:
        self.blueprint = blueprint
        self.route = route
        self.core = core
        self.format = FORMATS[route.protocol]
        self.backend = core.backends[route.upstream]
        #: The format's name if the upstream speaks it too, so that its frames pass unchanged.
        self.relay = route.protocol if self.backend.dialect.name == route.protocol else None
        self.mount()

    def mount(self) -> None:
        """Adds the route's views."""

    def add(self, sub_path: str, view: Callable[..., Awaitable[Any]], *methods: str) -> None:
        """The view gets the `{name}` parts of the route's path and of `sub_path` by keyword."""
        rule = PART.sub(r"<\1>", self.route.path.rstrip("/") + sub_path) or "/"
        self.blueprint.add_url_rule(rule, view_func=view, methods=methods, strict_slashes=False)

    def source(self, body: dict[str, Any], params: dict[str, str]) -> Source:
        """The client's request for the upstream: unchanged, with its query, or translated."""
        input = translate(self.route.protocol, self.backend.dialect.name, body)
        query = list(current_request().args.items(multi=True)) if self.relay else []
        return Source(upstream=self.route.upstream, input=input, params=params, query=query)

    async def accepted(
        self, started: Started, log: Log | None = None
    ) -> tuple[Driver | None, Response | None]:
        """Waits for the upstream's status. Gives its refusal as a response, if it sent one.

        Raises Fault if the run failed before the upstream had answered at all.
        """
        driver = await self.core.answer(started)
        if driver and driver.refusal:
            return driver, passed_on(driver.refusal)
        if driver and driver.fault:
            raise Fault(driver.fault.code, driver.fault.message)
        return driver, await _refused_before(log) if log and not driver else None

    async def newest_run(self, channel: str, params: dict[str, str]) -> RunInfo | None:
        caller, place = current_request().caller, self.backend.place(params)
        return await self.core.runs.newest_in(caller, channel, self.route.upstream, place)

    async def stop_runs(
        self,
        channel: str,
        params: dict[str, str],
        only: Callable[[str], bool] = lambda run_id: True,
    ) -> Response:
        """Cancels this upstream's live runs in a conversation, if `only` holds for their id."""
        runs, caller = self.core.runs, current_request().caller
        running = await runs.running_in(caller, channel)
        place = self.backend.place(params)
        ours = [i for i in running if i.is_at(self.route.upstream, place) and only(i.run_id)]
        ended = await runs.cancel_all(caller, ours, "requested")
        return json_response(shapes.RunList([shapes.summary(info) for info in ended]))


async def _refused_before(log: Log) -> Response | None:
    """A retry that joins a run which the upstream never took is answered as the first try was."""
    events: list[Event] = []
    if log.info.status == "failed" and len(log.events) == 3:
        await log.read(events.extend)
    match events:
        case [_, Error("upstream_status", _, {"status": int(status), "body": body}), _]:
            kind = "text/plain" if isinstance(body, str) else "application/json"
            headers = httpx.Headers({"content-type": kind})
            return passed_on(Reply(status, headers, as_text(body).encode()))
        case [_, Error("upstream_unreachable" as code, message), _]:
            raise Fault(code, message)
    return None


def passed_on(reply: Reply) -> Response:
    """An upstream's answer as the gateway's own. A redirect would lead the client astray."""
    status = 502 if 300 <= reply.status < 400 else reply.status
    headers = {"Content-Security-Policy": "sandbox"}  # in case its body is a page
    if wait := reply.headers.get("retry-after", "1" if status in (429, 503) else None):
        headers["Retry-After"] = wait
    kind = reply.headers.get("content-type", "application/octet-stream")
    return TrioResponse(reply.body, status, headers, content_type=kind)
