"""All the runs of a channel on one connection, under one cursor."""

import random
import threading
from collections import defaultdict

import pytest

from tests.auth.logins import AUTH, new_user
from tests.routes.backends import STEPS, TaskBackend, task_upstream
from tests.support import Gateway, events_of, numbered_text, text_of, wait_until


def config(upstream, **tables):
    chat = {"dialect": "chat", "url": f"{upstream.url}/chat"}
    return {
        "auth": AUTH,
        "server": {"heartbeat": 0.1},
        "upstreams": {"chat": chat, "task": task_upstream(upstream)},
        "routes": [{"path": "/api/chat", "protocol": "chat", "upstream": "chat"}],
    } | tables


@pytest.fixture(scope="module")
def gateway(mode, module_upstream):
    with Gateway(config(module_upstream), mode) as gateway:
        yield gateway


@pytest.fixture
def user(gateway):
    return new_user(gateway)


@pytest.fixture(autouse=True)
def gates(upstream):
    """The backend sends `words` words; given a `gate`, it waits there and sends as many again."""
    gates = defaultdict(threading.Event)

    @upstream.route("/chat")
    def chat(call):
        words, pace = int(call.query.get("words", 2)), float(call.query.get("pace", 0))
        call.numbered(words, interval=pace)
        if "gate" in call.query:
            call.wait(gates[call.query["gate"]])
            call.numbered(words, start=words, interval=pace)
        call.event({"type": "complete"})

    yield gates
    for gate in list(gates.values()):
        gate.set()


def follow(user, cursor=None, name="c"):
    headers = {"Last-Event-ID": cursor} if cursor else {}
    return user.sse("GET", f"/v1/channels/{name}/events", headers=headers)


def begin(user, channel="c", **input):
    return user.submit("chat", input, channel=channel).json()["run_id"]


def whole_run(user, channel="c"):
    return user.start("chat", channel=channel).finish()[0].json["run_id"]


def end_of(run_id):
    return lambda frame: frame.type == "complete" and frame.json["run_id"] == run_id


def of_run(frames, run_id):
    return [frame for frame in frames if frame.json["run_id"] == run_id]


def gaps(frames):
    return [event["run_id"] for event in events_of(frames, "gap")]


def test_a_chat_and_a_task_share_one_stream_that_outlives_them(user, upstream):
    tasks = TaskBackend(upstream)
    with follow(user) as stream:
        task = user.submit("task", channel="c").json()["run_id"]
        whole_run(user, "another")
        chat = user.get("/api/chat/stream?conversationId=c&message=hi").headers["X-Run-Id"]
        stream.until(end_of(chat))
        tasks.job().finish()
        last = stream.until(end_of(task))
    frames = stream.frames
    assert {frame.json["run_id"] for frame in frames} == {chat, task}
    assert text_of(of_run(frames, chat)) == numbered_text(2)
    assert len(events_of(of_run(frames, task), "progress")) == STEPS
    with follow(user, last.id) as resumed:
        resumed.until_comments(1)
        later = whole_run(user)
        assert (resumed.response.status_code, next(resumed).json["run_id"]) == (200, later)


@pytest.mark.parametrize("seed", range(4))
def test_overlapping_runs_are_neither_lost_nor_repeated_across_random_cuts(user, gates, seed):
    rng = random.Random(seed)
    unstarted, held, runs, frames, ended, cuts = list(range(12)), [], [], [], 0, 0
    stream = follow(user)
    while ended < 12:
        # While any run is open, something is sure to come, unless all wait at their gates.
        if unstarted and (ended == len(runs) or rng.random() < 0.08):
            held.append(gate := str(unstarted.pop()))
            runs.append(begin(user, words=rng.randint(1, 20), pace=rng.random() / 500, gate=gate))
        if held and (ended == len(runs) - len(held) or rng.random() < 0.02):
            gate = held.pop(rng.randrange(len(held)))
            if rng.random() < 0.2:
                user.cancel(runs[11 - int(gate)])
            gates[gate].set()
        frames.append(next(stream))
        ended += frames[-1].type == "complete"
        if rng.random() < 0.12:
            stream.close()
            stream, cuts = follow(user, frames[-1].id), cuts + 1
    stream.close()

    for run_id in runs:
        alone = [event | {"run_id": run_id} for event in events_of(user.follow(run_id).finish())]
        assert events_of(of_run(frames, run_id)) == alone
    assert len({frame.id for frame in frames}) == len(frames)
    assert cuts > 3
    assert max(frame.id.count("-") for frame in frames) > 1, "no runs overlapped"


def test_a_long_backlog_of_two_live_runs_is_replayed_whole(user, gates):
    runs = [begin(user, words=1500, gate="g") for _ in range(2)]
    with follow(user) as stream:
        stream.until("text")
        gates["g"].set()
        stream.until("complete")
        stream.until("complete")
    assert [text_of(of_run(stream.frames, run)) for run in runs] == [numbered_text(3000)] * 2


def test_the_cursor_stays_small_however_many_runs_there_have_been(user):
    begin(user, gate="first")
    runs = [whole_run(user) for _ in range(40)]
    with follow(user) as stream:
        stream.until(end_of(runs[-1]))
    assert max(len(frame.id) for frame in stream.frames) < 100


def test_a_gone_run_is_a_gap_for_each_reader_that_had_not_finished_it(user):
    read, begun = whole_run(user), begin(user, gate="g")
    with follow(user) as stream:
        cursor = stream.until(lambda f: (f.type, f.json["run_id"]) == ("text", begun)).id
    unseen, kept = whole_run(user), whole_run(user)
    for run_id in (read, begun, unseen):
        user.delete(f"/v1/runs/{run_id}").raise_for_status()

    frames = []
    while not (frames and end_of(kept)(frames[-1])):  # a cut after every frame
        with follow(user, frames[-1].id if frames else cursor) as stream:
            frames.append(next(stream))
    assert (gaps(frames), text_of(frames)) == ([begun, unseen], numbered_text(2))
    with follow(user) as newcomer:
        assert (next(newcomer).type, newcomer.run_id) == ("meta", kept)


def test_expiry_and_a_restart_give_gaps_and_the_channel_goes_on(upstream, gates):
    with Gateway(config(upstream, runs={"ttl": 0.2})) as gateway:
        user = new_user(gateway)
        begin(user, gate="keeps the channel")
        first = begin(user, gate="g")
        with follow(user) as stream:
            cursor = stream.until(lambda frame: frame.json["run_id"] == first).id
        gates["g"].set()
        wait_until(lambda: user.get(f"/v1/runs/{first}").status_code == 410, "the run to expire")
        with follow(user, cursor) as stream:
            cursor = stream.until("gap").id
        assert gaps(stream.frames) == [first]

        user.post("/v1/channels/c/cancel")
        with follow(user, cursor) as stream:
            idle = stream.until("complete").id
        unfinished = stream.frames[-1].json["run_id"]
        gateway.restart()
        later = begin(user, gate="later")
        for place, lost in ((cursor, unfinished), (idle, None)):
            with follow(user, place) as stream:
                after_gap = next(stream).id
            assert gaps(stream.frames) == [lost]
            with follow(user, after_gap) as stream:
                assert (next(stream).type, stream.run_id) == ("meta", later)


def test_a_cursor_from_before_the_channel_was_rebuilt_repeats_no_run_that_survived(user):
    runs = [whole_run(user) for _ in range(3)]
    with follow(user) as stream:
        mark, epoch, *rest = stream.until(end_of(runs[1])).id.split(".")
    with follow(user, ".".join([mark, f"{int(epoch, 16) ^ 1:08x}", *rest])) as stream:
        after_gap = next(stream).id
    assert gaps(stream.frames) == [None]
    with follow(user, after_gap) as stream:
        assert stream.run_id == runs[2]


def test_a_cursor_from_anywhere_else_is_400(gateway, user):
    def cursor_of(user, name):
        whole_run(user, name)
        with follow(user, name=name) as stream:
            return stream.until("text").id

    own, elsewhere = cursor_of(user, "c"), cursor_of(user, "other")
    mark, epoch, _, newest, place = own.split(".")
    run_id = place.partition("-")[0]
    for cursor in (
        "garbage",
        f"{run_id}.1",
        elsewhere,
        cursor_of(new_user(gateway), "c"),
        f"{mark}.{epoch}.2.{newest}",
        f"{mark}.{epoch}.1.{newest}.{run_id}-99",
        f"{mark}.{epoch}.1.{newest}.{elsewhere.split('.')[-1]}",
        own + f".{place}" * 2000,
    ):
        response = user.get("/v1/channels/c/events", headers={"Last-Event-ID": cursor})
        assert (response.status_code, response.json()["error"]) == (400, "bad_cursor"), cursor
    assert user.follow(run_id, own).response.status_code == 400


def test_a_cursor_cannot_be_edited_to_read_another_users_run(gateway, user):
    theirs = whole_run(new_user(gateway))
    whole_run(user)
    with follow(user) as stream:
        cursor = stream.until("complete").id
    assert follow(user, f"{cursor}.{theirs}-0").response.status_code == 403


def test_after_stands_in_for_the_header_and_a_name_may_be_any_text(user):
    run_id = whole_run(user, "team/ü 1")
    with follow(user, "-1", "team%2F%C3%BC%201") as stream:
        cursor = stream.until("text").id
    with user.sse("GET", "/v1/channels/team/ü 1/events", params={"after": cursor}) as rest:
        rest.until(end_of(run_id))
    assert text_of(stream.frames + rest.frames) == numbered_text(2)


def test_cancel_stops_the_channels_live_runs_and_no_others(user, upstream):
    done, live = whole_run(user), {begin(user, gate="g") for _ in range(3)}
    other = begin(user, "other", gate="g")
    with follow(user) as stream:
        ended = user.post("/v1/channels/c/cancel").json()["runs"]
        ends = [stream.until("complete").json for _ in range(4)]
    assert {(run["run_id"], run["status"]) for run in ended} == {(r, "cancelled") for r in live}
    assert {end["run_id"] for end in ends if end["status"] == "cancelled"} == live
    assert [user.status(run)["status"] for run in (done, other)] == ["completed", "running"]
    assert user.post("/v1/channels/c/cancel").json()["runs"] == []
