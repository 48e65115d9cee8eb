"""docs/promises.md has the README's promises, and names only tests that exist."""

import re

from tests.support import ROOT

PAGE = (ROOT / "docs/promises.md").read_text()


def test_every_test_that_is_named_exists():
    rows = re.findall(r"\[(\S+)\]\(\.\./tests/\1\) \| `(\w+)` \|$", PAGE, re.MULTILINE)
    assert len(rows) == PAGE.count("\n| ") - PAGE.count("\n## ") > 0
    rows += re.findall(r"pytest tests/(\S+) -k (\w+)", PAGE)
    missing = [
        f"{file}: {name}"
        for file, name in rows
        if f"def test_{name}(" not in (ROOT / "tests" / file).read_text()
    ]
    assert missing == []


def test_each_of_the_readmes_promises_has_its_section():
    listed = (ROOT / "README.md").read_text().partition("## What it promises")[2].partition("##")[0]
    promises = re.findall(r"^\d\. .*", listed, re.MULTILINE)
    headings = re.findall(r"^## (\d\. .*)", PAGE, re.MULTILINE)
    assert len(promises) == len(headings) == 5
    assert all(map(str.startswith, promises, headings))
