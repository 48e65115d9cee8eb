"""A real redis-server."""

import socket
import tempfile

from tests.support.processes import Process, free_port, listening, require


class RedisServer:
    """Keeps nothing on disk unless the arguments say so.

    with RedisServer("--maxmemory", "64mb") as redis:
        Gateway({"store": {"url": redis.url}})
    """

    def __init__(self, *arguments, port=None):
        self._program = require("redis-server", "valkey-server")
        self._arguments = arguments
        self._folder = tempfile.TemporaryDirectory(prefix="runwire-redis-")
        self.port = port or free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.stop()

    def start(self):
        """Start it again after `kill`, on the same port and in the same folder."""
        options = ["--bind", "127.0.0.1", "--port", self.port, "--save", ""]
        self.process = Process([self._program, *options, *self._arguments], cwd=self._folder.name)
        self.process.wait_until(self._answers, "Redis answered")

    def kill(self):
        self.process.stop()

    def stop(self):
        self.kill()
        self._folder.cleanup()

    def _answers(self):
        if not listening(self.port):
            return False
        with socket.create_connection(("127.0.0.1", self.port), timeout=10) as sock:
            sock.sendall(b"PING\r\n")
            return not sock.recv(100).startswith(b"-LOADING")
