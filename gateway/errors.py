"""The two ways in which things go wrong, split by when they do."""

from typing import Any


class Refusal(Exception):
    """A request that is not served. The caller gets an HTTP status, a code and a message."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.message = message


class Fault(Exception):
    """A run that cannot go on. Its readers get one `error` event, then `complete`.

    `reported` says that the upstream's own `error` event is in the log already.
    """

    def __init__(
        self, code: str, message: str, detail: Any = None, *, reported: bool = False
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.detail = detail
        self.reported = reported


def bad_request(message: str) -> Refusal:
    return Refusal(400, "bad_request", message)


def truncated(cause: str = "closed its stream before the end") -> Fault:
    return Fault("upstream_truncated", f"The upstream {cause}.")
