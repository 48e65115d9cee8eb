"""Route `ai-sdk`: `useChat`, whose resume names the chat and has no cursor."""

from typing import Any

import trio
from quart import Response

from gateway.protocols.ai_sdk.encoder import names_its_message, replay, start_frame
from gateway.protocols.ai_sdk.request import continued
from gateway.runs.start import Start
from gateway.store.log import Log
from gateway.web.asgi import current_request
from gateway.web.bodies import no_content
from gateway.web.routes.sdks import SdkRoute, client_of, required, wait_for

_FIRST_FRAME_TIMEOUT = 2


class AiSdkRoute(SdkRoute):
    def mount(self) -> None:
        self.add("", self.send, "POST")
        for path, view, method in (
            (self.route.attach_path or "/{chatId}/stream", self.attach, "GET"),
            (self.route.stop_path or "/{chatId}/stop", self.stop, "POST"),
        ):
            self.add(path.replace("{chatId}", "<path:chatId>"), view, method)  # ids may hold "/"

    async def send(self, **params: str) -> Response:
        core = self.core
        body = await core.body()
        if cursor := core.cursor():
            return await self.resume(cursor)
        start = Start(
            sources=[await self.translated(body, params)],
            channel=required("id", body) if "id" in body else None,
            on_busy=self.route.on_busy,
            relay=self.relay,
            client=continued(body),
        )
        started = await core.start(start)
        log = await core.attach(started.info.run_id)
        _, refusal = await self.accepted(started, log)
        if refusal:
            return refusal
        given = None if start.client else await self._missing_id(log)
        return await core.follow(log, self.format, prelude=start_frame(given) if given else b"")

    async def attach(self, **params: str) -> Response:
        """A finished run is replayed too: after a 204, a cut answer would pass for a whole one."""
        request = current_request()
        if cursor := self.core.cursor():
            return await self.resume(cursor)
        chat = required("chatId", params, request.args)
        info = await self.newest_run(chat, params)
        if info is None:
            return no_content()
        log = await self.core.attach(info.run_id)
        return await self.replay(log, replay(await client_of(log) or await self._missing_id(log)))

    async def stop(self, **params: str) -> Response:
        meant = (await self.core.body()).get("activeStreamId")
        chat = required("chatId", params, current_request().args)
        return await self.stop_runs(chat, params, lambda run_id: meant in (None, run_id))

    async def _missing_id(self, log: Log) -> dict[str, Any]:
        """An id for a message that its upstream gave none, or a replay would add a second one."""
        if log.relayed is None or log.info.relay != self.format.name:
            return {}
        tape = log.relayed
        with trio.move_on_after(_FIRST_FRAME_TIMEOUT):
            await wait_for(tape, 1)
        if not len(tape) or names_its_message(tape.data[: tape.ends[1]]):
            return {}
        return {"messageId": log.info.run_id}
