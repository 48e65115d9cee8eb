"""Each provider's own SDK, sending a given request and reading the answer."""

import anthropic
import ollama
import openai
from google import genai


def _openai(url, body):
    client = openai.OpenAI(base_url=url, api_key="k")
    with client.chat.completions.create(**body) as stream:
        return "".join(chunk.choices[0].delta.content or "" for chunk in stream)


def _responses(url, body):
    del body["stream"]
    with openai.OpenAI(base_url=url, api_key="k").responses.stream(**body) as stream:
        return stream.get_final_response().output_text


def _anthropic(url, body):
    del body["stream"]
    with anthropic.Anthropic(base_url=url, api_key="k").messages.stream(**body) as stream:
        return stream.get_final_text()


def _gemini(url, body):
    contents = body.pop("contents")
    config = body.pop("generationConfig") | body
    with genai.Client(api_key="k", http_options={"base_url": url}) as client:
        chunks = client.models.generate_content_stream(model="m", contents=contents, config=config)
        return "".join(p.text or "" for chunk in chunks for p in chunk.parts if not p.thought)


def _ollama(url, body):
    return "".join(chunk.message.content for chunk in ollama.Client(url).chat(**body))


SDKS = {
    "openai": _openai,
    "openai-responses": _responses,
    "anthropic": _anthropic,
    "gemini": _gemini,
    "ollama": _ollama,
}


def send(dialect, url, body):
    try:
        return {"text": SDKS[dialect](url, body)}
    except Exception as error:
        return {"error": repr(error)}
