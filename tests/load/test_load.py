"""The load test works, and would notice a broken promise."""

import json
import re
import sys

import pytest

from tests.load.tally import StreamFault, Tally
from tests.support import Process, require

META = {"type": "meta", "run_id": "r"}
COMPLETE = {"type": "complete", "status": "completed"}
FIRST, SECOND = ({"type": "text", "content": f"{number}@1.5"} for number in range(2))


def read(*events):
    return list(Tally(2).read(f"data: {json.dumps(event)}\n".encode() for event in events))


def test_a_whole_run_gives_each_events_time():
    assert read(META, FIRST, SECOND, COMPLETE) == [1.5, 1.5]


@pytest.mark.parametrize(
    ("events", "fault"),
    [
        ([META, SECOND, COMPLETE], "lost"),
        ([META, FIRST, COMPLETE], "lost"),
        ([META, FIRST, FIRST, SECOND, COMPLETE], "repeated"),
        ([META, META], "unexpected meta"),
        ([META, FIRST, SECOND], "ended before"),
        ([META, FIRST, SECOND, COMPLETE, COMPLETE], "unexpected complete"),
        ([META, FIRST, SECOND, COMPLETE | {"status": "failed"}], "unexpected complete"),
    ],
)
def test_a_broken_run_is_a_failure(events, fault):
    with pytest.raises(StreamFault, match=fault):
        read(*events)


def test_a_short_load_has_no_failures_and_leaves_nothing_behind():
    require("nginx")
    options = ["--users=10", "--seconds=1", "--pace=0.05", "--ttl=2", "--keep-alive=3"]
    with Process([sys.executable, "-m", "tests.load", *options]) as load:
        assert load.wait(115) == 0, load.output
    for kind in ("FIRST", "DELAY", "RUN"):
        for user in ("Chatter", "LongTask", "Resumer"):
            assert re.search(rf"{kind} +{user} +[1-9]\d* +0\(0.00%\)", load.output), load.output
