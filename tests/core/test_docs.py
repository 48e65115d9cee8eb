"""The examples in docs/api.md and docs/architecture.md."""

import re
import subprocess

import pytest

from gateway import events as ev
from gateway.errors import Fault
from gateway.upstream.reading import Reading
from tests.support import ROOT, Gateway, events_of, parse_sse, require


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def test_the_api_pages_commands_do_what_it_says():
    require("curl")
    with Gateway({"demo": True}) as gateway:
        task, both, stop, channel = (
            subprocess.run(
                block.replace("http://127.0.0.1:8000", gateway.url),
                shell=True,
                capture_output=True,
                timeout=60,
            ).stdout
            for block in blocks("api.md", "sh")
        )
    task, both, channel = (events_of(parse_sse(output)) for output in (task, both, channel))
    assert [event["type"] for event in task[-2:]] == ["result", "complete"]
    assert {e["source"] for e in both if e["type"] == "source_end"} == {"chat", "report"}
    assert re.findall(rb'"status":"(\w+)","reason"', stop) == [b"running", b"cancelled"]
    assert (channel[0]["type"], channel[-1]["status"]) == ("meta", "cancelled")


def test_the_example_dialect_reads_a_stream_and_notices_a_cut():
    module = {}
    exec(blocks("architecture.md", "python")[0], module)
    dialect, got = module["DIALECT"], []

    def read(body):
        reading = Reading(dialect.parser(1000), dialect.decoder(), lambda new, _: got.extend(new))
        reading.feed(body)
        return reading.finish(True)

    assert read(b'data: {"token":"a"}\n\ndata: {"last":true}\n\n').status == "completed"
    assert got == [ev.Text("a")]
    with pytest.raises(Fault, match="before the end"):
        read(b'data: {"token":"a"}\n\n')
