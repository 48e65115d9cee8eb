"""Keeps credentials out of events: backends echo them in errors and debug output.

Short or plain values, such as the key "ollama" or the cookie value "English", are left alone:
they are no secret, and an answer may well hold the same word.
"""

import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

_CREDENTIAL = re.compile(
    r"auth(?!or(?!i[sz]))|cookie|key(?!board|word)|token|secret|passw|sess|sid\b|jwt|credential"
    r"|signature|[cx]srf",
    re.IGNORECASE,
)
# What a login proxy says about the user, as in X-Auth-Request-Email.
_IDENTITY = re.compile(r"-(user(-?id)?|e?mail|(user)?name|groups?|roles?)$", re.IGNORECASE)
# Ids, slugs and paths are shorter than a random token, or in one case.
_RANDOM = re.compile(r"(?!/|%2F|http)(?=.*[a-z])(?=.*[A-Z])(?=.*\d)\S{32,}")
# Every frame is searched for each, and a caller chooses how many cookies it sends.
_MOST = 128


def secrets_in(headers: Iterable[tuple[str, str]], configured: bool = False) -> tuple[bytes, ...]:
    """The values that must not be repeated, in each way of writing them, longest first.

    `configured`: they are the operator's, so none is a browser's preference or a time.
    """
    found = {
        spelling.encode()
        for name, value in headers
        if _CREDENTIAL.search(name) and not _IDENTITY.search(name)
        for part in (_in_cookies if name.lower() == "cookie" else _in_header)(value, configured)
        for spelling in _spellings(part)
    }
    return tuple(sorted(found, key=len, reverse=True)[:_MOST])


def scrub(data: bytes, secrets: tuple[bytes, ...]) -> bytes:
    for secret in secrets:
        data = data.replace(secret, b"[redacted]")
    return data


def _in_header(value: str, configured: bool) -> Iterator[str]:
    scheme, _, token = value.rpartition(" ")
    if _is_token(token, configured):
        yield token
    elif scheme:
        yield value


def _in_cookies(header: str, configured: bool) -> Iterator[str]:
    """Most cookies are preferences and ids, which answers hold too."""
    pairs = [pair.strip() for pair in header.split(";")]
    if len(header) >= 12 and (len(pairs) > 1 or _is_token(header.partition("=")[2], configured)):
        yield header
    for pair in pairs:
        name, _, value = pair.partition("=")
        value, named = value.strip('"'), _CREDENTIAL.search(name)
        if len(value) >= 16 and _is_token(value, configured) and "@" not in value:
            if configured or named or _RANDOM.fullmatch(value):
                yield value
        elif named and len(pair) >= 12:
            yield pair


def _is_token(text: str, configured: bool) -> bool:
    # A caller's number is a time or a row's id, which JSON holds outside any string.
    if text.isdigit() and not configured:
        return len(text) > 20
    return len(text) >= 12 or (len(text) >= 8 and any(map(str.isdigit, text)))


def _spellings(secret: str) -> Iterator[str]:
    """Frameworks decode a cookie, and some JSON encoders escape a slash."""
    for text in {secret, unquote(secret)}:
        escaped = json.dumps(text)[1:-1]
        yield escaped
        yield escaped.replace("/", "\\/")
        # Taken out of JSON as they are, a quote or a backslash could be part of its syntax.
        if text[0] not in '"\\' and text[-1] not in '"\\':
            yield text
