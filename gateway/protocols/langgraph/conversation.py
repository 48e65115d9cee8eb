"""The common message form as a run of a graph whose state has `messages`."""

import itertools
from typing import Any

from msgspec import Struct

from gateway.protocols.base import Input
from gateway.protocols.messages import Conversation, given, typed
from gateway.protocols.openai import request as openai


class _Answer(Struct, rename="camel"):
    interrupt_id: str
    payload: Any = None


def write(conversation: Conversation) -> Input:
    """A run's body, with two fields that are for the driver.

    `conversation` is the caller's name for the thread, which need be no UUID. `history` is the
    client's messages, of which the thread has some already.
    """
    options = dict(conversation.options)
    state = typed(options.pop("state", {}), dict[str, Any])
    answers = typed(options.pop("resume", []), list[_Answer])
    run = given(
        {"conversation": conversation.thread_id, "config": given({"configurable": options})}
    )
    if answers:
        return run | {"command": {"resume": {each.interrupt_id: each.payload for each in answers}}}
    messages = openai.write(Conversation(conversation.messages))["messages"]
    numbers = itertools.count()
    for message, written in zip(conversation.messages, messages, strict=True):
        # A graph replaces a message whose id it has, so what is sent every turn does not pile up.
        id = f"system-{next(numbers)}" if message.role == "system" else message.id
        written |= given({"id": id})
    tools = given({"tools": openai.write_tools(conversation)})
    if conversation.thread_id:
        return run | {"input": state | tools, "history": messages}
    return run | {"input": state | tools | {"messages": messages}}
