"""The bare call on numbers."""

import numpy as np
import pytest
from layouts import thinned
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import HuberRegressor, Ridge, RidgeCV

import sprl
from sprl.datasets import corrupt, make_regression

N, CLEAN = 3000, np.arange(100)


def draw(n_features=10, noise=0.5, seed=0):
    """Correlated columns. Returns training rows, and the test error of a predictor."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(2 * N, n_features)) + 0.5 * rng.normal(size=(2 * N, 1))
    signal = X @ rng.normal(size=n_features)
    y = 4 + signal / signal.std() + noise * rng.normal(size=2 * N)
    return X[:N], y[:N], lambda model: np.sqrt(np.mean((model.predict(X[N:]) - y[N:]) ** 2))


def tuned(X, y):
    return RidgeCV(np.logspace(-3, 4, 15)).fit(X, y)


@pytest.mark.parametrize(
    ("noise", "rate"),
    [("uniform", 0), ("uniform", 0.7), ("shuffled", 0.5), ("shifted", 0.6), ("units", 0.3)],
)
def test_comes_close_to_knowing_every_label(noise, rate):
    X, y, error = draw(30)
    model = sprl.fit(X, corrupt(y, noise, rate, CLEAN), CLEAN)
    assert error(model) < error(tuned(X, y)) + (0.025 if rate else 0.005)


@pytest.mark.parametrize(("rate", "allowed"), [(0.3, 1.5), (0.7, 1.5), (0.9, 3)])
def test_fewer_clean_rows_than_features(rate, allowed):
    data = make_regression(100, 5000, 200, rate)
    oracle = Ridge().fit(data.X[~data.wrong], data.y[~data.wrong]).coef_
    found = sprl.fit(data.X, data.y, data.clean_idx).coef
    assert np.linalg.norm(found - data.coef) < allowed * np.linalg.norm(oracle - data.coef)


@pytest.mark.parametrize("noise", ["uniform", "shuffled"])
def test_worthless_labels_match_clean_only(noise):
    X, y, error = draw()
    model = sprl.fit(X, corrupt(y, noise, 1, CLEAN), CLEAN)
    assert error(model) < error(tuned(X[CLEAN], y[CLEAN])) + 0.015


def test_a_heavy_tail_of_right_labels_is_not_cut():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 5))
    y = np.exp(X[:, 0] * 1.3 + 0.3 * rng.normal(size=len(X)))
    assert_allclose(sprl.fit(X, y, CLEAN).coef[0], tuned(X, y).coef_[0], rtol=0.15)


def test_a_small_group_of_wrong_labels_is_not_taken_for_a_tail():
    X, y, _ = draw(noise=0.1)
    group = np.arange(N) % 33 == 0
    X = np.column_stack([X, group])
    model = sprl.fit(X, np.where(group & (np.arange(N) >= 100), y + 4, y), CLEAN)
    assert abs(model.coef[-1]) < 0.5


def test_units_origins_and_row_order_change_nothing():
    X, y, _ = draw()
    y = corrupt(y, "uniform", 0.4, CLEAN)
    expected = sprl.fit(X, y, CLEAN).predict(X)
    moved = (X + 1e4) * np.logspace(-150, 150, 10)
    assert_allclose(sprl.fit(moved, y, CLEAN).predict(moved), expected, atol=1e-7)
    assert_allclose(
        (sprl.fit(X, 7e9 - 1e5 * y, CLEAN).predict(X) - 7e9) / -1e5, expected, atol=1e-7
    )
    assert_allclose(sprl.fit(X, 1e-40 * y, CLEAN).predict(X) * 1e40, expected, atol=1e-7)
    order = np.random.default_rng(0).permutation(N)
    assert_allclose(sprl.fit(X[order], y[order], order < 100).predict(X), expected, atol=1e-7)


def test_the_unit_of_the_weights_changes_nothing():
    X, y, _ = draw()
    y, weights = corrupt(y, "uniform", 0.4, CLEAN), np.random.default_rng(0).uniform(1, 3, N)
    first, second = (sprl.fit(X, y, CLEAN, sample_weight=weights * unit) for unit in (1, 1e-4))
    assert_allclose(first.coef, second.coef, atol=1e-7)


def test_constant_and_duplicate_columns():
    X, y, _ = draw()
    y, padded = corrupt(y, "uniform", 0.4, CLEAN), np.column_stack([X, X[:, :3], np.full(N, 0.1)])
    model = sprl.fit(padded, y, CLEAN)
    assert model.coef[-1] == 0
    assert np.std(model.predict(padded) - sprl.fit(X, y, CLEAN).predict(X)) < 0.02


@pytest.mark.parametrize("wild", [1e30, -1e300])
@pytest.mark.parametrize("clean_idx", [CLEAN, None])
def test_one_wild_noisy_label(clean_idx, wild):
    X, y, error = draw()
    y[500] = wild
    model = sprl.fit(X, y, clean_idx)
    assert error(model) < 0.51
    assert model.issues().row[0] == 500


def test_a_gross_clean_row_is_dropped_and_named():
    X, y, error = draw()
    y = corrupt(y, "shifted", 0.3, CLEAN)
    y[[17, 42]] *= [1000, 1e30]
    with pytest.warns(sprl.SPRLWarning, match="17, 42"):
        model = sprl.fit(X, y, CLEAN)
    assert error(model) < 0.52
    assert {17, 42} <= set(model.issues().row)
    assert np.count_nonzero(model.issue_probability[CLEAN]) == 2
    assert sprl.fit(X, y, CLEAN, preset="paper").selected[CLEAN].all()


@pytest.mark.parametrize("n_clean", [0, 10, 100])
def test_exact_labels(n_clean):
    X, y, error = draw(5, noise=0)
    given = corrupt(y, "uniform", 0.3, CLEAN)
    model = sprl.fit(X, given, CLEAN[:n_clean])
    assert error(model) < 1e-4
    assert np.mean((model.issue_probability > 0.5) == (given != y)) > 0.99


@pytest.mark.parametrize("share", [0.7, 0.995, 1])
def test_most_labels_equal(share):
    X, y, _ = draw()
    y = np.maximum(y - np.quantile(y, share), 0)
    model = sprl.fit(X, corrupt(y, "uniform", 0.3, CLEAN), CLEAN, task="regression")
    assert np.std(model.predict(X) - y) <= np.std(tuned(X, y).predict(X) - y) + 0.1 * y.std()


@pytest.mark.parametrize("n_clean", [0, 1, 3, 5, 10])
def test_few_clean_rows_or_none_are_level_with_huber(n_clean):
    excess = []
    for seed in range(3):
        X, y, error = draw(seed=seed)
        y = corrupt(y, "uniform", 0.3, CLEAN, seed=seed)
        excess.append(error(sprl.fit(X, y, CLEAN[:n_clean])) - error(HuberRegressor().fit(X, y)))
    assert np.mean(excess) < 0.05


def test_bad_leverage_points_are_found_without_clean_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 3))
    y = X @ [0.3, 0, -0.2] + 0.3 * rng.normal(size=80)
    X[:12], y[:12] = X[:12] + 15, y[:12] + 12
    assert_array_equal(np.sort(sprl.fit(X, y).issues(12).row), np.arange(12))


@pytest.mark.parametrize("kind", ["sparse", "wide"])
def test_x_that_could_be_memorised(kind):
    rng = np.random.default_rng(0)
    if kind == "sparse":
        X = sparse.csr_array(thinned(rng.normal(size=(3000, 600)), 0.02))
    else:
        X = rng.normal(size=(300, 10)) @ rng.normal(size=(10, 900)) + rng.normal(size=(300, 900))
    true = X @ rng.normal(size=X.shape[1])
    y = corrupt(true, "uniform", 0.3, CLEAN)
    model = sprl.fit(X, y, CLEAN)
    assert np.std(model.predict(X) - true) < 0.25 * true.std()
    assert np.mean((model.issue_probability > 0.5) == (y != true)) > 0.95


def test_a_large_fit_uses_the_rows_outside_its_pilot():
    data = make_regression(100, 200_000, 8, 0.5)
    model = sprl.fit(data.X, data.y, data.clean_idx)
    oracle = Ridge().fit(data.X[~data.wrong], data.y[~data.wrong]).coef_
    assert np.linalg.norm(model.coef - oracle) < 1e-3
    assert model.selected[~data.wrong].mean() > 0.95
    assert model.noise_rate == pytest.approx(0.5, abs=0.03)


def test_given_options_are_used_as_given():
    X, y, _ = draw()
    y = corrupt(y, "uniform", 0.4, CLEAN)
    given = {"alpha": 30.0, "lambda_init": 0.2, "lambda_max": 0.7, "mu": 1.5, "refit": False}
    model = sprl.fit(X, y, CLEAN, standardize=False, **given)
    assert given.items() <= model.params.items()
    assert_allclose(model.history.threshold[:5], [0.2, 0.3, 0.45, 0.675, 0.7])
    alone = Ridge(30).fit(X[model.selected], y[model.selected])
    assert_allclose([*model.coef, model.intercept], [*alone.coef_, alone.intercept_], atol=1e-9)


def test_history_and_params_describe_the_paced_run():
    X, y, _ = draw()
    model = sprl.fit(X, corrupt(y, "uniform", 0.4, CLEAN), CLEAN)
    assert np.all(np.diff(model.history.objective) < 0)
    assert model.history.threshold[-1] == model.params["lambda_max"]
    assert model.history.n_selected[-1] == model.selected.sum()
    assert model.converged


def test_without_an_intercept():
    X, y, _ = draw()
    model = sprl.fit(X, corrupt(y - 4, "uniform", 0.4, CLEAN), CLEAN, fit_intercept=False)
    assert model.intercept == 0
    assert_allclose(model.coef, tuned(X, y).coef_, atol=0.03)


def test_an_anchor_replaces_the_clean_only_fit():
    data = make_regression(5, 40, 30, 0.2)
    X, y, clean_idx = data.X, data.y, data.clean_idx
    model = sprl.fit(X, y, clean_idx, preset="paper", anchor=data.coef, theta=3)
    kept = X[model.selected]
    expected = np.linalg.solve(
        kept.T @ kept + 4 * np.eye(30), kept.T @ y[model.selected] + 3 * data.coef
    )
    assert_allclose(model.coef, expected, atol=1e-10)


def test_an_earlier_model_is_a_useful_anchor():
    X, y, _ = draw(40)
    X = X * np.logspace(-1, 1, 40) + 5
    earlier = sprl.fit(X[200:], y[200:])
    fresh, anchored = (sprl.fit(X[:50], y[:50], range(10), anchor=a) for a in (None, earlier))
    assert np.std(anchored.predict(X) - y) < 0.55 < np.std(fresh.predict(X) - y)


def test_a_pilot_with_fewer_rows_than_features():
    X, y, error = draw(40)
    few = sprl.baselines.clean_only(X[:20], y[:20], range(20))
    padded = sprl.baselines.clean_only(np.tile(X, (21, 1)), np.tile(y, 21), range(20))
    assert error(padded) == pytest.approx(error(few), rel=1e-3)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_unit_of_a_full_column_of_sparse_x_hardly_matters(unit):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=N), np.eye(30)[rng.integers(30, size=N)]])
    y = X @ np.append(2, rng.normal(size=30)) + 0.3 * rng.normal(size=N)
    X[:, 0] *= unit
    model = sprl.fit(sparse.csr_array(X), corrupt(y, "uniform", 0.3, CLEAN), CLEAN)
    assert np.std(model.predict(X) - y) < 0.33


@pytest.mark.parametrize("standardize", [False, True])
def test_sparse_x_too_small_to_square_is_refused(standardize):
    X, y, _ = draw()
    with pytest.raises(ValueError, match="too small to square"):
        sprl.fit(sparse.csr_array(X * 1e-170), y, CLEAN, standardize=standardize)


def test_a_given_pull_to_a_given_anchor_holds_in_every_run():
    X, y, _ = draw()
    model = sprl.fit(X, y, CLEAN, anchor=np.zeros(10), theta=1e12, refit=False)
    assert_allclose(model.coef, 0, atol=1e-6)


def test_a_given_first_threshold_raises_the_calibrated_cap():
    X, y, _ = draw()
    assert_array_equal(sprl.fit(X, y, CLEAN, lambda_init=50).history.threshold, [50])


def test_a_correction_that_rests_on_the_noisiest_rows_is_doubted():
    def excess(seed):
        rng = np.random.default_rng(seed)
        X = rng.lognormal(size=(N, 1))
        y = X[:, 0] * (1 + rng.normal(size=N))
        ours, plain = (m.predict(X) - X[:, 0] for m in (sprl.fit(X, y, CLEAN), tuned(X, y)))
        return (np.sqrt(np.mean(ours**2)) - np.sqrt(np.mean(plain**2))) / y.std()

    assert np.mean([excess(seed) for seed in range(20)]) < 0.03


@pytest.mark.parametrize(
    ("n_clean", "noise", "rate"),
    [(0, "uniform", 0), (0, "shuffled", 0.3), (100, "uniform", 0.3), (100, "shifted", 0.6)],
)
def test_categories_without_a_clean_row_are_learnt(n_clean, noise, rate):
    rng = np.random.default_rng(1)
    categories = np.append(rng.integers(20, size=100), rng.integers(30, size=N - 100))
    X = np.column_stack([rng.normal(size=N), np.eye(30)[categories]])
    signal = X @ rng.normal(size=31)
    y = corrupt(signal + 0.2 * rng.normal(size=N), noise, rate, range(n_clean))
    assert np.std(sprl.fit(X, y, range(n_clean)).predict(X) - signal) < 0.07


def test_a_category_in_the_wrong_unit_stays_out():
    X, y, _ = draw()
    site = np.arange(N) >= N - 200
    model = sprl.fit(np.column_stack([X, site]), np.where(site, 1000 * y, y), CLEAN)
    assert abs(model.coef[-1]) < 0.5
    assert model.issue_probability[site].mean() > 0.95


def test_a_category_that_is_mostly_wrong_keeps_its_right_labels():
    X, y, _ = draw(noise=0.2)
    site = np.arange(N) % 15 == 0  # Its seven verified rows show which of its labels are right.
    wrong = site & (np.arange(N) % 150 < 105) & (np.arange(N) >= 100)
    model = sprl.fit(np.column_stack([X, site]), y + 3 * wrong, CLEAN)
    assert model.selected[site & ~wrong].mean() > 0.9
    assert not model.selected[wrong].any()
