"""OpenAI's chat completions."""

from gateway.protocols.base import Call, Dialect, Format, Input, endpoint
from gateway.protocols.native import DONE
from gateway.protocols.openai import request
from gateway.protocols.openai.decoder import OpenAIDecoder
from gateway.protocols.openai.encoder import OpenAIEncoder, OpenAIRelay


def _as_it_is(url: str, method: str | None, input: Input) -> Call:
    return Call("POST", endpoint(url, "/chat/completions"), json=input)


def _call(url: str, method: str | None, input: Input) -> Call:
    body = {"stream_options": {"include_usage": True}} | input | {"stream": True}
    if not body["stream_options"]:  # the way to spare a server that refuses the field
        del body["stream_options"]
    return _as_it_is(url, method, body)


DIALECT = Dialect("openai", _call, OpenAIDecoder, relayed_call=_as_it_is, write=request.write)
FORMAT = Format("openai", OpenAIEncoder, OpenAIRelay, DONE, read=request.read)
