"""Keeps work on one large request from holding up every stream."""

import trio

#: One pass over this many bytes takes about a millisecond.
LARGE = 1 << 18


async def breathe(size: int) -> None:
    """Goes between two passes over `size` bytes. If they are many, the sockets get a turn."""
    if size > LARGE:
        # Tasks that are ready together run in any order, so one turn may come before the poller's.
        await trio.lowlevel.checkpoint()
        await trio.sleep(0.001)
