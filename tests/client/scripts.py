"""What the tests of both clients have an upstream say, and the examples that the docs show."""

import re
import threading

from tests.support import ROOT, numbered_text

HALF, WHOLE = numbered_text(20), numbered_text(40)
HOSTILE = "<img src=x onerror=alert(1)></script>[red]\x1b]0;title\x07\x1b[2J\x9b31m"


def upstreams(mock):
    """The settings of a `chat` and a `task` upstream on a mock."""
    return {name: {"dialect": name, "url": f"{mock.url}/{name}"} for name in ("chat", "task")}


def answer_in_halves(mock):
    """Have /chat send HALF, and the rest of WHOLE once the returned gate is set."""
    gate = threading.Event()

    @mock.route("/chat")
    def chat(call):
        call.numbered(20)
        call.wait(gate)
        call.numbered(20, start=20)
        call.event({"type": "complete"})

    return gate


def work_in_halves(mock, nodes=("plan", "write"), result=None):
    """Have /task report its first node, and the rest once the returned gate is set."""
    gate = threading.Event()

    @mock.route("/task")
    def task(call):
        call.event({"run_id": "r", "thread_id": "t"}, "meta")
        for number, node in enumerate(nodes, 1):
            call.event({"node": node, "completed": number, "total": len(nodes)}, "progress")
            call.wait(gate)
        call.event(result or {"summary": "All done."}, "result")

    return gate


def answer_with(mock, *events):
    @mock.route("/chat")
    def chat(call):
        for event in events:
            call.event(event)
        call.event({"type": "complete"})


def hostile_events():
    """An event of each kind that a chat upstream can send, with HOSTILE in every field."""
    tool = {"toolCallId": HOSTILE, "toolName": HOSTILE}
    return [
        {"type": "thinking", "content": HOSTILE},
        {"type": "tool_start", **tool},
        {"type": "tool_args", "toolCallId": HOSTILE, "content": HOSTILE},
        {"type": "tool_end", **tool, "result": HOSTILE},
        {"type": "error", "code": HOSTILE, "content": HOSTILE},
        {"type": HOSTILE, "content": HOSTILE},
        {"type": "reference", "content": HOSTILE},
        {"type": "recommend", "content": HOSTILE},
        {"type": "text", "content": HOSTILE},
    ]


def examples(page, language):
    """The code blocks of one language in a page of the docs."""
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
