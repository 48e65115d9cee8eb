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
_NAME = _TEXT | {"minLength": 1, "maxLength": 256}
_FRAME = {
    "type": "object",
    "properties": {"id": _TEXT, "event": _TEXT, "data": _TEXT},
    "required": ["data"],
}
_NULL = {"type": "null"}
_ONE_OR_SEVERAL = [
    {"required": ["upstream"], "properties": {"upstream": _TEXT, "sources": _NULL}},
    {
        "required": ["sources"],
        "properties": {
            "sources": {"type": "array", "minItems": 1},
            "upstream": _NULL,
            "input": _NULL,
        },
    },
]

Json = dict[str, Any]


def describe() -> Json:
    generated, components = msgspec.json.schema_components(
        _TYPES.values(), ref_template="#/components/schemas/{name}"
    )
    filters = [
        _parameter(name, "query", schema.get("anyOf", [schema])[0])
        for name, schema in components.pop("Listing")["properties"].items()
    ]
    components["StartRequest"]["oneOf"] = _ONE_OR_SEVERAL
    schemas = dict(zip(_TYPES, generated, strict=True))
    paths: dict[str, Json] = {}
    for request, (name, summary, parameters, responses) in _operations(schemas, filters).items():
        method, path = request.split()
        refusal = _json(schemas["problem"], "A refusal. 429 and 503 carry Retry-After.")
        paths.setdefault(path, {})[method.lower()] = {
            "operationId": name,
            "summary": summary,
            "parameters": parameters,
            "responses": responses | {"default": refusal},
        }
    body = _json(schemas["start"], "What to run.") | {"required": True}
    paths["/v1/runs"]["post"]["requestBody"] = body
    return {
        "openapi": "3.1.0",
        "info": {"title": "Runwire", "version": __version__},
        "paths": paths,
        "components": {"schemas": components},
    }


def _operations(schemas: Json, filters: list[Json]) -> dict[str, tuple[str, str, list[Json], Json]]:
    """For each request: its name, summary, parameters and responses."""
    run = [_parameter("run_id", "path", _TEXT | {"pattern": "^[0-9a-f]{20}$"})]
    channel = [_parameter("name", "path", _NAME)]
    last_id = _parameter("Last-Event-ID", "header")
    cursor = [last_id, _parameter("after", "query")]
    view = [
        _parameter("format", "query", _TEXT | {"enum": list(FORMATS)}),
        _parameter("compact", "query", {"type": "boolean"}),
    ]
    start = [last_id, _parameter("Idempotency-Key", "header", _TEXT | {"maxLength": 256}), *view]
    read = {
        "200": _events(schemas["event"]),
        "204": {"description": "The cursor is at the run's end."},
    }
    started = read | {"202": _json(schemas["run"], "The run, if `stream` is false.")}
    one = {"200": _json(schemas["run"], "The run.")}
    many = {"200": _json(schemas["runs"], "The runs.")}
    forgotten = {"204": {"description": "The run is gone."}}
    mixed = {"200": _events(schemas["channel_event"])}
    upstreams = {"200": _json(schemas["upstreams"], "The upstreams.")}
    well = {"200": _json({"type": "object", "properties": {"status": _TEXT}}, "It is.")}
    return {
        "POST /v1/runs": ("startRun", "Start a run, or join or resume one", start, started),
        "GET /v1/runs": ("listRuns", "List your runs", filters, many),
        "GET /v1/runs/{run_id}": ("getRun", "Get a run and its state so far", run, one),
        "DELETE /v1/runs/{run_id}": ("deleteRun", "Cancel and forget a run", run, forgotten),
        "GET /v1/runs/{run_id}/events": ("readRun", "Read a run", run + cursor + view, read),
        "POST /v1/runs/{run_id}/cancel": ("cancelRun", "Cancel a run", run, one),
        "GET /v1/channels/{name}/events": ("readChannel", "Read its runs", channel + cursor, mixed),
        "POST /v1/channels/{name}/cancel": ("cancelChannel", "Cancel its runs", channel, many),
        "GET /v1/upstreams": ("listUpstreams", "List the upstreams", [], upstreams),
        "GET /healthz": ("checkHealth", "Whether the process is alive", [], well),
        "GET /readyz": ("checkReadiness", "Whether the node is taking new runs", [], well),
    }


def _json(schema: Json, description: str) -> Json:
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def _events(schema: Json) -> Json:
    media = {"schema": _FRAME, "x-event-schema": schema}
    return {
        "description": "In the native format, each frame's data is one event, or [DONE].",
        "content": {"text/event-stream": media},
    }


def _parameter(name: str, place: str, schema: Json = _TEXT) -> Json:
    parameter = {"name": name, "in": place, "required": place == "path", "schema": schema}
    return parameter | {"allowEmptyValue": True} if place == "query" else parameter
