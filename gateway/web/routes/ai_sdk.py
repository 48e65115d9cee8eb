"""Route `ai-sdk`: `useChat`, whose resume names the chat and has no cursor."""

from collections.abc import Callable
from typing import Any

import trio
from quart import Response

from gateway.ids import Cursor
from gateway.protocols.ai_sdk.request import continued
from gateway.protocols.ai_sdk.resuming import Rebuild, after_stop, named_id, question, start_frame
from gateway.protocols.answers import count, obj, objs
from gateway.protocols.messages import given
from gateway.protocols.native import DONE
from gateway.runs.feeds import Feed
from gateway.runs.start import Start
from gateway.store.log import Log
from gateway.web.asgi import FeedResponse, current_request
from gateway.web.bodies import no_content
from gateway.web.routes.sdks import SdkRoute, client_of, required, wait_for

_FIRST_FRAME_TIMEOUT = 2


class AiSdkRoute(SdkRoute):
    def mount(self) -> None:
        self.add("", self.send, "POST")
        for path, view, methods in (
            (self.route.stop_path or "/{chatId}/stop", self.stop, ["POST"]),
            (self.route.attach_path or "/{chatId}/stream", self.attach, ["GET", "POST"]),
        ):
            self.add(path.replace("{chatId}", "<path:chatId>"), view, *methods)  # ids may hold "/"

    async def send(self, **params: str) -> Response:
        core = self.core
        body = await core.body()
        if cursor := core.cursor():
            return await self.resume(cursor)
        message = continued(body) or {}
        start = Start(
            sources=[await self.translated(body, params)],
            channel=required("id", body) if "id" in body else None,
            on_busy=self.route.on_busy,
            relay=self.relay,
            client=given({**message, "question": question(objs(body.get("messages")))}) or None,
        )
        started = await core.start(start)
        log = await core.attach(started.info.run_id)
        _, refusal = await self.accepted(started, log)
        if refusal:
            return refusal
        prelude = b""
        if not message and self.relay and await self._first_id(log) == "":
            # Without an id, a replay would add a second message.
            message = {"messageId": log.info.run_id}
            prelude = start_frame(message)
        return await self._closed(
            await core.follow(log, self.format, prelude=prelude), log, message
        )

    async def attach(self, **params: str) -> Response:
        """A finished run is replayed too: after a 204, a cut answer would pass for a whole one."""
        request = current_request()
        body = await self.core.body() if request.method == "POST" else {}
        if cursor := self.core.cursor():
            return await self.resume(cursor)
        chat = required("chatId", params, request.args)
        info = await self.newest_run(chat, params)
        if info is None:
            return no_content()
        log = await self.core.attach(info.run_id)
        client, held = await client_of(log), obj(body.get("message"))
        if (asked := question([held])) and client.get("question", asked) != asked:
            return no_content()  # the page's question started no run, and this answers another
        # The client starts over at another id, so an upstream's own has to be there from the first.
        if (named := await self._first_id(log)) is not None:
            client["messageId"] = named or client.get("messageId", info.run_id)
        stopped = log.info.status == "cancelled"
        rebuild = Rebuild(client, held, stopped=stopped, sdk=count(body, "sdk"))
        return await self._closed(await self.replay(log, rebuild), log, client, rebuild.closing())

    async def resume(self, cursor: Cursor) -> Response:
        log = await self.core.attach(cursor.run_id)
        response = await self.core.follow(log, self.format, cursor)
        client = {"messageId": log.info.run_id} | await client_of(log)
        return await self._closed(response, log, client)

    async def stop(self, **params: str) -> Response:
        meant = (await self.core.body()).get("activeStreamId")
        chat = required("chatId", params, current_request().args)
        return await self.stop_runs(chat, params, lambda run_id: meant in (None, run_id))

    async def _first_id(self, log: Log) -> str | None:
        """The message id in the first frame, "" if it has none, or None if the frame is late."""
        tape = await log.tape(self.format)
        with trio.move_on_after(_FIRST_FRAME_TIMEOUT):
            await wait_for(tape, 1)
        return named_id(tape.data[: tape.ends[1]]) or "" if len(tape) else None

    async def _closed(
        self, response: Response, log: Log, client: dict[str, Any], closing: bytes = b""
    ) -> Response:
        if isinstance(response, FeedResponse):
            tape = await log.tape(self.format)
            response.feed = _Closed(response.feed, lambda: closing + after_stop(tape.data, client))
        return response


class _Closed(Feed):
    """Puts a reader's own last frames before `[DONE]`. A relay's tape lacks what they depend on."""

    __slots__ = ("_closing", "_feed")

    def __init__(self, feed: Feed, closing: Callable[[], bytes]) -> None:
        self._feed, self._closing = feed, closing

    async def read(self) -> bytes | bytearray | None:
        data = await self._feed.read()
        if data and data.endswith(DONE):
            return data[: -len(DONE)] + self._closing() + DONE
        return data

    def poll(self) -> bytes | bytearray | None:
        return self._feed.poll()

    def listen(self, on_change: Callable[[], None]) -> None:
        self._feed.listen(on_change)

    def unlisten(self, on_change: Callable[[], None]) -> None:
        self._feed.unlisten(on_change)
