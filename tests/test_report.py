"""model.report: the page says what the model says, needs nothing else, and keeps text as text."""

import pickle
from collections import defaultdict
from html.parser import HTMLParser
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from markupsafe import Markup
from tables import make_orders

import sprl
from sprl._results.report.wording import amount, percent
from sprl.datasets import make_classification, make_regression

TABLE, TRUTH = make_orders()
MARKUP = '"><script>alert(1)</script><img src=x>{{ 7 * 7 }}&amp;'


class Page(HTMLParser):
    """`tables` has the lines of each table by its id, as the cells' text."""

    def __init__(self, model, folder, **options):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.tables, self.cells = defaultdict(list), None
        model.report(folder / "audit.html", **options)
        self.source = (folder / "audit.html").read_text("utf-8")
        self.feed(self.source)
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= dict(attributes).keys()
        if tag == "table":
            self.lines = self.tables[dict(attributes)["id"]]
        elif tag == "tr":
            self.lines.append([])
        elif tag in ("td", "th"):
            self.cells = []

    def handle_endtag(self, tag):
        if tag in ("td", "th"):
            self.lines[-1].append(" ".join("".join(self.cells).split()))
            self.cells = None

    def handle_data(self, data):
        self.text += data
        if self.cells is not None:
            self.cells.append(data)

    def column(self, table, name):
        header, *lines = self.tables[table]
        return [line[header.index(name)] for line in lines]


@pytest.fixture(scope="module")
def model():
    return sprl.fit_table(TABLE, "label", verified="checked", learner="linear")


def test_the_page_says_what_the_model_says(model, tmp_path):
    page, issues = Page(model, tmp_path, table=TABLE, by="city", n=7), model.issues()
    assert f"{520 * model.noise_rate:.0f} labels are likely still wrong" in page.text
    assert f"{len(issues)} are suspects" in page.text
    ((_, low, high),) = model.estimate("noise_rate").to_numpy()
    assert f"between {percent(low)} and {percent(high)}" in page.text
    assert page.column("suspects", "order") == TABLE["order"][issues.index[:7]].tolist()
    assert page.column("suspects", "Probably is") == issues["suggested"][:7].tolist()
    listed = zip(
        *(page.column("confusions", name) for name in ("Labelled as", "Suspects")), strict=True
    )
    assert {label: int(n) for label, n in listed} == issues["given"].value_counts().to_dict()
    assert sorted(page.column("by-column", "city")) == ["(empty)", "Lima", "New York", "Oslo"]
    for name, *figures in model.estimate("share").itertuples(index=False):
        given, true = percent(np.mean(TABLE["label"] == name)), "{} {} to {}"
        assert [name, given, true.format(*map(percent, figures))] in page.tables["shares"]


def test_the_tables_own_cells_are_shown_only_on_request(model, tmp_path):
    worst = TABLE["order"][model.issues(1).index[0]]
    assert worst not in Page(model, tmp_path).source
    assert Page(model, tmp_path, columns="order").tables["suspects"][1][4:] == [worst]


def test_users_text_stays_text_and_nothing_is_loaded(model, tmp_path):
    names = {"late": MARKUP + "1", "on time": MARKUP + "2"}
    table = TABLE.replace(names).assign(note=np.array([Markup(MARKUP)] * 600, object))
    table = table.replace("Lima", MARKUP).rename(columns={"city": MARKUP})
    hostile = sprl.fit_table(table, "label", verified="checked", learner="linear")
    page = Page(hostile, tmp_path, table=table, by=MARKUP, title=Markup(MARKUP))
    assert page.text.startswith(MARKUP)
    assert set(page.column("suspects", "note")) == {MARKUP}
    assert set(page.column("shares", "Class")) == set(names.values())
    assert MARKUP in page.column("by-column", MARKUP)
    assert not page.tags & {"script", "img", "link", "iframe", "a", "object"}
    assert page.attributes == Page(model, tmp_path, by="city").attributes
    assert not page.attributes & {"src", "href"}
    assert not any(word in page.source for word in ("url(", "@import", "//"))


def test_odd_cells(model, tmp_path):
    odd = TABLE[["day"]].assign(long="word " * 9999, vector=[[1, 2]] * 600, gap=np.nan)
    odd["broken"] = pd.Series(["caf\udce9"] * 600, dtype=object)
    _, long, *rest = Page(model, tmp_path, table=odd).tables["suspects"][1][4:]
    assert len(long) < 500
    assert rest == ["[1, 2]", "", "caf?"]


@pytest.mark.parametrize("hold", [pl.from_pandas, pa.table, lambda table: dd.from_pandas(table, 3)])
def test_other_frames(hold, tmp_path):
    model = sprl.fit_table(hold(TABLE), "label", verified="checked", learner="linear")
    page = Page(model, tmp_path, columns=True, by="gift", n=5)
    rows = np.asarray(model.issues(5)["row"])
    assert page.column("suspects", "order") == TABLE["order"][rows].tolist()


def test_a_saved_model_writes_the_same_page(model, tmp_path):
    model.save(tmp_path / "model")
    pages = [
        Page(each, tmp_path, table=TABLE, by="city")
        for each in (model, sprl.load(tmp_path / "model"))
    ]
    assert pages[0].source == pages[1].source


def test_numbers_get_their_mean(tmp_path):
    data = make_regression(60, 600, 3)
    model = sprl.fit(data.X, data.y + 1e6, data.clean_idx)
    name, figures = Page(model, tmp_path).tables["estimates"][1]
    shown = [float(word.strip("()").replace(",", "")) for word in figures.split() if word != "to"]
    assert name == "The true mean"
    assert shown == pytest.approx(model.estimate("mean").tolist()[0], abs=0.005, rel=0)


def test_models_with_no_sample_or_nothing_left_to_check(tmp_path):
    data = make_classification(30, 200, 3)
    old = pickle.loads((Path(__file__).parent / "saved" / "0.2.0_linear.pickle").read_bytes())
    for model in (sprl.fit(data.X, data.y), old):
        page = Page(model, tmp_path)
        assert "verify about 100 rows drawn at random" in page.text
        assert "shares" not in page.tables
    assert (
        "Every label has been checked" in Page(sprl.fit(data.X, data.y, range(230)), tmp_path).text
    )


def test_figures_keep_the_digits_that_matter():
    assert list(map(percent, (0, 0.004, 0.25, 0.996))) == ["0%", "0.4%", "25%", "99.6%"]
    assert list(map(amount, (0, 1200.0, 0.012345, 1e160))) == ["0", "1,200", "0.01235", "1e+160"]
    assert amount(2024.3712, precision=0.05) == "2,024.371"


def test_sources_and_a_faulty_segment_are_shown(tmp_path):
    table, truth = make_orders(1500)
    flipped, draws = (
        np.where(truth == "late", "on time", "late"),
        np.random.default_rng(0).random(1500),
    )
    table["label"] = np.where(draws < np.where(table["city"] == "Oslo", 0.8, 0.02), flipped, truth)
    table = table.replace("Oslo", MARKUP)
    model = sprl.fit_table(table, "label", verified="checked", learner="linear")
    found, page = model.patterns().iloc[0], Page(model, tmp_path)
    assert "<script>" in found["description"]
    assert page.tables["patterns"][1][::2] == [found["description"], percent(found["rate_inside"])]

    table[MARKUP] = np.where(draws < 0.5, truth, None)
    model = sprl.fit_table(table, [MARKUP, "label"], verified="checked", learner="linear")
    page = Page(model, tmp_path)
    assert page.column("sources", "Source") == ["label", MARKUP]
    assert page.column("sources", "Right") == list(map(percent, model.sources()["accuracy"][::-1]))
    assert "script" not in page.tags
