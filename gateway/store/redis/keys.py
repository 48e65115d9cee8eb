"""The names of keys and channels.

Changing one, or what it holds, needs a new `VERSION` and a migration from the earlier ones.
"""

from hashlib import sha256

VERSION = 1

#: Each key has one of these as its hash tag. They are few so that a script call can serve many
#: runs in a Cluster too.
SHARDS = "0123456789abcdef"


def digest(*texts: str) -> str:
    """Stands for users' text in a key, where it could be long or hold a hash tag."""
    return sha256(ascii(texts).encode()).hexdigest()[:32]


def shard_of(name: str) -> str:
    """The shard of a run id or a digest."""
    return name[0] if name and name[0] in SHARDS else SHARDS[0]


class Keys:
    def __init__(self, prefix: str) -> None:
        self._prefix = f"{prefix}:{VERSION}"

    def _key(self, kind: str, name: str) -> str:
        return f"{self._prefix}:{{{shard_of(name)}}}:{kind}:{name}"

    def run(self, run_id: str) -> tuple[bytes, bytes, bytes]:
        """The record, the native tape and the relayed tape."""
        record = self._key("run", run_id).encode(errors="replace")
        return record, record + b":events", record + b":relayed"

    def owner(self, scope: str, *parts: str) -> str:
        """One of the keys of the owner whose digest is `scope`."""
        return ":".join((self._key("owner", scope), *parts))

    def lock(self, name: str) -> str:
        return self._key("lock", name)

    def inbox(self, shard: str, node: str) -> str:
        return f"{self._prefix}:{{{shard}}}:inbox:{node}"
