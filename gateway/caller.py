"""Who is asking."""

import time

from msgspec import Struct, field


class Caller(Struct, gc=False):
    owner: str
    #: Whose allowance of runs and readers this counts against; None: there is no allowance.
    quota: str | None = None
    #: The request's headers that some upstream may be given, by lower-case name. They can be
    #: credentials, so they are held in memory only.
    headers: dict[str, str] = {}
    request_id: str = ""
    #: The only user of a `local` gateway: there is nobody to keep conversations from.
    local: bool = False
    #: When the request came. A stream that has been open for long brings old credentials.
    came_at: float = field(default_factory=time.monotonic)

    def __repr__(self) -> str:
        return f"Caller({self.owner!r})"
