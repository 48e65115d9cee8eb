"""Chromium's own EventSource, through nginx."""

import contextlib
import socket
import socketserver
import threading

import pytest

from tests.e2e.scripts import held, upstreams
from tests.support import Gateway, Nginx, events_of, wait_until

LISTEN = """url => {
  window.seen = [];
  window.source = new EventSource(url);
  source.onmessage = event => seen.push(event.data);
}"""


class Cable(socketserver.ThreadingTCPServer):
    """A TCP relay whose connections can be cut, as a bad network would."""

    daemon_threads = True

    def __init__(self, target_port):
        super().__init__(("127.0.0.1", 0), None)
        self._target, self._ends = ("127.0.0.1", target_port), []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def finish_request(self, near, _address):
        with socket.create_connection(self._target) as far:
            self._ends += [near, far]
            threading.Thread(target=self._copy, args=(near, far), daemon=True).start()
            self._copy(far, near)

    def cut(self):
        for end in self._ends:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def server_close(self):
        self.shutdown()
        self.cut()
        super().server_close()

    @staticmethod
    def _copy(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)


@pytest.fixture
def nginx(upstream):
    settings = {"auth": Nginx.AUTH, "upstreams": upstreams(upstream.url)}
    with Gateway(settings) as gateway, Nginx(gateway.port) as proxy:
        yield proxy


def test_eventsource_resumes_by_itself_and_stops_at_the_end(browser, nginx, upstream, gate):
    upstream.route("/chat", held(gate))
    run_id = nginx.client.submit("chat").json()["run_id"]
    signed_in = {"username": "ann", "password": nginx.password}
    with (
        Cable(nginx.port) as cable,
        browser.new_context(ignore_https_errors=True, http_credentials=signed_in) as context,
    ):
        page = context.new_page()
        page.goto(f"https://127.0.0.1:{cable.server_address[1]}/v1/runs")
        page.evaluate(LISTEN, f"/v1/runs/{run_id}/events")
        page.wait_for_function("() => seen.length == 4")
        cable.cut()
        page.wait_for_function("() => source.readyState == EventSource.CONNECTING")
        gate.set()
        page.wait_for_function("() => source.readyState == EventSource.CLOSED")
        seen = page.evaluate("seen")

    uncut = nginx.client.follow(run_id).finish()
    assert len(events_of(uncut, "text")) == 6
    assert seen == [frame.data for frame in uncut]
    wait_until(lambda: '/events HTTP/2.0" 204' in nginx.logs, "the 204 that stopped it")
