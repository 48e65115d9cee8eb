"""Route `openai`: chat completions, streamed or not."""

from math import inf

from quart import Response

from gateway.errors import Refusal
from gateway.protocols.answers import obj
from gateway.protocols.jsontext import as_text
from gateway.protocols.openai.completion import Completion
from gateway.protocols.openai.encoder import error_body
from gateway.runs.start import Start
from gateway.store.log import Log
from gateway.web import shapes
from gateway.web.asgi import current_request
from gateway.web.bodies import json_response
from gateway.web.problems import as_refusal, refusal_headers
from gateway.web.routes.sdks import SdkRoute, read_tape, required, wait_for


class OpenAIRoute(SdkRoute):
    def mount(self) -> None:
        self.add("/chat/completions", self.complete, "POST")
        if self.route.cancel_path or self.route.path.rstrip("/") != "/v1":  # there, it is native
            self.add(self.route.cancel_path or "/runs/{run_id}/cancel", self.cancel, "POST")
        self.blueprint.register_error_handler(Exception, _refuse)

    async def complete(self, **params: str) -> Response:
        core = self.core
        body = await core.body()
        streams = body.get("stream") is True
        if cursor := core.cursor():
            if streams:
                return await self.resume(cursor)
            return await self._whole(await core.attach(cursor.run_id))
        client = {
            "model": as_text(body.get("model") or self.backend.settings.defaults.get("model")),
            "include_usage": not streams or obj(body.get("stream_options")).get("include_usage"),
        }
        start = Start(
            sources=[await self.translated(body, params)],
            channel=required("conversationId", body) if body.get("conversationId") else None,
            on_busy=self.route.on_busy,
            relay=self.relay,
            client=None if self.relay else client,
        )
        started = await core.start(start)
        log = await core.attach(started.info.run_id)
        _, refusal = await self.accepted(started, log)
        return refusal or await (core.follow(log, self.format) if streams else self._whole(log))

    async def cancel(self, run_id: str, **params: str) -> Response:
        await self.core.body()
        info = await self.core.runs.cancel(current_request().caller, run_id)
        return json_response(shapes.summary(info))

    async def _whole(self, log: Log) -> Response:
        tape, completion = await log.tape(self.format), Completion()
        await wait_for(tape, inf)
        if tape.state != "done":
            raise Refusal(503, "shutdown", "This node can no longer follow the run. Try again.")
        await read_tape(tape, completion.feed)
        answer, headers = completion.finish(), {"X-Run-Id": log.info.run_id}
        if "error" not in answer:
            return json_response(answer, headers=headers)
        if obj(answer["error"]).get("code") in ("cancelled", "interrupted"):
            # Or the SDKs would start again what somebody has just stopped.
            return json_response(answer, 409, headers | {"X-Should-Retry": "false"})
        return json_response(answer, 502, headers)


async def _refuse(error: Exception) -> Response:
    refusal = as_refusal(error)
    kind = "invalid_request_error" if refusal.status < 500 else "server_error"
    body = error_body(refusal.code, refusal.message, kind)
    return json_response(body, refusal.status, refusal_headers(refusal))
