"""The upstream for load tests: `python -m tests.load.backend PORT`.

Each event carries a stamp, "<its number>@<the time it was sent>", so that a reader can check the
order and measure the delay. The request says how many `events` to send, and at what `interval`.
"""

import contextlib
import json
import sys
import time
from functools import partial

import h11
import trio

_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n"


def chat_frames(count):
    for number in range(count):
        yield f'data: {{"type":"text","content":"{number}@{time.time()}"}}\n\n'
    yield 'data: {"type":"complete"}\n\n'


def task_frames(count):
    for number in range(count):
        step = {"node": f"{number}@{time.time()}", "completed": number + 1, "total": count}
        yield f"event: progress\ndata: {json.dumps(step)}\n\n"
    yield 'event: result\ndata: {"done":true}\n\n'


async def read_request(stream):
    parser, target, body = h11.Connection(h11.SERVER), b"", b""
    while not isinstance(event := parser.next_event(), h11.EndOfMessage | h11.ConnectionClosed):
        if event is h11.NEED_DATA:
            parser.receive_data(await stream.receive_some())
        elif isinstance(event, h11.Request):
            target = event.target
        else:
            body += event.data
    return target, body


async def answer(stream):
    with contextlib.suppress(trio.BrokenResourceError, h11.RemoteProtocolError):
        target, body = await read_request(stream)
        if not body:
            return
        order = json.loads(body)
        await stream.send_all(_HEAD)
        for frame in (task_frames if target == b"/task" else chat_frames)(order["events"]):
            await stream.send_all(frame.encode())
            await trio.sleep(order["interval"])


if __name__ == "__main__":
    trio.run(partial(trio.serve_tcp, answer, int(sys.argv[1]), host="127.0.0.1"))
