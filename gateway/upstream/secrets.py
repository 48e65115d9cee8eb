"""Keeps credentials out of events: backends echo them in errors and debug output.

Short or plain values, such as the key "ollama" or the cookie value "English", are left alone:
they are no secret, and an answer may well hold the same word.
"""

import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

_CREDENTIAL = re.compile(
    r"auth|cookie|key|token|secret|passw|sess|sid\b|jwt|credential|signature|[cx]srf", re.IGNORECASE
)
# What a login proxy says about the user, as in X-Auth-Request-Email.
_IDENTITY = re.compile(r"-(user(-?id)?|e?mail|(user)?name|groups?|roles?)$", re.IGNORECASE)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
# Every frame is searched for each, and a caller chooses how many cookies it sends.
_MOST = 128


def secrets_in(headers: Iterable[tuple[str, str]]) -> tuple[bytes, ...]:
    """The values that must not be repeated, in each way of writing them, longest first."""
    found = {
        spelling.encode()
        for name, value in headers
        if _CREDENTIAL.search(name) and not _IDENTITY.search(name)
        for part in (_in_cookies(value) if name.lower() == "cookie" else _in_header(value))
        for spelling in _spellings(part)
    }
    return tuple(sorted(found, key=len, reverse=True)[:_MOST])


def scrub(data: bytes, secrets: tuple[bytes, ...]) -> bytes:
    for secret in secrets:
        data = data.replace(secret, b"[redacted]")
    return data


def _in_header(value: str) -> Iterator[str]:
    scheme, _, token = value.rpartition(" ")
    if _is_token(token):
        yield token
    elif scheme:
        yield value


def _in_cookies(header: str) -> Iterator[str]:
    for pair in map(str.strip, header.split(";")):
        name, _, value = pair.partition("=")
        value = value.strip('"')
        # Under another name, a UUID is more likely a project's or a thread's id.
        random = _has_digit(value) and not _UUID.fullmatch(value)
        if len(value) >= 16 and "@" not in value and (random or _CREDENTIAL.search(name)):
            yield value
        elif len(pair) >= 12:
            yield pair


def _is_token(text: str) -> bool:
    return len(text) >= 12 or (len(text) >= 8 and _has_digit(text))


def _has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


def _spellings(secret: str) -> Iterator[str]:
    """Frameworks decode a cookie, and some JSON encoders escape a slash."""
    for text in {secret, unquote(secret)}:
        escaped = json.dumps(text)[1:-1]
        yield escaped
        yield escaped.replace("/", "\\/")
        # Taken out of JSON as they are, a quote or a backslash could be part of its syntax.
        if text[0] not in '"\\' and text[-1] not in '"\\':
            yield text
