"""Requests to a gateway, repeated and resumed until they get through."""

import contextlib
import json
import random
import secrets
import ssl
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx
import msgspec

from gateway import sse
from gateway.events import Complete, Event, Meta

SILENCE = 15.0  # three heartbeats
_FIRST_WAIT, _LONGEST_WAIT = 0.25, 5.0
_PASSING_STATUSES = {408, 500, 502, 503, 504}
_PLAIN_CAUSES: dict[type[Exception], str] = {
    httpx.RemoteProtocolError: "the connection broke",
    httpx.ReadError: "the connection broke",
    httpx.ReadTimeout: "the connection fell silent",
}
_LOOPBACK = {"localhost", "127.0.0.1", "::1"}
_DECODER: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)


class GatewayError(Exception):
    """The gateway refused, or could not be reached."""


class _Dropped(Exception):
    """A failure that another try may get past, no sooner than `wait` seconds from now."""

    def __init__(self, cause: str, wait: float = 0) -> None:
        super().__init__(cause)
        self.wait = wait


class Received(NamedTuple):
    """An event as it was sent, and decoded unless its type is newer than this program."""

    data: bytes
    event: Event | None


class Connection:
    """One command's way to the gateway. `run_id` is set as soon as the run is known."""

    def __init__(self, url: str, headers: list[tuple[str, str]], retry_for: float) -> None:
        base = httpx.URL(url)
        self.address = str(base.copy_with(userinfo=b""))
        self.run_id: str | None = None
        self.on_drop: Callable[[str], None] = lambda cause: None
        self._retry_for = retry_for
        self._reached = False
        self._failures = 0
        self._failing_since = 0.0
        self._cursor = ""
        self._client = httpx.Client(
            base_url=base,
            headers=headers,
            timeout=SILENCE,
            verify=ssl.create_default_context(),
            trust_env=base.host not in _LOOPBACK,  # HTTP_PROXY would capture these too
        )

    def close(self) -> None:
        self._client.close()

    def cancel(self, run_id: str) -> dict[str, Any]:
        """Cancel a run and return it."""
        request = self._client.build_request("POST", f"{_run_path(run_id)}/cancel")
        while True:
            with self._attempt(), self._send(request, "application/json") as response:
                run: dict[str, Any] = json.loads(response.read())
                return run

    def follow(self, target: str | dict[str, Any]) -> Iterator[list[Received]]:
        """The events of a run, named by its id or by the body that starts it, chunk by chunk."""
        self.run_id = target if isinstance(target, str) else None
        key = secrets.token_hex(16)
        while True:
            request = self._read_request() if self.run_id else self._start_request(target, key)
            with self._attempt(), self._send(request, "text/event-stream") as response:
                for batch in self._batches(response):
                    yield batch
                    if isinstance(batch[-1].event, Complete):
                        return
                raise _Dropped("the stream closed early")

    def _start_request(self, body: object, key: str) -> httpx.Request:
        headers = {"Idempotency-Key": key, "Content-Type": "application/json"}
        content = json.dumps(body)
        return self._client.build_request("POST", "/v1/runs", content=content, headers=headers)

    def _read_request(self) -> httpx.Request:
        headers = {"Last-Event-ID": self._cursor} if self._cursor else {}
        path = f"{_run_path(self.run_id or '')}/events"
        return self._client.build_request("GET", path, headers=headers)

    def _batches(self, response: httpx.Response) -> Iterator[list[Received]]:
        parser = sse.Parser(limit=sys.maxsize)  # the gateway's own limit has been applied
        opened = time.monotonic()
        for chunk in response.iter_bytes():
            frames = [frame for frame in parser.feed(chunk) if frame.data != b"[DONE]"]
            # A stream opens with a heartbeat, so only a later one shows that it is sound.
            if frames or time.monotonic() - opened > 1:
                self._failures = 0
            if frames:
                batch = [Received(frame.data, _decode(frame.data)) for frame in frames]
                self._cursor = frames[-1].id
                if isinstance(first := batch[0].event, Meta):
                    self.run_id = first.run_id
                yield batch

    @contextlib.contextmanager
    def _send(self, request: httpx.Request, content_type: str) -> Iterator[httpx.Response]:
        with contextlib.closing(self._client.send(request, stream=True)) as response:
            self._reached = True
            if not response.is_success:
                raise _refusal(response, starting="Idempotency-Key" in request.headers)
            if not response.headers.get("Content-Type", "").startswith(content_type):
                raise GatewayError(f"{self.address} does not answer like a gateway; check --url.")
            yield response

    @contextlib.contextmanager
    def _attempt(self) -> Iterator[None]:
        """Swallow a passing failure, after the wait that it calls for."""
        try:
            yield
        except (httpx.TransportError, _Dropped) as error:
            cause = _PLAIN_CAUSES.get(type(error)) or str(error) or type(error).__name__
            if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout) and not self._reached:
                message = f"Cannot reach {self.address}: {cause}. Start the gateway, or fix --url."
                raise GatewayError(message) from None
            self._reached = True
            self._back_off(cause, error.wait if isinstance(error, _Dropped) else 0)

    def _back_off(self, cause: str, asked: float) -> None:
        if not self._failures:
            self._failing_since = time.monotonic()
            self.on_drop(cause)
        left = self._failing_since + self._retry_for - time.monotonic()
        if left <= 0:
            raise GatewayError(f"Gave up on {self.address} after {self._retry_for:g} s: {cause}")
        backoff = min(_LONGEST_WAIT, _FIRST_WAIT * 2 ** min(self._failures, 10))
        self._failures += 1
        time.sleep(min(left, asked + backoff * random.uniform(0.5, 1)))


def _run_path(run_id: str) -> str:
    return f"/v1/runs/{quote(run_id, safe='', errors='replace')}"


def _decode(data: bytes) -> Event | None:
    try:
        return _DECODER.decode(data)
    except msgspec.ValidationError:
        return None
    except msgspec.DecodeError:
        raise GatewayError("The stream holds something other than events; check --url.") from None


def _refusal(response: httpx.Response, *, starting: bool) -> Exception:
    status = response.status_code
    try:
        answer = json.loads(response.read())
        message = f"{answer['message']} ({status} {answer['error']})"
    except (ValueError, KeyError, TypeError):
        message = f"The gateway answered {status} {response.reason_phrase}."
    if status in _PASSING_STATUSES or (status == 429 and not starting):
        asked = response.headers.get("Retry-After", "")
        return _Dropped(message, float(asked) if asked.isdecimal() else 0)
    return GatewayError(message)
