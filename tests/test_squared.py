"""Algorithm 1 with squared loss, against a plain NumPy version."""

from fractions import Fraction

import numpy as np
import pytest
import reference
from layouts import VIEWS, exact_in_float32, thinned
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import sprl
from sprl.datasets import make_regression


def paper(X, y, clean_idx, **options):
    return sprl.fit(X, y, clean_idx, preset="paper", task="regression", **options)


def assert_same_run(model, run, atol=1e-8):
    assert_array_equal(model.selected, run.selected)
    assert model.n_iter == len(run.objective)
    assert_allclose(model.coef, run.coef, atol=atol, rtol=0)
    assert model.intercept == pytest.approx(run.intercept, abs=atol)
    assert_allclose(model.history.objective, run.objective, rtol=atol, atol=atol)
    assert model.converged


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("layout", VIEWS)
def test_every_layout_matches_numpy(layout, intercept):
    data = make_regression(30, 1500, 23, 0.4)
    X, y = exact_in_float32(data.X), data.y + 3 * intercept
    model = paper(VIEWS[layout](X), y, data.clean_idx, fit_intercept=intercept)
    assert_same_run(model, reference.algorithm_1(X, y, data.clean_idx, fit_intercept=intercept))


@pytest.mark.parametrize("seed", range(25))
def test_random_problems_and_options_match_numpy(seed):
    rng = np.random.default_rng(seed)
    p = int(rng.choice([1, 2, 3, 7, 31, 48, 63, 101]))
    data = make_regression(int(rng.integers(2, 60)), int(rng.integers(50, 900)), p, seed=seed)
    X = data.X * 10 ** rng.uniform(-1, 2, p) + rng.normal(size=p)
    options = {
        "alpha": 10 ** rng.uniform(-2, 1),
        "theta": rng.choice([0, 0.3, 20]),
        "lambda_init": 10 ** rng.uniform(-2, 0.5),
        "lambda_max": rng.choice([0.5, 2]),
        "mu": rng.choice([1, 1.2, 3]),
        "fit_intercept": bool(seed % 2),
        "sample_weight": rng.uniform(0.1, 3, len(X)) if seed % 3 else None,
    }
    model = paper(X, data.y, data.clean_idx, **options)
    assert_same_run(model, reference.algorithm_1(X, data.y, data.clean_idx, **options))


@pytest.mark.parametrize("n_threads", [1, 2, 5])
def test_threads_and_screening_change_nothing(n_threads):
    data = make_regression(20, 30_000, 30)
    model = paper(data.X, data.y, data.clean_idx, n_threads=n_threads, mu=1.5)
    assert_same_run(model, reference.algorithm_1(data.X, data.y, data.clean_idx, mu=1.5))


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("layout", ["c", "fortran", "csr", "csr float32"])
def test_iterative_solver_on_wide_x(layout, intercept):
    data = make_regression(40, 160, 300)
    X = exact_in_float32(thinned(data.X, 0.1))
    model = paper(VIEWS[layout](X), data.y, data.clean_idx, fit_intercept=intercept, mu=1.5)
    run = reference.algorithm_1(X, data.y, data.clean_idx, fit_intercept=intercept, mu=1.5)
    assert_array_equal(model.selected, run.selected)
    assert_allclose(model.coef, run.coef, atol=2e-4)
    assert model.history.objective[-1] == pytest.approx(run.objective[-1], rel=1e-6)


def test_no_clean_rows_is_plain_self_paced_learning():
    data = make_regression(0, 600, 5, 0.1)
    model = paper(data.X, data.y, None)
    assert_same_run(model, reference.algorithm_1(data.X, data.y, []))
    assert model.params["theta"] == 0


def test_warns_when_no_row_is_admitted():
    data = make_regression(0, 50, 2, 0.5)
    with pytest.warns(sprl.SPRLWarning, match="No row"):
        paper(data.X, 1e6 * data.y, [])


def test_infinite_cap_is_one_solve_on_every_row():
    data = make_regression(20, 300, 6)
    model = paper(data.X, data.y, data.clean_idx, lambda_max=np.inf)
    clean = np.isin(np.arange(320), data.clean_idx)
    anchor, _ = reference.ridge(data.X, data.y, 1.0 * clean, 1)
    coef, _ = reference.ridge(data.X, data.y, np.ones(320), 1, 1, anchor)
    penalty = coef @ coef + np.sum((coef - anchor) ** 2)
    assert_allclose(model.coef, coef, atol=1e-10)
    assert_allclose(model.history.objective, [np.sum((data.y - data.X @ coef) ** 2) + penalty])
    assert model.selected.all()


def test_the_threshold_is_strict():
    X, y = np.zeros((3, 1)), np.array([0.0, 1.0, 0.5])
    assert paper(X, y, [0], lambda_init=1).selected.tolist() == [True, False, True]


def test_a_pass_that_admits_nothing_does_not_end_the_fit():
    X, y = np.zeros((2, 1)), np.array([0.0, 0.9])
    assert paper(X, y, [0]).selected.all()


@pytest.mark.parametrize("as_sparse", [False, True])
@pytest.mark.parametrize("intercept", [False, True])
def test_standardising_equals_fitting_scaled_columns(intercept, as_sparse):
    data = make_regression(30, 500, 6)
    X = (data.X + 2) * np.logspace(-4, 6, 6)
    scale = X.std(axis=0) if intercept else np.sqrt((X**2).mean(axis=0))
    given = sparse.csr_array(X) if as_sparse else X
    model = paper(given, data.y, data.clean_idx, standardize=True, fit_intercept=intercept)
    run = reference.algorithm_1(X / scale, data.y, data.clean_idx, fit_intercept=intercept)
    assert_allclose(model.coef * scale, run.coef, atol=1e-8)
    assert model.intercept == pytest.approx(run.intercept, abs=1e-8)


@pytest.mark.parametrize("n_features", [12, 300])
@pytest.mark.parametrize("intercept", [False, True])
def test_too_few_rows_without_a_penalty_give_the_least_norm(n_features, intercept):
    data = make_regression(8, 0, n_features)
    X = data.X * np.linspace(0.2, 5, n_features)
    model = paper(X, data.y, data.clean_idx, alpha=0, theta=0, fit_intercept=intercept)
    coef, _ = reference.ridge(X, data.y, np.ones(8), 0, intercept=intercept)
    assert_allclose(model.coef, coef, atol=1e-8)


def exact_least_squares(X, y):
    table = np.array([[Fraction(v) for v in row] for row in np.column_stack([X, y])])
    system = table[:, :-1].T @ table
    for i in range(len(system)):
        system[i] = system[i] / system[i, i]
        for j in set(range(len(system))) - {i}:
            system[j] = system[j] - system[j, i] * system[i]
    return system[:, -1].astype(float)


@pytest.mark.parametrize("standardize", [False, True])
def test_ill_conditioned_polynomial_keeps_nine_digits(standardize):
    t = np.linspace(100, 110, 40)
    X = np.column_stack([t, t**2, t**3, 1e7 + np.sin(t)])
    y = X @ [3, -0.2, 0.01, 5] + np.cos(7 * t)
    exact = exact_least_squares(np.column_stack([X, np.ones(40)]), y)
    model = paper(X, y, range(40), alpha=0, theta=0, fit_intercept=True, standardize=standardize)
    assert_allclose([*model.coef, model.intercept], exact, rtol=1e-9)


def test_dropping_a_huge_row_leaves_no_trace_in_the_sums():
    data = make_regression(0, 400, 4, 0.0)
    X, y = data.X.copy(), data.y.copy()
    X[:2], y[:2] = 1e7, [1e7 * data.coef.sum() + 50, 1e7 * data.coef.sum() - 50]
    model = paper(X, y, None)
    coef, _ = reference.ridge(X[2:], y[2:], 1.0 * model.selected[2:], 1)
    assert not model.selected[:2].any()
    assert_allclose(model.coef, coef, atol=1e-10)
