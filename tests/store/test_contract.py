"""The promises of gateway/store/base.py, held against every store.

`here` and `there` are two nodes. With the memory store they are the same one.
"""

import contextlib
import random
from functools import partial

import pytest
import trio

from gateway.errors import Refusal
from gateway.ids import new_run_id
from gateway.protocols import FORMATS
from gateway.store.base import TOMBSTONES, Query
from tests.store.runs import Run, gone, open_store, settings, texts, until
from tests.store.servers import Cluster, Sentinel
from tests.support import RedisServer

SERVERS = {"redis": RedisServer, "sentinel": Sentinel, "cluster": Cluster}


@pytest.fixture(scope="module", params=["memory", *SERVERS])
def url(request):
    if request.param == "memory":
        yield "memory"
    else:
        with SERVERS[request.param]() as server:
            yield server.url


@contextlib.asynccontextmanager
async def two_nodes(url, **sections):
    config = settings(url, **sections)
    async with open_store(config) as here:
        other = contextlib.nullcontext(here) if url == "memory" else open_store(config)
        async with other as there:
            yield here, there


@pytest.fixture
async def nodes(url):
    async with two_nodes(url) as pair:
        yield pair


@pytest.fixture
def here(nodes):
    return nodes[0]


@pytest.fixture
def there(nodes):
    return nodes[1]


async def test_a_run_that_was_never_created_is_not_found(here):
    run_id = new_run_id()
    await here.cancel(run_id, "stop")
    await here.delete(run_id)
    assert await here.get(run_id) is None
    assert await here.claim(run_id, print) is None
    assert await here.find("ann", "name") is None
    async with here.open(run_id) as log:
        assert log is None
    assert here.stored_bytes == 0


async def test_every_node_sees_both_tapes_grow_and_end(here, there):
    run = await Run.create(here, relay="chat")
    run.say("before")
    async with here.open(run.id) as near, there.open(run.id) as far:
        assert near.events.data == far.events.data == run.data
        statuses = []
        far.events.listen(lambda: statuses.append((far.events.state, far.info.status)))
        run.say("after", "ünï\u2028cöde")
        await until(lambda: len(far.events) == 4, timeout=2)
        await run.finish()
        await until(lambda: far.events.state == far.relayed.state == "done", timeout=2)
        for log in (near, far):
            assert (log.events.data, len(log.events)) == (run.data, 5)
            assert (log.relayed.data, len(log.relayed)) == (b"".join(run.relayed), 5)
        assert statuses[-1] == ("done", "completed")


async def test_readers_who_come_at_any_moment_get_the_same_frames(here, there):
    rng = random.Random(1)

    async def read(store, run, delay):
        await trio.sleep(delay)
        async with store.open(run.id) as log:
            derived = await log.tape(FORMATS["task"])
            await until(lambda: log.events.state == derived.state == "done")
            assert log.events.data == run.data
            assert len(log.events) == len(run.events)

    async def write(nursery):
        run = await Run.create(here)
        for _ in range(6):
            nursery.start_soon(read, rng.choice([here, there]), run, rng.random() / 4)
        for number in range(40):
            run.say(f"{number}" + "x" * rng.choice([0, 0, 0, 0, 0, 0, 70_000, 300_000]))
            await trio.sleep(rng.random() / 100)
        await run.finish()

    async with trio.open_nursery() as nursery:
        for _ in range(8):
            nursery.start_soon(write, nursery)


async def test_the_record_is_stored_with_the_next_append(here, there):
    run = await Run.create(here, channel="c", key="k", fingerprint="f")
    run.writer.info.handle = {"run": "upstream-1", "seen": 3}
    run.say("a")
    await here.get(run.id)
    assert await there.get(run.id) == run.writer.info


async def test_a_finished_run_goes_after_its_ttl_and_a_live_one_stays(here, there):
    live, ended = [await Run.create(here, ttl=0.2, names=[name]) for name in "ab"]
    await ended.finish()
    await until(partial(gone, there, ended.id))
    for store in (here, there):
        async with store.open(ended.id) as log:
            assert log is None
    assert await there.find("ann", "b") is None
    assert (await there.find("ann", "a")).run_id == live.id
    assert [info.run_id for info in await there.select(Query(owner="ann"))] == [live.id]


async def test_a_name_belongs_to_its_owner_and_follows_the_newest_link(here, there):
    name = "key:{odd} \n\udc80" + "long" * 1000
    first = await Run.create(here, names=[name])
    assert (await there.find("ann", name)).run_id == first.id
    assert await there.find("bob", name) is None
    second = await Run.create(there)
    await there.link(second.writer.info, name)
    await first.finish()
    await here.delete(first.id)
    assert (await here.find("ann", name)).run_id == second.id


async def test_select_filters_and_pages_newest_first(here, there):
    rng, runs = random.Random(2), []
    for number in range(30):
        fields = {"owner": ["ann", "bob"], "key": [None, "k"], "channel": [None, "c", "d"]}
        fields = {name: rng.choice(values) for name, values in fields.items()}
        # Three runs share each start time.
        run_id, started_at = f"{number % 3 * 5:x}{number:019x}", 1e9 + number // 3 / 7
        runs.append(await Run.create(here, run_id=run_id, started_at=started_at, **fields))
        if status := rng.choice([None, "completed", "failed"]):
            await runs[-1].finish(status)
    infos = [run.writer.info for run in reversed(runs)]
    for filters in (
        {"owner": None},
        {"owner": None, "status": "running"},
        {"owner": "ann"},
        {"owner": "ann", "status": "failed"},
        {"owner": "bob", "key": "k", "channel": "c"},
        {"owner": "bob", "channel": "d", "status": "running"},
    ):
        query, found = Query(**filters, limit=2), []
        expected = list(filter(query.matches, infos))
        while page := await there.select(query):
            found += page
            query.before = page[-1].started_at, page[-1].run_id
        assert found == expected


async def test_a_cancel_reaches_the_writer_of_an_idle_run_at_once(here, there):
    run = await Run.create(here)
    await here.get(run.id)
    await there.cancel(run.id, "stop")
    # Far less than the time between renewals, so that only a message can have brought it.
    await until(lambda: run.interrupts, timeout=1)
    assert run.interrupts[0] == "stop"


async def test_a_released_run_cuts_off_its_readers_and_is_continued_by_one_claim(here, there):
    run = await Run.create(here, relay="chat", names=["name"])
    run.writer.info.handle = {"run": "upstream-1"}
    run.say("a")
    assert not await run.pass_to(there)
    async with here.open(run.id) as near, there.open(run.id) as far:
        await run.writer.release()
        await until(lambda: near.events.state == far.events.state == "broken", timeout=2)
    assert (await there.get(run.id)).orphaned
    wins = []

    async def claim(store):
        wins.append(await run.pass_to(store))

    async with trio.open_nursery() as nursery:
        for store in (here, there) * 3:
            nursery.start_soon(claim, store)
    assert wins.count(True) == 1
    assert run.writer.held == (2, 2, len(run.data + b"".join(run.relayed)))
    assert (run.writer.info.handle, run.writer.info.orphaned) == ({"run": "upstream-1"}, False)
    run.say("b")
    await run.finish()
    for store in (here, there):
        async with store.open(run.id) as log:
            assert (texts(log), log.events.state) == (["a", "b"], "done")
        assert (await store.find("ann", "name")).status == "completed"


async def test_a_cancel_of_an_orphan_reaches_whoever_claims_it(here, there):
    run = await Run.create(here)
    await run.writer.release()
    await here.cancel(run.id, "stop")
    assert await run.pass_to(there)
    assert run.interrupts == ["stop"]


async def test_deleting_a_live_run_cuts_off_its_readers_and_drops_later_appends(here, there):
    run = await Run.create(here, names=["name"])
    async with here.open(run.id) as near, there.open(run.id) as far:
        await there.delete(run.id)
        await until(lambda: near.events.state == far.events.state == "broken", timeout=2)
    run.say("late")
    await run.finish()
    assert await here.get(run.id) is None
    assert await here.find("ann", "name") is None
    assert await here.select(Query(owner="ann")) == []
    assert here.stored_bytes == there.stored_bytes == 0


async def test_a_reader_on_any_node_counts_as_a_reader(here, there):
    run = await Run.create(here)
    await trio.sleep(0.1)
    assert await run.writer.unread_for() >= 0.09
    async with there.open(run.id) as log:
        log.readers += 1
        assert await run.writer.unread_for() == 0
        log.readers -= 1
        log.unread_since = left = trio.current_time()
    unread = await until(run.writer.unread_for)
    assert unread <= trio.current_time() - left + 0.01


async def test_a_roster_lists_earlier_and_later_runs_of_its_owner_alone(here, there):
    async with there.roster("ann", "c") as roster:
        assert (roster.first, roster.runs) == (0, [])
        first = await Run.create(here, channel="c")
        await Run.create(here, channel="c", owner="bob")
        await Run.create(here, channel="d")
        changed = trio.Event()
        await until(lambda: roster.runs, timeout=2)
        roster.listen(changed.set)
        second = await Run.create(there, channel="c")
        await changed.wait()
        assert roster.runs == [first.id, second.id]
    async with here.roster("ann", "c") as again:
        assert (again.epoch, again.first, again.runs) == (roster.epoch, 0, roster.runs)


async def test_a_roster_is_trimmed_only_beyond_its_tombstones(here, there):
    ids = []
    async with there.roster("ann", "c") as roster:
        for _ in range(TOMBSTONES + 10):
            run = await Run.create(here, channel="c")
            await here.delete(run.id)
            ids.append(run.id)
        ids.append((await Run.create(here, channel="c")).id)
        await until(lambda: roster.runs[-1] == ids[-1])
        assert 0 < roster.first <= 10
        assert roster.runs == ids[roster.first :]


async def test_a_lock_has_one_holder_and_a_cancelled_waiter_leaves_it_free(here, there):
    inside = []

    async def work(store):
        async with store.lock("name"):
            inside.append(1)
            await trio.sleep(0.005)
            assert inside.pop() and not inside

    async with trio.open_nursery() as nursery:
        for store in (here, there) * 5:
            nursery.start_soon(work, store)
    async with here.lock("name"), there.lock("another"):
        with trio.move_on_after(0.05) as waiting:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(work, there)
        assert waiting.cancelled_caught
    with trio.fail_after(2):
        await work(there)


async def test_a_full_node_drops_finished_runs_then_refuses_then_fails_the_largest(url):
    async with two_nodes(url, limits={"total_bytes": 1_000_000}) as (here, _):
        for _ in range(5):
            run = await Run.create(here)
            run.say("x" * 400_000)
            await run.finish()
            assert here.stored_bytes <= 1_000_000
        small = await Run.create(here, request_bytes=100_000)
        large = await Run.create(here)
        large.say("x" * 800_000)
        with pytest.raises(Refusal, match="total_bytes") as refusal:
            await Run.create(here, request_bytes=200_000)
        assert refusal.value.status == 503
        small.say("x" * 300_000)
        assert (large.codes, small.codes) == (["too_large"], [])
        await large.finish("failed")
        assert here.stored_bytes < 500_000
