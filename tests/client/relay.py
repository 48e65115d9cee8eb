"""A TCP relay on loopback that a test can cut, as a network would."""

import contextlib
import select
import socket
import threading


class Relay:
    """Passes connections on to a local port, unless it is `down`."""

    def __init__(self, target_port):
        self.down = False
        self._target = ("127.0.0.1", target_port)
        self._sockets = set()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

    def cut(self):
        """Break every open connection, and refuse new ones until `down` is cleared."""
        self.down = True
        for sock in list(self._sockets):
            with contextlib.suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                threading.Thread(target=self._copy, args=(near,), daemon=True).start()

    def _copy(self, near):
        self._sockets.add(near)
        with contextlib.suppress(OSError), near, socket.create_connection(self._target) as far:
            while not self.down:
                source = select.select([near, far], [], [])[0][0]
                if not (data := source.recv(65536)):
                    break
                (far if source is near else near).sendall(data)
        self._sockets.discard(near)
