"""URLs and paths with `{name}` parts."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from gateway.errors import bad_request

PART = re.compile(r"\{([A-Za-z_][A-Za-z0-9_]*)\}")


def segment(name: str, value: Any) -> str:
    """`value` as one path segment or query value, unable to lead anywhere else."""
    if not isinstance(value, str | int) or value == "":
        raise bad_request(f"The upstream's URL needs `{name}`: give it as a non-empty string.")
    # Some servers decode %2F before they resolve a path.
    if {".", ".."} & set(re.split(r"[/\\;]", str(value))):
        raise bad_request(f"`{name}` goes into the upstream's URL, so it cannot hold `.` or `..`.")
    return quote(str(value), safe="", errors="replace")


def expand(template: str, values: Mapping[str, Any]) -> str:
    return PART.sub(lambda part: segment(part[1], values.get(part[1])), template)
