"""The Lua scripts in ./lua, through which all reading and writing goes."""

from hashlib import sha1
from importlib.resources import files

_FOLDER = files(__package__) / "lua"


class Script:
    """One that may write, so that a primary that has become a replica refuses it.

    Unless `grows` is set it also runs when Redis is out of memory: runs must still be read,
    cancelled and ended then.
    """

    def __init__(self, name: str, *, grows: bool = False) -> None:
        head = b"#!lua\n" if grows else b"#!lua flags=allow-oom\n"
        parts = ((_FOLDER / f"{part}.lua").read_bytes() for part in ("common", name))
        self.source = head + b"".join(parts)
        self.sha = sha1(self.source, usedforsecurity=False).hexdigest().encode()


ALL = (
    CREATE := Script("create", grows=True),
    CLAIM := Script("claim"),
    WRITE := Script("write", grows=True),
    WRITE_WHEN_FULL := Script("write"),
    READ := Script("read"),
    RUN := Script("run"),
    INDEX := Script("index"),
    PAGE := Script("page"),
    ROSTER := Script("roster"),
    LOCK := Script("lock"),
    FIND := Script("find"),
)


def millis(seconds: float) -> int:
    """A duration as the scripts take it. Lua's numbers bound it, at about 30 years."""
    return max(1, round(min(seconds, 1e9) * 1000))
