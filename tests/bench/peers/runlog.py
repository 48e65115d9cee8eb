"""What both Python peers do with an upstream's bytes: parse them, give ids and keep a log."""

import asyncio
import secrets

import orjson

runs = {}


class RunLog:
    def __init__(self):
        run_id = secrets.token_hex(10)
        runs[run_id] = self
        self.location = f"/v1/runs/{run_id}/events"
        self.frames, self.ended, self.grown = [], False, asyncio.Event()
        self.task = None
        self._template = f"id: {run_id}.%d\ndata: %b\n\n".encode()
        self._rest, self._status = b"", "failed"
        self._add({"type": "meta", "run_id": run_id})

    def feed(self, data):
        *lines, self._rest = (self._rest + data).split(b"\n")
        for line in lines:
            if line == b"data: [DONE]":
                self._status = "completed"
            elif line.startswith(b"data: "):
                choices = orjson.loads(line[6:])["choices"]
                if choices and (text := choices[0]["delta"].get("content")):
                    self._add({"type": "text", "content": text})
        self._wake()

    def end(self):
        self._add({"type": "complete", "status": self._status})
        self.ended = True
        self._wake()

    def _add(self, event):
        self.frames.append(self._template % (len(self.frames) + 1, orjson.dumps(event)))

    def _wake(self):
        self.grown.set()
        self.grown.clear()
