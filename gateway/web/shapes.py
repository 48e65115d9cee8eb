"""The bodies of the native API. `/openapi.json` is generated from these."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from gateway.events import State, Status
from gateway.runs.start import rfc3339
from gateway.store.log import RunInfo

Name = Annotated[str, Meta(min_length=1, max_length=256)]


class SourceRequest(Struct, forbid_unknown_fields=True):
    """One request to an upstream. If an `optional` one fails, the run goes on."""

    upstream: Name
    input: dict[str, Any] = {}
    name: Name | None = None
    optional: bool = False


class StartRequest(Struct, forbid_unknown_fields=True):
    """Either `upstream` and `input`, or `sources`."""

    upstream: Name | None = None
    input: dict[str, Any] | None = None
    sources: list[SourceRequest] | None = None
    stream: bool = True
    channel: Name | None = None
    key: Name | None = None
    force: bool = False


class RunSummary(Struct, kw_only=True):
    """A run without its content."""

    run_id: str
    thread_id: str
    status: Status
    reason: str | None
    upstreams: list[str]
    channel: str | None
    key: str | None
    started_at: str
    ended_at: str | None
    cancel_error: str | None


RunDetail: Any = msgspec.defstruct(
    "Run",
    [
        (field.name, field.type)
        for kind in (RunSummary, State)
        for field in msgspec.structs.fields(kind)
    ],
    namespace={"__doc__": "A run and its state so far."},
)


class RunList(Struct):
    """Newest first. `next` is the `before` of the following page."""

    runs: list[RunSummary]
    next: str | None = None


class UpstreamSummary(Struct):
    name: str
    dialect: str


class UpstreamList(Struct):
    upstreams: list[UpstreamSummary]


class Problem(Struct):
    """`error` is a code, and `message` says the cause and the fix."""

    error: str
    message: str


class Gap(Struct, tag_field="type", tag="gap"):
    """A run that a channel's reader had not finished is gone; null if it is not known which."""

    run_id: str | None


def summary(info: RunInfo) -> RunSummary:
    return RunSummary(
        run_id=info.run_id,
        thread_id=info.thread_id,
        status=info.status,
        reason=info.reason,
        upstreams=info.upstreams,
        channel=info.channel,
        key=info.key,
        started_at=rfc3339(info.started_at),
        ended_at=None if info.ended_at is None else rfc3339(info.ended_at),
        cancel_error=info.cancel_error,
    )


def detail(run: RunSummary, state: State) -> Any:
    return RunDetail(*msgspec.structs.astuple(run), *msgspec.structs.astuple(state))
