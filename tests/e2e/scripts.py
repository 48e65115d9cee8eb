"""Upstream settings, scripts and assertions that the end-to-end tests share."""

import json
import socket

from tests.support import events_of, text_of

COMPLETE = {"type": "complete"}


def chat(url, path="/chat", **more):
    return {"dialect": "chat", "url": url + path, "method": "POST", **more}


def upstreams(url):
    return {
        "chat": chat(url),
        "other": chat(url, "/other"),
        "task": {"dialect": "task", "url": f"{url}/task"},
        "openai": {"dialect": "openai", "url": f"{url}/v1"},
        "sse": {"dialect": "sse", "url": f"{url}/sse"},
    }


def counts(count, interval=0.0):
    """A chat that sends numbered events and completes."""

    def script(call):
        call.numbered(count, interval=interval)
        call.event(COMPLETE)

    return script


def held(gate, before=3, after=3):
    """A chat that sends some numbered events, waits for the gate, and then sends the rest."""

    def script(call):
        call.numbered(before)
        call.wait(gate)
        call.numbered(after, start=before)
        call.event(COMPLETE)

    return script


def stalls(call):
    call.numbered(3)
    call.stall()


def is_number(number):
    """For `Stream.until`: the numbered text event."""
    return lambda frame: frame.type == "text" and frame.json["content"] == f"{number} "


def ending(frames):
    """The `complete` event, after checking that it comes once, with only [DONE] behind it."""
    assert [frame.type for frame in frames[-2:]] == ["complete", "[DONE]"], frames[-5:]
    (complete,) = events_of(frames, "complete")
    return complete


def assert_completed(frames, text):
    assert (ending(frames)["status"], text_of(frames)) == ("completed", text), frames[-3:]


def assert_failed(frames, code, text=""):
    """One `error`, then `complete`, with the text so far kept. Returns the error's message."""
    assert ending(frames)["status"] == "failed"
    (error,) = events_of(frames, "error")
    assert (error, error["code"], text_of(frames)) == (frames[-3].json, code, text)
    return error["content"]


def assert_refused(response, status):
    """A refusal in the documented form. Returns its message."""
    response.read()
    assert response.status_code == status, response.text
    assert {"error", "message"} <= set(response.json())
    assert status not in (429, 503) or "retry-after" in response.headers
    return response.json()["message"]


def connect(port, receive_buffer=None):
    sock = socket.socket()
    sock.settimeout(20)
    if receive_buffer:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
    sock.connect(("127.0.0.1", port))
    return sock


def request_bytes(target, body=None, version="1.1", **headers):
    """A request for a raw socket: a GET, or a POST where there is a body to send as JSON."""
    content = b"" if body is None else json.dumps(body).encode()
    fields = {"Host": "127.0.0.1", **{k.replace("_", "-"): v for k, v in headers.items()}}
    if content:
        fields |= {"Content-Type": "application/json", "Content-Length": len(content)}
    lines = [f"{'POST' if content else 'GET'} {target} HTTP/{version}"]
    lines += [f"{name}: {value}" for name, value in fields.items()]
    return "\r\n".join([*lines, "", ""]).encode() + content


def read_until_closed(sock):
    received = bytearray()
    while chunk := sock.recv(65536):
        received += chunk
    return bytes(received)
