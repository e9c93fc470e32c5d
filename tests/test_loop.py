"""Properties of Algorithm 1 that hold for every loss and matrix type."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from layouts import VIEWS, exact_in_float32, thinned
from numpy.testing import assert_allclose, assert_array_equal

import sprl
from sprl.datasets import corrupt, make_regression

LOSSES = ["squared", "hinge", "logistic", "gce", "sce", "softmax_mae"]


def problem(loss, n_features, n_classes=2, seed=0):
    data = make_regression(25, 225, n_features, seed=seed)
    X = exact_in_float32(thinned(data.X, 0.5 if n_features < 100 else 0.08, seed))
    if loss == "squared":
        return X, data.y, data.clean_idx
    classes = np.argsort(np.argsort(X @ data.coef)) * n_classes // len(X)
    return X, corrupt(classes, "symmetric", 0.2, data.clean_idx, seed=seed), data.clean_idx


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("layout", ["c", "float32 fortran", "csr"])
@pytest.mark.parametrize("n_features", [6, 300])
@pytest.mark.parametrize("loss", LOSSES)
def test_the_objective_never_rises(loss, n_features, layout, seed):
    X, y, clean_idx = problem(loss, n_features, 2 + seed // 2 * 3, seed)
    model = sprl.fit(
        VIEWS[layout](X),
        y,
        clean_idx,
        preset="paper",
        loss=loss,
        mu=1.4,
        fit_intercept=seed % 2 == 1,
        sample_weight=np.random.default_rng(seed).uniform(0, 4, len(y)),
    )
    history = model.history
    assert np.diff(history.objective).max() <= 1e-9
    assert np.all(np.diff(history.threshold) >= 0)
    assert history.n_selected[-1] == model.selected.sum()
    assert model.selected[clean_idx].all()
    assert model.converged


@pytest.mark.parametrize("layout", VIEWS)
@pytest.mark.parametrize(("loss", "n_classes"), [("hinge", 2), ("logistic", 2), ("logistic", 13)])
def test_layouts_agree(loss, n_classes, layout):
    X, y, clean_idx = problem(loss, 9, n_classes)
    options = {"preset": "paper", "loss": loss, "fit_intercept": True, "mu": 2}
    tidy, other = (sprl.fit(x, y, clean_idx, **options) for x in (X, VIEWS[layout](X)))
    assert_array_equal(other.selected, tidy.selected)
    assert_allclose(other.coef, tidy.coef, atol=1e-4)
    assert_allclose(tidy.decision_function(VIEWS[layout](X)), tidy.decision_function(X), atol=1e-12)


@pytest.mark.parametrize("loss", ["squared", "hinge", "logistic"])
def test_a_weight_of_m_equals_m_copies(loss):
    X, y, clean_idx = problem(loss, 6)
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    clean = np.isin(np.arange(len(y)), clean_idx)
    options = {"preset": "paper", "loss": loss, "fit_intercept": True, "standardize": True}
    weighted = sprl.fit(X, y, clean, sample_weight=counts, **options)
    copied = sprl.fit(*(np.repeat(a, counts, axis=0) for a in (X, y, clean)), **options)
    assert_allclose(weighted.coef, copied.coef, atol=1e-9 if loss == "squared" else 2e-3)
    assert_array_equal(np.repeat(weighted.selected, counts), copied.selected)


def test_simd_levels_agree():
    cases = [(problem(loss, p), loss) for loss in LOSSES[:3] for p in (50, 300)]
    script = (
        "import pickle, sys, sprl\n"
        "assert 'sprl._core_avx2' not in sys.modules\n"
        "cases = pickle.load(sys.stdin.buffer)\n"
        "models = [sprl.fit(*data, preset='paper', loss=loss) for data, loss in cases]\n"
        "pickle.dump(models, sys.stdout.buffer)"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script],
        input=pickle.dumps(cases),
        env={**os.environ, "SPRL_SIMD": "baseline"},
    )
    for (data, loss), baseline in zip(cases, pickle.loads(output), strict=True):
        model = sprl.fit(*data, preset="paper", loss=loss)
        assert_array_equal(model.selected, baseline.selected)
        assert_allclose(model.coef, baseline.coef, atol=5e-3 if loss == "hinge" else 1e-4)


def test_running_out_of_passes_warns():
    with pytest.warns(sprl.ConvergenceWarning, match="max_iter"):
        model = sprl.fit(*problem("squared", 4), preset="paper", max_iter=3)
    assert not model.converged
    assert model.n_iter == 3
    assert_allclose(model.history.threshold, [0.1, 0.11, 0.121])
