"""Work with a helper task beside it, such as work that a stop does not cut at once."""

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

    async def shielded() -> T:
        with shield:
            return await work()
        await trio.sleep_forever()  # the grace is over, so this raises the cancel

    shield.shield = True
    return await beside(relent, shielded)


async def beside(helper: Callable[[], Awaitable[None]], work: Callable[[], Awaitable[T]]) -> T:
    """Does `work` while `helper` runs. What `work` raises is not wrapped in a group."""
    async with trio.open_nursery() as nursery:
        nursery.start_soon(helper)
        try:
            return await work()
        except Exception as error:
            failure = error
        finally:
            nursery.cancel_scope.cancel()
    raise failure
