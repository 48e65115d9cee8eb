"""What a client is sent besides a run's own frames, so that its message comes out right."""

from gateway import sse
from gateway.protocols.ai_sdk.encoder import frame
from gateway.protocols.ai_sdk.retelling import for_version_6, retell, retell_call, spell
from gateway.protocols.answers import Json, obj, objs
from gateway.protocols.jsontext import as_text, digest, loads_or_text
from gateway.protocols.messages import given
from gateway.protocols.replay import Replay

_DELTAS = {"text-delta": "delta", "reasoning-delta": "delta", "tool-input-delta": "inputTextDelta"}
_RESULTS = ("output-available", "output-error", "output-denied")


def question(messages: list[Json]) -> str | None:
    """A digest of the user's last message. An edit keeps the id, and a store may move files."""
    asked = next((m for m in reversed(messages) if m.get("role") == "user"), None)
    if asked is None:
        return None
    names = ("text", "mediaType", "filename")
    said = [[part.get(name) for name in names] for part in objs(asked.get("parts"))]
    return digest(said)


def start_frame(client: Json) -> bytes:
    fields = {"messageId": client["messageId"], "messageMetadata": client.get("metadata")}
    return frame("start", **given(fields))


def named_id(frames: bytearray) -> str | None:
    """The id that these frames leave the message with."""
    at = len(frames)
    while (at := frames.rfind(b'"start"', 0, at)) >= 0:
        if (body := _body_at(frames, at)).get("type") == "start" and body.get("messageId"):
            return as_text(body["messageId"])
        at = frames.rfind(b"\n\n", 0, at) + 1  # a tool's result may hold the word many times
    return None


def after_stop(frames: bytearray, client: Json) -> bytes:
    """Ends a stopped run's last step, if `frames` are such a run and its message has tool calls.

    The SDK takes `abort` for an ordinary end. Its `sendAutomaticallyWhen` helpers then send the
    last step's answered calls, at once or when a slow tool returns. An empty step has none.
    """
    if _body_at(frames, len(frames) - 2).get("type") != "abort":
        return b""
    if b'"toolCallId"' not in frames and not _calls(client):
        return b""
    # The client keeps a new step to itself until another frame touches the message.
    id = named_id(frames) or client.get("messageId")
    touch = frame("start", messageId=id) if id else frame("message-metadata", messageMetadata={})
    return frame("start-step") + touch


class Rebuild(Replay):
    """The client rebuilds its message from a replay, so what earlier runs put there goes first."""

    def __init__(
        self, client: Json, held: Json | None = None, *, stopped: bool = False, sdk: int = 6
    ) -> None:
        """`client`: the message when the run began. `held`: the last message that the page has."""
        super().__init__(_DELTAS)
        self._stopped, self._sdk = stopped, sdk
        #: By id and then in order, since some models use an id again in a later step.
        self._page_calls: dict[str, list[Json]] = {}
        #: Approvals that were told with their call, or left out of it.
        self._approvals: set[str] = set()
        #: By call, the error that stands for the `tool-output-denied` which is still to come.
        self._denials: dict[str, bytes] = {}
        #: By call, the error that ends it if the stop came before its result.
        self._unfinished: dict[str, bytes] = {}
        if held and held.get("id") == client.get("messageId"):
            for part in _calls(held):
                self._page_calls.setdefault(as_text(part["toolCallId"]), []).append(part)
        if "messageId" in client:
            self.frames.append(start_frame(client))
        for number, part in enumerate(objs(client.get("parts"))):
            if "toolCallId" in part:
                id = as_text(part["toolCallId"])
                self.frames += self._retell(id, self._answered(id) or part, part)
                if part.get("state") == "output-denied":
                    self._denials.pop(id, None)  # it came in an earlier run
            else:
                self.frames += retell(f"earlier-{number}", part)

    def add(self, id: str, frame: bytes, body: Json) -> None:
        if frames := self._rewrite(frame, body):
            self.frames += frames[:-1]
            super().add(id, frames[-1], body)

    def closing(self) -> bytes:
        """For the stream's end, since the frames that follow a replay are not rewritten."""
        return b"".join(self._denials.values())

    def _rewrite(self, original: bytes, body: Json) -> list[bytes]:
        kind, id = as_text(body.get("type")), as_text(body.get("toolCallId"))
        if kind in ("abort", "error"):
            return [*self._unfinished.values(), original]
        if kind in ("tool-input-available", "tool-input-error"):
            self._denials.pop(id, None)
            if part := self._answered(id):
                return self._retell(id, part, part)
            if self._stopped and kind.endswith("available") and not body.get("providerExecuted"):
                self._cut_short(id)
                return spell(body)
        elif kind.startswith(("tool-output-", "tool-approval-")):
            self._unfinished.pop(id, None)
            if as_text(body.get("approvalId")) in self._approvals:
                return []
            if kind == "tool-output-denied":
                return [self._denials.pop(id, original)]
        return [original]

    def _answered(self, id: str) -> Json | None:
        """The page's next call with this id, if it holds an answer that a replay can keep."""
        part = (self._page_calls.get(id) or [{}]).pop(0)
        kept = (*_RESULTS, "approval-responded") if self._sdk > 6 else _RESULTS
        return part if part.get("state") in kept and not part.get("preliminary") else None

    def _retell(self, id: str, part: Json, known: Json) -> list[bytes]:
        """`known`: the same call as the backend has it. A page may have lost its approval."""
        approval = obj(known.get("approval"))
        if "approved" in approval:
            self._approvals.add(as_text(approval.get("id")))
        if self._sdk <= 6:
            part = for_version_6(part)
            if approval.get("approved") is False:
                self._denials[id] = retell_call(for_version_6(known))[-1]
        if self._stopped and part.get("state") == "input-available":
            self._cut_short(id)
        return retell_call(part)

    def _cut_short(self, id: str) -> None:
        words = "The run was stopped."
        self._unfinished[id] = frame("tool-output-error", toolCallId=id, errorText=words)


def _calls(message: Json) -> list[Json]:
    return [part for part in objs(message.get("parts")) if "toolCallId" in part]


def _body_at(frames: bytearray, at: int) -> Json:
    """The frame that holds this byte."""
    start, end = frames.rfind(b"\n\n", 0, at) + 1, frames.find(b"\n\n", at) + 2
    found = sse.Parser(1 << 62).feed(bytes(frames[start:end]))
    return obj(loads_or_text(found[0].data)) if found else {}
