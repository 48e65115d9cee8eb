"""The native API's description, with its schemas generated from the types in use."""

from typing import Any

import msgspec

from gateway import __version__
from gateway.events import Event
from gateway.protocols import FORMATS
from gateway.web import shapes
from gateway.web.api import Listing

_TYPES = {
    "start": shapes.StartRequest,
    "run": shapes.RunDetail,
    "runs": shapes.RunList,
    "upstreams": shapes.UpstreamList,
    "problem": shapes.Problem,
    "event": Event,
    "channel_event": Event | shapes.Gap,
    "listing": Listing,
}
_TEXT = {"type": "string"}


def describe() -> dict[str, Any]:
    generated, components = msgspec.json.schema_components(
        _TYPES.values(), ref_template="#/components/schemas/{name}"
    )
    schemas = dict(zip(_TYPES, generated, strict=True))

    def json(name: str, description: str) -> dict[str, Any]:
        return {
            "description": description,
            "content": {"application/json": {"schema": schemas[name]}},
        }

    def events(name: str) -> dict[str, Any]:
        media = {"schema": _TEXT, "x-event-schema": schemas[name]}
        return {
            "description": "Each frame's data is one event.",
            "content": {"text/event-stream": media},
        }

    def operation(summary: str, parameters: list[Any], responses: dict[str, Any]) -> dict[str, Any]:
        responses["default"] = json("problem", "A refusal. 429 and 503 carry Retry-After.")
        return {"summary": summary, "parameters": parameters, "responses": responses}

    run = [_parameter("run_id", "path", {"type": "string", "pattern": "^[0-9a-f]{20}$"})]
    channel = [_parameter("name", "path")]
    last_id = _parameter("Last-Event-ID", "header")
    cursor = [last_id, _parameter("after", "query")]
    view = [
        _parameter("format", "query", {"enum": list(FORMATS)}),
        _parameter("compact", "query", {"type": "boolean"}),
    ]
    filters = [
        _parameter(name, "query", schema.get("anyOf", [schema])[0])
        for name, schema in components.pop("Listing")["properties"].items()
    ]
    read = {"200": events("event"), "204": {"description": "The cursor is at the run's end."}}
    start = operation(
        "Start a run, or join or resume one",
        [last_id, _parameter("Idempotency-Key", "header"), *view],
        read | {"202": json("run", "The run, if `stream` is false.")},
    )
    start["requestBody"] = json("start", "What to run.") | {"required": True}
    the_run, the_runs = {"200": json("run", "The run.")}, {"200": json("runs", "The runs.")}
    paths = {
        "/v1/runs": {"post": start, "get": operation("List your runs", filters, the_runs)},
        "/v1/runs/{run_id}": {
            "get": operation("Get a run and its state so far", run, the_run),
            "delete": operation("Cancel and forget a run", run, {"204": {"description": "Done."}}),
        },
        "/v1/runs/{run_id}/events": {"get": operation("Read a run", run + cursor + view, read)},
        "/v1/runs/{run_id}/cancel": {"post": operation("Cancel a run", run, the_run)},
        "/v1/channels/{name}/events": {
            "get": operation("Read a channel", channel + cursor, {"200": events("channel_event")})
        },
        "/v1/channels/{name}/cancel": {
            "post": operation("Cancel a channel's live runs", channel, the_runs)
        },
        "/v1/upstreams": {
            "get": operation("List the upstreams", [], {"200": json("upstreams", "The upstreams.")})
        },
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Runwire", "version": __version__},
        "paths": paths,
        "components": {"schemas": components},
    }


def _parameter(name: str, place: str, schema: dict[str, Any] = _TEXT) -> dict[str, Any]:
    return {"name": name, "in": place, "required": place == "path", "schema": schema}
