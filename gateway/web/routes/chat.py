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
from gateway.upstream.driver import Source
from gateway.web.asgi import current_request
from gateway.web.core import STREAM_HEADERS
from gateway.web.origins import Origins
from gateway.web.problems import as_refusal, refusal_headers
from gateway.web.routes.base import BaseRoute

_ID = "conversationId"


class ChatRoute(BaseRoute):
    def mount(self) -> None:
        self._origins = Origins(self.core.config.server.cors_origins)
        self.add(self.route.attach_path or "/stream", self.stream, "GET", "POST")
        self.add(self.route.stop_path or "/stop", self.stop, "GET", "POST")
        self.blueprint.register_error_handler(Exception, _refuse)

    async def stream(self, **params: str) -> Response:
        core = self.core
        body = await core.body()
        if cursor := core.cursor():
            return await core.follow(await core.attach(cursor.run_id), self.format, cursor)
        fields = _fields(body, params)
        conversation = as_text(fields.get(_ID)) or None
        if fields.get("message") in (None, ""):
            return await self._replay(conversation, params)
        self._origins.check_unmarked(current_request())
        start = Start(
            sources=[self._source(body, fields, params)],
            channel=conversation,
            on_busy=self.route.on_busy,
            relay=self.relay,
        )
        started = await core.start(start)
        return await core.follow(await core.attach(started.info.run_id), self.format)

    async def stop(self, **params: str) -> Response:
        request = current_request()
        self._origins.check_unmarked(request)
        await request.body  # whatever it holds must not get in the way of a stop
        named = _fields({}, params).get(_ID) or (await self.core.body()).get(_ID)
        if not (conversation := as_text(named)):
            raise bad_request("Name the conversation to stop in `conversationId`.")
        return await self.stop_runs(conversation, params)

    def _source(
        self, body: dict[str, Any], fields: dict[str, Any], params: dict[str, str]
    ) -> Source:
        """Query and body stay apart only on their way from one POST to another."""
        posted = self.backend.settings.method not in (None, "GET")
        if self.relay and posted and body:
            return self.source(body | _named_by(params), params)
        source = self.source(fields, params)
        source.query = []
        return source

    async def _replay(self, conversation: str | None, params: dict[str, str]) -> Response:
        core = self.core
        info = conversation and await self.newest_run(conversation, params)
        if not info:
            return _frames(DONE, 200, {})
        return await core.follow(await core.attach(info.run_id), self.format)


def _fields(body: dict[str, Any], params: dict[str, str]) -> dict[str, Any]:
    query = current_request().args.lists()
    fields = {name: values[0] if len(values) == 1 else values for name, values in query}
    return fields | body | _named_by(params)


def _named_by(params: dict[str, str]) -> dict[str, str]:
    return {_ID: params[_ID]} if _ID in params else {}


async def _refuse(error: Exception) -> Response:
    refusal = as_refusal(error)
    frame = sse.encode(dumps(Error(refusal.code, refusal.message)))
    return _frames(frame + DONE, refusal.status, refusal_headers(refusal))


def _frames(body: bytes, status: int, headers: dict[str, str]) -> Response:
    return TrioResponse(body, status, STREAM_HEADERS | headers, mimetype="text/event-stream")
