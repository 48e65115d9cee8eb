"""One codec per wire protocol, and the tables that name them. Nothing here does I/O."""

from gateway.protocols import (
    ag_ui,
    ai_sdk,
    anthropic,
    chat,
    gemini,
    langgraph,
    native,
    ollama,
    openai,
    plain,
    responses,
    task,
)
from gateway.protocols.base import Dialect, Format, Input
from gateway.protocols.messages import cannot_carry

DIALECTS: dict[str, Dialect] = {
    codec.DIALECT.name: codec.DIALECT
    for codec in (
        chat,
        task,
        plain,
        openai,
        responses,
        anthropic,
        gemini,
        ollama,
        ai_sdk,
        ag_ui,
        langgraph,
    )
}
FORMATS: dict[str, Format] = {
    codec.FORMAT.name: codec.FORMAT
    for codec in (native, chat, task, openai, ai_sdk, ag_ui, langgraph)
}

#: A task's body is no conversation, so it can go only where any JSON is welcome.
_TAKE_ANY_BODY = ("chat", "sse", "langgraph")
#: Each of a conversation's `extras`: whose field it is, and the dialects with a counterpart.
#: In a LangGraph thread, a `name` would mark a user's message as the graph's own.
_EXTRAS = {
    "name": ("a message's", ("openai", "ag-ui")),
    "detail": ("an image's", ("openai", "openai-responses", "gemini", "langgraph")),
    "strict": (
        "a tool's",
        ("openai", "openai-responses", "anthropic", "gemini", "ai-sdk", "langgraph"),
    ),
}


def accepts(protocol: str, dialect: str) -> bool:
    """Whether a route of `protocol` can be served by an upstream of `dialect`."""
    if protocol not in FORMATS or dialect not in DIALECTS:
        return False
    if protocol == dialect:
        return True
    if protocol == "task":
        return dialect in _TAKE_ANY_BODY
    if (protocol, dialect) == ("openai", "sse"):
        return False  # the one gives only `custom` events and the other has no place for them
    return bool(FORMATS[protocol].read and DIALECTS[dialect].write)


def translate(protocol: str, dialect: str, body: Input) -> Input:
    """The upstream's input for a route's request. Raises Refusal for what cannot be carried."""
    if protocol == "task" and dialect == "langgraph":
        return {"input": body}
    if protocol in (dialect, "task"):
        return body
    read, write = FORMATS[protocol].read, DIALECTS[dialect].write
    assert read and write, "the configuration admits only the pairs that `accepts` does"
    conversation = read(body)
    conversation.tidy()
    for name, used in conversation.extras().items():
        whose, carriers = _EXTRAS[name]
        if used and dialect not in carriers:
            raise cannot_carry(f"{whose} `{name}`")
    return write(conversation)
