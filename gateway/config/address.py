"""Addresses to listen on."""

import re
from ipaddress import ip_address

_BIND = re.compile(r"(?:\[([0-9a-fA-F:.]+)\]|([\w-]{1,63}(?:\.[\w-]{1,63})*)):(\d{1,5})", re.ASCII)


def parse_bind(text: str) -> tuple[str, int]:
    match = _BIND.fullmatch(text)
    if not match or int(match[3]) > 65535:
        raise ValueError('write it as HOST:PORT, such as "127.0.0.1:8000" or "[::1]:8000"')
    return match[1] or match[2].lower(), int(match[3])


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
