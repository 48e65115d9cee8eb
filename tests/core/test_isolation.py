"""Bugs and bulk: what they may harm, and for how long they may keep other tasks waiting."""

import json
import sys
import time

import pytest
import trio

from gateway import events as ev
from gateway.config.settings import Auth, Config
from gateway.protocols.base import Encoder, Format
from gateway.runs.feeds import TapeFeed, Unfinished
from gateway.store.base import Query
from gateway.store.deadlines import Deadlines
from gateway.store.log import RunInfo
from gateway.store.memory import MemoryStore
from gateway.upstream import client
from gateway.web.status import status_response
from tests.core.test_log import drain, log_of
from tests.support import free_port
from tests.support.client import Client
from tests.support.processes import Process

CRASHING = """
from gateway import cli, poller

async def crash(self):
    raise ZeroDivisionError

poller.Poller.run = crash
cli.main()
"""


def test_a_crash_of_the_process_exits_with_a_failure():
    command = [sys.executable, "-c", CRASHING, "serve", "--bind", f"127.0.0.1:{free_port()}"]
    with Process(command) as process:
        assert process.wait(30) == 1
        assert "ZeroDivisionError" in process.output


def test_runs_go_on_when_the_log_cannot_be_written():
    port = free_port()
    serve = [sys.executable, "-m", "gateway", "serve", "--bind", f"127.0.0.1:{port}"]
    with (
        Process(["sh", "-c", 'exec "$@" 2</dev/null', "sh", *serve]) as process,
        Client(f"http://127.0.0.1:{port}") as caller,
    ):
        process.wait_for_port(port)
        for _ in range(2):
            run_id = caller.submit("task").json()["run_id"]
            assert caller.cancel(run_id)["status"] == "cancelled"


async def test_finding_a_channels_live_runs_does_not_visit_its_finished_ones(monkeypatch):
    store, visited, matches = (
        MemoryStore(Config(auth=Auth(mode="local")), Deadlines()),
        [],
        Query.matches,
    )
    for number in range(100):
        fields = {"owner": "ann", "thread_id": "t", "upstreams": ["u"], "channel": "c", "ttl": 9}
        info = RunInfo(run_id=str(number), started_at=number, **fields)
        writer = await store.create(info, [], 0, print)
        if number not in (7, 30):
            info.status = "completed"
            await writer.finish([], [])
    monkeypatch.setattr(Query, "matches", lambda *args: visited.append(1) or matches(*args))
    found = await store.select(Query(owner="ann", channel="c", status="running"))
    assert ([info.run_id for info in found], len(visited)) == (["30", "7"], 2)


async def test_upstreams_share_one_tls_context(monkeypatch):
    made = []
    monkeypatch.setattr(client.httpx, "create_ssl_context", lambda: made.append(1) or object())
    client._tls.cache_clear()
    async with client.open_client(tuned=True, read_interval=0) as http:
        for url in ("https://127.0.0.1:1", "https://127.0.0.1:2"):
            http.transport(url)
    client._tls.cache_clear()
    assert made == [1]


class Choking(Encoder):
    def encode(self, event, out):
        out.append(b"data: %d\n\n" % int(event.content))


async def test_an_encoder_that_crashes_cuts_off_its_own_readers_only():
    log, format, heard = log_of([ev.Text("1")], last=False), Format("task", Choking), []
    feed = TapeFeed(await log.tape(format))
    log.events.listen(lambda: heard.append(len(log.events)))
    for content in ("two", "3"):
        log.append([bytes(log_of([ev.Text(content)]).events.data)], [], last=content == "3")
    assert heard == [2, 3]
    with pytest.raises(Unfinished):
        await drain(feed)
    with pytest.raises(ValueError, match="two"):  # and not a stream that lacks an event
        await log.tape(format)


class Steps(trio.abc.Instrument):
    """In processor time, which other processes do not add to."""

    longest = 0

    def before_task_step(self, task):
        self.began = time.thread_time()

    def after_task_step(self, task):
        self.longest = max(self.longest, time.thread_time() - self.began)


def test_the_status_of_a_very_large_run_never_holds_the_loop_for_long():
    steps, words, pieces = Steps(), 'é "word"\n' * 5000, []

    async def read_status():
        log = log_of([ev.Thinking("hm"), *[ev.Text(words)] * 1000, ev.Result([1])])
        await trio.lowlevel.checkpoint()
        steps.longest = 0
        response = await status_response(log, 200, {})
        async with response.response as body:
            pieces.extend([piece async for piece in body])
        assert response.content_length == sum(map(len, pieces))
        return log

    trio.run(read_status, instruments=[steps])
    run = json.loads(b"".join(pieces))
    assert (run["thinking"], run["result"], run["text"] == words * 1000) == ("hm", [1], True)
    assert steps.longest < 0.05
