"""A resumable relay on FastAPI, sse-starlette, httpx and uvloop. Arguments: port, upstream URL."""

import asyncio
import sys
from typing import Annotated, Any

import httpx
import uvicorn
from fastapi import FastAPI, Header
from pydantic import BaseModel
from runlog import RunLog, runs
from sse_starlette import EventSourceResponse

port, upstream = int(sys.argv[1]), sys.argv[2]
app = FastAPI()
limits = httpx.Limits(max_connections=None, max_keepalive_connections=32)
client = httpx.AsyncClient(limits=limits, timeout=600, trust_env=False)


class Start(BaseModel):
    input: dict[str, Any]


async def pump(log, body):
    try:
        async with client.stream("POST", f"{upstream}/chat/completions", json=body) as response:
            response.raise_for_status()
            async for data in response.aiter_bytes():
                log.feed(data)
    finally:
        log.end()


async def frames(log, position):
    # The log holds encoded frames, which sse-starlette passes on as they are: so one write for all.
    while True:
        while position < len(log.frames):
            fresh, position = log.frames[position:], len(log.frames)
            yield b"".join(fresh)
        if log.ended:
            return
        await log.grown.wait()


@app.post("/v1/runs")
async def start(body: Start):
    log = RunLog()
    log.task = asyncio.create_task(pump(log, body.input))
    return EventSourceResponse(frames(log, 0), headers={"Location": log.location})


@app.get("/v1/runs/{run_id}/events")
async def follow(run_id: str, last_event_id: Annotated[str, Header()] = ".0"):
    return EventSourceResponse(frames(runs[run_id], int(last_event_id.rpartition(".")[2])))


uvicorn.run(app, port=port, loop="uvloop", http="httptools", access_log=False, backlog=4096)
