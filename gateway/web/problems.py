"""Refusals and failures as responses."""

from quart import Response
from quart_trio import QuartTrio
from werkzeug.exceptions import HTTPException

from gateway import metrics
from gateway.errors import Fault, Refusal
from gateway.logs import log_crash
from gateway.runs.feeds import TapeFeed
from gateway.store.tape import Tape
from gateway.web.asgi import current_request
from gateway.web.bodies import json_response
from gateway.web.core import stream
from gateway.web.shapes import Problem

_PASSING = (429, 503)


def install(app: QuartTrio) -> None:
    app.register_error_handler(Exception, _respond)


def as_refusal(error: Exception) -> Refusal:
    """Any exception that a view lets out, counted and noted for the request's log line."""
    request = current_request()
    if isinstance(error, Refusal):
        refusal = error
    elif isinstance(error, Fault):
        refusal = Refusal(
            504 if error.code == "upstream_timeout" else 502, error.code, error.message
        )
    elif isinstance(error, HTTPException):
        code = error.name.lower().replace(" ", "_")
        refusal = Refusal(error.code or 500, code, f"{error.name}. See /openapi.json.")
    elif isinstance(error, ConnectionError | TimeoutError):
        refusal = Refusal(400, "disconnected", "The connection broke before the answer.")
    else:
        log_crash("request crashed", error, request_id=request.notes.get("request_id"))
        refusal = Refusal(500, "internal_error", "The gateway failed. Its log says where.")
    metrics.REFUSALS.labels(refusal.code).inc()
    request.notes["error"] = refusal.code
    return refusal


def refusal_headers(refusal: Refusal) -> dict[str, str]:
    return {"Retry-After": "1"} if refusal.status in _PASSING else {}


async def _respond(error: Exception) -> Response:
    refusal = as_refusal(error)
    if refusal.status in _PASSING and _from_event_source():
        # EventSource gives up for good on any status but 200, and comes back after a break.
        return stream(_Retry(Tape()), {})
    headers = refusal_headers(refusal)
    if methods := getattr(error, "valid_methods", None):
        headers["Allow"] = ", ".join(sorted(methods))
    return json_response(Problem(refusal.code, refusal.message), refusal.status, headers)


def _from_event_source() -> bool:
    request = current_request()
    headers = request.fields
    return (
        request.method == "GET"
        and headers.get("accept") == "text/event-stream"
        and headers.get("cache-control") == "no-cache"
    )


class _Retry(TapeFeed):
    async def read(self) -> bytes | bytearray | None:
        if self._tape.state == "broken":
            return await super().read()
        self._tape.abort()
        return b"retry: 1000\n\n"
