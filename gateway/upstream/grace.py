"""Work that a stop does not cut at once."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import trio

T = TypeVar("T")


async def with_grace(
    shield: trio.CancelScope, seconds: float, work: Callable[[], Awaitable[T]]
) -> T:
    """Does `work`, which gets `seconds` more after a cancel unless it has lowered `shield`."""

    async def relent() -> None:
        try:
            await trio.sleep_forever()
        finally:
            shield.deadline = trio.current_time() + seconds

    shield.shield = True
    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(relent)
            with shield:
                result = await work()
            nursery.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        raise group.exceptions[0] from None
    return result
