"""The examples in the manual."""

import re
import tomllib

from tests.support import ROOT


def example(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    (code,) = re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    return code


def documented_config(page, upstream):
    """The page's configuration, with its model server replaced by the mock."""
    return tomllib.loads(
        example(page, "toml").replace("http://127.0.0.1:11434/v1", f"{upstream.url}/openai")
    )


def table(page, corner):
    """The cells of the first table that has `corner` top left, by row and column."""
    lines = (ROOT / "docs" / page).read_text(encoding="utf-8").replace("`", "").splitlines()
    start = next(at for at, line in enumerate(lines) if line.startswith(f"| {corner} |"))
    head, _, *rows = (
        line.strip("| ").split(" | ") for line in lines[start : lines.index("", start)]
    )
    return {
        (row[0], name): cell for row in rows for name, cell in zip(head[1:], row[1:], strict=True)
    }
