"""The README's `runwire serve --upstream` line serves a backend at every path that it names."""

import re
import sys

import pytest

from tests.protocols.backends import TEXT
from tests.protocols.conversations import greeting
from tests.sdks.stage import Stage
from tests.support import ROOT, Process, free_port, text_of
from tests.support.client import Client

README = (ROOT / "README.md").read_text(encoding="utf-8")
#: Where each protocol's client finds a piece of text, in an event that has one.
PIECE = {
    "openai": lambda event: "".join(c["delta"].get("content") or "" for c in event["choices"]),
    "ai-sdk": lambda event: event["delta"] if event["type"] == "text-delta" else "",
    "ag-ui": lambda event: event["delta"] if event["type"] == "TEXT_MESSAGE_CONTENT" else "",
}


@pytest.fixture
def client(upstream):
    Stage(upstream, "openai").play(*["text"] * 5)
    [line] = re.findall(r"^runwire (serve --upstream .*)$", README, re.MULTILINE)
    arguments, port = re.sub(r"http://[^/]+", f"{upstream.url}/openai", line).split(), free_port()
    with (
        Process([sys.executable, "-m", "gateway", *arguments], env={"PORT": str(port)}) as process,
        Client(f"http://127.0.0.1:{port}") as client,
    ):
        process.wait_for_port(port)
        yield client


def test_the_readmes_upstream_answers_at_every_path_that_it_names(client):
    assert set(re.findall(r"`/api/chat/([\w-]+)", README)) == {*PIECE, "chat"}
    assert text_of(client.start("chat", greeting("openai")).finish()) == TEXT
    assert text_of(client.sse("GET", "/api/chat/chat/stream?message=hi").finish()) == TEXT
    for protocol, piece in PIECE.items():
        path = f"/api/chat/{protocol}" + ("/chat/completions" if protocol == "openai" else "")
        frames = client.sse("POST", path, json=greeting(protocol)).finish()
        assert "".join(piece(f.json) for f in frames if f.data != "[DONE]") == TEXT
