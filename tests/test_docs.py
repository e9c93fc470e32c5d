"""The manual's examples run, its links lead somewhere, and it leaves no public name out."""

import inspect
import re
import runpy
from dataclasses import fields
from pathlib import Path

import matplotlib
import pytest

import sprl

ROOT = Path(__file__).parents[1]
MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL]
EXAMPLES = {
    page.name: re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S) for page in PAGES
}
NEEDS = {"pytorch.md": "torch", "scaling.md": "dask"}


def run_examples(name):
    scope = {}
    for block in EXAMPLES[name]:
        exec(compile(block, name, "exec"), scope)
    return scope


@pytest.mark.parametrize("name", [page.name for page in MANUAL if EXAMPLES[page.name]])
def test_examples_run(name, tmp_path, monkeypatch):
    pytest.importorskip(NEEDS.get(name, "sprl"))
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    run_examples(name)


def test_the_readme_finds_the_wrong_labels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = runpy.run_path(str(ROOT / "docs" / "example.py"))
    wrong, new = example["wrong"], example["new"]
    for model in (example["model"], run_examples("README.md")["model"]):
        found = wrong[model.issues()["row"]]
        assert found.mean() > 0.85
        assert found.sum() > 0.85 * wrong.sum()
        assert "office is 'Oslo'" in model.patterns()["description"].tolist()
        assert (model.predict(new) == new["team"]).mean() > 0.88


def anchors(page):
    """GitHub's names for the page's headings."""
    prose = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S)
    headings = re.findall(r"^#+ (.*)", prose, re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    def is_broken(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return not target.exists() or (anchor and anchor not in anchors(target))

    links = re.findall(r"\]\((?!http)([^)]+)", page.read_text("utf-8"))
    assert list(filter(is_broken, links)) == []


def test_the_readme_lists_every_page():
    table = (ROOT / "README.md").read_text("utf-8").partition("## Manual")[2]
    assert [page.name for page in MANUAL if f"(docs/{page.name})" not in table] == []


def test_the_reference_has_every_public_name():
    members = {*dir(sprl.Model), *(field.name for field in fields(sprl.Model))}
    methods = [getattr(sprl.Model, name, None) for name in members if not name.startswith("_")]
    names = {*sprl.__all__, *members}
    for function in (sprl.fit, sprl.fit_table, sprl.evaluate, *filter(callable, methods)):
        names |= inspect.signature(function).parameters.keys() - {"self", "options"}
    for module in (sprl.baselines, sprl.datasets, sprl.losses, sprl.plot):
        names |= {k for k, v in vars(module).items() if inspect.getmodule(v) is module}
    code = re.findall(r"```.*?```|`.*?`", (ROOT / "docs/reference.md").read_text("utf-8"), re.S)
    missing = names - set(re.findall(r"\w+", " ".join(code)))
    assert sorted(name for name in missing if not name.startswith("_")) == []


def test_the_version_is_the_same_everywhere():
    assert f'\nversion = "{sprl.__version__}"\n' in (ROOT / "pyproject.toml").read_text("utf-8")
    changelog = (ROOT / "CHANGELOG.md").read_text("utf-8")
    assert re.findall(r"^## (.*)", changelog, re.M)[0] == sprl.__version__
