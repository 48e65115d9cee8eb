"""What the tests of limits share: upstreams that do as their input says, users, raw sockets."""

import contextlib
import itertools
import socket
import uuid
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from tests.support import Gateway, events_of, numbered_text, text_of, wait_until

MB = 1 << 20


def start_gateway(upstream, mode="tuned", upstreams=None, **tables):
    """A gateway whose upstream `echo` sends `size` bytes of text, then ends or, if `hold`, waits.

    Its users are named by a header.
    """
    upstream.route("/echo", _echo)
    upstream.route("/ticks", _ticks)
    names = ["echo", "ticks", "scripted"]
    config = {
        "auth": {"mode": "header", "trusted_proxies": ["127.0.0.1"]},
        "upstreams": {
            name: {"dialect": "chat", "method": "POST", "url": f"{upstream.url}/{name}"}
            for name in names
        }
        | (upstreams or {}),
    }
    return Gateway(config | tables, mode, admin=True)


def _echo(call):
    size = call.json.get("size", 1)
    for at in range(0, size, 10_000):
        call.event({"type": "text", "content": "x" * min(10_000, size - at)})
    if call.json.get("hold"):
        call.stall()
    call.event("[DONE]")


def _ticks(call):
    for number in itertools.count():
        call.numbered(1, number, interval=0.01)


def user(gateway, name=None):
    return gateway.new_client(headers={"X-User": name or uuid.uuid4().hex})


def hold(client, size=1, **body):
    """Starts a run that stays live, and gives its id once all its text is stored."""
    answer = client.submit("echo", {"size": size, "hold": True}, **body)
    run_id = answer.raise_for_status().json()["run_id"]
    wait_until(lambda: len(client.status(run_id)["text"]) == size, "the run's text")
    return run_id


def finished(client, size=1, **body):
    stream = client.start("echo", {"size": size}, **body)
    assert events_of(stream.finish())[-1]["status"] == "completed"
    return stream.run_id


def assert_refused(response, status, code, words):
    response.read()
    assert (response.status_code, response.json()["error"]) == (status, code)
    assert words in response.json()["message"]
    assert response.headers.get("Retry-After", "").isdigit() == (status in (429, 503))


def assert_failed(frames, code, words):
    error, complete = events_of(frames[-3:])
    assert (error["code"], complete["status"]) == (code, "failed")
    assert words in error["content"]


@contextlib.contextmanager
def bystander(gateway):
    """Another user's stream, which must outlast the block with no event lost."""
    client, over = user(gateway), Event()
    with client.start("ticks") as stream, ThreadPoolExecutor(1) as pool:
        stream.until("text")
        reading = pool.submit(stream.until, lambda frame: over.is_set())
        try:
            yield
        finally:
            over.set()
        reading.result()
        assert client.cancel(stream.run_id)["status"] == "cancelled"
        texts = events_of(stream.finish(), "text")
        assert text_of(stream.frames) == numbered_text(len(texts))


def connect(gateway):
    return socket.create_connection(("127.0.0.1", gateway.port), timeout=20)


def head(*fields, line=b"POST /v1/runs HTTP/1.1"):
    return b"\r\n".join([line, b"Host: localhost", b"X-User: raw", *fields, b"", b""])


def until_closed(sock):
    """All that the gateway sends before it closes or resets the connection."""
    data = bytearray()
    with contextlib.suppress(ConnectionResetError):
        while piece := sock.recv(65536):
            data += piece
    return bytes(data)
