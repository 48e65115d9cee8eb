"""The forms of `store.url`. No message here quotes the URL, since it may hold a password."""

import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, cast
from urllib.parse import unquote

Topology = Literal["standalone", "sentinel", "cluster"]

_URL = re.compile(
    r"redis(?P<tls>s?)(?:\+(?P<topology>sentinel|cluster))?://"
    r"(?:(?P<user>[^:/?#]*)(?::(?P<password>[^/?#]*))?@)?"
    r"(?P<hosts>[^/?#@]*)(?P<path>/[^?#@]*)?(?:\?(?P<query>[^#]*))?",
    re.IGNORECASE,
)
_HOST = re.compile(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+))(?::([0-9]{1,5}))?", re.ASCII)
_TLS_OPTIONS = ("ca_file", "cert_file", "key_file")
_SENTINEL_OPTIONS = ("sentinel_username", "sentinel_password")
_ENCODE = "In a password, write / ? # as %2F %3F %23."


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


@dataclass(frozen=True, kw_only=True)
class Target:
    topology: Topology
    #: The server, or those who are asked for it: Sentinels, or some nodes of a Cluster.
    seeds: tuple[Address, ...]
    tls: bool
    db: int
    #: The name under which the Sentinels know the primary.
    service: str
    username: str | None
    password: str | None = field(repr=False)
    sentinel_username: str | None = None
    sentinel_password: str | None = field(default=None, repr=False)
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None


def parse(url: str) -> Target:
    """Raises ValueError with the cause and the fix."""
    match = _URL.fullmatch(url.strip())
    if match is None:
        raise ValueError(
            'Expected "memory", redis://HOST:PORT/DB, redis+sentinel://HOST:PORT,.../NAME or '
            f"redis+cluster://HOST:PORT,... (rediss for TLS). {_ENCODE}"
        )
    topology = cast(Topology, (match["topology"] or "standalone").lower())
    tls = bool(match["tls"])
    seeds = _seeds(match["hosts"], topology)
    service, db = _path(match["path"] or "", topology)
    return Target(
        topology=topology,
        seeds=seeds,
        tls=tls,
        db=db,
        service=service,
        username=unquote(match["user"] or "") or None,
        password=unquote(match["password"] or "") or None,
        **_options(match["query"] or "", topology, tls),
    )


def _seeds(hosts: str, topology: Topology) -> tuple[Address, ...]:
    seeds = []
    for text in hosts.split(","):
        match = _HOST.fullmatch(text.strip())
        port = match and int(match[3] or (26379 if topology == "sentinel" else 6379))
        if not match or not port or port > 65535:
            raise ValueError(f"Each server must be HOST or HOST:PORT, up to port 65535. {_ENCODE}")
        seeds.append(Address(match[1] or match[2], port))
    if len(seeds) > 1 and topology == "standalone":
        raise ValueError("Several servers need redis+sentinel:// or redis+cluster://.")
    return tuple(seeds)


def _path(path: str, topology: Topology) -> tuple[str, int]:
    service, db = "", path.strip("/")
    if topology == "sentinel":
        service, _, db = db.partition("/")
        if not service:
            raise ValueError("The primary's name is missing. Use redis+sentinel://HOST:PORT/NAME.")
    if not re.fullmatch("[0-9]{0,9}", db):
        raise ValueError("The database must be a number, as in /0.")
    if topology == "cluster" and int(db or 0):
        raise ValueError("A Cluster has only database 0. Remove the path.")
    return unquote(service), int(db or 0)


def _options(query: str, topology: Topology, tls: bool) -> dict[str, str]:
    # Not parse_qsl, which would read a password's "+" as a space.
    pairs = (pair.partition("=") for pair in query.split("&") if pair)
    options = {name: unquote(value) for name, _, value in pairs}
    for name in options:
        if name not in _TLS_OPTIONS + _SENTINEL_OPTIONS:
            known = ", ".join(_TLS_OPTIONS + _SENTINEL_OPTIONS)
            raise ValueError(f"The query has an unknown option. The options are {known}.")
        if name in _TLS_OPTIONS and not tls:
            raise ValueError(f"{name} needs TLS. Begin the URL with rediss.")
        if name in _SENTINEL_OPTIONS and topology != "sentinel":
            raise ValueError(f"{name} needs a URL that begins with redis+sentinel://.")
    if "key_file" in options and "cert_file" not in options:
        raise ValueError("key_file needs cert_file. Add it.")
    return options
