"""The demo backends by themselves, on a clock that jumps."""

import json

import httpx
import pytest
import trio

from gateway.demo import create_app
from gateway.demo.task import NODES
from tests.support import events_of, parse_sse, text_of


@pytest.fixture
def client():
    return httpx.AsyncClient(transport=httpx.ASGITransport(create_app()), base_url="http://demo")


async def frames_of(request):
    return parse_sse((await request).content)


async def test_the_chat_shows_every_kind_of_event_in_about_eight_seconds(client, autojump_clock):
    frames = await frames_of(client.post("/chat/stream", json={"message": "Grüße {0}"}))
    assert list(dict.fromkeys(frame.type for frame in frames)) == [
        *("thinking", "tool_start", "tool_args", "tool_end", "text"),
        *("reference", "recommend", "complete", "[DONE]"),
    ]
    assert '"Grüße {0}"' in text_of(frames)
    assert json.loads(text_of(frames, "tool_args")) == {"query": "resuming a stream"}
    assert 7 < trio.current_time() < 9


async def test_a_stop_ends_the_conversations_answer(client, autojump_clock, nursery):
    async def stop_soon():
        await trio.sleep(1)
        await client.post("/chat/stop?conversationId=c")

    nursery.start_soon(stop_soon)
    frames = await frames_of(client.get("/chat/stream?message=hi&conversationId=c"))
    assert events_of(frames)[-1] == {"type": "complete", "status": "cancelled"}
    assert trio.current_time() == 1


@pytest.mark.parametrize(
    "body", [[], {}, {"message": 1}, *({"message": "", "delay": d} for d in (-1, 6, "nan", []))]
)
async def test_bad_input_is_a_400(client, body):
    assert (await client.post("/chat/stream", json=body)).status_code == 400


async def test_a_finished_task_is_cached_until_forced_and_can_be_attached_to(
    client, autojump_clock
):
    frames = await frames_of(client.post("/task", json={"topic": "tides"}))
    assert [frame.json["node"] for frame in frames[1:-1]] == list(NODES)
    assert trio.current_time() == 9

    hit = await client.post("/task", json={"topic": "tides"})
    assert hit.json() == frames[-1].json
    forced = await client.post("/task", json={"topic": "tides", "force": True})
    assert forced.headers["content-type"] == "text/event-stream"

    assert (
        await frames_of(client.get(f"/task/runs/{frames[0].json['run_id']}/stream")) == frames[1:]
    )
    assert (await client.get("/task/runs/other/stream")).status_code == 410


async def test_a_cancelled_task_ends_with_an_error_and_is_not_cached(
    client, autojump_clock, nursery, monkeypatch
):
    async def cancel_soon():
        await trio.sleep(2.5)
        await client.post("/task/runs/known/cancel")

    monkeypatch.setattr("uuid.uuid4", lambda: "known")
    nursery.start_soon(cancel_soon)
    frames = await frames_of(client.post("/task"))
    assert [frame.event for frame in frames] == ["meta", "progress", "progress", "error"]
    await trio.sleep(60)
    assert (await client.post("/task")).headers["content-type"] == "text/event-stream"
