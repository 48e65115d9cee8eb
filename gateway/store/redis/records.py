"""Reading runs as Redis has them."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec

from gateway.store.log import RunInfo
from gateway.store.redis import scripts
from gateway.store.redis.client import Client

#: `doubted`: the server has changed, and the writer has yet to confirm that nothing is missing.
#: `lost`: it never will.
State = Literal["running", "doubted", "orphaned", "lost", "ended", "deleted", "missing"]
Pair = tuple[int, int]

decode_info = msgspec.json.Decoder(RunInfo).decode


class Snapshot(NamedTuple):
    """A run at one instant. Pairs are of the native and the relayed tape."""

    state: State
    info: RunInfo | None
    lengths: Pair
    slices: tuple[bytes, bytes]


async def read(
    client: Client,
    run_ids: Sequence[str],
    *,
    follow: bool = False,
    size: int = 0,
    offsets: Pair = (0, 0),
) -> list[Snapshot]:
    """Reads runs of one lane. `follow` has this node told of their changes for one lease."""
    keys = [key for run_id in run_ids for key in client.keys.run(run_id)]
    mode = "follow" if follow else "peek"
    reply = await client.call(scripts.READ, run_ids[0], keys, mode, size, *offsets)
    snapshots = []
    for at in range(0, len(reply), 7):
        state, record, lease_end, *tapes = reply[at : at + 7]
        info = _info(record, state.decode(), lease_end / 1000) if record else None
        snapshots.append(Snapshot(state.decode(), info, tuple(tapes[:2]), tuple(tapes[2:])))
    return snapshots


async def operate(client: Client, run_id: str, operation: str, argument: str = "") -> object:
    """One of the operations in run.lua. None if the run is gone."""
    keys = client.keys.run(run_id)
    return await client.call(scripts.RUN, run_id, keys, operation, argument)


def as_running(info: RunInfo) -> RunInfo:
    """A writer may note the end before it has stored the last frames."""
    info.status, info.reason, info.ended_at = "running", None, None
    return info


def as_lost(info: RunInfo, ended_at: float) -> RunInfo:
    return msgspec.structs.replace(
        info, status="failed", reason="store_lost", ended_at=ended_at, orphaned=False
    )


def _info(record: bytes, state: State, lease_end: float) -> RunInfo:
    info = decode_info(record)
    info.orphaned = state == "orphaned"
    if state == "lost":
        return as_lost(info, lease_end)
    return info if state == "ended" else as_running(info)
