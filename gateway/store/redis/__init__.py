"""The store for more than one process, on Redis or Valkey. docs/redis.md describes its keys."""

from contextlib import AbstractAsyncContextManager

from gateway.config.settings import Config
from gateway.errors import Refusal
from gateway.store.base import Store


def open_store(config: Config) -> AbstractAsyncContextManager[Store]:
    """Connects on entry, or raises a `Refusal` that names the cause and the fix."""
    # Imported here so that `url` can be used without the optional dependency.
    try:
        from gateway.store.redis.store import connect
    except ModuleNotFoundError as error:
        message = f"The Redis store needs {error.name}. Install Runwire with its `redis` extra."
        raise Refusal(503, "store_unusable", message) from None
    return connect(config)
