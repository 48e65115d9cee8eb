"""From TOML to settings, finding every fault and not only the first."""

import difflib
import os
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import msgspec

_VARIABLE = re.compile(r"\$\$\{|\$\{([^}]*)\}")
_WORDS = {
    str: "a string in quotes",
    bool: "true or false",
    int: "a whole number (sizes are bytes)",
    float: "a number of seconds",
}


class ConfigError(Exception):
    def __init__(self, faults: list[str]) -> None:
        super().__init__("\n".join(faults))
        self.faults = faults


def read_file(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise ConfigError([f"cannot be read: {error.strerror}"]) from None
    except UnicodeDecodeError:
        raise ConfigError(["is not UTF-8; save it as UTF-8"]) from None
    except tomllib.TOMLDecodeError as error:
        hint = 'values are written as key = "text", key = 5 or key = true, with straight quotes'
        raise ConfigError([f"is not valid TOML: {error}; {hint}"]) from None


def suggest(word: str, known: Iterable[str]) -> str:
    names = list(known)
    close = difflib.get_close_matches(word.lower(), names, 1)
    return f"did you mean {close[0]}?" if close else f"use one of: {', '.join(names) or '(none)'}"


class Reader:
    """A value that has a fault is left at its default, so that the rest can still be checked."""

    def __init__(self, root: type[msgspec.Struct]) -> None:
        self.faults: list[str] = []
        self._homes = dict(_homes(root, ""))

    def table(self, raw: Any, kind: Any, path: str) -> Any:
        if not isinstance(raw, dict):
            self.faults.append(f"{path}: must be a table, written [{path}]")
            return None
        fields = {field.name: field for field in msgspec.structs.fields(kind)}
        values = {}
        for name, value in raw.items():
            key = f"{path}.{name}" if path else name
            if name not in fields:
                home = self._homes.get(name)
                fix = f"it belongs {home}" if home else suggest(name, fields)
                self.faults.append(f"{key}: unknown key; {fix}")
            elif (read := self._value(value, fields[name].type, key)) is not None:
                values[name] = read
        missing = [
            field for field in fields.values() if field.required and field.name not in values
        ]
        for field in missing:
            if _is_table(field.type) and field.name not in raw:
                self.table({}, field.type, field.name)
            elif field.name not in raw:
                self.faults.append(
                    f"{path}.{field.name}: is required; give {_describe(field.type)}"
                )
        return None if missing else kind(**values)

    def _value(self, raw: Any, kind: Any, key: str) -> Any:
        origin, inner = get_origin(kind), (get_args(kind) or [None])[-1]
        if _is_table(kind):
            return self.table(raw, kind, key)
        if origin is dict and _is_table(inner) and isinstance(raw, dict):
            return {name: self.table(item, inner, f"{key}.{name}") for name, item in raw.items()}
        if origin is list and _is_table(inner) and isinstance(raw, list):
            return [self.table(item, inner, f"{key}[{at}]") for at, item in enumerate(raw)]
        if _is_table(inner):
            self.faults.append(
                f"{key}: write each as [{f'[{key}]' if origin is list else key + '.NAME'}]"
            )
            return None
        count = len(self.faults)
        value = self._expand(raw, key)
        if len(self.faults) > count:
            return None
        try:
            # The environment has only strings, so a number or a flag may come as one.
            return msgspec.convert(
                value, kind, strict=not isinstance(value, str) or value == "null"
            )
        except msgspec.ValidationError:
            self.faults.append(f"{key}: must be {_describe(kind)}")
            return None

    def _expand(self, value: Any, key: str) -> Any:
        def lookup(match: re.Match[str]) -> str:
            if match[1] is None:
                return "${"
            if not (found := os.environ.get(match[1], "").strip()):
                self.faults.append(f"{key}: set the environment variable {match[1]}; it is empty")
            return found

        if isinstance(value, str):
            return _VARIABLE.sub(lookup, value)
        if isinstance(value, list):
            return [self._expand(item, key) for item in value]
        if isinstance(value, dict):
            return {name: self._expand(item, f"{key}.{name}") for name, item in value.items()}
        return value


def _is_table(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, msgspec.Struct)


def _homes(kind: Any, path: str) -> Iterable[tuple[str, str]]:
    """Where each key belongs, for one that was put under the wrong heading."""
    for field in msgspec.structs.fields(kind):
        origin, inner = get_origin(field.type), (get_args(field.type) or [None])[-1]
        if _is_table(field.type):
            yield from _homes(field.type, f"[{field.name}]")
        elif _is_table(inner):
            yield from _homes(
                inner, f"[[{field.name}]]" if origin is list else f"[{field.name}.NAME]"
            )
        elif field.name not in ("url", "cache_ttl"):  # these have several homes
            yield field.name, f"under {path}" if path else "at the top, before any [table]"


def _describe(kind: Any) -> str:
    origin, args = get_origin(kind), get_args(kind)
    if origin is Annotated:
        bound = "above 0" if args[1].gt is not None else "0 or more"
        most = "" if args[1].le is None else f" and at most {args[1].le}"
        return f"{_describe(args[0])}, {bound}{most}, without a unit"
    if origin is Literal:
        return "one of " + ", ".join(f'"{choice}"' for choice in args)
    if origin is list:
        return 'a list of strings, such as ["a", "b"]'
    if origin is dict:
        return 'a table, such as { name = "value" }'
    return _describe(args[0]) if args else _WORDS[kind]
