"""The client in Node: beside the server's parser and fold, against faults, and at scale."""

import json
import random
import subprocess
from pathlib import Path

import msgspec
import pytest

from gateway import events, sse
from tests.support import require, shared_data

SCRIPTS = Path(__file__).parent / "node"
PIECES = [
    *(b"data", b"data:", b"data: ", b"id:", b"id: 7", b"event:", b"event: x", b"retry:", b"12"),
    *(b"\n", b"\n", b"\n\n", b"\n\n", b"\r", b"\r\n", b"\r\r", b":", b" ", b"\0", b"\xff"),
    *(text.encode() for text in ("\ufeff", "\u2028", "\x85", "é", "😀", "word")),
]


def node(script, given=None):
    command = [require("node"), SCRIPTS / script]
    done = subprocess.run(command, input=json.dumps(given), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def parse_in_node(streams):
    return json.loads(node("parse.mjs", [[chunk.hex() for chunk in chunks] for chunks in streams]))


def triples(frames):
    return [[frame["event"], frame["data"], frame["id"]] for frame in frames]


def splits(data, rng):
    """`data` whole, byte by byte, and cut at random."""
    cuts = sorted(rng.choices(range(len(data) + 1), k=4))
    return [
        [data],
        [data[at : at + 1] for at in range(len(data))],
        [data[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)],
    ]


def test_the_parser_passes_the_conformance_cases_however_they_are_split():
    rng = random.Random(1)
    cases = json.loads(shared_data("sse-cases.json").read_text())
    runs = [(case, way) for case in cases for way in splits(bytes.fromhex(case["input_hex"]), rng)]
    for (case, _), frames in zip(runs, parse_in_node(way for _, way in runs), strict=True):
        assert triples(frames) == case["events"], case["name"]
        assert frames[-1]["retry"] == case["retry"], case["name"]


def test_the_parser_agrees_with_the_servers_on_random_streams():
    rng = random.Random(2)
    bodies = [b"".join(rng.choices(PIECES, k=60)) for _ in range(150)]
    streams = [way for body in bodies for way in splits(body, rng)]
    found = parse_in_node(streams)
    assert sum(map(len, found)) > 300
    for chunks, frames in zip(streams, found, strict=True):
        theirs = sse.Parser().feed(b"".join(chunks))
        assert triples(frames) == [[f.event, f.data.decode(errors="replace"), f.id] for f in theirs]


def random_event(rng):
    word, call = rng.choice(["", "a", "b ", "😀\n"]), rng.choice(["", "c1", "c2"])
    value, number = rng.choice([None, 0, False, "", {"k": [1]}]), rng.randrange(4)
    kind, *fields = rng.choice(
        [
            (events.Text, word),
            (events.Thinking, word),
            (events.ToolStart, call, word),
            (events.ToolArgs, call, word),
            (events.ToolEnd, call, word, value),
            (events.Reference, word),
            (events.Recommend, word),
            (events.Progress, word, number, 3),
            (events.Result, value),
            (events.Usage, number, 7),
            (events.Custom, word, value),
            (events.Error, "code", word, value),
        ]
    )
    return kind(*fields, source=rng.choice([None, None, "other"]))


def in_the_servers_terms(state):
    """The client's state as a `State`, which keeps no source for an error or a usage here."""
    error = state["error"] and {**state["error"], "content": state["error"]["message"]}
    tools = [step for step in state["timeline"] if step["type"] == "tool"]
    return msgspec.convert({**state, "tools": tools, "error": error}, events.State)


def test_the_reducer_agrees_with_the_servers_state_on_random_logs():
    rng = random.Random(3)
    logs = [[random_event(rng) for _ in range(rng.randrange(50))] for _ in range(200)]
    states = json.loads(node("fold.mjs", msgspec.to_builtins(logs)))
    for log, state in zip(logs, states, strict=True):
        fold = events.Fold()
        fold.add(log)
        expected = fold.state()
        for event in filter(None, [expected.error, expected.usage]):
            event.source = None
        assert in_the_servers_terms(state) == expected


@pytest.mark.parametrize("suite", ["state", "task", "channel"])
def test_node_suite(suite):
    assert " fail 0" in node(f"{suite}.test.mjs")


def test_ten_times_the_run_takes_about_ten_times_as_long():
    for job, milliseconds in json.loads(node("scale.mjs")).items():
        assert milliseconds["whole"] < 30 * max(milliseconds["tenth"], 20), job
