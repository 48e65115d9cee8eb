"""/openapi.json and the native API agree."""

import re

from quart_trio import QuartTrio

from gateway.web.api import Api
from gateway.web.openapi import describe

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
