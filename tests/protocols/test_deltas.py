"""The short way for deltas gives the same bytes as the long one."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway import events as ev
from gateway.protocols import FORMATS
from gateway.protocols.jsontext import dumps
from tests.protocols.harness import encode
from tests.protocols.runs import EVENTS

WORDS = st.sampled_from(["", "a", '"}\n', "%d\\", '","source":"a', "🌱\r\u2028"])
DELTAS = st.one_of(
    st.builds(kind, WORDS, source=st.sampled_from([None, None, None, "a"]))
    for kind in (ev.Text, ev.Thinking)
)
FORMAT_NAMES = ["ai-sdk", "ag-ui", "openai"]


def encode_in_batches(format, batches):
    """The frames, and how many of them took the short way."""
    encoder, out, short = FORMATS[format].encoder(), [], 0
    encoder.encode(ev.Meta("r", "t", "2026-01-01T00:00:00Z"), out)
    for batch in batches:
        native = bytearray(b"".join(b"id: r.1\ndata: %b\n\n" % dumps(event) for event in batch))
        if frames := encoder.continued(native, b"%d\n", range(len(batch))):
            out += [frame.removeprefix(b"%d\n" % number) for number, frame in enumerate(frames)]
            short += len(frames)
        else:
            for event in batch:
                encoder.encode(event, out)
    return out, short


@pytest.mark.parametrize("format", FORMAT_NAMES)
@given(batches=st.lists(st.lists(DELTAS, min_size=1, max_size=2) | st.lists(EVENTS, max_size=2)))
def test_the_frames_are_the_same_however_the_events_are_batched(format, batches):
    batches = [*batches, [ev.Complete("completed")]]
    events = [event for batch in batches for event in batch]
    assert encode_in_batches(format, batches)[0] == encode(format, events)


@pytest.mark.parametrize("format", FORMAT_NAMES)
@pytest.mark.parametrize("kind", [ev.Text, ev.Thinking])
def test_deltas_that_follow_their_like_are_not_decoded(format, kind):
    assert encode_in_batches(format, [[kind("a")], [kind("b"), kind("c")]])[1] == 2
