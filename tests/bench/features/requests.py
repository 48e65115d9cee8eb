"""Reading kept runs (the size is events or runs), and starting runs (the size is runs)."""

import time
from functools import partial

import jwt

from tests.bench import relays
from tests.bench.features.streams import tls_gateway
from tests.bench.features.tenfold import tenfold
from tests.bench.scripts import COMPLETED, JOB, OPENAI, json_response, request
from tests.support.client import Client

OWNER = {"X-User": "ann"}


def _finished_run(rig, events):
    """The batch that made a run of ann's, and the path of its events."""
    run = rig.runs(OPENAI.native(headers=OWNER), events=events)
    return run, run.start(1).location


def replay(query, ending, start, generator, rig_for):
    def prepare(events):
        run, path = _finished_run(rig, events)
        readers = generator.readers(relay.port, request(path + query, None, OWNER), run, ending)
        return partial(readers.start, 1)

    with start(generator) as relay:
        rig = rig_for(relay)
        return tenfold(rig, 10_000, prepare)


def status(generator, rig_for):
    def prepare(events):
        path = _finished_run(rig, events)[1].removesuffix("/events")

        def fetch():
            assert client.get(path).raise_for_status().json()["text"].count("^") == events

        return fetch

    with relays.runwire(generator) as relay, Client(relay.url, headers=OWNER) as client:
        rig = rig_for(relay)
        return tenfold(rig, 10_000, prepare)


def listing(generator, rig_for):
    """Every page of one owner's runs."""

    def prepare(count):
        owner = {"X-User": f"owner-of-{count}"}
        rig.runs(OPENAI.native(headers=owner)).start(count)

        def fetch_all():
            page = client.get("/v1/runs", headers=owner).raise_for_status().json()
            seen = len(page["runs"])
            while page.get("next"):
                response = client.get("/v1/runs", headers=owner, params={"before": page["next"]})
                page = response.raise_for_status().json()
                seen += len(page["runs"])
            assert seen == count, f"{seen} of {count} runs were listed"

        return fetch_all

    with relays.runwire(generator) as relay, Client(relay.url) as client:
        rig = rig_for(relay)
        return tenfold(rig, 1000, prepare)


def _starts(rig, script):
    return tenfold(rig, 100, lambda runs: partial(rig.runs(script, events=20).start, runs, 8))


def starts(start, upstream, generator, rig_for):
    with start(generator) as relay:
        return _starts(rig_for(relay), OPENAI.native(upstream))


def _authenticated_starts(generator, rig_for, auth, headers):
    with relays.runwire(generator, auth=auth) as relay:
        relay.script = OPENAI.native(headers=headers)
        return _starts(rig_for(relay), relay.script)


def jwt_starts(generator, rig_for):
    auth = {"mode": "jwt", "secret": "benchmark " * 4, "issuer": "app", "audience": "runwire"}
    claims = {"sub": "ann", "iss": "app", "aud": "runwire", "exp": time.time() + 3600}
    headers = {"Authorization": f"Bearer {jwt.encode(claims, auth['secret'])}"}
    return _authenticated_starts(generator, rig_for, auth, headers)


def forward_starts(generator, rig_for):
    """Every run has another cookie, so none is helped by the cache."""
    generator.answer("GET /me ", json_response({"id": "ann"}))
    auth = {"mode": "forward", "url": f"{generator.url}/me"}
    return _authenticated_starts(generator, rig_for, auth, {"Cookie": f"session={JOB}"})


FEATURES = {
    "read-compacted": partial(replay, "?compact=true", COMPLETED, relays.runwire),
    "read-as-ai-sdk": partial(replay, "?format=ai-sdk", b'"finish"', relays.runwire),
    "read-redis": partial(replay, "", COMPLETED, relays.runwire_on_redis),
    "read-status": status,
    "read-list": listing,
    "start-header": partial(starts, relays.runwire, "chat"),
    "start-jwt": jwt_starts,
    "start-forward": forward_starts,
    "start-tls": partial(starts, tls_gateway, "subject"),
    "start-redis": partial(starts, relays.runwire_on_redis, "chat"),
}
