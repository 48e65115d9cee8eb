"""JSON as real backends write it."""

import gc
import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

ANY: msgspec.json.Decoder[Any] = msgspec.json.Decoder()
_canonical = msgspec.json.Encoder(order="sorted").encode
_encode = msgspec.json.Encoder().encode

# Python's own limit depends on its version and on the stack, so what it lets a pump read can
# still be too deep for a reader's encoder.
MOST_DEPTH = 256
#: `[[],[],...` takes 25 times its size once it is parsed, so bytes alone are no bound.
MOST_VALUES = 1_000_000
# Bytes that are counted in one step.
_SCAN = 1 << 18
_STRUCTURED = re.compile(rb"\s*[\[{]")


def parse(data: bytes, decoder: msgspec.json.Decoder[T]) -> T:
    """Decodes `data`, or raises ValueError.

    Backends split surrogate pairs between events, and Python ones write NaN. The fast decoder
    refuses both, so what it refuses gets a second reading.
    """
    try:
        return decoder.decode(data)
    except msgspec.ValidationError:
        raise
    except ValueError:
        value: T = msgspec.convert(
            json.loads(data.decode(errors="replace")), decoder.type, strict=decoder.strict
        )
        return value


def loads(data: bytes) -> Any:
    """Raises ValueError, or RecursionError for lists and objects nested past `MOST_DEPTH`."""
    value = parse(data, ANY)
    if len(data) > 2 * MOST_DEPTH:
        check_depth(value, MOST_DEPTH)
    return value


def check_depth(value: Any, most: int) -> None:
    level = [value]
    for _ in range(most):
        # All that these lists and dicts hold, without a loop in Python.
        if not (level := gc.get_referents(*level)):
            return
    if any(type(item) in (dict, list) for item in level):
        raise RecursionError


def count_values(data: bytes, most: int) -> Iterator[int]:
    """The number of values so far, step by step and unparsed. Nothing if it cannot pass `most`."""
    if len(data) <= 2 * most or not _STRUCTURED.match(data) or _marks(data) <= most:
        return
    count, in_string, escape = 0, 0, b""
    for at in range(0, len(data), _SCAN):
        piece = (escape + data[at : at + _SCAN]).replace(b"\\\\", b"")
        escape = b"\\" if piece.endswith(b"\\") else b""
        parts = piece.replace(b'\\"', b"").split(b'"')
        count += _marks(b"".join(parts[in_string::2]))
        in_string = (in_string + len(parts) - 1) % 2
        yield count


def _marks(data: bytes) -> int:
    """Outside strings, one of these comes before each value but the outermost."""
    return data.count(b",") + data.count(b"[") + data.count(b"{")


def more_values_than(data: bytes, most: int) -> bool:
    return any(count > most for count in count_values(data, most))


def loads_or_text(data: bytes) -> Any:
    try:
        return loads(data)
    except (ValueError, RecursionError):
        return data.decode(errors="replace")


def loads_inner(data: bytes) -> Any:
    """As `loads_or_text`, for JSON that came inside a string, whose values nobody has counted."""
    if more_values_than(data, MOST_VALUES):
        return data.decode(errors="replace")
    return loads_or_text(data)


def dumps(value: Any) -> bytes:
    """One line of JSON. Half a surrogate pair becomes U+FFFD."""
    try:
        return _encode(value)
    except UnicodeEncodeError:
        text = json.dumps(msgspec.to_builtins(value), ensure_ascii=False)
        return _encode(json.loads(mend(text)))


def digest(value: Any) -> str:
    """The same for equal JSON, whatever the order of its keys."""
    try:
        data = _canonical(value)
    except UnicodeEncodeError:  # half a surrogate pair, as a browser's substring() can leave
        data = _canonical(loads(dumps(value)))
    return hashlib.sha256(data).hexdigest()[:32]


def as_text(value: Any) -> str:
    """A string as it is, nothing for null, and anything else as JSON."""
    if isinstance(value, str):
        return value
    return "" if value is None else dumps(value).decode()


def mend(text: str) -> str:
    """Joins surrogate pairs and replaces lone halves."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
