"""A request to start a run, and the rules by which it joins one that exists instead."""

import time
from datetime import UTC, datetime
from math import inf
from typing import Any, Literal

from msgspec import Struct

from gateway.errors import Refusal, bad_request
from gateway.protocols.jsontext import digest
from gateway.store.log import RunInfo
from gateway.upstream.driver import Source

_NAME_CHARS = 256


class Start(Struct, kw_only=True):
    sources: list[Source]
    channel: str | None = None
    #: What to do about the channel's live runs.
    on_busy: Literal["parallel", "replace", "reject"] = "parallel"
    key: str | None = None
    force: bool = False
    idempotency_key: str | None = None
    #: Stands for the input when a key's runs are compared; by default, a hash of the sources.
    fingerprint: str | None = None
    #: For how long after its end a completed run is joined by its key. It is kept that long.
    reuse_for: float = inf
    #: The format whose client gets the upstream's own frames.
    relay: str | None = None
    thread_id: str | None = None
    #: Goes into `meta`.
    client: dict[str, Any] | None = None
    request_bytes: int = 0

    def check(self, most_sources: int) -> None:
        if not 0 < len(self.sources) <= most_sources:
            raise bad_request(f"A run takes 1 to {most_sources} sources (limits.sources).")
        names = [source.name for source in self.sources]
        if len(set(names)) < len(names):
            raise bad_request("Two sources have the same name. Give each its own `name`.")
        named = {"channel": self.channel, "key": self.key, "Idempotency-Key": self.idempotency_key}
        for what, value in [*named.items(), *(("source name", name) for name in names)]:
            if value is not None and not 0 < len(value) <= _NAME_CHARS:
                raise bad_request(f"The {what} must have 1 to {_NAME_CHARS} characters.")

    def names(self) -> list[str]:
        """The names under which the store finds the run."""
        names = [] if self.idempotency_key is None else [idempotency_name(self.idempotency_key)]
        return names if self.key is None else [*names, key_name(self.key)]

    def digest_input(self) -> None:
        parts = [(s.upstream, s.input, s.name, s.optional, s.params, s.query) for s in self.sources]
        self.fingerprint = digest(parts)

    def joins(self, info: RunInfo) -> bool:
        """Whether the run that has this request's key serves in place of a new one."""
        if self.force:
            return False
        if info.status == "completed":
            return time.time() - (info.ended_at or 0) < self.reuse_for
        return info.status == "running"

    def check_same_input(self, info: RunInfo, what: str, fix: str) -> None:
        if info.fingerprint != self.fingerprint:
            raise Refusal(409, "conflict", f"This {what} belongs to a run with other input. {fix}")


def key_name(key: str) -> str:
    return f"key:{key}"


def idempotency_name(key: str) -> str:
    return f"idempotency:{key}"


def rfc3339(unix_time: float) -> str:
    moment = datetime.fromtimestamp(unix_time, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
