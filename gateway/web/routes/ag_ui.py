"""Route `ag-ui`: the client picks the run's id, and sending that id again re-attaches."""

from typing import Any

from quart import Response

from gateway.protocols.ag_ui.encoder import Reattachment
from gateway.protocols.ag_ui.request import call_ids
from gateway.protocols.jsontext import digest
from gateway.protocols.messages import given
from gateway.runs.start import Start, idempotency_name
from gateway.web.asgi import current_request
from gateway.web.routes.sdks import SdkRoute, client_of, required


class AgUiRoute(SdkRoute):
    def mount(self) -> None:
        self.add("", self.run, "POST")
        path = self.route.stop_path or "/{threadId}/stop"
        self.add(path.replace("{threadId}", "<path:threadId>"), self.stop, "POST")

    async def run(self, **params: str) -> Response:
        core = self.core
        body = await core.body()
        if cursor := core.cursor():
            return await self.resume(cursor)
        thread_id, run_id = required("threadId", body), required("runId", body)
        key = self._key(thread_id, run_id, params)
        # Before any translation: a client that comes back has half an answer in its messages.
        if known := await self._find(key):
            return await self._reattach(known, body)
        client: dict[str, Any] = {"runId": run_id}
        if not self.relay:
            client |= given({"callIds": call_ids(body)})
        elif body.get("state") is not None:
            client["state"] = body["state"]  # what the upstream's patches apply to
        start = Start(
            sources=[await self.translated(body, params)],
            channel=thread_id,
            on_busy=self.route.on_busy,
            idempotency_key=key,
            fingerprint=key,
            relay=self.relay,
            client=client,
        )
        started = await core.start(start)
        log = await core.attach(started.info.run_id)
        _, refusal = await self.accepted(started, log)
        return refusal or await core.follow(log, self.format)

    async def stop(self, **params: str) -> Response:
        body = await self.core.body()
        thread_id = required("threadId", params, body, current_request().args)
        if body.get("runId") is None:
            return await self.stop_runs(thread_id, params)
        meant = await self._find(self._key(thread_id, required("runId", body), params))
        return await self.stop_runs(thread_id, params, lambda run_id: run_id == meant)

    def _key(self, thread_id: str, run_id: str, params: dict[str, str]) -> str:
        return f"ag-ui:{digest([self.route.path, self.backend.place(params), thread_id, run_id])}"

    async def _find(self, key: str) -> str | None:
        info = await self.core.store.find(current_request().caller.owner, idempotency_name(key))
        return info.run_id if info else None

    async def _reattach(self, run_id: str, body: dict[str, Any]) -> Response:
        log = await self.core.attach(run_id)
        return await self.replay(log, Reattachment(body.get("messages"), await client_of(log)))
