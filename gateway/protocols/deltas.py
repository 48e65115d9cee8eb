"""Nearly all of a run is deltas that follow their like. These are encoded without decoding."""

import re

from gateway import events as ev
from gateway.protocols.base import Encoder

_CONTENTS = {
    kind: re.compile(rb'\ndata: \{"type":"%b","content":(".+")\}\n' % tag)
    for kind, tag in ((ev.Text, b"text"), (ev.Thinking, b"thinking"))
}
_HEADS = {
    ev.Text: b'\ndata: {"type":"text","content":',
    ev.Thinking: b'\ndata: {"type":"thinking","content":',
}


class DeltaEncoder(Encoder):
    #: Set by `encode` while it would do nothing with a delta of this kind, if it is not empty
    #: and has no source, but put its content into this frame's `%b`.
    ongoing: tuple[type[ev.Text | ev.Thinking], bytes] | None = None

    def continued(self, frames: bytearray, ids: bytes, numbers: range) -> list[bytes] | None:
        """One frame with its id for each native one, or None unless all are such deltas."""
        if self.ongoing is None or b'source":' in frames:
            return None
        kind, frame = self.ongoing
        if len(numbers) == 1:  # a live stream's usual batch, for which a search costs too much
            content = frames.partition(_HEADS[kind])[2][:-3]
            return [(ids + frame) % (numbers[0], content)] if len(content) > 2 else None
        contents = _CONTENTS[kind].findall(frames)
        if len(contents) != len(numbers):
            return None
        pattern = ids + frame
        return [pattern % pair for pair in zip(numbers, contents, strict=True)]
