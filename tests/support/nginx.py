"""Real nginx, with the configuration that the project ships."""

import contextlib
import os
import tempfile
from pathlib import Path

from tests.support.client import Client
from tests.support.processes import ROOT, Process, free_port, require
from tests.support.tls import Certificates

USERS = ("ann", "bob")
PASSWORD = "open-sesame"


class Nginx:
    """deploy/nginx.conf, with only paths and ports changed, in front of one or more gateways.

        with Gateway({"demo": True, "auth": Nginx.AUTH}) as gateway, Nginx(gateway.port) as nginx:
            nginx.client.start("chat", {"message": "hi"}).finish()

    It serves TLS at `url` (trust `ca_file`, or use `ssl_context`) and asks for HTTP Basic
    credentials: any of `users`, with `password`. `client` is signed in as the first.
    """

    AUTH = {"mode": "header", "header": "X-User", "trusted_proxies": ["127.0.0.1"]}  # noqa: RUF012

    def __init__(self, *gateway_ports, users=USERS):
        program = require("nginx")
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.users, self.password = users, PASSWORD
        with contextlib.ExitStack() as self._resources:
            folder = tempfile.TemporaryDirectory(prefix="runwire-nginx-")
            self.folder = Path(self._resources.enter_context(folder))
            self._write_files(gateway_ports)
            # Root's workers would otherwise become `nobody`, who cannot read this folder.
            directives = "daemon off;" + (" user root;" if os.geteuid() == 0 else "")
            command = [program, "-p", self.folder, "-c", "nginx.conf", "-g", directives]
            self.process = self._resources.enter_context(Process(command))
            self.process.wait_for_port(self.port)
            self.client = self.new_client(users[0])
            self._resources = self._resources.pop_all()

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.stop()

    @property
    def logs(self):
        """The access log and the error log, as one text."""
        return "".join(path.read_text() for path in self.folder.glob("*.log"))

    def new_client(self, user, **options):
        client = Client(self.url, auth=(user, PASSWORD), verify=self.ssl_context, **options)
        return self._resources.enter_context(client)

    def stop(self):
        self._resources.close()

    def _write_files(self, gateway_ports):
        certificates = Certificates(self.folder)
        self.ca_file, self.ssl_context = certificates.ca_file, certificates.client_context()
        passwords = "".join(f"{user}:{{PLAIN}}{PASSWORD}\n" for user in self.users)
        (self.folder / "htpasswd").write_text(passwords)
        config = (ROOT / "deploy/nginx.conf").read_text()
        for shipped, local in self._substitutions(gateway_ports).items():
            assert shipped in config, f"deploy/nginx.conf no longer holds {shipped!r}"
            config = config.replace(shipped, local)
        (self.folder / "nginx.conf").write_text(config)

    def _substitutions(self, gateway_ports):
        node = "server 127.0.0.1:{} max_fails=0;"
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        temp_paths = "".join(f"{kind}_temp_path {self.folder}/{kind};" for kind in kinds)
        return {
            "listen 443 ": f"listen 127.0.0.1:{self.port} ",
            node.format(8000): " ".join(map(node.format, gateway_ports)),
            "\nhttp {": "\nhttp {" + temp_paths,
            "/etc/runwire/": f"{self.folder}/",
            "/var/log/nginx/": f"{self.folder}/",
            "/run/nginx.pid": f"{self.folder}/nginx.pid",
        }
