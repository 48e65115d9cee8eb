"""A chat backend, in the `chat` dialect, that types out one prepared answer."""

import json
import re
from collections.abc import AsyncGenerator, Iterator
from typing import Any
from weakref import WeakValueDictionary

import trio
from quart import Blueprint, Response

from gateway import sse
from gateway.demo.common import (
    BadInput,
    event_stream,
    frame,
    read_input,
    shorten,
    stopped_before,
    take_delay,
)

_DELAY = 0.06
_THINKING = "Someone is trying Runwire out. I should look up what it does, then show it."
_ANSWER = """You said: "{message}"

I am a scripted demo, so my answer is always the same. What matters is how it reaches you.

This answer belongs to a run, and the run belongs to Runwire, not to your connection. \
Try it now: reload the page, or press Ctrl-C. I will keep writing.

Every event is added to the run's log with an id. Come back with the last id you saw, and you \
get everything after it, once and in order. Only a cancel stops me.

Point Runwire at your own model or agent, and its streams behave in just this way."""
_REFERENCES = [
    {
        "title": "Server-sent events, in the HTML standard",
        "url": "https://html.spec.whatwg.org/multipage/server-sent-events.html",
    },
    {
        "title": "EventSource, on MDN",
        "url": "https://developer.mozilla.org/en-US/docs/Web/API/EventSource",
    },
]
_FOLLOW_UPS = ["What if I reload in the middle?", "How do I stop a run?", "How long is a run kept?"]


def blueprint() -> Blueprint:
    routes = Blueprint("chat", __name__)
    # Each stream holds its own stop signal, so an entry goes when its stream does.
    stops: WeakValueDictionary[str, trio.Event] = WeakValueDictionary()

    @routes.route("/stream", methods=["GET", "POST"])
    async def stream() -> Response:
        input = await read_input()
        message = input.get("message")
        if not isinstance(message, str):
            raise BadInput('The demo chat needs a message, as in {"message": "Hello"}.')
        delay, stop = take_delay(input, _DELAY), trio.Event()
        if conversation := input.get("conversationId"):
            stops[str(conversation)] = stop
        return event_stream(_typed_out(shorten(message), delay, stop))

    @routes.route("/stop", methods=["GET", "POST"])
    async def stop() -> dict[str, bool]:
        signal = stops.pop(str((await read_input()).get("conversationId")), None)
        if signal is not None:
            signal.set()
        return {"stopped": signal is not None}

    return routes


async def _typed_out(message: str, delay: float, stop: trio.Event) -> AsyncGenerator[bytes, None]:
    for event in _script(message):
        yield frame(event)
        if await stopped_before(trio.current_time() + delay, stop):
            break
    yield frame({"type": "complete", "status": "cancelled" if stop.is_set() else "completed"})
    yield sse.encode(b"[DONE]")


def _script(message: str) -> Iterator[dict[str, Any]]:
    call = {"toolCallId": "call_1", "toolName": "search_docs"}
    yield from _words("thinking", _THINKING)
    yield {"type": "tool_start", **call}
    for piece in ('{"query": ', '"resuming ', 'a stream"}'):
        yield {"type": "tool_args", "toolCallId": "call_1", "content": piece}
    yield {"type": "tool_end", **call, "result": f"Found {len(_REFERENCES)} pages."}
    yield from _words("text", _ANSWER.format(message=message))
    yield {"type": "reference", "content": json.dumps(_REFERENCES)}
    yield {"type": "recommend", "content": json.dumps(_FOLLOW_UPS)}


def _words(kind: str, text: str) -> Iterator[dict[str, Any]]:
    return ({"type": kind, "content": word} for word in re.findall(r"\S+\s*", text))
