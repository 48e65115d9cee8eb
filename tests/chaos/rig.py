"""Two nodes behind nginx, on a Redis with a replica, in front of self-numbering upstreams."""

import contextlib
import time

from tests.store.servers import Sentinel
from tests.support import Gateway, MockUpstream, Nginx

LEASE = 6
DRAIN = 3


class Rig(contextlib.ExitStack):
    def __init__(self, drain=DRAIN):
        super().__init__()
        with contextlib.ExitStack() as stack:
            upstream = stack.enter_context(MockUpstream())
            upstream.route("/chat", _chat)
            upstream.route("/task", _submit)
            upstream.route("/task/*", _attach)
            self.redis = stack.enter_context(Sentinel())
            config = {
                "auth": Nginx.AUTH,
                "server": {"heartbeat": 1, "send_timeout": 2, "drain": drain},
                "runs": {"ttl": 60},
                "store": {"url": self.redis.url, "lease": LEASE},
                "upstreams": {
                    "chat": {"dialect": "chat", "url": f"{upstream.url}/chat", "method": "POST"},
                    "task": {
                        "dialect": "task",
                        "url": f"{upstream.url}/task",
                        "attach_url": f"{upstream.url}/task/{{run_id}}",
                    },
                },
            }
            self.nodes = [stack.enter_context(Gateway(config)) for _ in range(2)]
            self.nginx = stack.enter_context(Nginx(*(node.port for node in self.nodes)))
            self.push(stack.pop_all())


def _chat(call):
    """Sends `count` numbers, and resets the connection in place of number `break_at`."""
    plan = call.json
    for number in range(plan["count"]):
        if number == plan.get("break_at"):
            return call.reset()
        call.event({"type": "text", "content": f"{number} " + "x" * plan.get("padding", 0)})
        call.pause(plan["interval"])
    call.event({"type": "complete"})


def _submit(call):
    """Like `_chat`, but the work goes on by the clock, and can be re-joined."""
    plan = call.json
    run_id = f"{time.monotonic()}_{plan['count']}_{plan['interval']}"
    call.event({"run_id": run_id, "thread_id": "thread"}, "meta")
    _progress(call, run_id, plan.get("break_at"))


def _attach(call):
    _progress(call, call.path.rpartition("/")[2], None)


def _progress(call, run_id, break_at):
    began, count, interval = map(float, run_id.split("_"))
    for number in range(int(count)):
        call.pause(max(0, began + number * interval - time.monotonic()))
        if number == break_at:
            return call.reset()
        call.event({"node": "step", "completed": number, "total": int(count)}, "progress")
    call.event({"steps": int(count)}, "result")
