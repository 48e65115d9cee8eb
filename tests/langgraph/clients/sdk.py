"""python sdk.py API_URL QUESTION: uses the SDK as an application would, and prints what it saw."""

import asyncio
import json
import sys

from langgraph_sdk import get_client


async def collect(stream):
    return [{"event": part.event, "data": part.data} async for part in stream]


async def main(url, content):
    client = get_client(url=url, api_key=None, headers={"X-User": "ann"})
    thread = (await client.threads.create(metadata={"title": "python"}))["thread_id"]
    created = {}
    stream = client.runs.stream(
        thread,
        "chat",
        input={"messages": [{"type": "human", "content": content}]},
        stream_mode=["messages-tuple", "values"],
        on_run_created=created.update,
    )
    seen = {"streamed": await collect(stream)}
    run = created["run_id"]
    join = client.runs.join_stream(thread, run, last_event_id="-1", stream_mode=["values"])
    seen["joined"] = await collect(join)
    seen["status"] = (await client.runs.get(thread, run))["status"]
    seen["values"] = (await client.threads.get_state(thread))["values"]
    found = await client.threads.search(metadata={"title": "python"})
    seen["listed"] = thread in [each["thread_id"] for each in found]
    await client.runs.cancel(thread, run)
    seen["waited"] = await client.runs.wait(None, "pipeline", input={"steps": []})
    print(json.dumps(seen))


asyncio.run(main(*sys.argv[1:]))
