"""The bodies that start a run."""

from collections.abc import Sequence
from typing import Any

from gateway.errors import bad_request
from gateway.protocols.base import Input
from gateway.protocols.jsontext import loads_or_text

STRATEGIES = ("enqueue", "reject", "interrupt", "rollback")


def for_events(run: Input) -> Input:
    """The run, asking for all that native events are made from besides its own modes."""
    modes = [*modes_of(run), "messages-tuple", "updates", "custom", "values"]
    return {"stream_subgraphs": True} | run | {"stream_mode": list(dict.fromkeys(modes))}


def modes_of(run: Input) -> list[str]:
    modes = run.get("stream_mode") or []
    modes = [modes] if isinstance(modes, str) else modes
    if not isinstance(modes, list) or not all(isinstance(mode, str) for mode in modes):
        raise bad_request("`stream_mode` must be a mode's name or a list of names.")
    return modes


def modes_in_query(values: list[str]) -> list[str]:
    """A join's modes. The SDKs send them empty, repeated, or as one JSON array."""
    given = (loads_or_text(value.encode()) if value[:1] == "[" else value for value in values)
    return [mode for each in given for mode in modes_of({"stream_mode": each})]


def joinable(run: Input, allowed: Sequence[str] | None, defaults: Input) -> Input:
    """The run, kept for replay unless `defaults` forbid it, with only the allowed modes."""
    run = run | {"stream_resumable": defaults.get("stream_resumable", True)}
    if allowed is None or not (asked := modes_of(run)):
        return run
    return run | {"stream_mode": [mode for mode in asked if mode in allowed] or ["values"]}


def strategy_of(run: Input) -> str:
    """What is to happen if the thread is busy. Protocol v2 has its own spelling."""
    strategy: Any = run.get("multitask_strategy") or run.get("multitaskStrategy") or "enqueue"
    if strategy not in STRATEGIES:
        raise bad_request(f"`multitask_strategy` must be one of {', '.join(STRATEGIES)}.")
    return str(strategy)
