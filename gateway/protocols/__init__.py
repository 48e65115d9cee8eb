"""One codec per wire protocol, and the tables that name them. Nothing here does I/O."""

from gateway.protocols import chat, native, openai, plain, task
from gateway.protocols.base import Dialect, Format

DIALECTS: dict[str, Dialect] = {
    dialect.name: dialect for dialect in (chat.DIALECT, task.DIALECT, plain.DIALECT, openai.DIALECT)
}
FORMATS: dict[str, Format] = {
    format.name: format for format in (native.FORMAT, chat.FORMAT, task.FORMAT)
}


def accepts(protocol: str, dialect: str) -> bool:
    """Whether a route of `protocol` can be served by an upstream of `dialect`."""
    return protocol == dialect
