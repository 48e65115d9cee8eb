"""What both demo backends need: reading input, and writing and pacing a stream."""

import json
from collections.abc import AsyncGenerator
from typing import Any

import trio
from quart import Response, request

from gateway import sse

MAX_DELAY = 5
_QUOTED_CHARS = 200


class BadInput(Exception):
    """Answered with a 400 that carries the message."""


async def read_input() -> dict[str, Any]:
    """The query, overlaid with the JSON body if there is one."""
    data = await request.get_data()
    try:
        body = json.loads(data) if data else {}
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise BadInput("The body must be a JSON object.")
    return {**request.args.to_dict(), **body}


def take_delay(input: dict[str, Any], default: float) -> float:
    """Remove and return `delay`: the seconds between two steps."""
    try:
        delay = float(input.pop("delay", default))
    except (TypeError, ValueError, OverflowError):
        delay = -1
    if not 0 <= delay <= MAX_DELAY:
        raise BadInput(f"delay must be a number of seconds from 0 to {MAX_DELAY}.")
    return delay


def shorten(value: object) -> str:
    text = str(value)
    return text if len(text) <= _QUOTED_CHARS else text[:_QUOTED_CHARS] + "…"


def frame(data: object, event: str = "message") -> bytes:
    return sse.encode(json.dumps(data).encode(), event)


def event_stream(frames: AsyncGenerator[bytes, None]) -> Response:
    return Response(frames, content_type="text/event-stream")


async def stopped_before(deadline: float, stop: trio.Event) -> bool:
    """Wait until the deadline, on Trio's clock, and say whether `stop` cut the wait short."""
    with trio.move_on_at(deadline):
        await stop.wait()
    return stop.is_set()
