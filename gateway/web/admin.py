"""The operator's application on `admin_bind`: metrics, and anyone's runs without their content."""

import re
from typing import Any

import msgspec
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from quart import Response
from quart_trio import QuartTrio
from quart_trio.wrappers import TrioResponse

from gateway.caller import Caller
from gateway.errors import Refusal
from gateway.runs.service import gone
from gateway.store.log import RunInfo
from gateway.web import problems, shapes
from gateway.web.api import select
from gateway.web.asgi import Traffic, adapt, current_request
from gateway.web.bodies import json_response
from gateway.web.core import Core

_ADDRESS = re.compile(r"(localhost|[0-9.]+|\[[0-9a-f:.]+\])(:[0-9]+)?", re.IGNORECASE)


async def metrics_page() -> Response:
    return TrioResponse(generate_latest(), content_type=CONTENT_TYPE_LATEST)


def create_admin(core: Core) -> QuartTrio:
    app = adapt(QuartTrio("admin", static_folder=None), Traffic(core.config.limits, logged=True))
    problems.install(app)
    app.get("/metrics")(metrics_page)

    @app.before_request
    async def refuse_pages() -> None:
        # Nobody logs in here, so a page in an operator's browser must not get to use the port.
        request = current_request()
        headers = request.headers
        if "Origin" in headers or headers.get("Sec-Fetch-Site", "none") != "none":
            raise Refusal(403, "cross_site", "The admin port does not serve web pages' requests.")
        # A page whose own name was pointed at this address sends neither of those headers.
        if request.path != "/metrics" and not _ADDRESS.fullmatch(headers.get("Host", "localhost")):
            message = "Reach the admin port by its IP address or as localhost, not by a name."
            raise Refusal(403, "cross_site", message)

    @app.get("/v1/runs")
    async def list_runs() -> Response:
        runs, following = await select(core, current_request().args.get("owner") or None)
        return json_response({"runs": [_row(info) for info in runs], "next": following})

    @app.post("/v1/runs/<run_id>/cancel")
    async def cancel(run_id: str) -> Response:
        info = await core.store.get(run_id)
        if info is None:
            raise gone()
        as_owner = Caller(info.owner, local=core.config.auth.mode == "local")
        return json_response(_row(await core.runs.cancel(as_owner, run_id, "operator")))

    return app


def _row(info: RunInfo) -> dict[str, Any]:
    row = msgspec.structs.asdict(shapes.summary(info))
    del row["key"]  # callers make keys out of their input
    return row | {"owner": info.owner}
