"""A log as bytes: replay, compaction and what an event costs to keep."""

import sys
from itertools import pairwise

import trio
from hypothesis import given
from hypothesis import strategies as st

from gateway import events as ev
from gateway import sse
from gateway.ids import id_pattern
from gateway.protocols import native
from gateway.runs.feeds import CompactFeed, TapeFeed
from gateway.store.deadlines import Deadlines
from gateway.store.log import Log, RunInfo

RUN = "0" * 20
SOURCES = st.sampled_from([None, "a"])
CONTENT = st.text(max_size=5) | st.just("x" * 70_000)
EVENTS = st.lists(
    st.builds(ev.Text, CONTENT, source=SOURCES)
    | st.builds(ev.Thinking, CONTENT, source=SOURCES)
    | st.builds(ev.ToolArgs, st.sampled_from("12"), CONTENT, source=SOURCES)
    | st.builds(ev.Reference, CONTENT),
    max_size=30,
)


def log_of(events, last=True):
    info = RunInfo(run_id=RUN, owner="ann", thread_id="t", upstreams=["u"], started_at=0, ttl=1)
    log, encode = Log(info, lambda size: None), native.Serializer().encode
    for event in events:
        log.append(log.events.numbered(id_pattern(RUN), [sse.encode(encode(event))]), [])
    log.append([], [], last)
    return log


async def drain(feed):
    data = bytearray()
    while (piece := await feed.read()) is not None:
        data += piece
    return bytes(data)


def fold(events):
    folded = ev.Fold()
    folded.add(events)
    return folded.state()


@given(EVENTS, st.data())
async def test_any_id_of_a_compact_replay_resumes_to_the_same_state(events, data):
    log = log_of(events)
    start = data.draw(st.integers(0, len(events)))
    compact = await drain(CompactFeed(log, start, b""))
    merged = native.decode(compact)
    strands = [ev.strand(event) for event in merged]
    assert all(a is None or a != b for a, b in pairwise(strands))
    for count, frame in enumerate(sse.Parser().feed(compact), 1):
        rest = native.decode(await drain(TapeFeed(log.events, int(frame.id.split(".")[1]))))
        assert fold(events[:start] + merged[:count] + rest) == fold(events)


async def test_a_kept_event_costs_its_bytes_and_at_most_sixteen_more():
    for count in (100, 1_000, 30_000):
        for last in (False, True):
            tape = log_of([ev.Text(" token")] * count, last).events
            extra = sys.getsizeof(tape.data) + sys.getsizeof(tape.ends) - len(tape.data)
            assert extra / count <= 16


async def test_deadlines_come_in_order_and_can_be_moved_or_dropped(autojump_clock, nursery):
    deadlines, called = Deadlines(), []
    nursery.start_soon(deadlines.run)
    await trio.sleep(1)
    for key, delay in [("late", 50), ("moved", 5), ("dropped", 6), ("early", 7), ("moved", 20)]:
        deadlines.set(key, delay, lambda key=key: called.append((key, trio.current_time())))
    deadlines.discard("dropped")
    await trio.sleep(100)
    assert called == [("early", 8), ("moved", 21), ("late", 51)]
