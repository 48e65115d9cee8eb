"""The frames that make the client build a part of a message again, and run no tool."""

from gateway.protocols.ai_sdk.encoder import frame
from gateway.protocols.answers import Json, obj
from gateway.protocols.jsontext import as_text, dumps
from gateway.protocols.messages import given
from gateway.protocols.parts import data_frame

#: What the SDK tells a model of a denial that has no reason.
_DENIED = "Tool call execution denied."


def retell(id: str, part: Json) -> list[bytes]:
    """For any part but a tool call."""
    kind = as_text(part.get("type"))
    if kind in ("text", "reasoning"):
        id = as_text(part.get("id")) or id
        return [
            frame(f"{kind}-start", id=id, **_some(part, "providerMetadata")),
            frame(f"{kind}-delta", id=id, delta=as_text(part.get("text"))),
            frame(f"{kind}-end", id=id, **_some(part, "citations")),
        ]
    if kind == "step-start":
        return [frame("start-step")]
    return [data_frame(part)]  # files, sources and data are sent in the form that they are kept in


def for_version_6(part: Json) -> Json:
    """A call without the answer to its approval, for which `ai` 6 has no frame.

    An approval that lacks its answer fails `validateUIMessages`, so all of it goes. A denial
    becomes the error that a model would be told of in its place.
    """
    approval = obj(part.get("approval"))
    if "approved" not in approval:
        return part
    part = part | {"approval": None}
    if not approval["approved"]:
        return part | {"state": "output-error", "errorText": approval.get("reason") or _DENIED}
    return (
        part | {"state": "input-available"} if part.get("state") == "approval-responded" else part
    )


def retell_call(part: Json) -> list[bytes]:
    kind, state, id = as_text(part.get("type")), part.get("state"), part.get("toolCallId")
    served = {"providerExecuted": bool(part.get("providerExecuted"))}
    call = {
        "toolCallId": id,
        "toolName": part.get("toolName") or kind.removeprefix("tool-"),
        "dynamic": kind == "dynamic-tool",
        "input": part.get("input", part.get("rawInput")),
        **served,
        **_some(part, "title", "toolMetadata", providerMetadata="callProviderMetadata"),
    }
    result = {"toolCallId": id, **served, **_some(part, providerMetadata="resultProviderMetadata")}
    # The flag keeps the client from running the tool again. The output then puts it right.
    asked = frame("tool-input-available", **call | {"providerExecuted": True})
    approval = _approval(id, obj(part.get("approval")))
    if state == "output-available":
        result |= {"output": part.get("output"), **_some(part, "preliminary")}
        return [asked, *approval, frame("tool-output-available", **result)]
    if state == "output-error":
        result["errorText"] = as_text(part.get("errorText"))
        if "input" not in part:
            return [frame("tool-input-error", **call | result)]
        return [asked, *approval, frame("tool-output-error", **result)]
    denial = [frame("tool-output-denied", toolCallId=id)] if state == "output-denied" else []
    whole = part.get("providerExecuted") and state != "input-streaming"
    return [*([asked] if whole else spell(call)), *approval, *denial]


def spell(call: Json) -> list[bytes]:
    """Stands for a `tool-input-available` frame, without its call to `onToolCall`."""
    rest = given(call, but=("type", "input"))
    text = dumps(call.get("input")).decode()
    return [
        data_frame({"type": "tool-input-start", **rest}),
        frame("tool-input-delta", toolCallId=call.get("toolCallId"), inputTextDelta=text),
    ]


def _approval(call_id: object, approval: Json) -> list[bytes]:
    if not approval:
        return []
    id = {"approvalId": approval.get("id")}
    asked = _some(approval, "signature", "isAutomatic", "inputSchemaInput")
    asked |= _some(approval, approvalDescriptor="descriptor", reason="requestReason")
    frames = [frame("tool-approval-request", toolCallId=call_id, **id, **asked)]
    if "approved" in approval:
        frames.append(
            frame("tool-approval-response", **id, **_some(approval, "approved", "reason"))
        )
    return frames


def _some(fields: Json, *names: str, **renamed: str) -> Json:
    """The named fields that are there. The client refuses a null for one that is optional."""
    wanted = {name: name for name in names} | renamed
    return {new: fields[old] for new, old in wanted.items() if fields.get(old) is not None}
