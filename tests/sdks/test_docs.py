"""The manual's examples run, and its tables are true."""

import pytest

from gateway.errors import Refusal
from gateway.protocols import DIALECTS, accepts, translate
from tests.protocols.backends import TEXT
from tests.protocols.conversations import greeting
from tests.sdks.documented import documented_config, example, table
from tests.sdks.stage import Stage
from tests.sdks.worker import HERE
from tests.support import Gateway, node_modules, python_env, require
from tests.support.environments import run


@pytest.mark.parametrize(
    ("page", "language"), [("ag-ui", "js"), ("openai", "js"), ("openai", "python")]
)
def test_a_routes_example_prints_the_answer_once(page, language, upstream):
    if language == "js":
        node_modules(HERE)
        command = [require("node"), "--input-type=module", "-e"]
    else:
        command = [python_env(HERE / "requirements.txt") / "python", "-c"]
    stage, page = Stage(upstream, "openai").play("text"), f"routes/{page}.md"
    with Gateway(documented_config(page, upstream)) as gateway:
        code = example(page, language).replace("http://127.0.0.1:8000", gateway.url)
        assert run([*command, code], cwd=HERE) == f"{TEXT}\n"
    assert len(stage.calls) == 1


def test_the_providers_example_is_a_valid_configuration():
    keys = {f"{name}_API_KEY": "unused" for name in ("OPENAI", "ANTHROPIC", "GEMINI")}
    with Gateway(example("dialects.md", "toml"), env=keys) as gateway:
        assert "gpt, claude, gemini, local" in gateway.client.submit("none").json()["message"]


def test_the_table_of_routes_and_dialects_is_true():
    cells = table("dialects.md", "dialect")
    assert {dialect for dialect, _ in cells} == set(DIALECTS)
    for (dialect, protocol), cell in cells.items():
        word = "passed" if protocol == dialect else "yes"
        assert cell == (word if accepts(protocol, dialect) else "no"), (dialect, protocol)


def test_the_table_of_settings_is_true():
    schema = {"type": "json_schema", "json_schema": {"schema": {"type": "object"}}}
    values = {"response_format": schema, "tool_choice": "none", "parallel_tool_calls": False}
    body = greeting("ai-sdk") | {"tools": {"f": {}}}
    for (names, dialect), cell in table("dialects.md", "setting").items():
        for name in names.split(", "):
            asked = body | {name: values.get(name, 1)}
            if cell == "no":
                with pytest.raises(Refusal, match=name):
                    translate("ai-sdk", dialect, asked)
            else:
                assert translate("ai-sdk", dialect, asked) != translate("ai-sdk", dialect, body)
