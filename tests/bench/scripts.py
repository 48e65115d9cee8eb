"""What goes over the wire: the readers' requests and, for each dialect, the upstream's frames.

These are templates. The generator puts the stream's number in JOB, and in STAMP the stream, the
event's number and the time at which it was sent.
"""

import json
from dataclasses import dataclass

JOB = "job-######"
STAMP = "^" + "0" * 20
OWNER = {"X-User": JOB}
MESSAGES = [{"role": "user", "content": JOB}]
COMPLETED = b'"status":"completed"'


def dumps(value):
    return json.dumps(value, separators=(",", ":")).encode()


def frame(data, name=None):
    line = f"event: {name}\n".encode() if name else b""
    return line + b"data: %b\n\n" % (data if isinstance(data, bytes) else dumps(data))


def message(first_line, headers, body=b""):
    fields = {**headers, "Content-Length": len(body)} if body else headers
    lines = [first_line, *(f"{name}: {value}" for name, value in fields.items()), "", ""]
    return "\r\n".join(lines).encode() + body


def request(path, body=None, headers=OWNER):
    """A POST if there is a body, else a GET."""
    headers = {"Host": "127.0.0.1", "Accept": "text/event-stream", **headers}
    if body is None:
        return message(f"GET {path} HTTP/1.1", headers)
    headers["Content-Type"] = "application/json"
    return message(f"POST {path} HTTP/1.1", headers, dumps(body))


def json_response(body):
    return message("HTTP/1.1 200 OK", {"Content-Type": "application/json"}, dumps(body))


@dataclass(frozen=True)
class Script:
    """A run as both ends see it. `ending` must be among the last bytes that a reader gets."""

    request: bytes
    ending: bytes
    head: bytes
    event: bytes
    tail: bytes


@dataclass(frozen=True)
class Dialect:
    """A request body in one dialect, and the frames that answer it."""

    input: dict
    opening: bytes
    event: bytes
    closing: bytes
    headers: tuple = ()

    def script(self, request, ending=COMPLETED):
        headers = {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"}
        head = message("HTTP/1.1 200 OK", headers | dict(self.headers)) + _chunk(self.opening)
        return Script(
            request, ending, head, _chunk(self.event), _chunk(self.closing) + b"0\r\n\r\n"
        )

    def native(self, upstream="chat", headers=OWNER, **options):
        """The script of a run started through `POST /v1/runs`."""
        body = {"upstream": upstream, "input": self.input, **options}
        return self.script(request("/v1/runs", body, headers))


def _chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data) if data else b""


def _completion(delta, finish_reason=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    fields = {"id": "cmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "m1"}
    return frame({**fields, "choices": [choice]})


DONE = frame(b"[DONE]")
OPENAI = Dialect(
    {"model": "m1", "messages": MESSAGES, "stream": True},
    _completion({"role": "assistant", "content": ""}),
    _completion({"content": STAMP}),
    _completion({}, "stop") + DONE,
)
