"""Upstreams behind a proxy, and over HTTP/2."""

import contextlib
import select
import socket
import socketserver
import threading

import pytest

from tests.e2e.scripts import assert_completed, assert_failed, chat, counts, held, stalls
from tests.support import Gateway, MockUpstream, Nginx, numbered_text, wait_until


class Proxy(socketserver.BaseRequestHandler):
    """Tunnels or forwards to this machine, for the user `ann`."""

    def handle(self):
        head = b""
        while b"\r\n\r\n" not in head:
            head += self.request.recv(65536)
        method, target, _ = head.split(b" ", 2)
        self.server.methods.append(method)
        if b"Basic YW5uOnB3" not in head:
            return self.request.sendall(b"HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n")
        port = int(target.rpartition(b":")[2].partition(b"/")[0])
        origin = b"http://127.0.0.1:%d" % port
        with socket.create_connection(("127.0.0.1", port)) as far, contextlib.suppress(OSError):
            if method == b"CONNECT":
                self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                far.sendall(head.replace(origin, b"", 1))
            other = {far: self.request, self.request: far}
            while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                other[ready].sendall(data.replace(origin, b"", 1))


@pytest.fixture(scope="module")
def proxy():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Proxy) as server:
        server.daemon_threads, server.methods = True, []
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def secure():
    with MockUpstream(tls=True) as secure:
        yield secure


@pytest.fixture(scope="module")
def nginx(module_upstream):
    """The mock upstream, over HTTP/2."""
    with Nginx(module_upstream.port) as nginx:
        yield nginx


@pytest.fixture(scope="module")
def gateway(module_upstream, secure, proxy, nginx):
    address = "{}:{}".format(*proxy.server_address)
    through = {"proxy": f"http://ann:pw@{address}"}
    signed_in = {"Authorization": "Basic YW5uOm9wZW4tc2VzYW1l"}
    http2 = chat(nginx.url, http2=True, ca_file=nginx.ca_file, headers=signed_in)
    upstreams = {
        "forwarded": chat(module_upstream.url, **through),
        "tunnelled": chat(secure.url, ca_file=secure.ca_file, **through),
        "http2": http2,
        "both": http2 | through,
        "stranger": chat(secure.url, proxy=f"http://{address}"),
    }
    with Gateway({"upstreams": upstreams}) as gateway:
        yield gateway


@pytest.mark.parametrize("name", ["forwarded", "tunnelled", "http2", "both"])
def test_a_stop_reaches_the_upstream_and_spares_the_run_beside_it(
    client, upstream, secure, gate, name
):
    mock = secure if name == "tunnelled" else upstream
    mock.clear()
    mock.route("/chat", lambda call: (stalls if call.json else held(gate))(call))
    kept = client.start(name)
    kept.until("text")
    stopped = client.start(name, {"stall": True})
    stopped.until("text")
    client.cancel(stopped.run_id)
    mock.calls[1].wait_closed(5)
    gate.set()
    assert_completed(kept.finish(), numbered_text(6))


def test_http2_is_what_is_spoken(client, upstream, nginx):
    upstream.route("/chat", counts(2))
    assert_completed(client.start("http2").finish(), "0 1 ")
    wait_until(lambda: "HTTP/2" in nginx.logs, "the access log")


def test_a_tunnel_serves_again_after_an_end_marker(client, secure, proxy):
    secure.route("/chat", counts(2))
    proxy.methods.clear()
    for _ in range(6):
        assert_completed(client.start("tunnelled").finish(), "0 1 ")
    assert len(proxy.methods) < 6


def test_a_proxy_that_refuses_is_named(client):
    frames = client.start("stranger").finish()
    assert "proxy answered 407" in assert_failed(frames, "upstream_unreachable")
