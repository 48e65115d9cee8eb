"""docs/configuration.md says what the code does."""

import json
import re
import shlex
from unittest.mock import Mock

import msgspec
import pytest

from gateway import app, metrics
from gateway.config import settings
from tests.support import ROOT

PAGE = (ROOT / "docs/configuration.md").read_text()
TABLES = {
    "Before any table": settings.Config,
    "`[server]`": settings.Server,
    "`[auth]`": settings.Auth,
    "`[runs]`": settings.Runs,
    "`[limits]`": settings.Limits,
    "`[store]`": settings.Store,
    "`[upstreams.NAME]`": settings.Upstream,
    "`[[routes]]`": settings.Route,
}


def block(label):
    return re.search(rf"```{label}\n(.*?)```", PAGE, re.DOTALL)[1]


def shown(field):
    if field.required:
        return "required"
    default = field.default_factory() if field.default is msgspec.NODEFAULT else field.default
    return "none" if default is None else f"`{json.dumps(default)}`"


@pytest.mark.parametrize("heading", TABLES)
def test_every_key_is_listed_with_its_default(heading):
    section = PAGE.partition(f"### {heading}\n")[2].partition("\n##")[0]
    listed = dict(re.findall(r"^\| `(\w+)` \| (.+?) \|", section, re.MULTILINE))
    tables = re.findall(r"^### `\[+(\w+)", PAGE, re.MULTILINE) if heading[0] != "`" else []
    fields = msgspec.structs.fields(TABLES[heading])
    assert listed == {field.name: shown(field) for field in fields if field.name not in tables}


def test_every_metric_is_listed():
    kinds = (metrics.Counter, metrics.Gauge, metrics.Histogram)
    families = [item.describe()[0] for item in vars(metrics).values() if isinstance(item, kinds)]
    names = {family.name + "_total" * (family.type == "counter") for family in families}
    assert set(re.findall(r"^\| `(runwire_\w+)`", PAGE, re.MULTILINE)) == names


def test_each_command_is_accepted_with_the_example_file(file, runwire, monkeypatch):
    file.write_text(block("toml"))
    monkeypatch.setattr(app, "run", served := Mock())  # the example's ports may be in use
    for command in block("sh").splitlines():
        assert runwire(*shlex.split(command)[1:])[0] == 0
    configs = [call.args[0] for call in served.call_args_list]
    assert [(c.server.bind[-4:], c.upstreams["chat"].dialect, c.auth.mode) for c in configs] == [
        ("8000", "chat", "local"),
        ("8000", "openai", "local"),
        ("8080", "openai", "header"),
    ]


def test_the_faulty_example_gives_the_lines_that_are_shown(check):
    assert check(block("toml faulty")) == (2, block("text").splitlines())
