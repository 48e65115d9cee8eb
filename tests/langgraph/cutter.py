"""A TCP proxy that breaks event streams."""

import contextlib
import select
import socket
import threading


class Cutter:
    """Cuts a connection after every `every` bytes of event stream, `cuts` times: see `arm`."""

    def __init__(self, port):
        self.made = self._wanted = self._every = 0
        self._target = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def arm(self, cuts, every):
        self.made, self._wanted, self._every = 0, cuts, every

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                threading.Thread(target=self._serve, args=(near,), daemon=True).start()

    def _serve(self, near):
        address = ("127.0.0.1", self._target)
        with contextlib.suppress(OSError), near, socket.create_connection(address) as far:
            for sock in (near, far):
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            passed = None
            while True:
                source = select.select([near, far], [], [])[0][0]
                if not (data := source.recv(65536)):
                    return
                if source is near:
                    passed = None
                elif passed is None and b"text/event-stream" in data:
                    passed = 0
                if passed is not None:
                    if self.made < self._wanted and passed + len(data) > self._every:
                        self.made += 1
                        near.sendall(data[: self._every - passed])
                        return
                    passed += len(data)
                (far if source is near else near).sendall(data)
