import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegressionCV, RidgeCV

from sprl import baselines
from sprl.datasets import make_classification, make_regression

DATA = make_regression(30, 300, 8)
X, Y, CLEAN_IDX = DATA.X, DATA.y, DATA.clean_idx
CLEAN = np.isin(np.arange(330), CLEAN_IDX)


@pytest.mark.parametrize(
    ("baseline", "noisy_weight"),
    [(baselines.clean_only, 0), (baselines.all_rows, 1), (baselines.wsl, 0.1)],
)
def test_the_unpaced_baselines_are_weighted_ridge(baseline, noisy_weight):
    expected, _ = reference.ridge(X, Y, np.where(CLEAN, 1, noisy_weight), 1)
    assert_allclose(baseline(X, Y, CLEAN_IDX, preset="paper").coef, expected, atol=1e-10)


def test_spl_ignores_the_clean_rows_and_sprl_w_the_anchor():
    spl, sprl_w = (f(X, Y, CLEAN_IDX, preset="paper") for f in (baselines.spl, baselines.sprl_w))
    assert_allclose(spl.coef, reference.algorithm_1(X, Y, []).coef, atol=1e-10)
    assert_allclose(sprl_w.coef, reference.algorithm_1(X, Y, CLEAN_IDX, theta=0).coef, atol=1e-10)


def test_without_a_preset_the_plain_baselines_are_tuned():
    grid = np.logspace(-3, 5, 17)
    for baseline, rows in ((baselines.clean_only, CLEAN), (baselines.all_rows, slice(None))):
        error, peer = (
            np.linalg.norm(coef - DATA.coef)
            for coef in (baseline(X, Y, CLEAN_IDX).coef, RidgeCV(grid).fit(X[rows], Y[rows]).coef_)
        )
        assert error < 1.15 * peer


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_all_rows_is_a_tuned_logistic_regression():
    data = make_classification(0, 2000, 60, 0.35)
    model = baselines.all_rows(data.X[:1000], data.y[:1000])
    peer = LogisticRegressionCV(scoring="neg_log_loss").fit(data.X[:1000], data.y[:1000])
    chances = (
        m.predict_proba(data.X[1000:])[range(1000), (data.y[1000:] > 0) * 1] for m in (model, peer)
    )
    ours, theirs = (-np.log(each).mean() for each in chances)
    assert ours < theirs + 0.005


def test_rolr_is_a_unit_vector_that_resists_wild_rows():
    data = make_classification(0, 2000, 10, 0.05)
    wild, y = data.X.copy(), data.y.copy()
    wild[:20], y[:20] = 300 * np.roll(data.coef, 1), 1
    model = baselines.rolr(wild, y, preset="paper")
    assert not model.selected[:20].any()
    assert model.selected.sum() == pytest.approx(0.9 * 1980, abs=2)
    total = y[model.selected] @ wild[model.selected]
    assert_allclose(model.coef, total / np.linalg.norm(total))
    assert model.coef @ data.coef > 0.98
    assert_array_equal(model.predict(data.X), np.sign(data.X @ model.coef))


def test_clean_only_needs_clean_rows():
    with pytest.raises(ValueError, match="needs clean rows"):
        baselines.clean_only(X, Y, None)


def test_rolr_learns_when_most_rows_are_empty():
    data = make_classification(30, 600, 4, 0.1)
    X = data.X * (np.arange(630) % 3 == 0)[:, None]
    assert baselines.rolr(X, data.y, preset="paper").coef @ data.coef > 0.9
