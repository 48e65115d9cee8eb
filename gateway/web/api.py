"""The native API, under /v1."""

import re
from contextlib import aclosing
from typing import Annotated, TypeVar

import msgspec
from quart import Blueprint, Response

from gateway import metrics
from gateway.errors import bad_request
from gateway.events import Status
from gateway.protocols import FORMATS
from gateway.protocols.base import Format
from gateway.runs.channels import ChannelFeed
from gateway.runs.start import Start
from gateway.store.base import Query
from gateway.store.log import RunInfo
from gateway.upstream.driver import Source
from gateway.web import shapes
from gateway.web.asgi import current_request
from gateway.web.bodies import json_response, no_content
from gateway.web.core import Core, stream
from gateway.web.status import status_response

Q = TypeVar("Q", bound=msgspec.Struct)

_PAGE = re.compile(r"([0-9]{1,12}\.[0-9]{1,20})-([0-9a-f]{20})")


class Listing(msgspec.Struct):
    """The query of a list of runs."""

    key: str | None = None
    channel: str | None = None
    status: Status | msgspec.UnsetType = msgspec.UNSET  # None would admit "null"
    before: str | None = None
    limit: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 100


class View(msgspec.Struct):
    """The query of a run's stream. `Core.cursor` reads `after`."""

    format: str = "native"
    compact: bool = False
    after: str | None = None


class Api:
    def __init__(self, core: Core) -> None:
        self._core = core

    def blueprint(self) -> Blueprint:
        api = Blueprint("api", __name__, url_prefix="/v1")
        api.post("/runs")(self.start)
        api.get("/runs")(self.list)
        api.get("/runs/<run_id>")(self.status)
        api.delete("/runs/<run_id>")(self.delete)
        api.get("/runs/<run_id>/events")(self.events)
        api.post("/runs/<run_id>/cancel")(self.cancel)
        api.get("/channels/<path:name>/events")(self.channel_events)
        api.post("/channels/<path:name>/cancel")(self.channel_cancel)
        api.get("/upstreams")(self.upstreams)
        return api

    async def start(self) -> Response:
        core = self._core
        try:
            body = msgspec.convert(await core.body(), shapes.StartRequest)
        except ValueError as error:
            raise bad_request(f"{error}.") from None
        (format, compact), cursor = _view(), core.cursor()
        if cursor:
            run_id = cursor.run_id
        else:
            start = Start(
                sources=_sources(body), channel=body.channel, key=body.key, force=body.force
            )
            run_id = (await core.start(start, body.stream)).info.run_id
        headers = {"Location": f"/v1/runs/{run_id}/events"}
        if not body.stream:
            return await self._detail(run_id, 202, headers | {"X-Run-Id": run_id})
        log = await core.attach(run_id)
        return await core.follow(log, format, cursor, compact=compact, headers=headers)

    async def events(self, run_id: str) -> Response:
        core, (format, compact) = self._core, _view()
        log = await core.attach(run_id)
        return await core.follow(log, format, core.cursor(after=True), compact=compact)

    async def status(self, run_id: str) -> Response:
        return await self._detail(run_id)

    async def list(self) -> Response:
        runs, following = await select(self._core, current_request().caller.owner)
        return json_response(shapes.RunList([shapes.summary(info) for info in runs], following))

    async def cancel(self, run_id: str) -> Response:
        await self._core.runs.cancel(current_request().caller, run_id)
        return await self._detail(run_id)

    async def delete(self, run_id: str) -> Response:
        await self._core.runs.delete(current_request().caller, run_id)
        return no_content()

    async def channel_events(self, name: str) -> Response:
        core, request = self._core, current_request()
        _check_channel(name)
        core.count_reader()
        roster = await request.held.enter_async_context(
            core.store.roster(request.caller.owner, name)
        )
        feed = ChannelFeed(core.runs, request.caller, name, roster)
        await request.held.enter_async_context(aclosing(feed))
        if cursor := core.cursor_text(after=True):
            await feed.seek(cursor)
            metrics.RESUMES.inc()
        return stream(feed, {})

    async def channel_cancel(self, name: str) -> Response:
        _check_channel(name)
        runs, caller = self._core.runs, current_request().caller
        ended = await runs.cancel_all(caller, await runs.running_in(caller, name), "requested")
        return json_response(shapes.RunList([shapes.summary(info) for info in ended]))

    async def upstreams(self) -> Response:
        backends = self._core.backends.values()
        listed = [
            shapes.UpstreamSummary(backend.name, backend.dialect.name) for backend in backends
        ]
        return json_response(shapes.UpstreamList(listed))

    async def _detail(
        self, run_id: str, status: int = 200, headers: dict[str, str] | None = None
    ) -> Response:
        request = current_request()
        # Asking after a run counts as reading it, so one that is polled is not abandoned.
        async with self._core.runs.attach(request.caller, run_id) as log:
            request.notes["run_id"] = run_id
            return await status_response(log, status, headers or {})


async def select(core: Core, owner: str | None) -> tuple[list[RunInfo], str | None]:
    """The page of runs that the request's query asks for, and the cursor of the next."""
    asked = _query(Listing)
    query = Query(
        owner=owner,
        key=asked.key,
        channel=asked.channel,
        status=asked.status or None,
        limit=asked.limit + 1,
    )
    if asked.before:
        if not (match := _PAGE.fullmatch(asked.before)):
            raise bad_request("`before` must be the `next` of the page before.")
        query.before = float(match[1]), match[2]
    runs = await core.store.select(query)
    if len(runs) <= asked.limit:
        return runs, None
    last = runs[asked.limit - 1]
    return runs[: asked.limit], f"{last.started_at!r}-{last.run_id}"


def _sources(body: shapes.StartRequest) -> list[Source]:
    if body.upstream is not None and body.sources is None:
        return [Source(upstream=body.upstream, input=body.input or {})]
    if body.sources is None or body.upstream is not None or body.input is not None:
        raise bad_request("Give either `upstream` and `input`, or `sources`.")
    return [
        Source(upstream=s.upstream, input=s.input, name=s.name or s.upstream, optional=s.optional)
        for s in body.sources
    ]


def _view() -> tuple[Format, bool]:
    asked = _query(View)
    if asked.format not in FORMATS:
        raise bad_request(f"`format` must be one of {', '.join(FORMATS)}.")
    return FORMATS[asked.format], asked.compact


def _query(kind: type[Q]) -> Q:
    """The request's query as `kind`. An empty value counts as none."""
    request, given = current_request(), {}
    for name, values in request.args.lists() if request.query_string else ():
        if len(values) > 1 and name in kind.__struct_fields__:
            raise bad_request(f"The query has `{name}` more than once. Give one value.")
        if values[0]:
            given[name] = values[0]
    try:
        return msgspec.convert(given, kind, strict=False)
    except ValueError as error:
        raise bad_request(f"{error}.") from None


def _check_channel(name: str) -> None:
    if len(name) > 256:
        raise bad_request("A channel's name has at most 256 characters.")
