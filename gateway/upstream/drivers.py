"""The dialects that need more than `Driver` does."""

from gateway.upstream.agents import AgentDriver, AgUiDriver, AiSdkDriver, ResponsesDriver
from gateway.upstream.chat import ChatDriver
from gateway.upstream.driver import Driver
from gateway.upstream.langgraph.driver import LangGraphDriver
from gateway.upstream.scoping import ScopingDriver
from gateway.upstream.task import TaskDriver

DRIVERS: dict[str, type[Driver]] = {
    "chat": ChatDriver,
    "task": TaskDriver,
    "sse": ScopingDriver,
    "langgraph": LangGraphDriver,
    "openai": AgentDriver,
    "openai-responses": ResponsesDriver,
    "ai-sdk": AiSdkDriver,
    "ag-ui": AgUiDriver,
}
