"""Mounted paths that speak an existing client's protocol, and the table that names them."""

from collections.abc import Callable

from quart import Blueprint

from gateway.config.settings import Route
from gateway.web.core import Core
from gateway.web.routes import ag_ui, ai_sdk, chat, openai, task
from gateway.web.routes.langgraph.route import LangGraphRoute

#: Each adds its views to a blueprint of its own. Their callers are authenticated already.
ROUTES: dict[str, Callable[[Blueprint, Route, Core], object]] = {
    "chat": chat.ChatRoute,
    "task": task.TaskRoute,
    "langgraph": LangGraphRoute,
    "ai-sdk": ai_sdk.AiSdkRoute,
    "ag-ui": ag_ui.AgUiRoute,
    "openai": openai.OpenAIRoute,
}
