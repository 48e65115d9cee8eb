"""OpenAI's Python SDK as a client of the `openai` route."""

import contextlib

import httpx2
import openai

ASKED = [{"role": "user", "content": "hi"}]


@contextlib.contextmanager
def _session(url):
    seen = {"end": "success", "text": "", "thinking": "", "calls": [], "chunks": 0}
    with openai.OpenAI(base_url=url, api_key="unused", max_retries=0) as client:
        try:
            yield client, seen
        except (openai.APIError, httpx2.TransportError) as error:
            seen["end"] = "cancelled" if getattr(error, "code", "") == "cancelled" else "failed"
            seen["error"] = str(error)


def _take(chunk, seen):
    delta = chunk.choices[0].delta
    seen["chunks"] += 1
    seen["text"] += delta.content or ""
    seen["thinking"] += getattr(delta, "reasoning_content", "")


def _create(client, **options):
    return client.chat.completions.create(model="m", messages=ASKED, stream=True, **options)


def _turn(client, messages, seen):
    with client.chat.completions.stream(model="m", messages=messages) as stream:
        for event in stream:
            if event.type == "chunk":
                _take(event.chunk, seen)
        return stream.get_final_completion().choices[0].message


def ask(url, **_):
    with _session(url) as (client, seen):
        message = _turn(client, ASKED, seen)
        for call in message.tool_calls or ():
            seen["calls"].append([call.id, call.function.name, call.function.arguments])
            result = {"role": "tool", "tool_call_id": call.id, "content": "Sunny"}
            _turn(client, [*ASKED, message, result], seen)
    return seen


def ask_whole(url, **_):
    with _session(url) as (client, seen):
        completion = client.chat.completions.create(model="m", messages=ASKED)
        seen["completion"] = type(completion).model_validate(completion.to_dict()).to_dict()
    return seen


def resume(url, opening, release, **_):
    with _session(url) as (client, seen):
        with _create(client) as stream:
            for chunk in stream:
                _take(chunk, seen)
                if seen["text"] == opening:
                    break
        cursor = f"{stream.response.headers['x-run-id']}.{seen['chunks']}.openai"
        stream = _create(client, extra_headers={"Last-Event-ID": cursor})
        client.get(release, cast_to=object)
        for chunk in stream:
            _take(chunk, seen)
    return seen


def stop(url, opening, **_):
    with _session(url) as (client, seen), _create(client) as stream:
        for chunk in stream:
            _take(chunk, seen)
            if seen["text"] == opening:
                client.post(f"/runs/{stream.response.headers['x-run-id']}/cancel", cast_to=object)
    return seen
