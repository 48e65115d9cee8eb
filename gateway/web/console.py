"""Serves the browser client and the console, which hold no user's data and need no login."""

import hashlib
from pathlib import Path

from quart import Quart, Response, request

_STATIC = Path(__file__).parents[1] / "static"
_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".svg": "image/svg+xml",
}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Cache-Control": "no-cache",  # asked for again by ETag, so that an upgrade shows at once
    "X-Content-Type-Options": "nosniff",
}
_CONSOLE_HEADERS = {"Content-Security-Policy": _POLICY, "Referrer-Policy": "no-referrer"}


def install(app: Quart, console: bool) -> None:
    """Add `/client.js` and, if `console`, `/` and its files under `/console/`."""
    # A browser imports a module from another origin only with this header.
    _serve(app, "/client.js", _STATIC / "client.js", {"Access-Control-Allow-Origin": "*"})
    if console:
        _serve(app, "/", _STATIC / "index.html", _CONSOLE_HEADERS)
        for file in (_STATIC / "console").iterdir():
            if file.suffix in _TYPES:
                _serve(app, f"/console/{file.name}", file, _CONSOLE_HEADERS)


def _serve(app: Quart, path: str, file: Path, extra_headers: dict[str, str]) -> None:
    """Each file has a rule of its own and is read once, so no request ever names a file."""
    body = file.read_bytes()
    tag = hashlib.sha256(body).hexdigest()[:20]
    headers = {**_HEADERS, **extra_headers, "ETag": f'"{tag}"'}

    async def view() -> Response:
        if request.if_none_match.contains_weak(tag):
            return Response(b"", 304, headers, content_type=_TYPES[file.suffix])
        return Response(body, 200, headers, content_type=_TYPES[file.suffix])

    app.add_url_rule(path, f"static:{path}", view)
