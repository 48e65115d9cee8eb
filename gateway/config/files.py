"""A TOML file as a dict. No message quotes a value, since it may be a secret."""

import re
import tomllib
from pathlib import Path
from typing import Any

_KEY = re.compile(r"\s*([\w.-]{1,40})\s*(=|:\s)")
# What the line looks like, and what to do about it. The first that matches is taken.
_FIXES = (
    ("[\xa0\u2000-\u200f\u202f\u3000\ufeff]", "it has an unusual space; type the line again"),
    ("[\u2018-\u201f]", 'replace the curly quotes with straight ones (")'),
    (r"^\s*```", "remove the Markdown fence"),
    (r"^\s*(//|;)", "a comment begins with #"),
    (r"^\s*[\w.-]+\s*:", "write key = value, and [table] for a heading"),
    (r'"[^"]*\\', "put a value that has backslashes in 'single quotes'"),
    (r"=\s*\{[^}]*$", "a { table } stays on one line"),
    (r"=\s*[0-9][0-9.,]*\s*[A-Za-z,*]", "write a plain number: times are seconds, sizes are bytes"),
    (r"^\s*\[", "write a heading as [table], [upstreams.NAME] or [[routes]]"),
    ("", 'write values as key = "text", key = 5 or key = true'),
)


class ConfigError(Exception):
    def __init__(self, faults: list[str]) -> None:
        super().__init__("\n".join(faults))
        self.faults = faults


def read_file(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise ConfigError([f"cannot be read: {error.strerror}"]) from None
    except UnicodeDecodeError:
        raise ConfigError(["is not UTF-8; save it as UTF-8"]) from None
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ConfigError([_explain(str(error), text)]) from None


def _explain(cause: str, text: str) -> str:
    place = re.search(r"\(at line (\d+)", cause)
    line = text.split("\n")[int(place[1]) - 1] if place else text.rstrip().rpartition("\n")[2]
    if cause.startswith(("Cannot", "Duplicate")):
        fix = "it is given twice; remove one (each route has its own [[routes]] heading)"
    else:
        fix = next(fix for pattern, fix in _FIXES if re.search(pattern, line))
    key = _KEY.match(line)
    return f"{key[1] + ': ' if key else ''}is not valid TOML: {cause}; {fix}"
