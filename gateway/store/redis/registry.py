"""Finding runs by owner, name, key, channel and status.

Entries are hints: a run's record alone says whether it exists. A live run's entries are given the
longest time that it could stay, so that they need no renewal and still expire after a crash.
"""

import secrets
from collections.abc import Sequence

from gateway.store.base import TOMBSTONES, Query
from gateway.store.log import RunInfo
from gateway.store.redis import records, scripts
from gateway.store.redis.client import Client
from gateway.store.redis.keys import digest
from gateway.store.redis.scripts import millis

#: The scope that lists everyone's runs.
_EVERYONE = digest()
_PAGE = 256


class Registry:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._keys = client.keys

    async def file(
        self, info: RunInfo, names: Sequence[str], stay: float, *, link: bool = False
    ) -> None:
        """Lists a run under its owner for `stay` seconds; 0 says that it is gone.

        `names` are digests. With `link` they are taken over, and the run joins its channel.
        """
        scope = digest(info.owner)
        lists = [self._list(scope)]
        live = [self._list(scope, live=True)]
        others = [self._keys.owner(scope, "name", name) for name in names]
        channel = ""
        if info.key is not None:
            lists.append(self._list(scope, key=info.key))
        if info.channel is not None:
            lists.append(self._list(scope, channel=info.channel))
            live.append(self._list(scope, channel=info.channel, live=True))
            channel = digest(info.owner, info.channel)
            others += self.channel_keys(scope, channel)
        await self._index(scope, info, stay, lists, live, others, len(names), link, channel)

    async def file_for_admin(self, info: RunInfo, stay: float) -> None:
        lists, live = [self._list(_EVERYONE)], [self._list(_EVERYONE, live=True)]
        await self._index(_EVERYONE, info, stay, lists, live, [], 0, False, "")

    def channel_keys(self, scope: str, channel: str) -> list[str]:
        record = self._keys.owner(scope, "channel", channel)
        return [record, f"{record}:members"]

    async def find(self, owner: str, name: str) -> str | None:
        scope = digest(owner)
        key = self._keys.owner(scope, "name", digest(name))
        run_id: bytes | None = await self._client.call(scripts.FIND, scope, [key])
        return run_id.decode() if run_id else None

    async def select(self, query: Query) -> list[RunInfo]:
        live = query.status == "running"
        if query.owner is None:
            scope = _EVERYONE
            source = self._list(scope, live=live)
        else:
            scope = digest(query.owner)
            source = self._list(scope, key=query.key, channel=query.channel, live=live)
        keys = [self._keys.owner(scope, "expiries"), source]
        found: dict[str, RunInfo] = {}
        latest, skip = repr(query.before[0]).encode() if query.before else b"+inf", 0
        size = min(query.limit + 1, _PAGE)
        while len(found) < query.limit:
            page = await self._client.call(scripts.PAGE, scope, keys, latest, skip, size)
            ids, times, gone = page[0::3], page[1::3], page[2::3]
            kept = [run_id.decode() for run_id, flag in zip(ids, gone, strict=True) if not flag]
            found |= {info.run_id: info for info in await self._infos(kept) if query.matches(info)}
            if len(ids) < size:
                break
            # By time and not by rank, since runs come and go between pages.
            skip = times.count(times[-1]) + (skip if float(times[-1]) == float(latest) else 0)
            latest, size = times[-1], _PAGE
        return list(found.values())[: query.limit]

    async def _infos(self, run_ids: list[str]) -> list[RunInfo]:
        infos: dict[str, RunInfo | None] = {}
        for batch in self._client.batches(run_ids, str):
            snapshots = await records.read(self._client, batch)
            infos.update(zip(batch, (snapshot.info for snapshot in snapshots), strict=True))
        return [info for run_id in run_ids if (info := infos[run_id])]

    def _list(
        self, scope: str, *, key: str | None = None, channel: str | None = None, live: bool = False
    ) -> str:
        if key is not None:
            return self._keys.owner(scope, "runs", "key", digest(key))
        narrowed = () if channel is None else ("channel", digest(channel))
        return self._keys.owner(scope, "live" if live else "runs", *narrowed)

    async def _index(
        self,
        scope: str,
        info: RunInfo,
        stay: float,
        lists: list[str],
        live: list[str],
        others: list[str],
        names: int,
        link: bool,
        channel: str,
    ) -> None:
        if not stay:
            joined, left = [], lists + live
        elif info.status == "running":
            joined, left = lists + live, []
        else:
            joined, left = lists, live
        await self._client.call(
            scripts.INDEX,
            scope,
            [self._keys.owner(scope, "expiries"), *joined, *left, *others],
            *(info.run_id, repr(info.started_at), millis(stay) if stay else 0, millis(info.ttl)),
            *(len(joined), len(left), names, "link" * link),
            *(channel, secrets.token_hex(4), TOMBSTONES),
        )
