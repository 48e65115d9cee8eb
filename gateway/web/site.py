"""The public application: what is mounted where, and what every request passes through."""

import re
import secrets
from functools import cache
from typing import Any

from quart import Blueprint, Response
from quart.sessions import NullSession, SessionInterface
from quart_trio import QuartTrio
from werkzeug.exceptions import MethodNotAllowed
from werkzeug.routing import MapAdapter

from gateway.errors import Refusal
from gateway.upstream.client import Client
from gateway.web import admin, console, problems
from gateway.web.api import Api
from gateway.web.asgi import Traffic, adapt, current_request
from gateway.web.auth.gate import Gate
from gateway.web.bodies import json_response
from gateway.web.core import Core
from gateway.web.openapi import describe
from gateway.web.origins import Origins
from gateway.web.routes import ROUTES

_REQUEST_ID = re.compile(r"[\w.:/=+-]{1,128}", re.ASCII)


class _NoSessions(SessionInterface):
    _none = NullSession()

    async def open_session(self, app: Any, request: Any) -> NullSession:
        return self._none


class _Site(QuartTrio):
    """Without some things that Quart would do on every request."""

    session_interface: Any = _NoSessions()

    def ensure_async(self, func: Any) -> Any:
        return func  # every view and hook here is a coroutine function

    def create_url_adapter(self, request: Any) -> MapAdapter | None:
        if request is None:
            return None
        # No rule depends on the host, so it is not parsed.
        query = request.query_string.decode()
        return MapAdapter(self.url_map, "", "/", "", "http", request.path, request.method, query)


def create_site(core: Core, http: Client, traffic: Traffic) -> QuartTrio:
    config = core.config
    app = adapt(_Site("gateway", static_folder=None), traffic)
    app.url_map.merge_slashes = False  # it would answer with a redirect
    problems.install(app)
    _install_status(app, core)
    console.install(app, config.demo or config.server.console)
    guarded = [Api(core).blueprint()]
    for number, route in enumerate(config.routes):
        guarded.append(Blueprint(f"route{number}", __name__))
        ROUTES[route.protocol](guarded[-1], route, core)
    if config.auth.mode == "local":  # elsewhere, metrics are on `admin_bind` alone
        guarded.append(Blueprint("metrics", __name__))
        guarded[-1].get("/metrics")(admin.metrics_page)
    for blueprint in guarded:
        app.register_blueprint(blueprint)
    origins = Origins(config.server.cors_origins)
    _install_guards(app, Gate(config, http), origins, {blueprint.name for blueprint in guarded})
    return app


def _install_guards(app: QuartTrio, gate: Gate, origins: Origins, guarded: set[str]) -> None:
    @app.before_request
    async def admit() -> None:
        request = current_request()
        given = request.fields.get("x-request-id", "")
        request_id = given if _REQUEST_ID.fullmatch(given) else secrets.token_hex(8)
        request.notes["request_id"] = request.reply_headers["X-Request-Id"] = request_id
        if request.blueprint in guarded and request.method != "OPTIONS":
            if request.method == "HEAD":  # it would start a run, or hold a stream, for nothing
                raise MethodNotAllowed(["GET"])
            origins.check(request)
            request.caller = await gate.caller(request)
        elif request.path == "/client.js":
            await gate.greet(request)

    @app.after_request
    async def finish(response: Response) -> Response:
        request = current_request()
        if request.cookie:
            response.headers.add("Set-Cookie", request.cookie)
            if "Cache-Control" in response.headers:  # a shared cache would hand the cookie on
                response.cache_control.private = True
        origins.allow(request, response)
        return response


def _install_status(app: QuartTrio, core: Core) -> None:
    description = cache(describe)

    @app.get("/healthz")
    async def health() -> Response:
        return json_response({"status": "ok"})

    @app.get("/readyz")
    async def readiness() -> Response:
        if core.node.draining:
            raise Refusal(503, "shutdown", "This node is shutting down.")
        if not core.store.ready:
            raise Refusal(503, "store_unavailable", "The store cannot be reached.")
        return json_response({"status": "ready"})

    @app.get("/openapi.json")
    async def openapi() -> Response:
        return json_response(description())
