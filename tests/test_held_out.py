"""The linear learner's leave-one-out formulas, beside scikit-learn's refits."""

import numpy as np
import pytest
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression, RidgeCV

import sprl
from sprl._data.problem import read_problem
from sprl._learners.linear.engine import Engine
from sprl._learners.linear.learner import LinearLearner
from sprl._noise.interface import Evidence
from sprl.losses import Logistic


def learner_of(X, y):
    """The learner, and X in its units."""
    task = "regression" if y.dtype.kind == "f" else "classification"
    problem = read_problem(X, y, np.arange(20), task=task)
    engine = Engine(problem.features, problem.targets, problem.options)
    learner = LinearLearner(engine, None, lambda: None)
    return learner, engine.design.gather(np.arange(len(y)))


@pytest.mark.parametrize(("n_classes", "n_features", "gap"), [(2, 30, 2.5), (30, 15, 6)])
def test_classes_that_few_rows_separate(n_classes, n_features, gap):
    rng, y, alpha = np.random.default_rng(0), np.arange(180) % n_classes, 0.5
    centres = rng.normal(size=(n_classes, n_features)) * gap / n_features**0.5
    learner, Z = learner_of(centres[y] + rng.normal(size=(180, n_features)), y)
    learner.tolerance = 1e-9
    fit = learner.fit_classes(Evidence.at_face_value(learner.targets), Logistic(), alpha, None)

    def surprises(scores, labels):
        scores = np.column_stack([0 * scores, scores]) if n_classes == 2 else scores
        return -log_softmax(scores, axis=1)[np.arange(len(labels)), labels]

    refit, rows = LogisticRegression(C=1 / (2 * alpha), solver="newton-cg"), np.arange(60)
    scores = [
        refit.fit(np.delete(Z, i, 0), np.delete(y, i)).decision_function(Z[[i]]) for i in rows
    ]
    expected = surprises(np.concatenate(scores), y[rows]).mean()
    seen = surprises(refit.fit(Z, y).decision_function(Z[rows]), y[rows]).mean()
    found = surprises(fit.scores[rows], y[rows]).mean()
    assert found == pytest.approx(expected, abs=0.25 * (expected - seen))


@pytest.mark.parametrize("decay", [0, 0.5, 1])
@pytest.mark.parametrize("n_rows", [550, 1500])
def test_numbers_on_too_many_columns_for_a_gram_matrix(n_rows, decay):
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(n_rows, 600)) / np.arange(1, 601) ** decay
    y = factors @ rng.normal(size=600)
    y += 0.3 * y.std() * rng.normal(size=n_rows)
    learner, Z = learner_of(factors @ np.linalg.qr(rng.normal(size=(600, 600)))[0] + 2, y)
    assert not learner.engine.design.uses_gram
    fit = learner.fit(Evidence.at_face_value(learner.targets))

    y = learner.targets.y
    exact = RidgeCV([fit.state.strength], store_cv_results=True).fit(Z, y)
    found, expected = np.abs(y - fit.scores[:, 0]), exact.cv_results_[:, 0] ** 0.5
    assert np.abs(found - expected).mean() < 0.15 * expected.mean()


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize(
    ("n_labels", "unit", "options"),
    [
        (30, 1, {}),
        (700, 1e120, {"standardize": False}),
        (700, 1e-120, {"standardize": False}),
        (700, 1, {"fit_intercept": False}),
        (700, 1, {"groups": np.arange(700) // 2}),
    ],
)
def test_a_spectrum_serves_any_rows_and_units(monkeypatch, task, n_labels, unit, options):
    monkeypatch.setattr("sprl._learners.linear.learner.MOST_GRAM_FEATURES", 20)
    monkeypatch.setattr("sprl._learners.linear.learner.MOST_EXACT_FEATURES", 20)
    rng = np.random.default_rng(0)
    signal = rng.normal(size=700)
    X = np.outer(signal, rng.normal(size=100)) + rng.normal(size=(700, 100))
    X[:, :5] = 0
    y = np.where(np.arange(700) < n_labels, signal if task == "regression" else signal > 0, np.nan)
    model = sprl.fit(X * unit, y, np.arange(20), task=task, **options)
    assert np.corrcoef(model.decision_function(X * unit), signal)[0, 1] > 0.95
    assert model.noise_rate < 0.1
