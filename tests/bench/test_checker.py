"""The load generator's checker, against a relay that tampers with what it passes on."""

import socket
import threading
from dataclasses import replace

import pytest

from tests.bench import scripts
from tests.bench.generator import DeliveryError, Generator
from tests.bench.workloads import MOST_STREAMS, search

EVENTS = 6
SCRIPT = replace(scripts.OPENAI.native(), ending=b"[DONE]")
HEAD = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n"
END = b"0\r\n\r\n"


def relay_once(listener, upstream_port, tamper, end):
    """Pass the first event on, then the rest as `tamper` has it, in HTTP chunks of three bytes."""

    def send(lines):
        body = b"".join(lines)
        pieces = (body[at : at + 3] for at in range(0, len(body), 3))
        reader.sendall(b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in pieces))

    reader = listener.accept()[0]
    with reader, socket.create_connection(("127.0.0.1", upstream_port)) as upstream:
        upstream.sendall(reader.recv(65536))
        lines = (line for line in upstream.makefile("rb") if b"^" in line or b"[DONE]" in line)
        reader.sendall(HEAD)
        send([next(lines)])
        *events, done = (next(lines) for _ in range(EVENTS))
        send(tamper(events, done))
        reader.sendall(end)


def relay(tamper, end=END):
    with Generator() as generator, socket.create_server(("127.0.0.1", 0)) as listener:
        arguments = (listener, generator.port, tamper, end)
        threading.Thread(target=relay_once, args=arguments, daemon=True).start()
        return generator.runs(listener.getsockname()[1], SCRIPT, events=EVENTS).start(1)


def test_a_faithful_relay_passes_even_when_chunks_split_the_stamps():
    assert relay(lambda events, done: [*events, done]).started == 1


def of_another_stream(event):
    return event.replace(b"^00000", b"^00001")


@pytest.mark.parametrize(
    ("tamper", "faults"),
    [
        (lambda e, done: [*e[:2], *e[3:], done], {"lost": 1}),
        (lambda e, done: [*e[:-2], done], {"lost": 2}),
        (lambda e, done: [*e[:3], *e[2:], done], {"repeated": 1}),
        (lambda e, done: [e[0], e[2], e[1], *e[3:], done], {"reordered": 1}),
        (lambda e, done: [*e, of_another_stream(e[0]), done], {"misrouted": 1}),
        (lambda e, done: e, {"broken": 1}),
    ],
    ids=["lost", "last ones lost", "repeated", "reordered", "misrouted", "no end event"],
)
def test_tampering_is_caught_and_named(tamper, faults):
    with pytest.raises(DeliveryError) as caught:
        relay(tamper)
    assert caught.value.faults == faults


def test_a_body_that_is_cut_after_its_last_event_is_caught():
    with pytest.raises(DeliveryError) as caught:
        relay(lambda events, done: [*events, done], end=b"")
    assert caught.value.faults == {"broken": 1}


@pytest.mark.parametrize("limit", [0, 1, 37, 1500, MOST_STREAMS])
@pytest.mark.parametrize("guess", [1, 100, 50_000])
def test_the_capacity_search_ends_just_below_the_limit(limit, guess):
    most, _ = search(lambda streams: streams <= limit, guess, step=1.3)
    assert limit / 1.11 - 1 <= most <= limit
