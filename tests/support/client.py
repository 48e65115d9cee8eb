"""An httpx client with shorthands for the native API."""

import httpx

from tests.support.processes import wait_until
from tests.support.sse import Stream


class Client(httpx.Client):
    """Bound to one gateway or proxy. Keyword arguments that are not named go into the body."""

    def __init__(self, base_url, **options):
        defaults = {
            "timeout": 30,
            "trust_env": False,
            "verify": base_url.startswith("https"),  # loading the system's roots is slow
            "limits": httpx.Limits(max_connections=None, keepalive_expiry=1),
        }
        super().__init__(base_url=base_url, **defaults | options)

    def sse(self, method, url, **options):
        """Open any request as a `Stream`."""
        return Stream(self, method, url, **options)

    def start(self, upstream=None, input=None, *, headers=None, **body):
        """Start a run and return its open `Stream`."""
        return self.sse("POST", "/v1/runs", json=_body(upstream, input, body), headers=headers)

    def submit(self, upstream=None, input=None, *, headers=None, **body):
        """Start a run with `"stream": false` and return the response."""
        body = _body(upstream, input, {"stream": False, **body})
        return self.post("/v1/runs", json=body, headers=headers)

    def follow(self, run_id, cursor=None, **params):
        """Open a run's events as a `Stream`, after the `Last-Event-ID` given."""
        headers = {"Last-Event-ID": cursor} if cursor else {}
        return self.sse("GET", f"/v1/runs/{run_id}/events", headers=headers, params=params)

    def status(self, run_id):
        return self.get(f"/v1/runs/{run_id}").raise_for_status().json()

    def cancel(self, run_id):
        return self.post(f"/v1/runs/{run_id}/cancel").raise_for_status().json()

    def wait_for_end(self, run_id):
        """Wait, without being a reader, until the run has ended, and return its status."""
        wait_until(lambda: self.status(run_id)["status"] != "running", "the run to end")
        return self.status(run_id)


def _body(upstream, input, rest):
    return {"upstream": upstream, "input": input or {}, **rest} if upstream else rest
