"""Checks one run's stamped events, across however many connections they come."""

import json


class StreamFault(Exception):
    """The gateway broke a promise."""


class Tally:
    def __init__(self, expected):
        self.expected, self.seen = expected, 0
        self.run_id = self.cursor = None
        self._complete = False

    def read(self, lines):
        """Yield the time at which each stamped event was sent; end only if the run ended well."""
        for line in lines:
            if line.startswith(b"id: "):
                self.cursor = line[4:].decode().strip()
            elif line.startswith(b"data: {") and (sent_at := self._count(json.loads(line[6:]))):
                yield sent_at
        if not self._complete:
            raise StreamFault("the stream ended before `complete`")

    def _count(self, event):
        match event:
            case {"type": "meta"} if self.run_id is None:
                self.run_id = event["run_id"]
            case {"type": "text", "content": stamp} | {"type": "progress", "node": stamp}:
                number, sent_at = stamp.split("@")
                if int(number) != self.seen:
                    raise StreamFault(
                        f"an event was {'lost' if int(number) > self.seen else 'repeated'}"
                    )
                self.seen += 1
                return float(sent_at)
            case {"type": "result"}:
                pass
            case {"type": "complete", "status": "completed"} if not self._complete:
                if self.seen != self.expected:
                    raise StreamFault("the last events were lost")
                self._complete = True
            case _:
                raise StreamFault(f"unexpected {event['type']}: {event.get('code', '')}")
