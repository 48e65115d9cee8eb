"""Log lines: JSON, or readable on a terminal. They hold no content and no query string."""

import os
import sys
import traceback
from contextlib import suppress
from typing import Any

import structlog

from gateway.protocols.jsontext import dumps

log: Any = structlog.get_logger()


def configure(level: str) -> None:
    terminal = sys.stderr.isatty()
    # With repr, text that a caller chose cannot put escapes on the terminal.
    readable = (
        structlog.dev.ConsoleRenderer(repr_native_str=True, sort_keys=False) if terminal else None
    )
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("%H:%M:%S" if terminal else "iso", utc=not terminal),
            readable or _json,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=_Stderr,
        cache_logger_on_first_use=True,
    )


class _Stderr:
    """A full disk or a closed pipe costs log lines, and not every run."""

    def info(self, line: str | bytes) -> None:
        data = line.encode() if isinstance(line, str) else line
        with suppress(OSError):
            os.write(2, data + b"\n")

    debug = warning = error = info


def _json(logger: object, method: str, fields: Any) -> bytes:
    return dumps(fields)


def log_crash(event: str, error: BaseException, **fields: Any) -> None:
    """Says where a bug struck. The exception's message is left out: it may quote content."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    frames = traceback.extract_tb(error.__traceback__)
    stack = [f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in frames]
    log.error(event, exception=type(error).__name__, traceback=stack, **fields)
