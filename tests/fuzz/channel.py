"""A channel's cursor is parsed against the store, so its target brings a small one."""

from contextlib import aclosing

import trio

from gateway import sse
from gateway.caller import Caller
from gateway.config.settings import Auth, Config
from gateway.errors import Refusal
from gateway.protocols.jsontext import loads
from gateway.runs.channels import ChannelFeed
from gateway.runs.node import Node
from gateway.runs.service import Runs
from gateway.store.deadlines import Deadlines
from gateway.store.log import RunInfo
from gateway.store.memory import MemoryStore

# One wrong digit turns the id of a run of the channel into that of any other.
_RUNS = [("ann", "c"), ("ann", "c"), ("ann", "c"), ("ann", "other"), ("bob", "c")]
_OURS = [f"{number:020}" for number in range(3)]


async def _read(cursor):
    config = Config(auth=Auth(mode="local"))
    store = MemoryStore(config, Deadlines())
    for number, (owner, channel) in enumerate(_RUNS):
        info = RunInfo(
            run_id=f"{number:020}",
            owner=owner,
            thread_id="t",
            upstreams=["u"],
            started_at=number + 1,
            ttl=60,
            channel=channel,
        )
        writer = await store.create(info, [], 0, lambda cause: None)
        writer.append(
            [b'id: x\ndata: {"of":"%020d","n":%d}\n\n' % (number, n) for n in range(3)], []
        )
        if number == 1:
            await writer.finish([], [])
    async with trio.open_nursery() as nursery, store.roster("ann", "c") as roster:
        roster.epoch = "0" * 8
        feed = ChannelFeed(Runs(Node(config, store, {}, nursery)), Caller("ann"), "c", roster)
        async with aclosing(feed):
            frames = await _frames(feed, cursor)
        nursery.cancel_scope.cancel()
    return frames


async def _frames(feed, cursor):
    """None if the cursor is refused."""
    try:
        if cursor:
            await feed.seek(cursor)
    except Refusal:
        return None
    parser, frames = sse.Parser(), []
    while data := await feed.read():
        frames += parser.feed(bytes(data))
    return frames


def check(data):
    """A cursor is refused, or leads to the channel's own events and to ids that resume them."""
    frames = trio.run(_read, data.decode("latin-1")) or []
    events = [event for frame in frames if "of" in (event := loads(frame.data))]
    assert {event["of"] for event in events} <= set(_OURS)
    if frames:
        assert trio.run(_read, frames[0].id) is not None


SEEDS = [frame.id.encode() for frame in trio.run(_read, None)]
