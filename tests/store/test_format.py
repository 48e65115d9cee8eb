"""Keys written by an earlier release are still read, and docs/redis.md lists every kind of key.

`python -m tests.store.test_format` writes the sample for a new format version. A kept sample is
never written again.
"""

import json
import re
from pathlib import Path

import pytest
import trio

from gateway.store.base import Query
from gateway.store.redis.keys import VERSION
from tests.store.runs import Run, open_store, settings, texts, until
from tests.store.servers import command, info
from tests.support import ROOT, RedisServer

SAMPLE = Path(__file__).with_name(f"format-{VERSION}.json")
ENDED, RELEASED = "a" * 20, "b" * 20
FOR_EVER = 2**46


async def write_sample(server):
    async with open_store(settings(server.url, prefix="runwire")) as store:
        common = {"channel": "talk", "relay": "chat"}
        ended = await Run.create(
            store, run_id=ENDED, started_at=1.8e9, key="report", names=["key:report"], **common
        )
        ended.say("Hello", " wörld")
        await ended.finish()
        released = await Run.create(store, run_id=RELEASED, started_at=1.8e9 + 1, **common)
        released.writer.info.handle = {"run_id": "upstream-1"}
        released.say("Half")
        await released.writer.release()
        await store.cancel(RELEASED, "stop")
        async with store.lock("thread"):
            await until(lambda: len(command(server, "KEYS", "*:live")) == 2)
            return dump(server)


def dump(server):
    sample = {}
    for key in sorted(command(server, "KEYS", "*")):
        assert command(server, "PTTL", key) > 0, f"{key} never expires"
        kind = command(server, "TYPE", key).decode()
        if kind == "string":
            value = command(server, "GET", key).decode()
        elif kind == "hash":
            value = [word.decode() for word in command(server, "HGETALL", key)]
        else:
            flat = command(server, "ZRANGE", key, 0, -1, "WITHSCORES")
            value = [word.decode() for word in reversed(flat)]
        sample[key.decode()] = {kind: value}
    return sample


def restore(server, sample):
    """Puts the keys back as if no time had passed and the server were the same."""
    for key, entry in sample.items():
        ((kind, value),) = entry.items()
        if kind == "string":
            command(server, "SET", key, value)
        elif kind == "hash":
            command(server, "HSET", key, *value, "server", info(server)["master_replid"])
            if "lease" in value:
                command(server, "HSET", key, "lease", 1)
        else:
            command(server, "ZADD", key, *value)
            for member in value[1::2] if key.endswith(":expiries") else ():
                command(server, "ZADD", key, FOR_EVER, member)


@pytest.mark.parametrize("version", range(1, VERSION + 1))
async def test_the_kept_sample_of_every_format_is_read(redis, version):
    command(redis, "FLUSHALL")
    sample = SAMPLE.with_name(f"format-{version}.json")
    restore(redis, json.loads(sample.read_text(encoding="utf-8")))
    async with open_store(settings(redis.url, prefix="runwire")) as store:
        assert (await store.find("ann", "key:report")).run_id == ENDED
        for query, expected in (
            (Query(owner=None), [RELEASED, ENDED]),
            (Query(owner="ann", key="report"), [ENDED]),
            (Query(owner="ann", channel="talk", status="running"), [RELEASED]),
        ):
            assert [run.run_id for run in await store.select(query)] == expected
        async with store.open(ENDED) as log, store.roster("ann", "talk") as roster:
            assert (texts(log), log.info.status) == (["Hello", " wörld"], "completed")
            assert (len(log.relayed), log.relayed.state) == (4, "done")
            assert roster.runs == [ENDED, RELEASED]
        interrupts = []
        writer = await store.claim(RELEASED, interrupts.append)
        assert (writer.info.handle, writer.held[:2]) == ({"run_id": "upstream-1"}, (2, 2))
        assert interrupts == ["stop"]


async def test_today_s_keys_are_the_sample_s_and_are_documented(redis):
    command(redis, "FLUSHALL")
    keys = set(await write_sample(redis))
    assert keys == set(json.loads(SAMPLE.read_text(encoding="utf-8")))
    manual = (ROOT / "docs/redis.md").read_text(encoding="utf-8")
    forms = re.findall(r"`((?:run|owner|lock):[\w:]+)`", manual)
    pattern = "|".join(re.sub("[A-Z]+", "[0-9a-f]+", form) for form in forms)
    for key in keys:
        assert re.fullmatch(rf"runwire:{VERSION}:{{.}}:({pattern})", key)


if __name__ == "__main__":
    with RedisServer() as server, SAMPLE.open("x", encoding="utf-8") as file:
        print(json.dumps(trio.run(write_sample, server), indent=1, ensure_ascii=False), file=file)
