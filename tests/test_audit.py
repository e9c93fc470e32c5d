"""issues, next_to_verify, evaluate, and what a model shows of itself."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sprl
from sprl import _evaluate
from sprl.datasets import make_classification, make_regression

DATA = make_classification(60, 900, 5, 0.25)
WORDS = np.where(DATA.y > 0, "<b>up</b>", "down")
TRUE_WORDS = np.where(DATA.y_true > 0, "<b>up</b>", "down")
NOISY = np.setdiff1d(np.arange(960), DATA.clean_idx)


@pytest.fixture(scope="module")
def model():
    return sprl.fit(DATA.X, WORDS, DATA.clean_idx)


def test_issues_are_the_likely_wrong_rows_worst_first(model):
    issues = model.issues()
    assert_array_equal(np.sort(issues["row"]), np.flatnonzero(model.issue_probability > 0.5))
    assert_array_equal(issues["probability"], model.issue_probability[issues["row"]])
    assert np.all(np.diff(issues["probability"]) <= 0)
    assert_array_equal(issues["given"], WORDS[issues["row"]])
    assert np.mean(issues["suggested"] == TRUE_WORDS[issues["row"]]) > 0.9
    assert not model.issue_probability[DATA.clean_idx].any()
    assert model.noise_rate == pytest.approx(model.issue_probability[NOISY].mean())


def test_issues_takes_a_count(model):
    assert_array_equal(model.issues(7), model.issues()[:7])
    assert [len(model.issues(n)) for n in (0, 800, 5000)] == [0, 800, 900]


def test_pandas_keeps_its_index(model):
    frame = pd.DataFrame(DATA.X, index=pd.Index([f"id{i}" for i in range(960)], name="id"))
    issues = sprl.fit(frame, pd.Series(WORDS, frame.index), DATA.clean_idx).issues()
    assert issues.index.tolist() == [f"id{i}" for i in model.issues()["row"]]
    assert issues.index.name == "id"
    assert issues.columns.tolist() == ["row", "given", "suggested", "probability"]


def test_polars_gets_polars(model):
    issues = sprl.fit(pl.DataFrame(DATA.X), pl.Series(WORDS), DATA.clean_idx).issues()
    assert issues["given"].dtype == pl.String
    assert_array_equal(issues["row"], model.issues()["row"])


@pytest.mark.parametrize("preset", [None, "paper"])
def test_numbers_get_a_suggested_value(preset):
    data = make_regression(60, 900, 5)
    issues = sprl.fit(data.X, data.y, data.clean_idx, preset=preset).issues()
    assert data.wrong[issues["row"]].mean() > 0.95
    assert len(issues) > 0.9 * data.wrong.sum()
    assert_allclose(issues["suggested"], data.y_true[issues["row"]], atol=0.5)


def test_the_preset_audits_classes_too():
    model = sprl.fit(DATA.X, DATA.y, DATA.clean_idx, preset="paper")
    assert DATA.wrong[model.issues()["row"]].mean() > 0.85
    with pytest.raises(ValueError, match="logistic"):
        model.predict_proba(DATA.X)


@pytest.mark.parametrize("hold", [list, pd.Series, pl.Series, pd.Categorical])
def test_a_missing_label_is_left_out_and_gets_a_suggestion(hold):
    gaps = NOISY[:50]
    y = hold([None if i in gaps else str(word) for i, word in enumerate(WORDS)])
    model = sprl.fit(DATA.X, y, DATA.clean_idx)
    rest = np.delete(np.arange(960), gaps)
    without = sprl.fit(DATA.X[rest], WORDS[rest], np.isin(rest, DATA.clean_idx))
    assert_allclose(model.predict_proba(DATA.X), without.predict_proba(DATA.X), atol=1e-3)
    assert model.noise_rate == pytest.approx(without.noise_rate, abs=1e-3)
    assert not model.selected[gaps].any()
    assert model.history.n_selected[-1] == model.selected.sum()
    assert not np.isin(np.asarray(model.issues(960)["row"]), gaps).any()
    assert "60 clean, 850 noisy, 50 with no label" in repr(model)
    assert f"issues() lists {len(model.issues())}" in repr(model)
    assert np.mean(model.classes[model._audit.best[gaps]] == TRUE_WORDS[gaps]) > 0.9


def test_next_to_verify_asks_for_uncertain_noisy_rows(model):
    rows = model.next_to_verify(40)
    assert len(np.intersect1d(rows, NOISY)) == 40
    margins = np.abs(model.decision_function(DATA.X))
    assert np.median(margins[rows]) < np.median(margins) / 3
    y = np.where(np.isin(np.arange(960), rows), TRUE_WORDS, WORDS)
    after = sprl.fit(DATA.X, y, np.union1d(DATA.clean_idx, rows))
    assert np.mean(after.predict(DATA.X) == TRUE_WORDS) > 0.96


def test_the_repr_tells_the_story_and_escapes_labels(model):
    assert "classification" in repr(model)
    assert "60 clean, 900 noisy" in repr(model)
    assert "&lt;b&gt;up" in model._repr_html_()
    assert "<b>up" not in model._repr_html_()


def test_progress_is_quiet_unless_asked_for(capsys):
    sprl.fit(DATA.X, DATA.y, DATA.clean_idx)
    assert capsys.readouterr() == ("", "")
    sprl.fit(DATA.X, DATA.y, DATA.clean_idx, progress=True)
    assert "sprl" in capsys.readouterr().err


def test_evaluate_shows_the_gain():
    data = make_regression(60, 2000, 50, 0.5)
    report = sprl.evaluate(data.X, data.y, data.clean_idx)
    ours, clean_only, all_rows = report.scores.values()
    assert ours.error == pytest.approx(0.1, abs=3 * ours.standard_error)
    assert ours.standard_error == pytest.approx(0.1 / np.sqrt(120), rel=0.5)
    assert min(clean_only.excess, all_rows.excess) > 0.2
    assert repr(report).count("sprl is better") == 2
    assert "<table>" in report._repr_html_()


def test_evaluate_counts_errors_for_classes():
    report = sprl.evaluate(DATA.X, WORDS, DATA.clean_idx, n_splits=4)
    error, spread, *_ = report.scores["all_rows"]
    assert report.metric == "error rate"
    assert spread == pytest.approx(np.sqrt(error * (1 - error) / 59))
    with pytest.raises(ValueError, match="clean rows"):
        sprl.evaluate(DATA.X, WORDS, [3])


@pytest.mark.parametrize("make", [make_regression, make_classification])
def test_no_held_out_row_touches_the_fit(make, monkeypatch):
    data = make(60, 400, 5)
    folds, solve = np.array_split(data.clean_idx, 3), _evaluate.solve
    monkeypatch.setattr(_evaluate, "deal", lambda *_: folds[:1])

    def coefs(X, y):
        models = []
        monkeypatch.setattr(_evaluate, "solve", lambda p: models.append(solve(p)) or models[-1])
        sprl.evaluate(X, y, data.clean_idx, original_y=y)
        return [model.coef for model in models]

    X, y = data.X.copy(), data.y.copy()
    X[folds[0]], y[folds[0]] = 50, -y[folds[0]]
    assert_array_equal(coefs(X, y), coefs(data.X, data.y))


def test_evaluate_learns_from_reviewed_rows_but_scores_only_the_sample(model, monkeypatch):
    hardest = NOISY[np.argsort(np.abs(DATA.X @ DATA.coef)[NOISY])[:200]]
    y = np.where(np.isin(np.arange(960), hardest), DATA.y_true, DATA.y)
    models, solve = [], _evaluate.solve
    monkeypatch.setattr(_evaluate, "solve", lambda p: models.append(solve(p)) or models[-1])
    report = sprl.evaluate(DATA.X, y, DATA.clean_idx, reviewed_idx=hardest)
    assert report.n_clean == 60
    assert report.scores["sprl"].error < 0.08
    assert all("240 clean (200 of them reviewed)" in repr(each) for each in models)
    with pytest.warns(sprl.SPRLWarning, match="no random sample"):
        sprl.evaluate(DATA.X, y, hardest)


def test_evaluate_holds_out_whole_groups():
    # Only the group's own column tells its label, so there is nothing to learn for a new group.
    rng, groups = np.random.default_rng(0), np.arange(600) % 60
    X, y = np.eye(60)[groups], rng.normal(size=60)[groups] + 0.05 * rng.normal(size=600)
    clean = rng.choice(600, 90, replace=False)
    assert sprl.evaluate(X, y, clean).scores["sprl"].error < 0.2
    assert sprl.evaluate(X, y, clean, groups=groups).scores["sprl"].error > 0.6
    with pytest.raises(ValueError, match="as many groups"):
        sprl.evaluate(X, y, [0, 60, 120, 1], groups=groups)


@pytest.mark.parametrize("wild", [1e30, 1e139, -1e160, 1.7e308])
def test_evaluate_takes_a_wild_noisy_label(wild):
    data = make_regression(60, 600, 3)
    y = data.y.copy()
    y[np.flatnonzero(data.wrong)[0]] = wild
    report = sprl.evaluate(data.X, y, data.clean_idx)
    assert report.scores["sprl"].error < 0.2
    assert report.scores["all_rows"].excess > abs(wild) / 1e4
    assert repr(report).endswith("sprl is better")
