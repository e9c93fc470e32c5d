"""The bare call on classes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

import sprl
from sprl._data.problem import read_problem
from sprl._learners.linear.engine import Engine, Run
from sprl._learners.linear.held_out import LeaveOneOut
from sprl.datasets import corrupt, make_classification

N, CLEAN = 3000, np.arange(100)


def draw(n_classes=3, n_features=12, shares=None, seed=0):
    """Overlapping Gaussian classes. Returns training rows, and the test error of a predictor."""
    rng = np.random.default_rng(seed)
    y = rng.choice(n_classes, 2 * N, p=shares)
    centres = rng.normal(size=(n_classes, n_features)) * 2.6 / np.sqrt(n_features)
    X = centres[y] + rng.normal(size=(2 * N, n_features))
    return X[:N], y[:N], lambda model: np.mean(model.predict(X[N:]) != y[N:])


def ordinary(X, y):
    return LogisticRegression(C=0.3).fit(X, y)


@pytest.mark.parametrize(
    ("n_classes", "noise", "rate"),
    [
        (3, "pair", 0),
        (2, "symmetric", 0.3),
        (2, "symmetric", 0.75),
        (5, "symmetric", 0.6),
        (4, "pair", 0.45),
    ],
)
def test_comes_close_to_knowing_every_label_and_finds_the_wrong_ones(n_classes, noise, rate):
    X, y, error = draw(n_classes)
    given = corrupt(y, noise, rate, CLEAN)
    model = sprl.fit(X, given, CLEAN)
    assert error(model) < error(ordinary(X, y)) + (0.02 if rate else 0.006)
    assert model.noise_rate == pytest.approx(rate, abs=0.04)
    observed = [
        np.bincount(given[y == k], minlength=n_classes) / np.sum(y == k) for k in range(n_classes)
    ]
    assert_allclose(model.transition_matrix, observed, atol=0.08)
    bins = (model.issue_probability * 5).astype(int)
    assert np.abs(np.bincount(bins, model.issue_probability - (given != y))).sum() / N < 0.04
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_the_papers_generator():
    data = make_classification(100, 5000, 200, 0.3)
    coef = sprl.fit(data.X, data.y, data.clean_idx).coef
    accuracy = 1 - np.arccos(coef @ data.coef / np.linalg.norm(coef)) / np.pi
    assert accuracy > 0.855


def test_worthless_labels_match_clean_only():
    X, y, error = draw()
    model = sprl.fit(X, corrupt(y, np.full((3, 3), 1 / 3), None, CLEAN), CLEAN)
    assert error(model) < error(ordinary(X[CLEAN], y[CLEAN])) + 0.02


def test_the_refit_overrules_a_labelling_rule():
    X, y, error = draw(2)
    given = np.where(np.arange(N) < 100, y, X[:, 0] > 0)
    with_refit, without = (sprl.fit(X, given, CLEAN, refit=refit) for refit in ("auto", False))
    assert error(with_refit) < min(
        error(without) - 0.05, error(ordinary(X[CLEAN], y[CLEAN])) + 0.03
    )
    informed = sprl.fit(X, given, CLEAN, original_y=(X[:, 0] > 0) * 1)
    assert informed.noise_rate == pytest.approx(np.mean(given != y), abs=0.08)


def test_original_y_may_cover_only_the_clean_rows():
    X, y, _ = draw()
    original = corrupt(y, "pair", 0.3)
    given, clean_idx = np.where(np.arange(N) < 100, y, original), CLEAN[::-1]
    full, short = (
        sprl.fit(X, given, clean_idx, original_y=o) for o in (original, original[clean_idx])
    )
    assert_array_equal(full.issue_probability, short.issue_probability)


def test_units_row_order_and_class_names_change_nothing():
    X, y, _ = draw(4)
    y = corrupt(y, "pair", 0.3, CLEAN)
    expected = sprl.fit(X, y, CLEAN).predict_proba(X)
    moved, order = (X + 1e3) * np.logspace(-9, 9, 12), np.random.default_rng(0).permutation(N)
    model = sprl.fit(moved[order], np.array(list("dcba"))[y[order]], order < 100)
    assert_allclose(model.predict_proba(moved)[:, ::-1], expected, atol=0.02)


@pytest.mark.parametrize("n_known", [1, 2, 3])
def test_classes_missing_from_the_clean_rows_are_learnt(n_known):
    X, y, error = draw(4)
    clean_idx = np.flatnonzero(y < n_known)[:100]
    model = sprl.fit(X, corrupt(y, "symmetric", 0.3, clean_idx), clean_idx)
    assert error(model) < error(ordinary(X, y)) + 0.03


def test_a_rare_class_is_not_masked_away():
    X, y, _ = draw(shares=[0.6, 0.37, 0.03])
    model = sprl.fit(X, corrupt(y, "symmetric", 0.2, CLEAN), CLEAN)
    recall, best = (np.mean(m.predict(X[y == 2]) == 2) for m in (model, ordinary(X, y)))
    assert recall > best - 0.15


@pytest.mark.parametrize("n_clean", [0, 1, 3, 10])
def test_few_clean_rows_or_none(n_clean):
    X, y, error = draw()
    given = corrupt(y, "pair", 0.3, CLEAN)
    assert error(sprl.fit(X, given, CLEAN[:n_clean])) < error(ordinary(X, y)) + 0.02


def test_a_few_wrong_clean_labels():
    X, y, error = draw()
    given = corrupt(y, "symmetric", 0.3, CLEAN)
    given[:4] = (given[:4] + 1) % 3
    assert error(sprl.fit(X, given, CLEAN)) < error(ordinary(X, y)) + 0.02


def test_every_row_clean():
    X, y, error = draw()
    model = sprl.fit(X, y, np.ones(N, bool))
    assert error(model) < error(ordinary(X, y)) + 0.005
    assert len(model.issues()) == 0


@pytest.mark.parametrize("kind", ["sparse", "wide"])
def test_x_that_could_be_memorised(kind):
    X, y, _ = draw(2)
    rng = np.random.default_rng(0)
    if kind == "sparse":
        words = rng.random((N, 4000)) < 0.004 * (
            1 + 0.8 * np.outer(2 * y - 1, rng.choice([-1, 1], 4000))
        )
        X = sparse.csr_array(words / 4.0)
    else:
        X, y = X[:400] @ rng.normal(size=(12, 1200)) + rng.normal(size=(400, 1200)), y[:400]
    given = corrupt(y, "symmetric", 0.25, CLEAN)
    model = sprl.fit(X, given, CLEAN)
    assert average_precision_score(given != y, model.issue_probability) > 0.8
    assert model.noise_rate == pytest.approx(0.25, abs=0.05)


def test_a_large_fit_uses_the_rows_outside_its_pilot():
    data = make_classification(100, 150_000, 20, 0.4)
    model = sprl.fit(data.X, data.y, data.clean_idx)
    assert np.mean(model.predict(data.X) == data.y_true) > 0.975
    assert model.noise_rate == pytest.approx(0.4, abs=0.02)


@pytest.mark.parametrize("loss", ["logistic", "hinge", "gce", "sce", "softmax_mae"])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_every_loss_under_the_defaults(loss, n_classes):
    X, y, error = draw(n_classes)
    model = sprl.fit(X, corrupt(y, "pair", 0.35, CLEAN), CLEAN, loss=loss)
    assert error(model) < error(ordinary(X, y)) + 0.025
    assert model.params["loss"] == loss


@pytest.mark.parametrize("preset", [None, "paper"])
@pytest.mark.parametrize("known", [False, True])
@pytest.mark.parametrize("correction", ["forward", "backward"])
def test_correction_alone_undoes_a_majority_of_flips(correction, known, preset):
    X, y, error = draw(2)
    matrix = np.array([[0.2, 0.8], [0.7, 0.3]])
    options = {"loss": "logistic", "lambda_max": np.inf, "refit": False, "fit_intercept": True}
    given = corrupt(y, matrix, None, CLEAN)
    model = sprl.fit(
        X,
        given,
        CLEAN,
        preset=preset,
        correction=correction,
        transition_matrix=matrix if known else None,
        **options,
    )
    assert error(model) < error(ordinary(X, y)) + 0.02
    assert_allclose(model.transition_matrix, matrix, atol=1e-12 if known else 0.06)
    uncorrected = sprl.fit(X, given, CLEAN, correction=False, **options)
    assert error(uncorrected) > 0.5
    assert uncorrected.transition_matrix is None


def test_given_options_are_used_as_given():
    X, y, _ = draw()
    y = corrupt(y, "symmetric", 0.3, CLEAN)
    given = {"alpha": 5.0, "lambda_max": 1.5, "tol": 1e-6, "correction": False, "refit": False}
    model = sprl.fit(X, y, CLEAN, standardize=False, **given)
    assert given.items() <= model.params.items()
    alone = LogisticRegression(C=0.1, tol=1e-8).fit(X[model.selected], y[model.selected])
    assert_allclose(model.predict_proba(X), alone.predict_proba(X), atol=2e-3)
    losses = -np.log(model.predict_proba(X)[np.arange(N), y])
    assert_array_equal(model.selected[100:], losses[100:] < 1.5)


@pytest.mark.parametrize("class_weight", ["balanced", {1: 9}])
def test_class_weight_acts_on_the_true_classes(class_weight):
    gaps = []
    for seed in range(6):
        X, y, _ = draw(2, shares=[0.9, 0.1], seed=seed)
        model = sprl.fit(X, corrupt(y, "symmetric", 0.2, CLEAN), CLEAN, class_weight=class_weight)
        weighted = LogisticRegression(class_weight=class_weight).fit(X, y)
        gaps.append(model.predict(X).mean() - weighted.predict(X).mean())
        assert model.predict(X).mean() > ordinary(X, y).predict(X).mean() + 0.02
    assert np.mean(np.abs(gaps)) < 0.025


def test_class_weight_multiplies_row_weights_under_the_preset():
    X, y, _ = draw()
    by_class = sprl.fit(X[:300], y[:300], CLEAN, preset="paper", class_weight={0: 3})
    by_row = sprl.fit(X[:300], y[:300], CLEAN, preset="paper", sample_weight=1 + 2 * (y[:300] == 0))
    assert_array_equal(by_class.coef, by_row.coef)


def test_an_earlier_model_is_a_useful_anchor():
    X, y, error = draw(3, 150)
    earlier = ordinary(X[200:], y[200:])
    fresh, anchored = (sprl.fit(X[:60], y[:60], range(10), anchor=a) for a in (None, earlier))
    assert error(anchored) < error(earlier) + 0.03 < error(fresh)


def test_held_out_scores_approximate_leaving_each_row_out():
    X, y, _ = draw(2, 30)
    X, y = X[:120], corrupt(y[:120], "symmetric", 0.2)
    problem = read_problem(X, y, None, alpha=3.0, standardize=False)
    engine, run = Engine(problem.features, problem.targets, problem.options), Run(problem.options)
    solver = engine.solver(run, evidence := engine.evidence(run))
    solver.solve(np.ones(120), run.penalty())
    seen, loss = engine.design.scores(solver.coefs)[:30, 0], engine.loss(run.options, evidence)
    approximate = (
        LeaveOneOut(engine, None).of_classes(solver, loss, np.ones(120), 3)[0].scores[:30, 0]
    )
    fits = (LogisticRegression(C=1 / 6).fit(np.delete(X, i, 0), np.delete(y, i)) for i in range(30))
    exact = np.array([fit.decision_function(X[i : i + 1])[0] for i, fit in enumerate(fits)])
    assert np.abs(approximate - exact).mean() < 0.15 * np.abs(seen - exact).mean()


@pytest.mark.parametrize("n_clean", [0, 3, 10])
def test_without_signal_the_majority_is_trusted(n_clean):
    errors = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(1500, 5)), rng.random(1500) < 0.1
        errors.append(np.mean(sprl.fit(X, y, range(n_clean)).predict(X) != y))
    assert max(errors) < 0.5
    assert np.median(errors) < 0.12


@pytest.mark.parametrize("n_clean", [0, 100])
def test_right_labels_that_no_line_fits_are_not_called_wrong(n_clean):
    draws = (np.random.default_rng(seed).normal(size=(1500, 5)) for seed in range(20))
    models = [sprl.fit(X, X[:, 0] * X[:, 1] > 0, range(n_clean)) for X in draws]
    assert max(len(model.issues()) for model in models) == 0
    assert np.mean([model.noise_rate for model in models]) < 0.05


def test_a_pilot_with_fewer_rows_than_features():
    X, y, error = draw(n_features=40)
    X, y = np.tile(X, (21, 1)), np.tile(y, 21)
    few = sprl.baselines.clean_only(X[:20], y[:20], range(20))
    assert error(sprl.baselines.clean_only(X, y, range(20))) == pytest.approx(error(few), abs=0.01)
    labelled = np.where(np.arange(len(y)) < 24, y, np.nan)
    few = sprl.fit(X[:24], y[:24], range(12))
    assert error(sprl.fit(X, labelled, range(12))) == pytest.approx(error(few), abs=0.1)


@pytest.mark.parametrize("by_label", [False, True])
def test_starting_on_a_sample_reaches_the_same_minimum(by_label):
    rng, n = np.random.default_rng(0), 140_000
    X = np.column_stack([rng.normal(size=(n, 2)), np.arange(n) // 50 == 1])  # a rare flag
    y = X @ [1, -2, 3] + rng.logistic(size=n) > 0
    X, y = (each[np.argsort(y)] if by_label else each for each in (X, y))
    problem = read_problem(X, y, None, alpha=0.5, standardize=False, lambda_max=np.inf)
    engine = Engine(problem.features, problem.targets, problem.options)
    run = Run(problem.options, np.zeros((4, 1)), from_sample=True)
    solver = engine.solver(run, engine.evidence(run))
    assert solver.uses_sample
    assert solver.solve(np.ones(n), run.penalty())
    expected = LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(X, y)
    assert_allclose(solver.coefs[:-1, 0], expected.coef_[0], rtol=5e-3)


@pytest.mark.parametrize("burst", [440, 4000])
def test_a_large_fit_keeps_a_class_that_comes_in_one_burst(burst):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(140_000, 5))
    y, rows = 1 * (X[:, 0] > 0), slice(1060, 1060 + burst)
    X[rows, 1] += 5
    y[rows] = 2
    assert np.mean(sprl.fit(X, y, CLEAN).predict(X[rows]) == 2) > 0.7


@pytest.mark.parametrize("loss", ["gce", "sce", "softmax_mae"])
def test_a_bounded_loss_alone_gets_a_sound_penalty(loss):
    X, y, error = draw(2, 600)
    X, y = sparse.csr_array(X[:900]), corrupt(y[:900], "symmetric", 0.3, CLEAN)
    alone = {"lambda_max": np.inf, "refit": False, "correction": False}
    bounded, plain = (sprl.fit(X, y, CLEAN, loss=each, **alone) for each in (loss, "logistic"))
    assert error(bounded) < error(plain) + 0.02
