"""/openapi.json and the native API agree."""

import re

import pytest
from quart_trio import QuartTrio

from gateway.web.api import Api
from gateway.web.openapi import describe
from tests.limits.rig import assert_refused, start_gateway, user

DOCUMENT = describe()


def test_it_has_every_request_of_the_native_api_and_no_other():
    app = QuartTrio("api", static_folder=None)
    app.register_blueprint(Api(None).blueprint())
    served = {
        (method.lower(), re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", rule.rule))
        for rule in app.url_map.iter_rules()
        for method in rule.methods - {"HEAD", "OPTIONS"}
    }
    described = {(method, path) for path, item in DOCUMENT["paths"].items() for method in item}
    assert described == served | {("get", "/healthz"), ("get", "/readyz")}


def test_every_reference_has_its_schema_and_every_schema_is_used():
    used = set(re.findall(r"#/components/schemas/(\w+)", str(DOCUMENT)))
    assert used == set(DOCUMENT["components"]["schemas"])


@pytest.fixture(scope="module")
def gateway(module_upstream):
    with start_gateway(module_upstream) as gateway:
        yield gateway


@pytest.mark.parametrize(
    ("method", "path", "words"),
    [
        ("GET", "/v1/runs?status=running&status=failed", "more than once"),
        ("GET", "/v1/runs?status=null", "status"),
        ("GET", f"/v1/runs/{'0' * 20}/events?format=other", "must be one of"),
        ("GET", f"/v1/runs/{'0' * 20}/events?compact=ture", "compact"),
        ("POST", f"/v1/channels/{'c' * 257}/cancel", "256"),
    ],
    ids=range(5),
)
def test_what_it_forbids_is_refused_and_not_guessed_at(gateway, method, path, words):
    assert_refused(user(gateway).request(method, path), 400, "bad_request", words)
