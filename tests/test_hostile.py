"""Seeded random abuse. Every call ends in a sound model, or in one of sprl's own errors."""

import os
import warnings

import numpy as np
import pytest
from layouts import VIEWS
from numpy.testing import assert_allclose

import sprl

OPTIONS = {
    "preset": ["paper"],
    "alpha": [0, 1e-12, 1, 1e12],
    "theta": [0, 1, 1e9],
    "lambda_init": [1e-9, 1e9],
    "lambda_max": [1e-9, 1, np.inf],
    "mu": [1, 10],
    "max_iter": [1],
    "fit_intercept": [False, True],
    "standardize": [False, True],
    "refit": [False, "auto"],
    "n_threads": [1, 7],
}
CLASS_OPTIONS = {
    "loss": ["hinge", "logistic", "gce", "sce", "softmax_mae"],
    "correction": [False, "auto", "forward", "backward"],
    "class_weight": ["balanced", {0: 0}],
}
# What a fit may refuse in this data.
REFUSALS = (
    "one class|zero on every|too large|too extreme to square|"
    "alpha must|needs a loss|label 0|of magnitude|"
    "Every label|not one of y's classes"
)


def draw(rng):
    n, p = rng.choice([1, 2, 3, 5, 12, 60, 300]), rng.choice([1, 2, 5, 40, 270])
    X = rng.normal(size=(n, p))
    for spoil in rng.integers(12, size=2):
        column = rng.integers(p)
        if spoil == 0:
            X[:] = rng.choice([0, 3])
        elif spoil == 1:
            X[:, column] = X[:, 0]
        elif spoil == 2:
            X[:, column] *= 10.0 ** rng.choice([-30, -9, 9, 18])
        elif spoil == 3:
            X *= rng.random(X.shape) < 0.1
        elif spoil == 4:
            X[rng.integers(n)] *= 1e9
        elif spoil == 5:
            X[:] = X[0]
    options = dict(OPTIONS)
    if rng.random() < 0.5:
        y, task = rng.integers(rng.choice([2, 3, 7]), size=n), "classification"
        options |= CLASS_OPTIONS
    else:
        y, task = rng.normal(size=n) * 10.0 ** rng.choice([0, 0, -60, 60]), "regression"
        y[rng.random(n) < rng.choice([0, 0.1, 0.9])] = rng.choice([0, 1e30])
    chosen = {k: v[rng.integers(len(v))] for k, v in options.items() if rng.random() < 0.15}
    if rng.random() < 0.2:
        chosen["sample_weight"] = rng.integers(0, 3, n) * 10.0 ** rng.choice([-9, 0, 9])
    if rng.random() < 0.1:
        chosen["original_y"] = rng.permutation(y)
    if rng.random() < 0.1 and (task == "regression" or len(np.unique(y)) == 2):
        chosen["anchor"] = rng.normal(size=p)
    clean = rng.random(n) < rng.choice([0, 0.1, 0.5, 1])
    return X, y, clean, {"task": task, **chosen}


@pytest.mark.parametrize("seed", range(int(os.environ.get("SPRL_HOSTILE_CASES", 400))))
def test_any_small_problem(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    X, y, clean, options = draw(rng)
    if seed % 4 == 0:  # the route of a large fit
        monkeypatch.setattr("sprl._method.pilot.pilot_size", lambda n_rows, *_: n_rows // 3 + 8)
    if seed % 5 == 0:
        y = np.where(clean | (rng.random(len(y)) < 0.5), y, np.nan)
    X = list(VIEWS.values())[seed % len(VIEWS)](X)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sprl.SPRLWarning)
        try:
            model = sprl.fit(X, y, clean, **options)
        except ValueError:
            with pytest.raises(ValueError, match=REFUSALS):
                raise
            return
    scores = model.decision_function(X)
    plain = X.astype(np.float64) @ model.coef.T + model.intercept
    assert np.isfinite(scores).all()
    assert_allclose(
        scores, plain, atol=1e-9 * (abs(X) @ abs(model.coef.T) + np.abs(model.intercept)).max()
    )
    assert np.all((model.issue_probability >= 0) & (model.issue_probability <= 1))
    assert len(model.next_to_verify(3)) <= 3
    assert model.task in repr(model)
