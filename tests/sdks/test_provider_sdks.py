"""Each dialect's requests, end markers and errors, against the provider's own SDK."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.protocols import DIALECTS, translate
from tests.protocols.backends import TEXT, script
from tests.protocols.conversations import CONVERSATION
from tests.protocols.harness import encode
from tests.protocols.runs import ENDS, EVENTS

PROVIDERS = ["openai", "openai-responses", "anthropic", "gemini", "ollama"]


def start_request(dialect, url):
    protocol = "ai-sdk" if dialect == "openai" else "openai"
    return DIALECTS[dialect].call(url, None, translate(protocol, dialect, CONVERSATION[protocol]))


def plain(value):
    """Google's API takes a field's name in either case style, and its SDK uses both."""
    if isinstance(value, dict):
        return {key.replace("_", "").lower(): plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("dialect", PROVIDERS)
def test_the_sdk_sends_the_same_request_and_reads_the_same_answer(dialect, python, upstream):
    upstream.route("*", lambda call: call.respond(b"".join(script(dialect, True).frames)))
    ours = start_request(dialect, upstream.url)
    answer = python("providers.send", dialect=dialect, url=upstream.url, body=ours.json)
    assert answer == {"text": TEXT}
    (theirs,) = upstream.calls
    assert (theirs.method, upstream.url + theirs.target) == (ours.method, ours.url)
    assert {name: theirs.headers[name] for name in ours.headers} == ours.headers
    normal = plain if dialect == "gemini" else dict
    assert normal(theirs.json) == normal(ours.json)


@pytest.mark.parametrize("dialect", PROVIDERS)
def test_what_the_dialect_takes_for_an_error_is_one_to_the_sdk(dialect, python, upstream):
    answer = script(dialect)
    upstream.route("*", lambda call: call.respond(b"".join([*answer.opening, answer.error])))
    body = start_request(dialect, upstream.url).json
    error = python("providers.send", dialect=dialect, url=upstream.url, body=body)["error"]
    assert ("response.completed" if dialect == "openai-responses" else "overloaded") in error


@pytest.mark.parametrize("dialect", ["ai-sdk", "ag-ui"])
def test_an_agents_sdk_accepts_the_request(dialect, node):
    roles = node(f"{dialect}.roles", body=start_request(dialect, "u").json)
    assert roles == ["system", "user", "assistant", "tool", "assistant", "user"]


@pytest.mark.parametrize("format", ["ai-sdk", "ag-ui"])
@settings(max_examples=150)
@given(events=st.lists(EVENTS, max_size=25), end=st.sampled_from(ENDS))
def test_a_strict_client_accepts_whatever_order_the_events_came_in(format, node, events, end):
    seen = node(f"{format}.read", body=b"".join(encode(format, [*events, end])).decode())
    ends = {"completed": "success", "interrupted": "success" if format == "ai-sdk" else "interrupt"}
    assert seen["end"] == ends.get(end.status, end.status), seen
