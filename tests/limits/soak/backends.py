"""The soak's upstreams, good and bad, and the gateway's settings for them."""

import itertools

TTL = 5
EVENTS = 20
EVENT_BYTES = 1 << 16


def settings(upstream, closed_port):
    """Scripts the mock upstream, and gives a configuration that points at it."""
    for handler in (good, gzipped, cut, reset, refuse, silent, line, flood, openai, task, attach):
        upstream.route(f"/{handler.__name__}*", handler)
    upstream.route("/stop", lambda call: call.respond({}))

    def chat(path, **more):
        return {"dialect": "chat", "url": f"{upstream.url}/{path}", "method": "POST", **more}

    stop = f"{upstream.url}/stop?conversationId={{conversationId}}"
    upstreams = {name: chat(name) for name in ("good", "gzipped", "cut", "reset", "refuse")}
    upstreams |= {
        "line": chat("line"),
        "flood": chat("flood"),
        "held": chat("silent", cancel_url=stop),
        "idle": chat("silent", idle_timeout=0.2),
        "abandoned": chat("silent", abandon_after=0.2),
        "down": {"dialect": "chat", "url": f"http://127.0.0.1:{closed_port}"},
        "openai": {"dialect": "openai", "url": f"{upstream.url}/openai"},
        "task": {
            "dialect": "task",
            "url": f"{upstream.url}/task",
            "attach_url": f"{upstream.url}/attach/{{run_id}}",
        },
    }
    routes = {
        "chat": "good",
        "task": "task",
        "openai": "openai",
        "ai-sdk": "openai",
        "ag-ui": "good",
    }
    return {
        "auth": {"mode": "header", "trusted_proxies": ["127.0.0.1"]},
        "server": {"heartbeat": 0.5, "head_timeout": 1, "body_timeout": 1, "keep_alive": 2},
        "runs": {"ttl": TTL},
        "limits": {"event_bytes": EVENT_BYTES, "run_bytes": 1 << 18, "request_bytes": 1 << 17},
        "upstreams": upstreams,
        "routes": [
            {"path": f"/api/{protocol}", "protocol": protocol, "upstream": name}
            for protocol, name in routes.items()
        ],
    }


def good(call):
    call.numbered(EVENTS, interval=0.005)
    call.event("[DONE]")


def gzipped(call):
    call.start(gzip=True)
    good(call)


def cut(call):
    call.numbered(3)
    call.close()


def reset(call):
    call.numbered(3, interval=0.005)
    call.reset()


def refuse(call):
    call.respond({"error": "busy"}, 500)


def silent(call):
    call.numbered(1)
    call.stall()


def line(call):
    call.send(b"data: " + b"x" * 2 * EVENT_BYTES)
    call.stall()


def flood(call):
    for _ in itertools.count():
        call.event({"type": "text", "content": "x" * 30_000})
        call.pause(0.001)


def openai(call):
    for number in range(EVENTS):
        call.event({"choices": [{"index": 0, "delta": {"content": f"{number} "}}]})
    call.event({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]})
    call.event("[DONE]")


def task(call):
    """Always breaks, so that the gateway has to re-join."""
    call.event({"run_id": f"r{call.connection}", "thread_id": "t"}, "meta")
    call.event({"node": "one", "completed": 1, "total": 2}, "progress")
    call.close()


def attach(call):
    call.event({"node": "two", "completed": 2, "total": 2}, "progress")
    call.event({"answer": 42}, "result")
