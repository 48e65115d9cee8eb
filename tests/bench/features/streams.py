"""Streaming through each dialect and route. The size is the number of events in one run."""

import contextlib
import statistics
from dataclasses import replace
from functools import partial

from tests.bench import relays
from tests.bench.features.dialects import DIALECTS
from tests.bench.features.tenfold import tenfold
from tests.bench.scripts import COMPLETED, JOB, OPENAI, frame, json_response, request
from tests.support.tls import Certificates

# What follows the route's path, and what a stream that succeeded ends with.
ROUTES = {
    "chat": ("/stream", COMPLETED),
    "task": ("", b"event: result"),
    "langgraph": (f"/threads/{JOB}/runs/stream", b'"success"'),
    "openai": ("/chat/completions", b'"finish_reason":"stop"'),
    "ai-sdk": ("", b'"finish"'),
    "ag-ui": ("", b"RUN_FINISHED"),
}
TRANSLATED = [
    ("chat", "openai"),
    ("ai-sdk", "openai"),
    ("ag-ui", "openai"),
    ("openai", "anthropic"),
]


def _gateway(generator, dialect, protocol=None):
    """A gateway whose upstream `subject` speaks this dialect, with a route at /route."""
    upstream = {"dialect": dialect, "url": generator.url}
    if protocol not in (None, dialect):
        upstream["defaults"] = {"model": "m1"}
    if dialect == "langgraph":
        # The mock has one answer for all threads, so it cannot name each one's owner.
        upstream |= {"upstream_authorizes": True, "forward_headers": ["X-User"]}
        thread = json_response({"thread_id": "thread", "status": "idle", "metadata": {}})
        generator.answer("POST /threads HTTP", thread)
        generator.answer("/runs?status=", json_response([]))
        generator.answer("GET /threads/", thread)
    routes = [{"path": "/route", "protocol": protocol, "upstream": "subject"}] if protocol else []
    return relays.runwire(generator, upstreams={"subject": upstream}, routes=routes)


def _routed(protocol, dialect):
    path, ending = ROUTES[protocol]
    return dialect.script(request(f"/route{path}", DIALECTS[protocol].input), ending)


def _cpu_per_event(rig, script):
    streams = rig.held(100, script)
    reading = rig.sample(streams, 100, 50, seconds=1, lead_in=0.1)
    streams.finish()
    return reading.cpu_us_per_event


def _in_turns(rig, *scripts):
    """CPU per event of each, in short turns: from second to second it drifts by up to a half."""
    batches = [rig.runs(script, held=True) for script in scripts]
    for batch in batches:
        batch.start(100)
    turns = [
        [rig.sample(batch, 100, 50, 0.2, lead_in=0.05).cpu_us_per_event for batch in batches]
        for _ in range(6)
    ]
    for batch in batches:
        batch.finish()
    return [statistics.median(costs) for costs in zip(*turns, strict=True)]


def _stream_figures(rig, script):
    def one_run(events):
        return partial(rig.runs(script, events=events).start, 1)

    return {"cpu_us": _cpu_per_event(rig, script), **tenfold(rig, 5000, one_run)}


def dialect(name, generator, rig_for):
    with _gateway(generator, name) as relay:
        return _stream_figures(rig_for(relay), DIALECTS[name].native("subject"))


def route(protocol, name, generator, rig_for):
    with _gateway(generator, name, protocol) as relay:
        rig = rig_for(relay)
        script = _routed(protocol, DIALECTS[name])
        native, routed = _in_turns(rig, DIALECTS[name].native("subject"), script)
        return {**_stream_figures(rig, script), "native_cpu_us": native, "cpu_us": routed}


def redis_stream(generator, rig_for):
    with relays.runwire_on_redis(generator) as relay:
        return _stream_figures(rig_for(relay), relay.script)


@contextlib.contextmanager
def tls_gateway(generator):
    """A gateway whose upstream `subject` is reached over TLS."""
    certificates = Certificates(generator.folder)
    with relays.tls_in_front(generator, certificates) as url:
        upstream = {"dialect": "openai", "url": url, "ca_file": certificates.ca_file}
        with relays.runwire(generator, upstreams={"subject": upstream}) as relay:
            yield relay


def tls_stream(generator, rig_for):
    with tls_gateway(generator) as relay:
        return _stream_figures(rig_for(relay), OPENAI.native("subject"))


def channel_stream(generator, rig_for):
    """Each run is read through a channel of its own, and by nobody else."""
    with relays.runwire(generator) as relay:
        rig = rig_for(relay)

        def unread_runs(count, events):
            runs = rig.runs(OPENAI.native(channel=JOB), events=events, held=True)
            runs.start(count)
            runs.drop()
            return runs, rig.readers(request(f"/v1/channels/{JOB}/events"), of=runs)

        native = _cpu_per_event(rig, relay.script)
        runs, readers = unread_runs(100, 1)
        readers.start(100)
        reading = rig.sample(runs, 100, 50, seconds=1, lead_in=0.1, readers=readers)
        replays = tenfold(rig, 5000, lambda events: partial(unread_runs(1, events)[1].start, 1))
        return {"native_cpu_us": native, "cpu_us": reading.cpu_us_per_event, **replays}


def langgraph_states(protocol, generator, rig_for):
    """A run of ten steps, each with a state of so many bytes."""
    graph = DIALECTS["langgraph"]
    message = {"type": "ai", "id": "m", "content": "word " * 26, "additional_kwargs": {}}

    def one_run(size):
        state = frame({"messages": [message] * (size // 200)}, "values")
        stateful = replace(graph, event=graph.event + state)
        script = _routed(protocol, stateful) if protocol else stateful.native("subject")
        return partial(rig.runs(script, events=10).start, 1)

    with _gateway(generator, "langgraph", protocol) as relay:
        rig = rig_for(relay)
        return tenfold(rig, 100_000, one_run)


def large_request(protocol, generator, rig_for):
    """A conversation of so many bytes, in messages of 500."""

    def one_run(size):
        part = {"type": "text", "text": "word " * 88}
        filler = {"parts": [part], "id": "u"} if protocol else {"content": part["text"] + " " * 30}
        body = DIALECTS[protocol or "openai"].input
        body = body | {"messages": body["messages"] + [{"role": "user", **filler}] * (size // 500)}
        if protocol:
            script = OPENAI.script(request("/route", body), ROUTES[protocol][1])
        else:
            script = replace(OPENAI, input=body).native("subject")
        return partial(rig.runs(script).start, 1)

    with _gateway(generator, "openai", protocol) as relay:
        rig = rig_for(relay)
        return tenfold(rig, 1_000_000, one_run)


FEATURES = {
    **{f"dialect-{name}": partial(dialect, name) for name in DIALECTS},
    **{f"route-{name}": partial(route, name, name) for name in ROUTES},
    **{f"route-{ours}-to-{theirs}": partial(route, ours, theirs) for ours, theirs in TRANSLATED},
    "stream-channel": channel_stream,
    "stream-redis": redis_stream,
    "stream-tls": tls_stream,
    "states-native": partial(langgraph_states, None),
    "states-route": partial(langgraph_states, "langgraph"),
    "request-native": partial(large_request, None),
    "request-translated": partial(large_request, "ai-sdk"),
}
