"""Numbers that are imprecise, in other units or from several sources."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import Ridge

import sprl
from sprl._base import core
from sprl._data.provenance import SourceAnswers
from sprl._noise.densities import heavy_tailed, normal_cdf

N, VERIFIED = 2000, 100
UNEXPLAINED = 8.0  # The deviation of the truth about the best prediction.


def rows(seed, n=N):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc"))
    table["region"] = rng.choice(["North", "South", "East", "West"], n)
    return rng, table, 70 + 10 * table["a"].to_numpy() + UNEXPLAINED * rng.normal(size=n)


def fit(table, truth, given, n_verified=VERIFIED, **options):
    answers = given if isinstance(given, dict) else {"label": given}
    table = table.assign(**answers, checked=pd.Series(truth[:n_verified]))
    options = {"learner": "linear", "n_threads": 1, "task": "regression", **options}
    return sprl.fit_table(table, list(answers), verified="checked", **options)


def rmse(found, truth):
    return np.sqrt(np.mean((found - truth)[VERIFIED:] ** 2))


def test_the_densities_agree_with_scipy():
    x = np.linspace(-9, 9, 181)
    assert np.allclose(normal_cdf(x), stats.norm.cdf(x), atol=2e-4)
    assert np.allclose(heavy_tailed(x, 1.7), stats.t.pdf(x, 4, scale=1.7))


def test_pooling_with_normal_errors_is_the_precision_weighted_mean():
    rng = np.random.default_rng(0)
    values, lines = rng.normal(size=(50, 3)), rng.uniform(0.5, 2, (3, 3))
    answers = SourceAnswers(np.arange(51) * 3, np.tile(np.int32([0, 1, 2]), 50), values.ravel(), 3)
    found, precisions, _ = core.pool(*answers.arrays, lines, np.full(50, np.nan), 1e12, 2)
    weights = (lines[:, 1] / lines[:, 2]) ** 2
    assert np.allclose(found, np.average((values - lines[:, 0]) / lines[:, 1], 1, weights))
    assert np.allclose(precisions, weights.sum())


@pytest.mark.parametrize("options", [{}, {"learner": "trees"}, {"estimator": Ridge()}], ids=str)
def test_an_imprecise_label_gets_its_posterior_mean(options):
    rng, table, truth = rows(0)
    given = 12 + 0.8 * truth + 5 * rng.normal(size=N)
    model = fit(table, truth, given, **options)
    least = (UNEXPLAINED**-2 + (0.8 / 5) ** 2) ** -0.5  # That of Bayes' rule under the true model.
    assert rmse(model.labels(), truth) < 1.07 * least < rmse(given, truth)
    assert np.array_equal(model.labels()[:VERIFIED], truth[:VERIFIED])
    assert len(model.issues()) < 0.01 * N
    assert rmse(model.predict(table), truth) < 1.04 * UNEXPLAINED
    (source,) = model.sources().itertuples()
    assert source.bias == pytest.approx(np.mean((given - truth)[:VERIFIED]), abs=0.3)
    assert source.spread == pytest.approx(np.std(given - truth), rel=0.15)


def test_among_imprecise_labels_only_the_far_ones_are_issues():
    rng, table, truth = rows(1)
    pounds = rng.random(N) < 0.05
    given = np.where(pounds, 2.2046 * truth, np.round(0.97 * truth + 2 * rng.normal(size=N)))
    model = fit(table, truth, given)
    assert set(model.issues()["row"]) == set(np.flatnonzero(pounds)) - set(range(VERIFIED))
    assert model.patterns()["description"].tolist() == ["labels are 2.2 times too large"]


@pytest.mark.parametrize("tolerance", [2.0, 5.0])
def test_tolerance_says_what_counts_as_wrong(tolerance, tmp_path):
    rng, table, truth = rows(2)
    given = 20 + 0.7 * truth + 2 * rng.normal(size=N)
    model, strict = (fit(table, truth, given, 400, tolerance=t) for t in (None, tolerance))
    wrong = np.abs(given - truth) > tolerance
    assert strict.noise_rate == pytest.approx(wrong.mean(), abs=0.06)
    issues = strict.issues()
    assert issues["probability"].mean() == pytest.approx(wrong[issues["row"]].mean(), abs=0.08)
    model.save(tmp_path / "model")
    pd.testing.assert_frame_equal(sprl.load(tmp_path / "model").issues(tolerance=tolerance), issues)
    assert np.array_equal(model.labels(), strict.labels())
    audited = model.audit(table.assign(label=given)[400:], tolerance=tolerance)
    assert len(audited) == pytest.approx(len(issues), rel=0.05)


def test_tolerance_lets_off_junk_without_any_pairs():
    rng, table, truth = rows(3)
    given = np.where(rng.random(N) < 0.1, truth + rng.choice([100, 1000], N), truth)
    model = sprl.fit(table[["a"]], given)
    assert set(model.issues(tolerance=500)["row"]) == set(np.flatnonzero(given > 600))
    with pytest.raises(ValueError, match="tolerance"):
        model.issues(tolerance=-1)


@pytest.mark.parametrize(
    ("spoil", "share", "words"),
    [
        (lambda y: y * 1000, 0.1, "1,000 times too large"),
        (lambda y: y / 100, 0.2, "100 times too small"),
        (lambda y: y + 90, 0.3, "90 too high"),
        (lambda y: 1.8 * y + 32, 1.0, "1.8 times the truth plus 32"),
    ],
)
def test_other_units_are_named_and_repaired_exactly(spoil, share, words):
    rng, table, truth = rows(4)
    spoilt = rng.random(N) < share
    model = fit(table, truth, np.where(spoilt, spoil(truth), truth))
    assert np.allclose(model.labels(), truth)
    assert np.array_equal(model.labels()[~spoilt], truth[~spoilt])
    (pattern,) = model.patterns().itertuples()
    assert (pattern.description, pattern.rows) == (f"labels are {words}", spoilt.sum())


def test_patterns_need_no_verified_rows_where_they_are_gross():
    rng, table, truth = rows(5)
    given = np.select([rng.random(N) < 0.1, rng.random(N) < 0.1], [-999, 1000 * truth], truth)
    found = sprl.fit(table[["a"]], given).patterns()["description"].tolist()
    assert found == ["labels are stuck at -999", "labels are 1,000 times too large"]


@pytest.mark.parametrize("seed", range(3))
def test_junk_shows_no_pattern_and_right_labels_no_issue(seed):
    rng, table, truth = rows(seed)
    for junk in rng.permutation(truth), rng.uniform(-500, 500, N):
        model = fit(table, truth, np.where(rng.random(N) < 0.4, junk, truth))
        assert len(model.patterns()) == 0
        assert model.noise_rate == pytest.approx(0.4, abs=0.1)
    skewed = np.exp(truth / 25)
    for given in skewed, {"x": skewed, "y": np.where(rng.random(N) < 0.5, skewed, np.nan)}:
        model = fit(table, skewed, given)
        assert len(model.issues()) == 0
        assert np.array_equal(model.labels(), skewed)


def test_a_cap_is_evidence_that_the_truth_is_above_it():
    _, table, truth = rows(6)
    given = np.minimum(truth, 80)
    model = fit(table, truth, given)
    assert rmse(model.labels(), truth) < 0.7 * rmse(given, truth)
    assert "labels are stuck at 80" in model.patterns()["description"].tolist()


def test_true_zeros_stand_beside_imprecise_amounts():
    rng, table, truth = rows(7)
    truth = np.maximum(truth - 70, 0)
    given = truth * 0.6 * np.exp(0.1 * rng.normal(size=N))
    labels = fit(table, truth, given).labels()
    assert np.all(labels[truth == 0] == 0)
    assert rmse(labels, truth) < 0.35 * rmse(given, truth)


def test_junk_in_one_region_is_found_there_only():
    rng, table, truth = rows(8)
    east = (table["region"] == "East").to_numpy()
    model = fit(table, truth, np.where(east & (rng.random(N) < 0.8), rng.permutation(truth), truth))
    assert model.patterns()["description"].tolist() == ["region is 'East'"]
    assert east[model.issues()["row"]].all()
    assert len(model.issues()) > 0.7 * east.sum()


def test_confidence_tells_precise_labels_from_rough_ones():
    rng, table, truth = rows(9)
    sure = rng.random(N)
    given = truth + 15 * (1.05 - sure) ** 2 * rng.normal(size=N)
    plain, model = (
        fit(table, truth, given),
        fit(table.assign(sure=sure), truth, given, confidence="sure"),
    )
    assert rmse(model.labels(), truth) < 0.92 * rmse(plain.labels(), truth)


@pytest.mark.parametrize("n_verified", [VERIFIED, 0])
def test_each_source_has_its_own_bias_and_spread(n_verified, tmp_path):
    rng, table, truth = rows(10)
    biases, spreads = np.array([0, 5, -5, 2, -2]), np.array([1, 2, 4, 8, 12])
    dense = truth[:, None] + biases + spreads * rng.normal(size=(N, 5))
    dense[rng.random(dense.shape) < 0.3] = np.nan
    answers = pd.DataFrame(dense, columns=list("vwxyz"))
    model = fit(table, truth, dict(answers.items()), n_verified)
    assert rmse(model.labels(), truth) < 0.5 * rmse(answers.mean(axis=1), truth)
    assert np.allclose(model.sources()["bias"], biases, atol=0.7)
    # The best source has no better one to be checked against, so it is the least certain.
    assert np.allclose(model.sources()["spread"], spreads, rtol=0, atol=[0.8, 0.4, 0.4, 0.6, 0.8])
    issues = model.issues(5)
    assert np.allclose(issues["given"], answers.mean(axis=1)[issues["row"]])
    model.save(tmp_path / "model")
    new = table.join(answers)
    pd.testing.assert_frame_equal(
        sprl.load(tmp_path / "model").audit(new, n=9), model.audit(new, n=9)
    )


@pytest.mark.parametrize("n_verified", [VERIFIED, 0])
def test_two_typists_outvote_a_third(n_verified):
    rng, table, truth = rows(11)
    typos = rng.random((3, N)) < 0.04
    answers = {f"t{k}": np.where(each, 10 * truth, truth) for k, each in enumerate(typos)}
    model = fit(table, truth, answers, n_verified)
    outvoted = typos.sum(axis=0) < 2
    assert np.allclose(model.labels()[outvoted], truth[outvoted])
    assert set(model.issues()["row"]) == set(np.flatnonzero(typos.any(axis=0))) - set(
        range(n_verified)
    )


def test_a_source_in_other_units_still_helps():
    rng, table, truth = rows(12)
    errors = rng.normal(size=(3, N)) * [[4], [4], [1]]
    answers = {"x": truth + errors[0], "y": truth + errors[1], "grams": 1000 * (truth + errors[2])}
    assert rmse(fit(table, truth, answers).labels(), truth) < 1.5


def test_a_gross_verified_label_is_rejected():
    rng, table, truth = rows(13)
    given, checked = truth + 2 * rng.normal(size=N), truth.copy()
    checked[7] = 400
    with pytest.warns(sprl.SPRLWarning, match="Clean row 7 "):
        model = fit(table, checked, given)
    assert rmse(model.labels(), truth) < 2.1


@pytest.mark.parametrize(("offset", "unit"), [(1e9, 1), (0, 1e-12), (-70, 1e15)])
def test_the_units_of_the_label_do_not_matter(offset, unit):
    rng, table, truth = rows(14)
    given = truth + 3 + 4 * rng.normal(size=N)
    moved = fit(table, (truth + offset) * unit, (given + offset) * unit)
    assert np.allclose(moved.labels() / unit - offset, fit(table, truth, given).labels(), atol=0.01)


def test_a_large_fit_undoes_the_units_too():
    rng, table, truth = rows(15, n=70_000)
    given = 1.8 * truth + 32 + rng.normal(size=len(truth))
    X, y = table[["a"]].to_numpy(), np.append(truth[:VERIFIED], given[VERIFIED:])
    model = sprl.fit(X, y, range(VERIFIED), original_y=given)
    assert model.coef[0] == pytest.approx(10, abs=0.3)
    assert rmse(model.labels(), truth) < 0.65


def test_a_row_with_a_sentinel_feature_is_still_repaired():
    rng, table, truth = rows(16)
    spoilt, X = rng.random(N) < 0.3, table[list("abc")].to_numpy().copy()
    X[np.flatnonzero(spoilt)[-5:], 0] = 999_999
    given = np.where(spoilt, 1000 * truth, truth)
    y = np.append(truth[:VERIFIED], given[VERIFIED:])
    assert np.allclose(sprl.fit(X, y, range(VERIFIED), original_y=given).labels(), truth)
