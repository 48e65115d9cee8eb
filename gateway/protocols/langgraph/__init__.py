"""The run streams of LangGraph servers. It takes several requests to follow one: see the driver."""

from gateway.protocols.base import Call, Dialect, Format, Input, endpoint
from gateway.protocols.langgraph.conversation import write
from gateway.protocols.langgraph.decoder import LangGraphDecoder
from gateway.protocols.langgraph.frames import LangGraphEncoder, LangGraphRelay


def _call(url: str, method: str | None, input: Input) -> Call:
    """`url` is the thread's."""
    body = input | {"on_disconnect": "continue"}
    return Call("POST", endpoint(url, "/runs/stream"), json=body)


DIALECT = Dialect("langgraph", _call, LangGraphDecoder, write=write)
FORMAT = Format("langgraph", LangGraphEncoder, LangGraphRelay)
