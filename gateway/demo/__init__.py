"""Two pretend backends, a chat and a long task, that the gateway reaches like any upstream."""

from quart_trio import QuartTrio

from gateway.demo import chat, task
from gateway.demo.common import BadInput


def create_app() -> QuartTrio:
    """An ASGI app that needs no lifespan events and starts no background tasks."""
    app = QuartTrio(__name__, static_folder=None)
    app.config["RESPONSE_TIMEOUT"] = None
    app.register_blueprint(chat.blueprint(), url_prefix="/chat")
    app.register_blueprint(task.blueprint(), url_prefix="/task")

    @app.errorhandler(BadInput)
    async def refuse(error: BadInput) -> tuple[dict[str, str], int]:
        return {"error": "bad_request", "message": str(error)}, 400

    return app
