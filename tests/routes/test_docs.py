"""Every TOML block in the manual that has an `[auth]` table is a whole configuration."""

import re
import textwrap

import pytest

from gateway.config.loading import load
from tests.support import ROOT

_BLOCK = re.compile(r"^ *```toml\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
CONFIGS = {
    f"{page.relative_to(ROOT)}:{number}": textwrap.dedent(block)
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    for number, block in enumerate(_BLOCK.findall(page.read_text(encoding="utf-8")), 1)
    if re.search(r"^ *\[auth\]", block, re.MULTILINE)
}


@pytest.mark.parametrize("place", CONFIGS)
def test_a_documented_configuration_loads(place, tmp_path, monkeypatch):
    monkeypatch.delenv("PORT", raising=False)
    for name in re.findall(r"\$\{(\w+)", CONFIGS[place]):
        monkeypatch.setenv(name, "a-value-that-is-long-enough-for-a-secret")
    (tmp_path / "runwire.toml").write_text(CONFIGS[place], encoding="utf-8")
    assert load(tmp_path / "runwire.toml").upstreams


@pytest.mark.parametrize("protocol", ["chat", "task", "langgraph", "ai-sdk", "ag-ui", "openai"])
def test_each_route_has_a_page_with_a_whole_configuration(protocol):
    own = [
        text for place, text in CONFIGS.items() if place.startswith(f"docs/routes/{protocol}.md")
    ]
    assert any(f'protocol = "{protocol}"' in text for text in own)
