"""AG-UI, the agent-user interaction protocol."""

import uuid

from gateway.protocols.ag_ui import request
from gateway.protocols.ag_ui.decoder import AgUiDecoder
from gateway.protocols.ag_ui.encoder import AgUiEncoder, AgUiRelay
from gateway.protocols.base import Call, Dialect, Format, Input, post_json


def _call(url: str, method: str | None, input: Input) -> Call:
    """Servers insist on every one of these fields."""
    ids = {"threadId": str(uuid.uuid4()), "runId": str(uuid.uuid4())}
    empty: Input = {"state": {}, "messages": [], "tools": [], "context": [], "forwardedProps": {}}
    return post_json(url, method, ids | empty | input)


DIALECT = Dialect("ag-ui", _call, AgUiDecoder, relayed_call=post_json, write=request.write)
FORMAT = Format("ag-ui", AgUiEncoder, AgUiRelay, read=request.read)
