"""The manual's examples run, and its links lead somewhere."""

import re
import runpy
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted([ROOT / "README.md", *(ROOT / "docs").glob("*.md")])
EXAMPLES = {
    page.name: re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S) for page in PAGES
}
NEEDS = {"pytorch.md": "torch", "scaling.md": "dask"}


@pytest.mark.parametrize("name", [name for name, blocks in EXAMPLES.items() if blocks])
def test_examples_run(name, tmp_path, monkeypatch):
    pytest.importorskip(NEEDS.get(name, "sprl"))
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    scope = {}
    for block in EXAMPLES[name]:
        exec(compile(block, name, "exec"), scope)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_first_example_shows_a_gain(capsys):
    runpy.run_path(str(ROOT / "docs" / "example.py"))
    gains = re.findall(r"gains (\S+) points", capsys.readouterr().out)
    assert len(gains) == 2
    assert min(map(float, gains)) > 3
