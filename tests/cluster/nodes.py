"""What the tests of two real gateways on one Redis share."""

import threading

from tests.support import Nginx

ANN = {"X-User": "ann"}
#: One comes before each step of a task. The last is new, though it equals the first.
NOTES = [{"text": "é", "share": 0.5}, "plain", {"text": "é", "share": 0.5}]


def settings(redis, upstream, lease=10, **server):
    task = {
        "dialect": "task",
        "url": f"{upstream.url}/task",
        "attach_url": f"{upstream.url}/task/{{run_id}}/stream",
        "cancel_url": f"{upstream.url}/task/{{run_id}}/cancel",
        "forward_headers": ["Cookie"],
    }
    chat = {"dialect": "chat", "url": f"{upstream.url}/chat"}
    return {
        "auth": Nginx.AUTH,
        "server": server,
        "store": {"url": redis.url, "lease": lease},
        "upstreams": {"chat": chat, "watched": chat | {"abandon_after": 0.7}, "task": task},
        "routes": [
            {"path": "/chat", "protocol": "chat", "upstream": "chat"},
            {"path": "/task", "protocol": "task", "upstream": "task", "cache_ttl": 60},
        ],
    }


def gated_chat(upstream):
    """Sends 0 to 2, then 3 to 5 and the end once the returned event is set."""
    gate = threading.Event()

    @upstream.route("/chat")
    def chat(call):
        call.numbered(3)
        call.wait(gate)
        call.numbered(3, start=3)
        call.event({"type": "complete"})

    return gate


def gated_task(upstream):
    """Sends steps 1 and 2, then 3 and the result, with NOTES. An attach replays from the start."""
    gate = threading.Event()

    def task(call):
        call.event({"run_id": "theirs", "thread_id": "thread"}, "meta")
        for step in (1, 2, 3):
            if step == 3:
                call.wait(gate)
            call.event(NOTES[step - 1], "note")
            call.event({"node": f"step{step}", "completed": step, "total": 3}, "progress")
        call.event({"answer": 42}, "result")

    upstream.route("/task", task)
    upstream.route("/task/theirs/stream", task)
    upstream.route("/task/theirs/cancel", lambda call: call.respond({}))
    return gate


def third_text(frame):
    return frame.type == "text" and frame.json["content"] == "2 "


def second_step(frame):
    return frame.json.get("completed") == 2
