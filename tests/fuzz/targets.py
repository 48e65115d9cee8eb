"""What must hold for any bytes. Each check raises if it does not."""

import json
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from gateway import events as ev
from gateway import ids, sse
from gateway.errors import Fault, Refusal
from gateway.protocols import DIALECTS, FORMATS, accepts, native, translate
from gateway.protocols.jsontext import dumps
from gateway.protocols.langgraph.seam import Gap
from gateway.upstream.reading import Reading
from gateway.web.bodies import parse_object
from tests.fuzz import channel
from tests.protocols.backends import script
from tests.protocols.conversations import CONVERSATION, greeting

_LIMIT = 1 << 16
_FAULTS = ("upstream_error", "upstream_truncated", "upstream_gone", "too_large")
_ROUTES = [name for name in FORMATS if name != "native"]


class Target(NamedTuple):
    check: Callable[[bytes], None]
    seeds: list[bytes]


def _pieces(data):
    size = zlib.crc32(data) % 97 + 1
    return [data[at : at + size] for at in range(0, len(data), size)]


def _parse(kind, pieces, limit):
    parser = kind(limit)
    try:
        return [frame for piece in pieces for frame in parser.feed(piece)] + parser.flush()
    except Fault:
        return None


def check_sse(data):
    """Frames do not depend on how the bytes arrive, and are the same once encoded and parsed."""
    for kind in (sse.LineParser, sse.ErrorFieldParser, sse.Parser):
        frames = _parse(kind, [data], _LIMIT)
        assert frames == _parse(kind, _pieces(data), _LIMIT)
        assert frames == _parse(kind, [bytes([byte]) for byte in data], _LIMIT)
        assert _parse(kind, _pieces(data), 40) in (frames, None)
    for frame in frames:
        (again,) = _parse(sse.Parser, [sse.encode(frame.data, frame.event)], _LIMIT)
        assert again.data == frame.data and again.event.strip() == frame.event.strip()


def check_run_cursor(data):
    """A cursor is refused, or is the start, or is just what the gateway would have written."""
    text = data.decode("latin-1")
    with suppress(Refusal):
        if (cursor := ids.parse_cursor(text)) is None:
            assert text in ("", "-1")
        else:
            line = ids.id_pattern(cursor.run_id, cursor.format) % cursor.position
            assert line == b"id: %b\n" % data.removesuffix(b".native")


def _read(name, data, json, terminated):
    """A run's events from `meta` to `complete`, and the frames that a relay passed on."""
    dialect, events, relayed = DIALECTS[name], [ev.Meta("r", "t", "2026-01-01T00:00:00Z")], []
    relay = FORMATS[name].relay() if name in FORMATS else None

    def emit(more, frames):
        events.extend(more)
        relayed.extend(frames)

    reading = Reading(dialect.parser(_LIMIT), dialect.decoder(), emit, relay=relay, json=json)
    error = None
    try:
        any(reading.feed(piece) for piece in _pieces(data))
        complete = reading.finish(terminated)
    except Gap:  # its driver makes this of it
        complete = ev.Complete("failed", "upstream_truncated")
    except Fault as fault:
        assert fault.reported or fault.code in _FAULTS, "a code becomes a metric's label"
        error = None if fault.reported else ev.Error(fault.code, fault.message, fault.detail)
        complete = ev.Complete("failed", fault.code)
    assert not any(isinstance(event, ev.Meta | ev.Complete) for event in events[1:])
    if relay:
        relay.end(error, complete, relayed)
    return [*events, *([error] if error else []), complete], relayed


def _assert_whole(frames):
    """Whatever an upstream says, it cannot add a frame or an id of its own."""
    for frame in frames:
        parser = sse.Parser()
        assert len(parser.feed(frame)) == 1 and not parser.last_id and not parser.flush(), frame


def check_dialect(name, data):
    """Only Fault escapes, and what is emitted can be stored, folded and read in every format."""
    for labelled_json, terminated in ((False, len(data) % 2 == 0), (True, True)):
        events, relayed = _read(name, data, labelled_json, terminated)
        _assert_whole(relayed)
        serializer = native.Serializer()
        log = b"".join(b"id: x\ndata: %b\n\n" % serializer.encode(event) for event in events)
        stored = native.decode(log)
        assert [type(event) for event in stored] == [type(event) for event in events]
        fold = ev.Fold()
        fold.add(stored)
        dumps(fold.state())
        for format in FORMATS.values():
            if format.encoder:
                encoder, frames = format.encoder(), []
                for event in native.decode(log):
                    encoder.encode(event, frames)
                _assert_whole(frames)


def check_translate(data):
    """Only Refusal escapes, and the input that is made can be sent."""
    for protocol in _ROUTES:
        for name, dialect in DIALECTS.items():
            if accepts(protocol, name):
                with suppress(Refusal):
                    input = translate(protocol, name, parse_object(data, 128))
                    dumps(dialect.call("http://upstream/v1", None, input))


def _answers(name):
    streams = [b"".join(script(name, call).frames) for call in (False, True)]
    errors = [b'data: {"error":{"message":"m"}}\n\n', b'event: error\ndata: {"type":"error"}\n\n']
    return [*streams, *errors, _DOCUMENTS.get(name, b'{"result":1}')]


_DOCUMENTS = {
    "openai": b'{"choices":[{"message":{"content":"a"},"finish_reason":"stop"}],"usage":{}}',
    "openai-responses": b'{"object":"response","status":"completed","output":[{"type":"message",'
    b'"content":[{"type":"output_text","text":"a"}]}]}',
    "anthropic": b'{"type":"message","content":[{"type":"text","text":"a"}],"stop_reason":"x"}',
    "gemini": b'[{"candidates":[{"content":{"parts":[{"text":"a"}]},"finishReason":"STOP"}]}]',
}
_REQUESTS = [*CONVERSATION.values(), *map(greeting, _ROUTES)]

TARGETS = {
    "sse-parser": Target(
        check_sse,
        [b"\xef\xbb\xbfid: 1\r\nevent: e\rdata: a\ndata\n\n: c\nretry: 5\n\nerror: x\n\ndata:b"],
    ),
    "run-cursor": Target(
        check_run_cursor, [b"-1", b"0123456789abcdef0123.7", b"0123456789abcdef0123.0.ai-sdk"]
    ),
    "channel-cursor": Target(channel.check, channel.SEEDS),
    "translate": Target(check_translate, [json.dumps(body).encode() for body in _REQUESTS]),
    **{name: Target(partial(check_dialect, name), _answers(name)) for name in DIALECTS},
}
