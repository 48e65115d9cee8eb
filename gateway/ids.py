"""Run ids, and the event ids that readers send back as cursors.

An event id is `<run>.<n>`, or `<run>.<n>.<format>` outside the native format, where n counts
the frames of that format. Resuming from it starts at frame n + 1.
"""

import re
import secrets
from typing import NamedTuple

from gateway.errors import Refusal

_RUN = "[0-9a-f]{20}"
_RUN_ID = re.compile(_RUN)
_CURSOR = re.compile(rf"({_RUN})\.(0|[1-9][0-9]{{0,14}})(?:\.([a-z-]{{1,32}}))?")


class Cursor(NamedTuple):
    run_id: str
    position: int
    format: str


def new_run_id() -> str:
    return secrets.token_hex(10)


def is_run_id(text: str) -> bool:
    return _RUN_ID.fullmatch(text) is not None


def id_pattern(run_id: str, format: str = "native") -> bytes:
    """The `id:` line of a frame, with `%d` in place of its number."""
    suffix = "" if format == "native" else f".{format}"
    return f"id: {run_id}.%d{suffix}\n".encode()


def bad_cursor(cause: str) -> Refusal:
    return Refusal(
        400, "bad_cursor", f"The cursor {cause}. Send an id from this stream, or -1 for the start."
    )


def parse_cursor(text: str | None) -> Cursor | None:
    """The place that an event id names; None for the start."""
    if not text or text == "-1":
        return None
    if match := _CURSOR.fullmatch(text):
        return Cursor(match[1], int(match[2]), match[3] or "native")
    raise bad_cursor("is not an event id")
