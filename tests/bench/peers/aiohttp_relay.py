"""A bare, hand-tuned resumable relay on aiohttp and uvloop. Arguments: port, upstream URL."""

import asyncio
import sys

import aiohttp
import orjson
import uvloop
from aiohttp import web
from runlog import RunLog, runs

port, upstream = int(sys.argv[1]), sys.argv[2]
SESSION = web.AppKey("session", aiohttp.ClientSession)


async def pump(session, log, body):
    try:
        async with session.post(f"{upstream}/chat/completions", json=body) as response:
            response.raise_for_status()
            while data := await response.content.readany():
                log.feed(data)
    finally:
        log.end()


async def send(request, log, position):
    headers = {"Content-Type": "text/event-stream", "Location": log.location}
    response = web.StreamResponse(headers=headers)
    await response.prepare(request)
    while True:
        if position < len(log.frames):
            fresh, position = log.frames[position:], len(log.frames)
            await response.write(b"".join(fresh))
        elif log.ended:
            return response
        else:
            await log.grown.wait()


async def start(request):
    body, log = orjson.loads(await request.read()), RunLog()
    log.task = asyncio.create_task(pump(request.app[SESSION], log, body["input"]))
    return await send(request, log, 0)


async def follow(request):
    position = int(request.headers.get("Last-Event-ID", ".0").rpartition(".")[2])
    return await send(request, runs[request.match_info["run_id"]], position)


async def make_app():
    app = web.Application()
    app[SESSION] = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout()
    )
    app.add_routes([web.post("/v1/runs", start), web.get("/v1/runs/{run_id}/events", follow)])
    return app


loop = uvloop.new_event_loop()
web.run_app(make_app(), host="127.0.0.1", port=port, access_log=None, backlog=4096, loop=loop)
