"""Route `chat`: a typewriter client that reads `data:` lines and never looks at the status."""

from typing import Any

from quart import Response
from quart_trio.wrappers import TrioResponse

from gateway import sse
from gateway.errors import bad_request
from gateway.events import Error
from gateway.protocols.jsontext import as_text, dumps
from gateway.protocols.native import DONE
from gateway.runs.start import Start
from gateway.web import shapes
from gateway.web.asgi import current_request
from gateway.web.bodies import json_response
from gateway.web.core import STREAM_HEADERS
from gateway.web.problems import as_refusal, refusal_headers
from gateway.web.routes.base import BaseRoute


class ChatRoute(BaseRoute):
    def mount(self) -> None:
        self.add("/stream", self.stream, "GET", "POST")
        self.add(self.route.stop_path or "/stop", self.stop, "GET", "POST")
        self.blueprint.register_error_handler(Exception, _refuse)

    async def stream(self, **params: str) -> Response:
        core = self.core
        fields, conversation = await self._read(params)
        if cursor := core.cursor():
            return await core.follow(await core.attach(cursor.run_id), self.format, cursor)
        if fields.get("message") in (None, ""):
            return await self._replay(conversation)
        source = self.source(fields, params)
        if current_request().method == "GET" or self.backend.settings.method in (None, "GET"):
            source.query = []  # it is in the input, which goes to the upstream whole
        start = Start(
            sources=[source], channel=conversation, on_busy=self.route.on_busy, relay=self.relay
        )
        started = await core.start(start)
        return await core.follow(await core.attach(started.info.run_id), self.format)

    async def stop(self, **params: str) -> Response:
        _, conversation = await self._read(params)
        if conversation is None:
            raise bad_request("Name the conversation to stop in `conversationId`.")
        runs, caller = self.core.runs, current_request().caller
        running = await runs.running_in(caller, conversation)
        ours = [info for info in running if self.route.upstream in info.upstreams]
        ended = await runs.cancel_all(caller, ours, "requested")
        return json_response(shapes.RunList([shapes.summary(info) for info in ended]))

    async def _read(self, params: dict[str, str]) -> tuple[dict[str, Any], str | None]:
        """The fields of the query and the body, and the conversation that they name."""
        query = current_request().args.lists()
        fields = {name: values[0] if len(values) == 1 else values for name, values in query}
        fields |= await self.core.body()
        return fields, as_text(params.get("conversationId") or fields.get("conversationId")) or None

    async def _replay(self, conversation: str | None) -> Response:
        core, caller = self.core, current_request().caller
        info = conversation and await core.runs.newest_in(caller, conversation, self.route.upstream)
        if not info:
            return _frames(DONE, 200, {})
        return await core.follow(await core.attach(info.run_id), self.format)


async def _refuse(error: Exception) -> Response:
    refusal = as_refusal(error)
    frame = sse.encode(dumps(Error(refusal.code, refusal.message)))
    return _frames(frame + DONE, refusal.status, refusal_headers(refusal))


def _frames(body: bytes, status: int, headers: dict[str, str]) -> Response:
    return TrioResponse(body, status, STREAM_HEADERS | headers, mimetype="text/event-stream")
