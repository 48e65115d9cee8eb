"""Files as people save and mistype them: each is read rightly, or refused with key and fix."""

import contextlib
import tomllib
from pathlib import Path

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gateway.config import settings as types
from gateway.config.files import ConfigError
from gateway.config.loading import load
from tests.support.gateway import to_toml

FULL = Path(__file__).with_name("full.toml").read_text()
URL = 'url = "https://api.openai.com/v1"'
KEY = '"Bearer ${OPENAI_API_KEY}"'
AUTH = 'mode = "header"\nheader = "X-User"'
IDLE = "idle_timeout = 600"
ROUTE = '[[routes]]\npath = "/api/chat"\nprotocol = "chat"\nupstream = "chat"\n'
TASK = '[upstreams.t]\ndialect = "task"\nurl = "http://t"\n'

SAME = {
    "from Notepad": "\ufeff" + FULL.replace("\n", "\r\n"),
    "indented with tabs": FULL.replace("\n", " \n\t"),
    "no last line end": FULL.rstrip(),
    "single quotes": FULL.replace('"', "'"),
    "quoted number": FULL.replace("ttl = 3600", 'ttl = "3600"'),
    "decimal point": FULL.replace("ttl = 3600", "ttl = 3_600.0"),
    "capitals in a choice": FULL.replace('"header"', '"Header"'),
    "headers as a table": FULL.replace(f"headers = {{ Authorization = {KEY} }}", "")
    + f"[upstreams.chat.headers]\nAuthorization = {KEY}",
}

# What is replaced, by what, and the start and some more words of the one fault that results.
MISTYPED = [
    ("heartbeat = 5", "hearbeat = 5", "server.hearbeat", "did you mean heartbeat?"),
    ("send_timeout", "send-timeout", "server.send-timeout", "did you mean send_timeout?"),
    ("[limits]", "[Limits]", "Limits", "did you mean limits?"),
    ("drain = 25", "port = 80", "server.port", 'bind = "HOST:PORT"'),
    ("drain = 25", "ttl = 60", "server.ttl", "belongs under [runs]"),
    ("drain = 25", "demo = true", "server.demo", "at the top"),
    (IDLE, 'api_key = "SECRET"', "upstreams.chat.api_key", "headers = {"),
    (IDLE, 'header = { A = "SECRET" }', "upstreams.chat.header", "did you mean headers?"),
    ("ttl = 3600", 'ttl = "1h"', "runs.ttl", "seconds without a unit"),
    ("ttl = 3600", "ttl = 1h", "ttl", "plain number"),
    ("ttl = 3600", "ttl = 0", "runs.ttl", "above 0"),
    ("ttl = 3600", "ttl = true", "runs.ttl", "a number"),
    ("ttl = 3600", "ttl = nan", "runs.ttl", "a number"),
    ("send_timeout = 30", "send_timeout = inf", "server.send_timeout", "at most"),
    ("33554432", '"32MB"', "limits.request_bytes", "sizes are bytes"),
    ("33554432", "32 * 1024", "request_bytes", "plain number"),
    ("20000", "20,000", "live_runs", "plain number"),
    ("ttl = 3600", "ttl = 1\nttl = 2", "ttl", "given twice"),
    ("ttl = 3600", "ttl: 3600", "ttl", "key = value"),
    ("ttl = 3600", "ttl =\xa03600", "ttl", "unusual space"),
    ("# demo = true", "```toml", "is not valid TOML", "Markdown"),
    ('"header"', "\u201cheader\u201d", "mode", "curly quotes"),
    ('"header"', "header", "mode", 'key = "text"'),
    (IDLE, 'ca_file = "C:\\certs\\ca.pem"', "ca_file", "single quotes"),
    ("{ Authorization", "{\nAuthorization", "headers", "one line"),
    ('"127.0.0.1:8000"', "8000", "server.bind", "a string"),
    ('"127.0.0.1:8000"', '":8000"', "server.bind", "HOST:PORT"),
    ('"127.0.0.1:8000"', '"http://localhost:8000"', "server.bind", "HOST:PORT"),
    ("drain = 25", 'admin_bind = "127.0.0.1:8000"', "server.admin_bind", "of its own"),
    ("origins = []", 'origins = "https://a.test"', "server.cors_origins", "a list"),
    ("origins = []", 'origins = ["*"]', "server.cors_origins[0]", "wildcard"),
    ("origins = []", 'origins = ["https://a.test/"]', "server.cors_origins[0]", "a path"),
    ("origins = []", 'origins = ["https://a.test:443"]', "server.cors_origins[0]", "default port"),
    ('mode = "header"', "", "auth.mode", "is required"),
    ('mode = "header"', 'mode = "none"', "auth.mode", '"anonymous"'),
    ('["127.0.0.1"]', '"127.0.0.1"', "auth.trusted_proxies", "a list"),
    ('["127.0.0.1"]', '["localhost"]', "auth.trusted_proxies", "IP address"),
    ('trusted_proxies = ["127.0.0.1"]', "", "auth.trusted_proxies", "is required"),
    ('"X-User"', '"X-User:"', "auth.header", "a header's name"),
    (AUTH, 'mode = "anonymous"\nsecret = "SECRET"', "auth.secret", "only mode jwt"),
    (AUTH, 'mode = "jwt"\nsecret = "SECRET"', "auth.secret", "32 characters"),
    (AUTH, 'mode = "jwt"\nsecret = "${UNSET}"', "auth.secret", "variable UNSET"),
    (AUTH, 'mode = "jwt"\njwks_url = "https://a.test"\nissuer = "a"', "auth.audience", "required"),
    ('["127.0.0.1"]', '["::/0"]', "auth.trusted_proxies", "any user"),
    (AUTH, 'mode = "forward"', "auth.url", "is required"),
    ('"memory"', '"postgres://u:SECRET@db"', "store.url", "redis://"),
    ('"memory"', '"redis://:SECRET@db/zero"', "store.url", "a number"),
    ('"runwire"', '"{a}"', "store.prefix", "only letters"),
    ('"openai"', '"OpenAI"', "upstreams.chat.dialect", "did you mean openai?"),
    (URL, "", "upstreams.chat.url", "is required"),
    (URL, 'url = "api.test/v1?key=SECRET"', "upstreams.chat.url", "whole URL"),
    (URL, 'url = "https://u:SECRET@api.test"', "upstreams.chat.url", "`headers`"),
    (URL, 'url = "https://{tenant}.test"', "upstreams.chat.url", "must not choose the host"),
    (URL, 'url = "https://api.test/:tenant/v1"', "upstreams.chat.url", "as {name}"),
    (URL, 'url = "https://api.test/{{tenant}}"', "upstreams.chat.url", "as {name}"),
    (URL, 'url = "https://api.test?key=$API_KEY"', "upstreams.chat.url", "${NAME}"),
    (KEY, '"Bearer ${UNSET}"', "upstreams.chat.headers", "variable UNSET"),
    (KEY, '"Bearer ${UNSET:-SECRET}"', "upstreams.chat.headers", "${NAME}"),
    (KEY, '"Bearer ${sk-SECRET}"', "upstreams.chat.headers", "${NAME}"),
    (KEY, '"Bearer ${OPENAI_API_KEY"', "upstreams.chat.headers", "${NAME}"),
    (KEY, '"Bearer $OPENAI_API_KEY"', "upstreams.chat.headers.Authorization", "${NAME}"),
    (KEY, '"Bearer SECRET\\n"', "upstreams.chat.headers.Authorization", "line break"),
    (KEY, "2", "upstreams.chat.headers", "of strings"),
    (KEY, "SECRET", "headers", 'key = "text"'),
    ("d_headers = []", 'd_headers = ["Cookie: SECRET"]', "upstreams.chat.forward_headers", "colon"),
    (
        "forward_headers = []",
        'forward_headers = ["authorization"]\nupstream_authorizes = true',
        "upstreams.chat.upstream_authorizes",
        "no credential of the caller's",
    ),
    (IDLE, 'nodes = ["a"]', "upstreams.chat.nodes", "only dialect langgraph"),
    (IDLE, 'ca_file = "nowhere.pem"', "upstreams.chat.ca_file", "readable"),
    (IDLE, 'proxy = "http://u:SECRET@p:port"', "upstreams.chat.proxy", "proxy's URL"),
    (ROUTE, TASK + 'attach_url = "http://t/{runId}"', "upstreams.t.attach_url", "{run_id}"),
    (
        ROUTE,
        TASK.replace('"task"', '"chat"') + 'cancel_url = "http://t/{conversation_id}"',
        "upstreams.t.cancel_url",
        "{conversationId}",
    ),
    ("[[routes]]", "[routes]", "routes", "[[routes]]"),
    (ROUTE, ROUTE * 2, "routes[1].path", "another route"),
    ('"/api/chat"', '"api/chat"', "routes[0].path", '"/api/chat"'),
    ('"/api/chat"', '"/api/*"', "routes[0].path", "must be a path"),
    ('"/api/chat"', '"/v1/runs"', "routes[0].path", "uses this path itself"),
    ('protocol = "chat"', 'protocol = "aisdk"', "routes[0].protocol", "did you mean ai-sdk?"),
    ('protocol = "chat"', 'protocol = "langgraph"', "routes[0].upstream", "dialect langgraph"),
    ('upstream = "chat"', 'upstream = "chats"', "routes[0].upstream", "did you mean chat?"),
    (ROUTE, ROUTE + "cache_ttl = 5", "routes[0].cache_ttl", "only protocol task"),
]


def read(file, text):
    file.write_bytes(text.encode())
    return load(file)


def test_a_file_that_spells_out_the_defaults_is_read_as_written(file):
    config = read(file, FULL)
    assert (config.server, config.runs) == (types.Server(), types.Runs())
    assert (config.limits, config.store) == (types.Limits(), types.Store())
    assert config.upstreams["chat"].headers == {"Authorization": "Bearer sk-SECRET"}
    assert config.routes == [types.Route(path="/api/chat", protocol="chat", upstream="chat")]


@pytest.mark.parametrize("name", SAME)
def test_another_way_to_save_it_changes_nothing(file, name):
    assert SAME[name] != FULL
    assert read(file, SAME[name]) == read(file, FULL)


@pytest.mark.parametrize(("old", "new", "key", "words"), MISTYPED)
def test_one_mistake_gives_one_fault_with_its_key_and_fix(check, old, new, key, words):
    assert FULL.count(old) == 1
    status, (line,) = check(FULL.replace(old, new))
    assert status == 2 and line.startswith(f"runwire.toml: {key}: ")
    assert words in line and "SECRET" not in line


def test_a_value_that_cannot_be_read_hides_no_other_fault(check):
    _, lines = check(
        'demo = "sure"\n[upstreams.a]\nurl = "nowhere"\n[[routes]]\npath = "x"\nupstream = "b"'
    )
    assert sorted(line.split(": ")[1] for line in lines) == [
        "auth.mode",
        "demo",
        "routes[0].path",
        "routes[0].protocol",
        "routes[0].upstream",
        "upstreams.a.dialect",
        "upstreams.a.url",
    ]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (FULL.encode("utf-16"), "save it as UTF-8"),
        (b"# caf\xe9\n" + FULL.encode(), "save it as UTF-8"),
        (b"", "auth.mode: is required"),
        (b'[auth]\nmode = "local"', "upstreams: there are none"),
        (FULL.replace("[upstreams.chat]", "[upstreams]"), "upstreams: give each its own heading"),
        (FULL.replace("[upstreams.chat]", "[upstream.chat]"), "did you mean upstreams?"),
        ('"\\u001b[2J" = 1', "\\x1b[2J: unknown key"),
    ],
    ids=range(7),
)
def test_a_file_that_is_wrong_as_a_whole(check, content, words):
    status, lines = check(content)
    assert status == 2 and words in lines[0]


def test_variables_give_numbers_and_flags_and_are_not_expanded_twice(file, monkeypatch):
    for name, value in {"TTL": "90", "ON": "true", "OPENAI_API_KEY": "a${TTL}\n"}.items():
        monkeypatch.setenv(name, value)
    text = FULL.replace("3600", '"${TTL}"').replace("gpt-4o-mini", "$${TTL} costs $5")
    config = read(file, text.replace("# demo = true", 'demo = "${ON}"'))
    assert (config.runs.ttl, config.demo) == (90, True)
    assert config.upstreams["chat"].headers == {"Authorization": "Bearer a${TTL}"}
    assert config.upstreams["chat"].defaults == {"model": "${TTL} costs $5"}


ODD = st.sampled_from(
    [
        0,
        -1,
        1.5,
        True,
        "",
        "\0",
        "null",
        "http://[",
        "http://xn--",
        "//{",
        [],
        [1],
        [{}],
        {},
        {"": 1},
    ]
)


@given(st.data())
@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_no_value_under_any_key_crashes_the_check(file, data):
    raw = tomllib.loads(FULL)
    tables = [(raw, types.Config), (raw["routes"][0], types.Route)]
    tables += [(raw["upstreams"]["chat"], types.Upstream), (raw["auth"], types.Auth)]
    tables += [(raw["server"], types.Server), (raw["store"], types.Store)]
    for table, kind in data.draw(st.lists(st.sampled_from(tables), min_size=1, max_size=6)):
        table[data.draw(st.sampled_from(kind.__struct_fields__))] = data.draw(ODD)
    with contextlib.suppress(ConfigError):
        config = read(file, to_toml(raw))
        assert msgspec.convert(msgspec.to_builtins(config), types.Config) == config


def test_a_run_limit_that_redis_cannot_hold_is_a_fault(check):
    text = 'demo = true\nauth.mode = "local"\nlimits.run_bytes = 600000000\nstore.url = "%s"'
    assert check(text % "memory")[0] == 0
    status, (fault,) = check(text % "redis://db")
    assert status == 2 and "limits.run_bytes: Redis holds" in fault
