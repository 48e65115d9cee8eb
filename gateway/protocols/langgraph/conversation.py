"""The common message form as a run of a graph whose state has `messages`."""

from typing import Any

from msgspec import Struct

from gateway.protocols.base import Input
from gateway.protocols.messages import Conversation, Message, given, typed
from gateway.protocols.openai import request as openai


class _Answer(Struct, rename="camel"):
    interrupt_id: str
    payload: Any = None


def write(conversation: Conversation) -> Input:
    """`conversation` in the result is the caller's name for the thread, which need be no UUID."""
    options = dict(conversation.options)
    state = typed(options.pop("state", {}), dict[str, Any])
    answers = typed(options.pop("resume", []), list[_Answer])
    run = given(
        {"conversation": conversation.thread_id, "config": given({"configurable": options})}
    )
    if answers:
        return run | {"command": {"resume": {each.interrupt_id: each.payload for each in answers}}}
    news = _news(conversation.messages) if conversation.thread_id else conversation.messages
    messages = openai.write(Conversation(news))["messages"]
    for number, (message, written) in enumerate(zip(news, messages, strict=True)):
        # A graph replaces a message whose id it has, so what is sent every turn does not pile up.
        written |= given({"id": f"system-{number}" if message.role == "system" else message.id})
    tools = given({"tools": openai.write_tools(conversation)})
    return run | {"input": state | tools | {"messages": messages}}


def _news(messages: list[Message]) -> list[Message]:
    """The thread has the history, up to and with the graph's last answer."""
    answers = [number for number, each in enumerate(messages[:-1]) if each.role == "assistant"]
    later = messages[answers[-1] + 1 :] if answers else messages
    return [m for m in messages if m.role == "system"] + [m for m in later if m.role != "system"]
