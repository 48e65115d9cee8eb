"""The server's side of HTTP, including the faults that its libraries have by default."""

import contextlib
import json

import psutil
import pytest

from tests.e2e.scripts import (
    assert_completed,
    chat,
    connect,
    counts,
    held,
    is_number,
    read_until_closed,
    request_bytes,
    upstreams,
)
from tests.support import MODES, Gateway, numbered_text, parse_sse, wait_until

START = {"upstream": "chat", "input": {}}
# Loaded into a gateway's Python: a clock a hundred times as fast, and few open files.
SITECUSTOMIZE = """
import functools, resource, trio, trio.testing
trio.run = functools.partial(trio.run, clock=trio.testing.MockClock(rate=100))
resource.setrlimit(resource.RLIMIT_NOFILE, (256, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
"""


@pytest.fixture(scope="module", params=[mode for mode in MODES if mode != "redis"])
def mode(request):
    """The store plays no part here."""
    return request.param


@pytest.fixture(scope="module")
def settings(module_upstream):
    server = {"keep_alive": 0.5, "head_timeout": 0.5, "body_timeout": 0.5, "heartbeat": 0.1}
    return {"server": server, "upstreams": upstreams(module_upstream.url)}


@pytest.fixture
def client(gateway):
    return gateway.new_client(headers={"Connection": "close"})


def exchange(gateway, request):
    with connect(gateway.port) as sock:
        sock.sendall(request)
        return read_until_closed(sock)


def test_an_http_1_0_stream_is_unchunked_and_ends_by_closing(gateway, upstream):
    upstream.route("/chat", counts(5, interval=0.01))
    head, _, body = exchange(gateway, request_bytes("/v1/runs", START, "1.0")).partition(
        b"\r\n\r\n"
    )
    assert b"chunked" not in head.lower()
    assert_completed(parse_sse(body), numbered_text(5))


@pytest.mark.parametrize("headers", [{"Connection": "close"}, {}], ids=["asked to", "when idle"])
def test_a_connection_is_closed_after_its_stream(gateway, upstream, headers):
    upstream.route("/chat", counts(2))
    answer = exchange(gateway, request_bytes("/v1/runs", START, **headers))
    assert answer.endswith(b"data: [DONE]\n\n\r\n0\r\n\r\n")


def test_one_connection_serves_streams_and_other_requests_in_turn(gateway, upstream):
    upstream.route("/chat", counts(3, interval=0.01))
    start, last = request_bytes("/v1/runs", START), request_bytes("/healthz", Connection="close")
    answers = exchange(gateway, start + start + last)
    assert (answers.count(b"HTTP/1.1 200"), answers.count(b"data: [DONE]")) == (3, 2)


def test_a_live_stream_outlasts_every_request_timeout(client, upstream, gate):
    upstream.route("/chat", held(gate))
    stream = client.start("chat")
    stream.until_comments(8)
    gate.set()
    assert_completed(stream.finish(), numbered_text(6))


@pytest.mark.parametrize("missing", [5, 60], ids=["body", "head"])
def test_a_request_that_never_finishes_is_dropped(gateway, upstream, missing):
    assert b" 200 " not in exchange(gateway, request_bytes("/v1/runs", START)[:-missing])
    assert not upstream.calls


def test_a_disconnect_during_the_start_does_not_cancel_the_run(gateway, client, upstream, gate):
    upstream.route("/chat", lambda call: (call.wait(gate), counts(2)(call)))
    with connect(gateway.port) as sock:
        sock.sendall(request_bytes("/v1/runs", START | {"key": "left-early"}))
        upstream.wait_for_call()
    gate.set()
    assert_completed(client.start("chat", key="left-early").finish(), "0 1 ")
    assert len(upstream.calls) == 1


def test_an_upgrade_to_h2c_is_ignored(gateway):
    upgrade = {"Upgrade": "h2c", "HTTP2_Settings": "", "Connection": "Upgrade, HTTP2-Settings"}
    assert exchange(gateway, request_bytes("/healthz", **upgrade)).startswith(b"HTTP/1.1 200")


@pytest.mark.parametrize(
    "request_",
    [
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x00\x04\x00\x00\x00\x00\x00",
        b"GET /caf\xc3\xa9\xff HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n",
        b"GET /v1/runs/%ff%00/events?after=%ff HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n",
        b"GET /v1/runs HTTP/1.1\r\nHost: \xff[\r\n\r\n",
        b"POST /v1/runs HTTP/1.1\r\nHost: 127.0.0.1\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n",
        b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03",
        request_bytes("/nowhere", {"unread": "x" * 200_000}),
        request_bytes("/v1/runs", Cookie="x" * 1_000_000),
        request_bytes("/nowhere", Upgrade="websocket", Connection="Upgrade"),
    ],
    ids=["h2c", "raw path", "escapes", "host", "chunk", "TLS", "unread body", "head", "websocket"],
)
def test_a_bad_request_harms_only_its_own_connection(gateway, client, upstream, gate, request_):
    upstream.route("/chat", held(gate))
    bystander = client.start("chat")
    bystander.until(is_number(2))
    with contextlib.suppress(ConnectionError):
        assert not exchange(gateway, request_).startswith((b"HTTP/1.1 2", b"HTTP/1.1 500"))
    gate.set()
    assert_completed(bystander.finish(), numbered_text(6))


def test_a_burst_of_connections_is_accepted_and_leaves_nothing_behind(gateway):
    before = gateway.metrics()
    with contextlib.ExitStack() as stack:
        sockets = []
        for _ in range(300):
            sockets.append(stack.enter_context(connect(gateway.port)))
            sockets[-1].sendall(request_bytes("/healthz"))
        assert {sock.recv(12) for sock in sockets} == {b"HTTP/1.1 200"}
    for name in ("runwire_tasks", "process_open_fds"):
        wait_until(lambda name=name: gateway.metrics()[name] <= before[name], name)


def test_the_defaults_of_the_stack_and_the_shell_do_not_apply(mode, upstream, gate, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(SITECUSTOMIZE)
    upstream.route("/chat", held(gate))
    settings = {
        "server": dict.fromkeys(["head_timeout", "body_timeout", "keep_alive"], 5000),
        "upstreams": {"chat": chat(upstream.url, connect_timeout=5000, idle_timeout=5000)},
    }
    with Gateway(settings, mode, env={"PYTHONPATH": str(tmp_path)}) as gateway:
        assert psutil.Process(gateway.pid).rlimit(psutil.RLIMIT_NOFILE)[0] > 256
        stream = gateway.client.start("chat")
        stream.until_comments(15)  # past httpx's 5 s of silence and Quart's 60 s per response
        gate.set()
        assert_completed(stream.finish(), numbered_text(6))


def test_a_body_may_be_awaited_and_come_in_many_small_chunks(gateway, upstream):
    upstream.route("/chat", counts(2))
    input = {"words": numbered_text(300)}
    chunks = [b"1\r\n%c\r\n" % byte for byte in json.dumps(START | {"input": input}).encode()]
    head = request_bytes("/v1/runs", Transfer_Encoding="chunked", Expect="100-continue")
    with connect(gateway.port) as sock:
        sock.sendall(head.replace(b"GET", b"POST"))
        assert sock.recv(65536).startswith(b"HTTP/1.1 100 ")
        sock.sendall(
            b"".join([*chunks, b"0\r\n\r\n", request_bytes("/healthz", Connection="close")])
        )
        stream, health = read_until_closed(sock).split(b"HTTP/1.1 200 ")[1:]
    assert stream.endswith(b"[DONE]\n\n\r\n0\r\n\r\n") and health.endswith(b'"ok"}')
    assert upstream.calls[0].json == input
