"""The dialects that need more than `Driver` does."""

from gateway.upstream.chat import ChatDriver
from gateway.upstream.driver import Driver
from gateway.upstream.langgraph.driver import LangGraphDriver
from gateway.upstream.task import TaskDriver

DRIVERS: dict[str, type[Driver]] = {
    "chat": ChatDriver,
    "task": TaskDriver,
    "langgraph": LangGraphDriver,
}
