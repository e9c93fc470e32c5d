"""One suite that every learner passes."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor

import sprl
from sprl.datasets import corrupt

N_ROWS, CLEAN = 900, np.arange(100)
TASKS = ["two classes", "three classes", "numbers"]

pytestmark = pytest.mark.parametrize("learner", ["linear", "trees", "auto", "estimator"])


@cache
def draw(task, seed=0):
    """Features and true labels. The truth bends a little, so that "auto" has a use for trees."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1.7, 1.7, (N_ROWS, 4))
    signal = 2 * X[:, 0] + X[:, 1] + np.abs(X[:, 2])
    if task == "numbers":
        return X, signal + 0.2 * rng.normal(size=N_ROWS)
    return X, np.digitize(signal, [0.85] if task == "two classes" else [-0.4, 2.1])


def noisy(task):
    truth = draw(task)[1]
    return corrupt(truth, "uniform" if task == "numbers" else "pair", 0.25, CLEAN)


def fit(learner, X, y, clean=CLEAN, **options):
    if learner != "estimator":
        return sprl.fit(X, y, clean, learner=learner, **options)
    is_numbers = np.asarray(y).dtype.kind == "f" and len(np.unique(y)) > 10
    return sprl.fit(
        X, y, clean, estimator=Ridge() if is_numbers else LogisticRegression(), **options
    )


@cache
def fitted(learner, task):
    return fit(learner, draw(task)[0], noisy(task))


def error(model, task):
    """On new rows: the share of mistakes, or the RMSE in deviations."""
    X, truth = draw(task, seed=1)
    if task == "numbers":
        return np.sqrt(np.mean((model.predict(X) - truth) ** 2)) / truth.std()
    return np.mean(model.predict(X) != truth)


@pytest.mark.parametrize("task", TASKS)
def test_wrong_labels_are_found_and_not_learnt(learner, task):
    model, wrong = fitted(learner, task), noisy(task) != draw(task)[1]
    assert error(model, task) < {"two classes": 0.1, "three classes": 0.16, "numbers": 0.26}[task]
    flagged = model.issues()["row"]
    assert wrong[flagged].mean() > 0.8
    assert len(flagged) > 0.6 * wrong.sum()
    assert model.noise_rate == pytest.approx(0.25, abs=0.08)
    assert_array_equal(np.sort(flagged), np.flatnonzero(~model.selected))


@pytest.mark.parametrize("task", TASKS)
def test_right_labels_are_left_alone(learner, task):
    assert len(fit(learner, *draw(task)).issues()) < 0.02 * N_ROWS


@pytest.mark.parametrize("task", TASKS[:2])
def test_probabilities_are_those_of_the_true_class(learner, task):
    model, X = fitted(learner, task), draw(task, seed=1)[0]
    chances = model.predict_proba(X)
    assert_allclose(chances.sum(axis=1), 1)
    assert_array_equal(chances.argmax(axis=1), model.predict(X))
    assert chances.max(axis=1).mean() == pytest.approx(1 - error(model, task), abs=0.06)
    if task == "three classes":
        assert_allclose(chances, softmax(model.decision_function(X), axis=1))


@pytest.mark.parametrize("task", TASKS[1:])
def test_a_fit_repeats_and_pickles(learner, task):
    X, y = draw(task)[0].copy(), noisy(task)
    X.flags.writeable = y.flags.writeable = False
    first, second = fitted(learner, task), fit(learner, X, y)
    for copy in (second, pickle.loads(pickle.dumps(first))):
        assert_array_equal(copy.decision_function(X), first.decision_function(X))
        assert_array_equal(copy.issue_probability, first.issue_probability)


@pytest.mark.parametrize("task", TASKS[1:])
def test_labels_of_no_weight_have_no_effect(learner, task):
    X, y = draw(task)[0], noisy(task)
    weights = 1.0 * (np.arange(N_ROWS) < 700)
    other = np.where(weights > 0, y, y[::-1])
    first, second = (fit(learner, X, each, sample_weight=weights) for each in (y, other))
    assert_allclose(first.decision_function(X), second.decision_function(X), atol=1e-6)


def test_weights_decide_between_conflicting_labels(learner):
    X, truth = draw("numbers")
    heavy = np.arange(N_ROWS) % 2 == 0
    model = fit(learner, X, truth + 0.5 * heavy, None, sample_weight=np.where(heavy, 9, 1))
    assert np.mean(model.predict(X) - truth) == pytest.approx(0.45, abs=0.08)


def test_class_weight_favours_a_class(learner):
    X, y = draw("two classes")[0], noisy("two classes")
    weighted = fit(learner, X, y, class_weight={0: 1, 1: 8})
    assert weighted.predict(X).mean() > fitted(learner, "two classes").predict(X).mean() + 0.02


@pytest.mark.parametrize("task", TASKS[1:])
def test_missing_labels_are_filled_in(learner, task):
    (X, truth), missing = draw(task), np.arange(N_ROWS) >= 600
    model = fit(learner, X, np.where(missing, np.nan, noisy(task)))
    assert np.corrcoef(model.labels()[missing], truth[missing])[0, 1] > 0.85
    assert not model.selected[missing].any()


def test_a_sample_that_confirms_the_labels_is_not_refitted(learner):
    X, y = draw("three classes")
    as_usual, unfitted = (fit(learner, X, y, original_y=y, refit=k) for k in ("auto", False))
    assert_array_equal(as_usual.decision_function(X), unfitted.decision_function(X))


def test_reviewed_rows_are_trusted(learner):
    task = "three classes"
    (X, truth), y = draw(task), noisy(task)
    reviewed = fitted(learner, task).issues(60)["row"]
    y[reviewed] = truth[reviewed]
    model = fit(learner, X, y, reviewed_idx=reviewed)
    assert not model.issue_probability[reviewed].any()
    assert error(model, task) < 0.16


def test_a_known_transition_matrix_undoes_a_majority_of_wrong_labels(learner):
    X, truth = draw("two classes")
    transition = np.array([[0.4, 0.6], [0, 1]])
    model = fit(learner, X, corrupt(truth, transition), None, transition_matrix=transition)
    assert error(model, "two classes") < 0.13
    assert_array_equal(model.transition_matrix, transition)


@pytest.mark.parametrize("alike", ["copies", "groups"])
def test_alike_rows_do_not_vouch_for_each_other(learner, alike):
    """These labels are pure noise, so only a leak lets a held-out row predict its own."""
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(60), 10)
    X, y = rng.normal(size=(60, 12))[groups], rng.normal(size=60)[groups]
    options = {}
    if alike == "groups":
        X, options = X + 1e-3 * rng.normal(size=X.shape), {"groups": groups}
    if learner == "estimator":
        options["estimator"] = KNeighborsRegressor()
    else:
        options["learner"] = learner
    held_out = sprl.fit(X, y, **options)._audit.suggested
    assert np.corrcoef(held_out, y)[0, 1] < 0.35


def test_units_of_labels_do_not_matter(learner):
    X, y = draw("numbers")[0], noisy("numbers")
    scaled = fit(learner, X, 1e9 + 1e6 * y)
    expected = fitted(learner, "numbers").predict(X)
    assert np.std((scaled.predict(X) - 1e9) / 1e6 - expected) < 0.03 * expected.std()


def test_a_frame_keeps_its_names(learner):
    X = pd.DataFrame(draw("numbers")[0], columns=list("abcd"))
    model = fit(learner, X, noisy("numbers"))
    assert_allclose(model.predict(X), fitted(learner, "numbers").predict(X.to_numpy()), atol=1e-4)
    with pytest.raises(ValueError, match=r"names|column"):
        model.predict(X[list("dcba")])


def test_progress_is_shown(learner, capsys):
    fit(learner, *draw("two classes"), progress=True)
    assert "sprl" in capsys.readouterr().err
