"""From TOML's values to settings, finding every fault and not only the first."""

import difflib
import os
import re
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal, get_args, get_origin

import msgspec

_VARIABLE = re.compile(r"\$\$\{|\$\{(?:([A-Za-z_]\w*)\})?", re.ASCII)
_WORDS = {
    str: "a string in quotes",
    bool: "true or false",
    int: "a whole number without a unit (sizes are bytes)",
    float: "a number of seconds without a unit",
}
# Keys that other programs have: the key that does their job here, and how to write it.
_ELSEWHERE = {
    "host port listen": ("bind", 'write bind = "HOST:PORT"'),
    "api_key apikey token": ("headers", 'write headers = { Authorization = "Bearer ${KEY}" }'),
    "model": ("defaults", 'write defaults = { model = "NAME" }'),
    "base_url api_base endpoint": ("url", "did you mean url?"),
}


def suggest(word: str, known: Iterable[str]) -> str:
    names = list(known)
    close = difflib.get_close_matches(word.lower(), names, 1)
    return f"did you mean {close[0]}?" if close else f"use one of: {', '.join(names) or '(none)'}"


class Reader:
    """A value that has a fault is left at its default, or empty, so the rest can be checked."""

    def __init__(self, root: type[msgspec.Struct]) -> None:
        self.faults: list[str] = []
        self._unread: list[str] = []
        self._homes: dict[str, list[str]] = {}
        for name, home in _homes(root, "at the top, before any [table]"):
            self._homes.setdefault(name, []).append(home)

    def follows_from_mine(self, fault: str) -> bool:
        """Whether `fault` is about a key that could not be read, and so says nothing new."""
        return fault.startswith(tuple(key + mark for key in self._unread for mark in ":.["))

    def table(self, raw: Any, kind: Any, path: str) -> Any:
        if not isinstance(raw, dict):
            self._fault(path, f"must be a table, with its keys under [{path}]")
            raw = {}
        fields = {field.name: field for field in msgspec.structs.fields(kind)}
        values = {}
        for name, value in raw.items():
            key = f"{path}.{name}" if path else name
            if name not in fields:
                self._fault(key, f"unknown key; {self._fix(name, list(fields))}")
            elif (read := self._value(value, fields[name].type, key)) is not None:
                values[name] = read
        for name, field in fields.items():
            if not field.required or name in values:
                continue
            if _is_table(field.type):
                values[name] = self.table({}, field.type, name)
            else:
                self._fault(f"{path}.{name}", f"is required; give {_describe(field.type)}")
                values[name] = ""
        return kind(**values)

    def _fault(self, key: str, words: str) -> None:
        if not self.follows_from_mine(fault := f"{key}: {words}"):
            self.faults.append(fault)
            self._unread.append(key)

    def _fix(self, name: str, known: list[str]) -> str:
        for names, (ours, fix) in _ELSEWHERE.items():
            if name.lower() in names.split() and ours in known:
                return fix
        if name in self._homes and not difflib.get_close_matches(name, known, 1, 0.9):
            return f"it belongs {' or '.join(self._homes[name])}"
        return suggest(name, known)

    def _value(self, raw: Any, kind: Any, key: str) -> Any:
        if _is_table(kind):
            return self.table(raw, kind, key)
        if _is_table(inner := _inner(kind)):
            return self._tables(raw, get_origin(kind), inner, key)
        count = len(self.faults)
        value = self._expand(raw, key)
        if len(self.faults) > count:
            return None
        try:
            return _convert(value, kind)
        except msgspec.ValidationError:
            self._fault(key, f"must be {_describe(kind)}")
            return None

    def _tables(self, raw: Any, container: Any, kind: Any, key: str) -> Any:
        if container is list and isinstance(raw, list):
            return [self.table(item, kind, f"{key}[{at}]") for at, item in enumerate(raw)]
        if container is dict and isinstance(raw, dict) and not isinstance(raw.get("url"), str):
            return {name: self.table(item, kind, f"{key}.{name}") for name, item in raw.items()}
        self._fault(key, f"give each its own heading, {_heading(key, container)}")
        return None

    def _expand(self, value: Any, key: str) -> Any:
        def lookup(match: re.Match[str]) -> str:
            if match[0] == "$${":
                return "${"
            if match[1] is None:
                self._fault(key, "write a variable as ${NAME}, and a plain ${ as $${")
                return ""
            if not (found := os.environ.get(match[1], "").strip()):
                self.faults.append(f"{key}: set the environment variable {match[1]}; it is empty")
                self._unread.append(key)
            return found

        if isinstance(value, str):
            return _VARIABLE.sub(lookup, value)
        if isinstance(value, list):
            return [self._expand(item, key) for item in value]
        if isinstance(value, dict):
            return {name: self._expand(item, key) for name, item in value.items()}
        return value


def _convert(value: Any, kind: Any) -> Any:
    if not isinstance(value, str):
        return msgspec.convert(value, kind)
    if type(None) in get_args(kind):
        kind = get_args(kind)[0]
    if get_origin(kind) is Literal:
        value = {choice.lower(): choice for choice in get_args(kind)}.get(value.lower(), value)
    # The environment has only strings, so a number or a flag may come as one.
    return msgspec.convert(value, kind, strict=False)


def _is_table(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, msgspec.Struct)


def _inner(kind: Any) -> Any:
    return (get_args(kind) or [None])[-1]


def _heading(name: str, container: Any) -> str:
    return f"[[{name}]]" if container is list else f"[{name}.NAME]"


def _homes(kind: Any, home: str) -> Iterator[tuple[str, str]]:
    """Where each key belongs, for one that was put under the wrong heading."""
    for field in msgspec.structs.fields(kind):
        if _is_table(field.type):
            yield from _homes(field.type, f"under [{field.name}]")
        elif _is_table(inner := _inner(field.type)):
            yield from _homes(inner, f"under {_heading(field.name, get_origin(field.type))}")
        else:
            yield field.name, home


def _describe(kind: Any) -> str:
    origin, args = get_origin(kind), get_args(kind)
    if origin is Annotated:
        least = "above 0" if args[1].gt is not None else "0 or more"
        return f"{_describe(args[0])}, {least} and at most {args[1].le:,}"
    if origin is Literal:
        return "one of " + ", ".join(f'"{choice}"' for choice in args)
    if origin is list:
        return 'a list of strings, such as ["a", "b"]'
    if origin is dict:
        return f'a table{" of strings" if args[1] is str else ""}, such as {{ name = "value" }}'
    return _describe(args[0]) if args else _WORDS[kind]
