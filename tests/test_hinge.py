"""The hinge w-step, against a general-purpose solver of its dual."""

import numpy as np
import pytest
import reference
from layouts import VIEWS, exact_in_float32, thinned
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog

import sprl
from sprl.datasets import make_classification

# Older SciPy warns of this inside the reference solver.
pytestmark = pytest.mark.filterwarnings("ignore:Values in x were outside bounds")


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize(
    ("n_features", "density", "layout"),
    [(8, 1, "c"), (8, 0.5, "csr"), (300, 1, "fortran"), (300, 0.03, "csr")],
)
def test_the_last_w_step_is_optimal(n_features, density, layout, intercept):
    data = make_classification(20, 100, n_features, 0.2)
    X = thinned(data.X + 0.5, density)
    weights = np.random.default_rng(1).uniform(0.5, 2, len(X))
    options = {"preset": "paper", "fit_intercept": intercept, "alpha": 0.5}
    clean = data.clean_idx
    anchor = sprl.fit(
        VIEWS[layout](X),
        data.y,
        clean,
        sample_weight=weights * np.isin(np.arange(120), clean),
        theta=0,
        lambda_max=np.inf,
        **options,
    ).coef
    model = sprl.fit(VIEWS[layout](X), data.y, clean, sample_weight=weights, theta=2, **options)
    used = model.selected
    problem = X[used], data.y[used], weights[used]
    reached = reference.hinge_objective(*problem, model.coef, model.intercept, 0.5, 2, anchor)
    assert reached == pytest.approx(
        reference.hinge_minimum(*problem, 0.5, 2, anchor, intercept), rel=1e-4
    )
    assert model.converged


def test_columns_of_very_different_scales_converge():
    data = make_classification(0, 100, 5, 0.1)
    X = data.X * [0.01, 1, 1, 30, 100]
    model = sprl.fit(X, data.y, preset="paper", lambda_max=np.inf, fit_intercept=True)
    problem = X, data.y, np.ones(100)
    reached = reference.hinge_objective(*problem, model.coef, model.intercept, 1)
    assert reached == pytest.approx(reference.hinge_minimum(*problem, 1, intercept=True), rel=1e-4)


def test_many_classes_are_one_versus_rest_with_one_mask():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 4))
    y = sprl.datasets.corrupt(X[:, :3].argmax(axis=1), "symmetric", 0.3, range(30))
    model = sprl.fit(X, y, range(30), preset="paper", theta=0)
    signs = np.where(y[:, None] == np.arange(3), 1.0, -1.0)
    losses = np.maximum(0, 1 - signs * (X @ model.coef.T)).sum(axis=1)
    assert_array_equal(model.selected[30:], losses[30:] < 3.5)
    used = model.selected
    problems = [(X[used], signs[used, k], np.ones(used.sum())) for k in range(3)]
    assert_allclose(
        [reference.hinge_objective(*problems[k], model.coef[k], 0, 1) for k in range(3)],
        [reference.hinge_minimum(*problem, 1) for problem in problems],
        rtol=1e-4,
    )


@pytest.mark.parametrize("n_features", [3, 300])
def test_clean_rows_of_one_class(n_features):
    data = make_classification(0, 100, n_features, 0.1)
    clean = np.flatnonzero(data.y == 1)[:5]
    model = sprl.fit(data.X, data.y, clean, preset="paper", fit_intercept=True)
    assert model.converged
    assert np.mean(model.predict(data.X) == data.y) > 0.7


@pytest.mark.parametrize("seed", range(8))
def test_a_rare_class_in_large_units(seed):
    rng = np.random.default_rng(seed)
    X = 100 * rng.normal(size=(120, 3))
    y = np.where(X[:, 0] + 100 * rng.normal(size=120) > 200, 1, -1)
    model = sprl.fit(X, y, preset="paper", lambda_max=np.inf, fit_intercept=True, alpha=0.01)
    problem = X / 100, y, np.ones(120)
    reached = reference.hinge_objective(*problem, 100 * model.coef, model.intercept, 1e-6)
    assert reached <= 2 * np.sum(y == 1) + 1e-3  # what always saying -1 scores
    assert model.converged


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("layout", ["c", "float32 fortran", "csr"])
def test_tall_x_reaches_the_minimum_of_a_linear_program(layout, intercept):
    """Tall X is solved on a band of rows. With almost no penalty, the problem is linear."""
    data = make_classification(50, 2500, 3, 0.1)
    X, weights = exact_in_float32(data.X + 0.3), np.random.default_rng(0).uniform(0.5, 2, 2550)
    options = {
        "preset": "paper",
        "alpha": 1e-4,
        "theta": 0,
        "mu": 2,
        "lambda_max": 30,
        "fit_intercept": intercept,
    }
    model = sprl.fit(VIEWS[layout](X), data.y, data.clean_idx, sample_weight=weights, **options)
    X, y, weights = (each[model.selected] for each in (X, data.y, weights))
    signed = np.column_stack([X, np.full(len(X), intercept)]) * y[:, None]
    bounds = np.column_stack([0 * weights, weights])
    dual = linprog(-np.ones(len(y)), A_eq=signed.T, b_eq=np.zeros(4), bounds=bounds)
    reached = reference.hinge_objective(X, y, weights, model.coef, model.intercept, 0)
    assert reached == pytest.approx(-dual.fun, rel=2e-5)
