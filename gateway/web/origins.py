"""CORS, and the rule that keeps other sites from acting with a visitor's cookies."""

import re

from quart import Response

from gateway.errors import Refusal
from gateway.web.asgi import Request

_EXPOSED = (
    "Location, Content-Location, Retry-After, X-Request-Id, X-Run-Id, "
    "X-Vercel-AI-UI-Message-Stream, X-Pagination-Next, X-Pagination-Total"
)
# What browsers accept for an image, a style sheet, a sound or film, and a page or frame.
_EMBEDDED = re.compile(r"image/|text/css|audio/|video/|text/html, ?application/xhtml")
_SITE = re.compile(r"https?://(([^/?#]*?)(?::\d+)?)(?=[/?#]|$)")


class Origins:
    def __init__(self, listed: list[str]) -> None:
        self._listed = frozenset(listed)

    def check(self, request: Request) -> None:
        headers = request.fields
        origin, site = headers.get("origin"), headers.get("sec-fetch-site")
        if origin in self._listed or site in ("same-origin", "none"):
            return
        # Browsers send Sec-Fetch-Site only to secure origins.
        hosts = headers.get("host"), headers.get("x-forwarded-host")
        if site is None and (origin is None or origin.partition("://")[2] in hosts):
            return
        raise _cross_site()

    def check_unmarked(self, request: Request) -> None:
        """For a GET that starts or stops a run. Over plain HTTP it has neither header to `check`.

        No other site can have a browser add a bearer token.
        """
        headers = request.fields
        bearer = headers.get("authorization", "").lower().startswith("bearer ")
        if bearer or "origin" in headers or "sec-fetch-site" in headers:
            return
        if page := _SITE.match(headers.get("referer", "")):
            hosts = {headers.get("host"), headers.get("x-forwarded-host")}
            # A proxy may leave the port out of the host.
            if page[0] not in self._listed and hosts.isdisjoint(page.groups()):
                raise _cross_site()
        elif _EMBEDDED.match(headers.get("accept", "")):
            raise _cross_site()
        elif "Gecko" in headers.get("user-agent", ""):  # every browser's has the word
            message = "This page hides its Referer, so it may be any site's. Use HTTPS or POST."
            raise Refusal(403, "cross_site", message)

    def allow(self, request: Request, response: Response) -> None:
        if not self._listed:
            return
        headers = response.headers
        headers.add("Vary", "Origin")
        if (origin := request.fields.get("origin")) not in self._listed:
            return
        headers["Access-Control-Allow-Origin"] = origin
        headers["Access-Control-Allow-Credentials"] = "true"
        headers["Access-Control-Expose-Headers"] = _EXPOSED
        if request.method == "OPTIONS":
            asked = request.fields.get("access-control-request-headers", "")
            headers["Access-Control-Allow-Headers"] = asked
            headers["Access-Control-Allow-Methods"] = "GET, POST, PUT, PATCH, DELETE"
            headers["Access-Control-Max-Age"] = "600"


def _cross_site() -> Refusal:
    message = "This request comes from another site. List it in server.cors_origins."
    return Refusal(403, "cross_site", message)
