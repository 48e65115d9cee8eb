"""Fields that the configuration names with dots, such as `user.id`."""

from typing import Any


def dig(value: Any, name: str) -> Any:
    """None if there is no such field."""
    for part in name.split("."):
        value = value.get(part) if isinstance(value, dict) else None
    return value
