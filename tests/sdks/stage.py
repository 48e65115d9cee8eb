"""A gateway with every route on every dialect, and the scenes that its upstream can play."""

import threading

from gateway.protocols import accepts
from tests.protocols.backends import BACKENDS, script

PROTOCOLS = ["chat", "task", "ai-sdk", "ag-ui", "openai", "langgraph"]
PAIRS = [(p, dialect) for p in PROTOCOLS for dialect in BACKENDS if accepts(p, dialect)]


def config(upstream, pairs=PAIRS):
    """Each route is at /{protocol}/{dialect}, and each upstream is named after its dialect."""
    upstreams = {name: {"dialect": name, "url": f"{upstream.url}/{name}"} for _, name in pairs}
    for name in upstreams.keys() & {"gemini", "anthropic", "ollama"}:
        upstreams[name]["defaults"] = {"model": "m"}
    routes = [{"path": f"/{p}/{name}", "protocol": p, "upstream": name} for p, name in pairs]
    return {"upstreams": upstreams, "routes": routes}


class Stage:
    """Answers each call to a dialect's upstream with the next of the scenes it was given."""

    def __init__(self, upstream, dialect):
        self.dialect, self.gate = dialect, threading.Event()
        self.release = f"{upstream.url}/release"
        self._upstream, self._scenes = upstream, []
        upstream.route(f"/{dialect}*", lambda call: self._scenes.pop(0)(call))
        upstream.route("/langgraph/threads", lambda call: call.respond(call.json))
        upstream.route("/langgraph/threads/*[0-9a-f]", lambda call: call.respond({}, 404))
        upstream.route("/langgraph/threads/*/runs", lambda call: call.respond([]))
        upstream.route("/langgraph/threads/*/state", lambda call: call.respond({"values": {}}))
        upstream.route("/release", lambda call: (self.gate.set(), call.respond({})))

    @property
    def calls(self):
        starts = "*/stream" if self.dialect == "langgraph" else "*"
        return self._upstream.calls_to(f"/{self.dialect}{starts}")

    def play(self, *scenes):
        self._scenes += [getattr(self, s) if isinstance(s, str) else s for s in scenes]
        return self

    def text(self, call):
        call.send(b"".join(script(self.dialect).frames))

    def tool(self, call):
        call.send(b"".join(script(self.dialect, call=True).frames))

    def opening(self, call):
        """By itself this is a cut answer, in a body that ends properly."""
        call.send(b"".join(script(self.dialect).opening))

    def broken(self, call):
        self.opening(call)
        call.close()

    def error(self, call):
        self.opening(call)
        call.send(script(self.dialect).error)

    def refusal(self, call):
        call.respond({"error": {"message": "slow down"}}, 429, {"Retry-After": "7"})

    def held(self, call):
        """Waits in mid-answer until `release` is fetched."""
        self.opening(call)
        call.wait(self.gate)
        call.send(b"".join(script(self.dialect).rest))
