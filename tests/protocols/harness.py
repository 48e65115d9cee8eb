"""Runs bytes through the gateway's own reading loop and serialiser, without a socket."""

import json
import random
import re
from dataclasses import dataclass, field
from itertools import pairwise

from gateway import events as ev
from gateway.errors import Fault
from gateway.protocols import DIALECTS, FORMATS, native
from gateway.upstream.reading import Reading
from tests.support import parse_sse

_MADE_UP_ID = re.compile(rb"call_[0-9a-f]{24}")


@dataclass
class Outcome:
    events: list
    complete: ev.Complete
    message: str | None
    relayed: list = field(compare=False)

    def __post_init__(self):
        fold = ev.Fold()
        fold.add(self.events)
        state = fold.state()
        self.status, self.reason = self.complete.status, self.complete.reason
        self.text, self.thinking, self.result = state.text, state.thinking, state.result
        self.usage = state.usage and [state.usage.input_tokens, state.usage.output_tokens]
        self.sources = state.reference and json.loads(state.reference)
        self.tools = [(t.tool_call_id, t.tool_name, t.args) for t in state.tools]
        self.results = [t.result for t in state.tools]
        self.custom = [(e.name, e.data) for e in self.events if isinstance(e, ev.Custom)]


def read(dialect, chunks, *, terminated=True, document=False, relay=False):
    """What the log would hold after an upstream has sent `chunks`."""
    codec, serializer, lines, relayed = DIALECTS[dialect], native.Serializer(), [], []
    passer = FORMATS[dialect].relay() if relay else None

    def emit(events, frames):
        lines.extend(b"id: x\ndata: %b\n\n" % serializer.encode(event) for event in events)
        relayed.extend(frames)

    reading = Reading(codec.parser(1 << 24), codec.decoder(), emit, relay=passer, json=document)
    error = message = None
    try:
        any(reading.feed(chunk) for chunk in ([chunks] if isinstance(chunks, bytes) else chunks))
        complete = reading.finish(terminated)
    except Fault as fault:
        complete, message = ev.Complete("failed", fault.code), fault.message
        error = None if fault.reported else ev.Error(fault.code, message)
    if passer:
        passer.end(error, complete, relayed)
    numbers = {}
    log = _MADE_UP_ID.sub(
        lambda found: b"made-%d" % numbers.setdefault(found[0], len(numbers)), b"".join(lines)
    )
    return Outcome(native.decode(log), complete, message, parse_sse(b"".join(relayed)))


def splits(body):
    """The body whole, byte by byte, and cut at random."""
    yield [body]
    yield [body[at : at + 1] for at in range(len(body))]
    dice = random.Random(len(body))
    for _ in range(10):
        cuts = sorted(dice.choices(range(len(body) + 1), k=dice.randint(1, 40)))
        yield [body[start:end] for start, end in pairwise([0, *cuts, len(body)])]


def read_at_any_split(dialect, body, **options):
    body = body if isinstance(body, bytes) else b"".join(body)
    first, *others = (read(dialect, chunks, **options) for chunks in splits(body))
    assert all(other == first for other in others)
    return first


def encode(format, events, client=None):
    """The frames of `format` for a run with these events."""
    encoder, out = FORMATS[format].encoder(), []
    for event in [ev.Meta("r", "t", "2026-01-01T00:00:00Z", client=client), *events]:
        encoder.encode(event, out)
    return out
