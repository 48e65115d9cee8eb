"""Keeps credentials out of events: backends echo them in errors and debug output."""

import re
from collections.abc import Iterable, Iterator

_CREDENTIAL = re.compile("auth|cookie|key|token|secret|password|session|jwt", re.IGNORECASE)


def secrets_in(headers: Iterable[tuple[str, str]]) -> tuple[bytes, ...]:
    """The values that must not be repeated, longest first."""
    found = {
        part.encode()
        for name, value in headers
        if _CREDENTIAL.search(name)
        for part in _parts(name, value)
    }
    return tuple(sorted(found, key=len, reverse=True))


def _parts(name: str, value: str) -> Iterator[str]:
    # Short or plain values, such as the key "ollama" or the cookie value "English", are left
    # alone: they are no secret, and an answer may well hold the same word.
    if name.lower() == "cookie":
        for pair in map(str.strip, value.split(";")):
            if len(pair) >= 12:
                yield pair
            bare = pair.partition("=")[2].strip('"')
            if len(bare) >= 16 and "@" not in bare and any(map(str.isdigit, bare)):
                yield bare
    elif "@" not in value:
        token = value.rpartition(" ")[2]
        if len(token) >= 12 or (len(token) >= 8 and any(map(str.isdigit, token))):
            yield token


def scrub(data: bytes, secrets: tuple[bytes, ...]) -> bytes:
    for secret in secrets:
        data = data.replace(secret, b"[redacted]")
    return data
