"""The Redis store while Redis, the network or another node fails."""

import contextlib
import signal
import time
from functools import partial

import pytest
import trio

from gateway.errors import Refusal
from gateway.protocols import FORMATS, native
from gateway.store.base import Query
from tests.store.runs import Run, open_store, orphaned, settings, texts, until
from tests.store.servers import Wire, command, info
from tests.support import RedisServer, parse_sse


@pytest.fixture
def own_redis():
    with RedisServer() as server:
        yield server


@pytest.fixture
def wire(redis):
    with Wire(redis) as wire:
        yield wire


def restart(server):
    """It comes back with what it had at its last SAVE."""
    server.kill()
    server.start()


def ids(tape):
    return [int(frame.id.split(".")[1]) for frame in parse_sse(bytes(tape.data))]


@pytest.mark.parametrize("moment", ["create", "append", "finish"])
async def test_a_write_whose_reply_was_lost_is_stored_once(wire, moment):
    config = settings(wire.url)
    async with open_store(config) as here, open_store(config) as there:
        wire.lose_reply_to = {"create": b"expiries", "append": b"once", "finish": b"finish"}[moment]
        run = await Run.create(here, channel="c")
        run.say("once")
        await here.get(run.id)
        await run.finish()
        assert wire.lose_reply_to is None
        async with there.open(run.id) as log, there.roster("ann", "c") as roster:
            assert (log.events.data, log.events.state) == (run.data, "done")
            assert roster.runs == [run.id]
        assert run.interrupts == []


async def test_a_short_outage_holds_events_back_and_loses_none(wire):
    config = settings(wire.url)
    async with open_store(config) as here, open_store(config) as there:
        run = await Run.create(here)
        async with here.open(run.id) as near, there.open(run.id) as far:
            wire.down = True
            await until(lambda: not here.ready and not there.ready)
            run.say(*range(100))
            with pytest.raises(Refusal, match="cannot be reached") as refusal:
                await Run.create(there)
            assert refusal.value.status == 503
            assert len(near.events) == len(far.events) == 1
            wire.down = False
            await run.finish()
            await until(lambda: far.events.state == "done")
            assert near.events.data == far.events.data == run.data
        assert run.interrupts == []


async def test_an_outage_longer_than_the_lease_leaves_nobody_waiting(wire):
    config = settings(wire.url, lease=0.8, limits={"total_bytes": 1_000_000})
    async with open_store(config) as here, open_store(config) as there:
        run, flood = await Run.create(here), await Run.create(here)
        async with (
            here.open(run.id) as near,
            there.open(run.id) as far,
            there.roster("ann", "c") as roster,
        ):
            wire.down = True
            await until(lambda: not here.ready)
            flood.say("x" * 1_200_000)
            assert flood.codes == ["too_large"]
            await flood.finish("failed")
            await until(lambda: near.events.state == far.events.state == "broken")
            await until(lambda: not roster.epoch)
        assert run.codes == ["node_lost"]
        assert here.stored_bytes == there.stored_bytes == 0


async def test_a_node_that_lost_its_lease_cannot_write_after_the_adopter(redis, wire):
    async with (
        open_store(settings(wire.url, prefix="fence")) as here,
        open_store(settings(redis.url, prefix="fence")) as there,
    ):
        run = await Run.create(here)
        await here.get(run.id)
        wire.down = True
        await until(lambda: not here.ready)
        # As after a pause of its machine, the lease is over although the node's clock denies it.
        command(redis, "HSET", f"fence:1:{{{run.id[0]}}}:run:{run.id}", "lease", 1)
        zombie = run.writer
        assert await run.pass_to(there)
        zombie.append([b"id: x\ndata: {}\n\n"], [])
        wire.down = False
        await until(lambda: run.interrupts)
        assert run.codes == ["node_lost"]
        run.say("adopted")
        await run.finish()
        async with here.open(run.id) as log:
            assert log.events.data == run.data


async def test_leases_and_locks_last_while_their_node_lives_and_all_expires_after_it(own_redis):
    sections = {"runs": {"max_duration": 0.1}, "server": {"drain": 0}}
    config = settings(own_redis.url, lease=0.6, **sections)
    async with open_store(config) as there, trio.open_nursery() as nursery:

        async def live(task_status):
            async with open_store(config) as here, here.lock("lock"):
                task_status.started(
                    await Run.create(here, ttl=1, names=["n"], key="k", channel="c", relay="chat")
                )
                await trio.sleep_forever()

        run = await nursery.start(live)
        await trio.sleep(0.05)
        async with there.open(run.id) as log, there.roster("ann", "c"):
            with trio.move_on_after(1) as waiting:
                async with there.lock("lock"):
                    pass
            assert waiting.cancelled_caught
            assert (log.events.state, run.interrupts) == ("open", [])
            nursery.cancel_scope.cancel()
            with trio.CancelScope(shield=True):
                await until(lambda: log.events.state == "broken")
                assert await orphaned(there, run.id)
    await until(lambda: command(own_redis, "KEYS", "*") == [])


async def test_the_writer_restores_a_tail_and_an_end_that_a_restart_lost(own_redis):
    config = settings(own_redis.url)
    async with open_store(config) as here, open_store(config) as there:
        live, ended = await Run.create(here, relay="chat"), await Run.create(here)
        await here.get(ended.id)
        command(own_redis, "SAVE")
        async with there.open(live.id) as far:
            live.say(*["x" * 100_000] * 7)
            ended.say("all")
            await ended.finish()
            await until(lambda: len(far.events) == 8)
            restart(own_redis)
            live.say("after")
            await live.finish()
            await until(lambda: far.events.state == "done")
            assert far.events.data == live.data
        async with open_store(config) as fresh:
            for run in (live, ended):
                async with fresh.open(run.id) as log:
                    assert (log.events.data, log.info.status) == (run.data, "completed")
            async with fresh.open(live.id) as log:
                assert log.relayed.data == b"".join(live.relayed)
        assert live.interrupts == ended.interrupts == []


async def test_a_tail_lost_with_its_writer_ends_the_run_under_ids_never_used(own_redis):
    config = settings(own_redis.url, lease=1)
    async with open_store(config) as here:
        run = await Run.create(here, relay="chat")
        run.say("kept")
        await here.get(run.id)
        command(own_redis, "SAVE")
        run.say("lost", "lost too", "and this")
        async with here.open(run.id) as log:
            shown = [ids(log.events), ids(log.relayed), ids(await log.tape(FORMATS["ai-sdk"]))]
    restart(own_redis)
    copies = []
    for _ in range(2):
        async with open_store(config) as there, there.open(run.id) as log:
            assert (log.info.status, log.info.reason) == ("failed", "store_lost")
            assert not await run.pass_to(there)
            *_, error, complete = native.decode(log.events.data)
            assert (texts(log), error.code, complete.status) == (["kept"], "store_lost", "failed")
            tapes = log.events, log.relayed, await log.tape(FORMATS["ai-sdk"])
            for tape, before in zip(tapes, shown, strict=True):
                closing = ids(tape)[tape.cut :]
                assert tape.state == "done"
                assert closing and min(closing) > 10**14
                assert {tape.locate(number) for number in before[tape.cut :]} == {tape.cut}
                assert [tape.locate(n) for n in ids(tape)] == list(range(1, len(tape) + 1))
            copies.append([tape.data for tape in tapes])
    assert copies[0] == copies[1]


async def test_a_restart_with_nothing_saved_fails_live_runs_and_renumbers_channels(own_redis):
    config = settings(own_redis.url)
    async with open_store(config) as here, open_store(config) as there:
        run = await Run.create(here, channel="c")
        async with here.open(run.id) as near, there.open(run.id) as far:
            async with there.roster("ann", "c") as roster:
                epoch = roster.epoch
                restart(own_redis)
                await until(lambda: run.interrupts and far.events.state == "broken")
                await until(lambda: roster.epoch != epoch)
            assert run.codes == ["store_lost"]
            assert native.decode(near.events.data)[-1].reason == "store_lost"
        await run.finish("failed")
        assert await here.get(run.id) is None
        await (await Run.create(here)).finish()


async def test_a_full_redis_refuses_new_runs_and_still_ends_and_serves_the_others(own_redis):
    command(
        own_redis, "CONFIG", "SET", "maxmemory", int(info(own_redis)["used_memory"]) + 8_000_000
    )
    config = settings(own_redis.url)
    async with open_store(config) as here, open_store(config) as there:
        quiet, flood = await Run.create(here), await Run.create(here)
        while not flood.interrupts:
            flood.say("x" * 100_000)
            await here.get(flood.id)
        assert "Redis is out of memory" in flood.interrupts[0].message
        await flood.finish("failed")
        with pytest.raises(Refusal, match="maxmemory") as refusal:
            await Run.create(there)
        assert (refusal.value.status, refusal.value.code) == (503, "store_full")
        await there.cancel(quiet.id, "stop")
        await until(lambda: quiet.interrupts)
        assert quiet.interrupts[0] == "stop"
        async with there.open(flood.id) as log:
            assert (log.events.data, log.events.state) == (flood.data, "done")
        await there.delete(flood.id)
        await until(lambda: int(info(own_redis)["used_memory"]) < 6_000_000)
        await (await Run.create(there)).finish()


async def test_an_owner_who_fills_redis_is_refused_before_the_others(own_redis):
    command(own_redis, "CONFIG", "SET", "maxmemory", 20_000_000)
    async with open_store(settings(own_redis.url)) as store:
        with pytest.raises(Refusal, match="maxmemory"):
            for _ in range(200):
                run = await Run.create(store)
                run.say("x" * 200_000)
                await run.finish()
        other = await Run.create(store, owner="bob")
        other.say("still served")
        await other.finish()
        assert (await store.get(other.id)).status == "completed"


async def test_a_node_refuses_to_read_a_run_for_which_it_has_no_room(redis):
    async with (
        open_store(settings(redis.url, prefix="room")) as here,
        open_store(settings(redis.url, prefix="room", limits={"total_bytes": 500_000})) as there,
    ):
        run = await Run.create(here)
        async with there.open(run.id) as log:
            run.say(*["x" * 100_000] * 9)
            await until(lambda: log.events.state == "broken")
        await run.finish()
        with pytest.raises(Refusal, match="total_bytes"):
            async with there.open(run.id):
                pass
        assert there.stored_bytes == 0


async def test_scripts_that_were_flushed_are_loaded_again(redis):
    async with open_store(settings(redis.url)) as here:
        run = await Run.create(here)
        command(redis, "SCRIPT", "FLUSH")
        await run.finish()
        assert [run.status for run in await here.select(Query(owner="ann"))] == ["completed"]


async def test_many_runs_share_calls_and_many_readers_share_one_copy(own_redis):
    def calls():
        stats = info(own_redis, "commandstats")["cmdstat_evalsha"]
        return int(stats.split(",")[0].removeprefix("calls="))

    async def read(run):
        async with there.open(run.id) as log:
            logs.add(log)

    config = settings(own_redis.url, lease=60)
    async with open_store(config) as here, open_store(config) as there:
        runs, logs = [await Run.create(here) for _ in range(200)], set()
        await here.get(runs[-1].id)
        before = calls()
        for run in runs:
            run.say("a", "b")
        async with here.open(runs[-1].id) as log:
            assert len(log.events) == 3
        async with trio.open_nursery() as nursery:
            for _ in range(200):
                nursery.start_soon(read, runs[0])
        assert len(logs) == 1
        assert calls() - before <= 6


async def test_a_large_log_is_read_in_short_steps(redis):
    class Steps(trio.abc.Instrument):
        longest = began = 0

        def before_task_step(self, task):
            self.began = time.thread_time()

        def after_task_step(self, task):
            if self.began:
                self.longest = max(self.longest, time.thread_time() - self.began)

    config = settings(redis.url)
    async with open_store(config) as here, open_store(config) as there:
        run = await Run.create(here)
        run.say(*range(200_000))
        await run.finish()
        trio.lowlevel.add_instrument(steps := Steps())
        async with there.open(run.id) as log:
            trio.lowlevel.remove_instrument(steps)
            assert log.events.data == run.data
        assert steps.longest < 0.05


async def test_an_orphan_of_a_dead_node_is_claimed_with_all_that_was_accepted(redis):
    config = settings(redis.url, lease=0.5)
    async with open_store(config) as there:
        async with open_store(config) as here:
            run = await Run.create(here)
            run.say("a")
        await until(partial(orphaned, there, run.id))
        assert await run.pass_to(there)
        await run.finish()
        async with there.open(run.id) as log:
            assert log.events.data == run.data


async def test_a_handle_that_no_frame_followed_is_stored_with_the_lease(redis):
    async def handle():
        return (await there.get(run.id)).handle

    config = settings(redis.url, lease=2)
    async with open_store(config) as here, open_store(config) as there:
        run = await Run.create(here)
        await here.get(run.id)
        run.writer.info.handle = {"run": "upstream-1"}
        assert await until(handle) == {"run": "upstream-1"}


async def test_a_crowd_of_readers_does_not_overflow_the_connection(own_redis):
    async def read(run):
        async with there.open(run.id) as log:
            assert log.events.data == run.data

    command(own_redis, "CONFIG", "SET", "client-output-buffer-limit", "pubsub 8mb 0 0")
    config = settings(own_redis.url)
    async with open_store(config) as here, open_store(config) as there:
        runs = [await Run.create(here) for _ in range(200)]
        for run in runs:
            run.say("x" * 130_000)
        for run in runs:
            await here.get(run.id)
        connections = int(info(own_redis)["total_connections_received"])
        async with trio.open_nursery() as nursery:
            for run in runs:
                nursery.start_soon(read, run)
        assert int(info(own_redis)["total_connections_received"]) == connections + 1  # the INFO


async def test_a_server_that_has_gone_silent_is_given_up_and_the_run_goes_on(
    own_redis, monkeypatch
):
    monkeypatch.setattr("gateway.store.redis.servers.TIMEOUT", 0.5)
    async with open_store(settings(own_redis.url)) as here:
        run = await Run.create(here)
        own_redis.process.send_signal(signal.SIGSTOP)
        run.say("meanwhile")
        await until(lambda: not here.ready)
        own_redis.process.send_signal(signal.SIGCONT)
        await run.finish()
        async with here.open(run.id) as log:
            assert (log.events.data, run.interrupts) == (run.data, [])


async def test_a_follower_that_has_some_of_a_lost_tail_closes_the_run_like_any_node(own_redis):
    config = settings(own_redis.url, lease=2)
    async with open_store(config) as there, contextlib.AsyncExitStack() as reader:
        async with trio.open_nursery() as nursery:

            async def pump(task_status):
                async with open_store(config) as here:
                    task_status.started(await Run.create(here))
                    await trio.sleep_forever()

            run = await nursery.start(pump)
            command(own_redis, "SAVE")
            run.say("lost")
            await until(partial(has_text, there, run.id))
            nursery.cancel_scope.cancel()
        early = await reader.enter_async_context(there.open(run.id))
        restart(own_redis)
        await until(lambda: early.events.state != "open")
        assert early.events.state == "broken"
        async with there.open(run.id) as log:
            assert (texts(log), log.info.reason) == ([], "store_lost")


async def has_text(store, run_id):
    async with store.open(run_id) as log:
        return texts(log)
