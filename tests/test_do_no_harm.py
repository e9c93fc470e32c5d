"""Kinds of data on which a robust fit could end behind a plain one, or accuse right labels."""

import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.metrics import log_loss, roc_auc_score

import sprl
from sprl.datasets import corrupt

CLEAN = np.arange(100)


def linear(n, p=6, noise=0.3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    signal = X @ rng.normal(size=p)
    signal /= signal.std()
    return X, signal, signal + noise * rng.normal(size=n), rng


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


@pytest.fixture
def small_pilot(monkeypatch):
    monkeypatch.setattr("sprl._method.pilot.pilot_size", lambda n_rows, *_: n_rows // 8)


def test_a_seeded_part_of_the_harm_sweep(monkeypatch):
    monkeypatch.setattr(sys, "path", [str(Path(__file__).parents[1] / "benchmarks"), *sys.path])
    from harm import is_harm, outcome, peer_errors
    from harm_problems import draw_problem

    harmed = []
    for seed in range(20_000, 20_040):
        problem = draw_problem(seed)
        error, flagged = outcome(problem)
        if is_harm(error - min(peer_errors(problem)), flagged):
            harmed.append(problem.description)
    assert len(harmed) <= 1, harmed


@pytest.mark.parametrize(("n_classes", "n_clean"), [(60, 100), (60, 0), (300, 100)])
def test_many_classes_with_few_rows_each(n_classes, n_clean):
    rng, n = np.random.default_rng(n_classes), 8 * n_classes
    y = np.append(rng.permutation(np.arange(n) % n_classes), rng.integers(n_classes, size=1000))
    X = rng.normal(size=(n_classes, 30))[y] + rng.normal(size=(len(y), 30))
    model = sprl.fit(X[:n], y[:n], range(n_clean), task="classification")
    plain = LogisticRegression(C=0.1).fit(X[:n], y[:n])
    assert np.mean(model.predict(X[n:]) == y[n:]) > plain.score(X[n:], y[n:]) - 0.03
    assert len(model.issues()) < (0.03 if n_clean else 0.1) * n


def test_a_rare_class_with_no_verified_row_is_kept():
    X, signal, _, _ = linear(4000)
    y = 1 * (signal > 0)
    y[3950:], X[3950:, 0] = 2, X[3950:, 0] + 5
    model = sprl.fit(X, y, CLEAN)
    assert np.mean(model.predict(X[3950:]) == 2) > 0.8
    assert np.mean(model.issue_probability[3950:] > 0.5) < 0.1


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_class_under_flips_is_ranked_the_right_way(seed):
    X, _, blurred, _ = linear(12_000, seed=seed)
    truth = 1 * (blurred > 2.3)
    model = sprl.fit(X, corrupt(truth, "symmetric", 0.15, CLEAN, seed=seed), CLEAN)
    assert roc_auc_score(truth, model.decision_function(X)) > 0.85


def test_a_category_seen_once_is_not_accused():
    X, _, y, _ = linear(1500)
    y[1000:1010] += 3
    model = sprl.fit(np.column_stack([X, np.eye(1500)[:, 1000:1010]]), y, CLEAN)
    assert model.issue_probability[1000:1010].max() < 0.5


AMOUNTS = {
    "counts": lambda rng, mean: 1.0 * rng.poisson(2 * mean),
    "skewed": lambda rng, mean: mean * rng.lognormal(0, 0.8, len(mean)),
    "mostly zero": lambda rng, mean: (
        (rng.random(len(mean)) < mean / 12) * rng.gamma(2, 9, len(mean))
    ),
    "fanning": lambda rng, mean: mean * (1 + 0.5 * rng.normal(size=len(mean))),
}


@pytest.mark.parametrize("kind", AMOUNTS)
def test_uneven_amounts_keep_their_mean(kind):
    for seed in range(4):
        X, signal, _, rng = linear(4000, seed=seed)
        y = AMOUNTS[kind](rng, np.exp(0.5 * signal))
        model = sprl.fit(X, y, CLEAN, task="regression")
        assert model.predict(X).mean() == pytest.approx(y.mean(), rel=0.15)
        assert len(model.issues()) < 0.01 * len(y)


def test_probabilities_are_as_good_as_a_plain_fits():
    X, signal, _, rng = linear(6000, 20)
    y = 3 * signal + rng.logistic(size=6000) > 0
    models = sprl.fit(X[:3000], y[:3000], CLEAN), LogisticRegression().fit(X[:3000], y[:3000])
    ours, plain = (log_loss(y[3000:], each.predict_proba(X[3000:])) for each in models)
    assert ours < 1.02 * plain


@pytest.mark.parametrize("seed", range(10))
def test_fewer_verified_rows_than_weak_features_do_not_condemn_the_rest(seed):
    X, _, y, _ = linear(1500, 60, noise=10, seed=seed)
    assert sprl.fit(X, y, range(10)).noise_rate < 0.3


@pytest.mark.parametrize("n_wrong", [1, 9])
def test_gross_verified_labels_do_not_spoil_the_fit(n_wrong):
    X, signal, truth, rng = linear(1500)
    y = corrupt(truth, "shifted", 0.2, range(300))
    y[:n_wrong] += rng.choice([-1, 1], n_wrong) * rng.uniform(10, 40, n_wrong)
    with pytest.warns(sprl.SPRLWarning, match="grossly"):
        model = sprl.fit(X, y, range(300))
    assert rmse(model, X, signal) < 0.06
    assert model.noise_rate == pytest.approx(0.2, abs=0.03)


def test_sentinel_cells_do_not_flatten_their_column():
    X, signal, y, _ = linear(3000)
    marked = X.copy()
    marked[500:505, 0] = -999_999
    assert rmse(sprl.fit(marked, y, CLEAN), X, signal) < 0.05


def test_a_sentinel_cell_is_no_reason_to_doubt_its_label():
    X, _, y, _ = linear(3000)
    X[500:510, 0], given = -999_999, corrupt(y, "shuffled", 0.1, range(510))
    assert sprl.fit(X, given, CLEAN).issue_probability[500:510].max() < 0.5


@pytest.mark.parametrize("noise", [0.3, 10])
@pytest.mark.parametrize("n_clean", [10, 300])
@pytest.mark.parametrize("end", [1, -1])
def test_the_lowest_or_highest_labels_are_no_sample(end, n_clean, noise):
    X, _, y, _ = linear(1500, noise=noise)
    model = sprl.fit(X, y, np.argsort(end * y)[:n_clean])
    assert rmse(model, X, y) < 1.02 * rmse(RidgeCV().fit(X, y), X, y)
    assert len(model.issues()) < 15


@pytest.mark.parametrize("offset", [2, 5, 50])
def test_an_offset_on_every_noisy_label_is_not_taken_for_a_choice_of_rows(offset):
    X, signal, y, _ = linear(1500)
    y[100:] += offset
    assert rmse(sprl.fit(X, y, CLEAN), X, signal) < 0.15


def test_the_oldest_rows_of_a_drifting_table_are_no_sample():
    X, _, y, _ = linear(3000)
    time = np.linspace(0, 1, 3000)
    X, y = np.column_stack([X, time]), y + 2 * np.sin(9 * time)
    model = sprl.fit(X, y, CLEAN)
    assert rmse(model, X, y) < 1.02 * rmse(Ridge().fit(X, y), X, y)
    assert len(model.issues()) < 30


def test_verified_positives_among_unlabelled_rows():
    X, _, blurred, rng = linear(3000)
    truth = blurred > 0.5
    known = truth & (rng.random(3000) < 0.3)
    assert np.mean(sprl.fit(X, known, known).predict(X) == truth) > 0.88


def test_earlier_issues_as_the_verified_rows():
    X, signal, _, rng = linear(3000)
    y = 3 * signal + rng.logistic(size=3000) > 0
    model = sprl.fit(X, y, sprl.fit(X, y).issues(100)["row"])
    assert np.mean(model.predict(X) == (signal > 0)) > 0.97


def test_rare_categories_outside_the_pilot_are_learnt(small_pilot):
    X, signal, y, rng = linear(8000)
    levels = np.where(rng.random(8000) < 0.03, rng.integers(1, 21, 8000), 0)
    effects = np.append(0, 2 * rng.normal(size=20))[levels]
    X = np.column_stack([X, np.eye(21)[levels, 1:]])
    plain = Ridge().fit(X, y + effects)
    ours = rmse(sprl.fit(X, y + effects, CLEAN), X, signal + effects)
    assert ours < rmse(plain, X, signal + effects) + 0.03


def test_a_gross_verified_label_outside_the_pilot(small_pilot):
    X, signal, y, _ = linear(8000)
    y[:5] = 1e9
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sprl.SPRLWarning)
        assert rmse(sprl.fit(X, y, range(4000)), X, signal) < 0.03


def test_class_weight_does_not_reach_the_audit(small_pilot):
    X, _, blurred, _ = linear(8000)
    y = corrupt(1 * (blurred > 1), "symmetric", 0.1, CLEAN)
    plain, weighted = (sprl.fit(X, y, CLEAN, class_weight=each) for each in (None, {1: 30}))
    assert np.array_equal(plain.issue_probability, weighted.issue_probability)


def test_correlated_columns_past_the_gram_limit(monkeypatch):
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(2000, 10))
    X = factors @ rng.normal(size=(10, 400)) / 3 + 0.5 * rng.normal(size=(2000, 400))
    truth = 1 * (factors[:, 0] > 0)
    y = corrupt(truth[:1000], "symmetric", 0.3, CLEAN)

    def error():
        return np.mean(sprl.fit(X[:1000], y, CLEAN).predict(X[1000:]) != truth[1000:])

    within = error()
    monkeypatch.setattr("sprl._learners.linear.learner.MOST_GRAM_FEATURES", 399)
    assert error() < within + 0.02


@pytest.mark.parametrize("n_rows", [450, 1000])
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_falling_spectrum_past_the_gram_limit(monkeypatch, task, n_rows):
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(3000, 400)) / np.arange(1, 401) ** 0.5
    X = factors @ np.linalg.qr(rng.normal(size=(400, 400)))[0] + 1
    truth = factors[:, :10].sum(axis=1)
    truth = 1 * (truth > 0) if task == "classification" else truth / truth.std()
    noise = "symmetric" if task == "classification" else "shuffled"
    y = corrupt(truth[:n_rows], noise, 0.2, CLEAN)

    def outcome():
        model = sprl.fit(X[:n_rows], y, CLEAN)
        return np.abs(model.predict(X[1000:]) - truth[1000:]).mean(), model.noise_rate

    error, rate = outcome()
    monkeypatch.setattr("sprl._learners.linear.learner.MOST_GRAM_FEATURES", 399)
    assert outcome() == (pytest.approx(error, abs=0.02), pytest.approx(rate, abs=0.04))


@pytest.mark.parametrize("n_rows", [300, 600])
def test_the_first_rows_of_wide_data_pass_for_a_random_sample(n_rows):
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=n_rows)
    X = rng.normal(size=(n_rows, 1000)) + 0.2 * truth[:, None]
    model = sprl.fit(X, corrupt(truth, "symmetric", 0.3, CLEAN), CLEAN)
    assert model.noise_rate == pytest.approx(0.3, abs=0.06)
    assert model.estimate("share")["estimate"][1] == pytest.approx(truth.mean(), abs=0.08)

    X[:, 0] = np.arange(n_rows)  # Now they are plainly the oldest.
    with pytest.raises(ValueError, match="no random sample"):
        sprl.fit(X, truth, CLEAN).estimate("share")


@pytest.mark.parametrize("n_verified", [0, 3])
@pytest.mark.parametrize("bend", [lambda x: 3.0 * (x > 1), lambda x: 1.5 * x**2])
def test_a_bend_in_one_column_is_not_taken_for_wrong_numbers(bend, n_verified):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(2000, 8))
        y = X[:, 1] + bend(X[:, 0]) + 0.2 * rng.normal(size=2000)
        model = sprl.fit(X, y, np.arange(n_verified))
        assert len(model.issues()) < 20
        assert abs(np.mean(model.predict(X) - y)) < 0.05


@pytest.mark.parametrize(("n_verified", "offset"), [(100, 3), (0, 1000)])
def test_wrong_numbers_that_follow_a_column_are_still_found(n_verified, offset):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 8))
    wrong = (X[:, 0] > 1) & (np.arange(2000) >= n_verified)
    y = X[:, 1] + 0.2 * rng.normal(size=2000) + offset * wrong
    model = sprl.fit(X, y, np.arange(n_verified))
    assert np.mean((model.issue_probability > 0.5) == wrong) > 0.99


@pytest.mark.parametrize("seed", range(3))
def test_junk_that_outnumbers_the_amounts_that_are_not_zero(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1500, 10))
    truth = (rng.random(1500) < 0.06 * np.exp(X[:, 0] / 2)) * rng.gamma(2, 500, 1500)
    model = sprl.fit(X, corrupt(truth, "uniform", 0.3, CLEAN, seed=seed), CLEAN)
    assert np.sqrt(np.mean((model.predict(X) - truth) ** 2)) < 1.05 * truth.std()
    assert model.noise_rate == pytest.approx(0.3, abs=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_gross_verified_numbers_do_not_vouch_for_each_other(seed):
    X, signal, y, _ = linear(500, seed=seed)
    y[:3] += [-16, -9, 18]
    with pytest.warns(sprl.SPRLWarning, match="0, 1, 2 grossly"):
        model = sprl.fit(X, y, CLEAN)
    assert rmse(model, X, signal) < 0.08
