"""Stitches the connections of one run into one stream with nothing lost and nothing repeated.

Resuming at the last id is not enough. `langgraph dev` gives one id to all the frames of a
millisecond, and repeats those that it published while a join was being set up. Aegra answers an
id that it does not know with the whole run. Either may have forgotten the run. So a join asks
for an overlap, the frames that bear the last id, and nothing new is taken before those have come.
"""

from collections import deque

from gateway import sse

START = "-1"


class Gap(Exception):
    """The stream cannot go on without a loss or a repeat, and no further join will change that."""

    def __init__(self, cause: str = "no longer has the events that a broken connection missed"):
        super().__init__(cause)


class Seam:
    def __init__(self) -> None:
        #: Frames taken so far, and the id of the last one.
        self.count = 0
        self.last_id = ""
        #: A frame may or may not be a repeat. Only another join can tell, so no more are taken.
        self.in_doubt = False
        self.joined = False
        self._anchor = START
        self._ids: set[str] = set()
        # Hashes of the frames that bear `last_id`, and of those among them that are due again.
        self._group: list[int] = []
        self._due: deque[int] = deque()
        # Ids that were published before this connection, which therefore has their frames once.
        self._settled: set[str] = set()

    @property
    def resumable(self) -> bool:
        return bool(self.last_id) or not self.count

    @property
    def whole(self) -> bool:
        """Whether this connection has shown that it carries on from the frames taken."""
        return not (self._due or self.in_doubt)

    def join(self) -> str:
        """Begins a new connection, and gives its Last-Event-ID."""
        self.joined, self.in_doubt = True, False
        self._due = deque(self._group)
        self._settled.add(self.last_id)
        return self._anchor

    def take(self, frame: sse.Frame) -> bool:
        """Whether the frame is the next of the run. Raises Gap if some before it are missing."""
        if self.in_doubt:
            self._settled.add(frame.id)
            return False
        if self.joined and self._is_repeat(frame):
            return False
        if frame.id != self.last_id:
            self._anchor, self.last_id, self._group = self.last_id or START, frame.id, []
            self._ids.add(frame.id)
        if frame.id:
            self._group.append(hash(frame.data))
        self.count += 1
        return True

    def _is_repeat(self, frame: sse.Frame) -> bool:
        if frame.id != self.last_id and frame.id in self._ids:
            self._due = deque(self._group)
            return True
        if self._due:
            if frame.id != self.last_id or hash(frame.data) != self._due.popleft():
                raise Gap
            return True
        if frame.id == self.last_id and frame.id not in self._settled:
            # A model may well say the same token twice in a millisecond.
            self.in_doubt = hash(frame.data) in self._group
        return self.in_doubt
