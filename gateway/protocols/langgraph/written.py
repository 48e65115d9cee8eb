"""Messages in the forms in which a node may write them, and in which a state may keep them."""

from typing import Any

import msgspec

from gateway.protocols.langgraph.messages import Message

_TYPES = {
    **dict.fromkeys(("ai", "assistant", "AIMessage", "AIMessageChunk"), "ai"),
    **dict.fromkeys(("tool", "ToolMessage", "ToolMessageChunk"), "tool"),
    **dict.fromkeys(("human", "user"), "human"),
    **dict.fromkeys(("system", "developer"), "system"),
}


def entries(values: Any) -> list[dict[str, Any]]:
    """What a state, or a write to one, has under `messages`."""
    found = values.get("messages") if isinstance(values, dict) else None
    match found:
        case {"type": "__overwrite__", "value": inner} | {"__overwrite__": inner}:
            found = inner
        case [str(role), str()] if role in _TYPES:
            found = [found]
    listed = found if isinstance(found, list) else [found]
    return [each if type(each) is dict else _spelled_out(each) for each in listed if each]


def _spelled_out(entry: Any) -> dict[str, Any]:
    match entry:
        case [role, content]:
            return {"role": role, "content": content}
    return {"role": "user", "content": entry}


def type_of(entry: dict[str, Any]) -> str:
    return _TYPES.get(str(entry.get("role") or entry.get("type")), "")


def read(entry: dict[str, Any]) -> Message:
    """A state can hold anything. What is no message gives one without a type."""
    fields = entry | {"type": type_of(entry)}
    if isinstance(calls := entry.get("tool_calls"), list):
        fields["tool_calls"] = [_call(call) for call in calls]
    try:
        return msgspec.convert(fields, Message)
    except msgspec.ValidationError:
        return Message()


def _call(call: Any) -> Any:
    match call:
        case {"function": {"name": name, "arguments": args}}:
            return {"id": call.get("id"), "name": name, "args": args}
    return call
