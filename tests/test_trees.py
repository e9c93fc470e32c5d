"""What only trees do. test_learners.py has what every learner does."""

import os
import pickle
import subprocess
import sys
from functools import cache

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from tables import make_reviews

import sprl
from sprl._learners.trees import learner as tree_learner
from sprl._method import pilot, with_trees
from sprl.datasets import corrupt

CLEAN = np.arange(100)
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def draw(n_classes, n_rows=1500, seed=0):
    """A truth that no linear model can follow. With no classes, the labels are numbers."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5))
    signal = X[:, 0] * X[:, 1] + np.abs(X[:, 2])
    if not n_classes:
        return X, signal + 0.2 * rng.normal(size=n_rows)
    return X, np.digitize(signal, [0.75] if n_classes == 2 else [0.3, 1.2])


def error(model, n_classes):
    X, truth = draw(n_classes, 4000, seed=1)
    if n_classes:
        return np.mean(model.predict(X) != truth)
    return np.sqrt(np.mean((model.predict(X) - truth) ** 2)) / truth.std()


def default_lightgbm(X, y, n_classes):
    return (LGBMClassifier if n_classes else LGBMRegressor)(verbose=-1, n_jobs=1).fit(X, y)


@cache
def fitted(n_classes):
    return sprl.fit(*draw(n_classes), CLEAN, learner="auto", n_threads=1)


def has_trees(model):
    return "boosted trees" in repr(model)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_right_labels_give_what_lightgbm_gives(n_classes):
    peer = default_lightgbm(*draw(n_classes), n_classes)
    assert error(fitted(n_classes), n_classes) < error(peer, n_classes) + 0.02
    assert len(fitted(n_classes).issues()) < 15


@pytest.mark.parametrize(("n_classes", "noise"), [(0, "uniform"), (2, "symmetric"), (3, "pair")])
def test_wrong_labels_give_much_better(n_classes, noise):
    X, truth = draw(n_classes, 3000)
    y = corrupt(truth, noise, 0.3, CLEAN)
    model = sprl.fit(X, y, CLEAN, learner="auto")
    assert error(model, n_classes) < error(default_lightgbm(X, y, n_classes), n_classes) - 0.03
    assert model.noise_rate == pytest.approx(0.3, abs=0.1)


def test_a_sharp_bend_is_not_taken_for_wrong_labels():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 3))
    X[:, 1] = X[:, 1].round(1)
    y = X[:, 0] + 8 * (np.abs(X[:, 1]) > 1.8) + 0.1 * rng.normal(size=1500)
    model = sprl.fit(X, y, learner="auto")
    assert_allclose(model.predict([[0, 2.2, 0], [0, 0, 0]]), [8, 0], atol=0.5)
    assert len(model.issues()) < 15


@pytest.mark.parametrize("rate", [0, 0.2])
def test_an_exception_to_a_rule_is_not_taken_for_wrong_labels(rate):
    X = np.random.default_rng(0).normal(size=(2000, 3))
    truth = (X[:, 0] > 0) ^ (np.abs(X[:, 1]) > 1.4)
    model = sprl.fit(X, corrupt(truth, "symmetric", rate), learner="auto")
    assert np.mean(model.predict(X) != truth) < 0.05


def test_a_model_with_trees_has_no_coef():
    for name in ("coef", "intercept"):
        with pytest.raises(AttributeError, match=f"not linear.*no {name}"):
            getattr(fitted(2), name)


def test_auto_is_the_linear_model_where_trees_do_not_help():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 6))
    y = X @ np.arange(6) + rng.normal(size=1000)
    auto, linear, trees = (sprl.fit(X, y, CLEAN, learner=k) for k in ("auto", "linear", "trees"))
    assert_array_equal(auto.coef, linear.coef)
    assert has_trees(trees)
    assert np.std(trees.predict(X) - linear.predict(X)) < 0.2


def test_trees_that_were_asked_for_are_kept_under_noise():
    X = np.random.default_rng(0).normal(size=(400, 3))
    y = corrupt(X.sum(axis=1) > 0, "symmetric", 0.25, CLEAN)
    assert has_trees(sprl.fit(X, y, CLEAN, learner="trees"))


@pytest.mark.parametrize("seed", range(4))
def test_trees_that_were_asked_for_do_not_doubt_a_rare_class_that_is_hard_to_predict(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1200, 6))
    y = rng.random(1200) < 1 / (1 + np.exp(2 - X[:, 0]))
    linear, trees = (sprl.fit(X, y, CLEAN[:30], learner=each) for each in ("linear", "trees"))
    assert trees.noise_rate < linear.noise_rate + 0.02


def test_an_extreme_cell_in_a_new_row_moves_trees_less_than_a_line():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 3))
    y = 2 * np.tanh(X[:, 0]) + X[:, 1] * X[:, 2] + 0.2 * rng.normal(size=1500)
    linear, trees = (sprl.fit(X, y, CLEAN, learner=each) for each in ("linear", "trees"))
    assert trees.predict([[30, 0, 0]]) < 0.6 * linear.predict([[30, 0, 0]])


def test_a_sum_of_many_columns_is_left_to_the_line():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 30))
    y = X.sum(axis=1) + 4 * (X[:, 0] > 1) + 0.1 * rng.normal(size=3000)
    model = sprl.fit(X[:1500], y[:1500], CLEAN, learner="auto")
    assert np.std(model.predict(X[1500:]) - y[1500:]) < 0.3  # The line alone is off by 1.1.


def test_auto_spends_nothing_where_trees_cannot_help(monkeypatch):
    monkeypatch.setattr(with_trees, "TreeLearner", lambda *_: pytest.fail("trees were tried"))
    rng, (X, y) = np.random.default_rng(0), draw(2, 400)
    embedding = np.maximum(rng.normal(size=(400, 256)), 0)
    sprl.fit(X[:150], y[:150], learner="auto")
    sprl.fit(X, np.arange(400) % 20, learner="auto")
    sprl.fit(sparse.csr_array(X), y, learner="auto")
    sprl.fit(embedding, y, learner="auto")
    sprl.fit_table(pd.DataFrame({"vector": embedding[:, :64].tolist(), "y": y}), "y")
    sprl.fit_table(make_reviews(), "label")


def test_trees_take_the_plain_columns_beside_text_and_an_embedding():
    rng, (X, y) = np.random.default_rng(0), draw(2, 1000)
    table = pd.DataFrame(X, columns=list("abcde")).assign(
        review=make_reviews(1000)["review"], vector=rng.normal(size=(1000, 220)).tolist(), y=y
    )
    model = sprl.fit_table(table[:800], "y")
    assert np.mean(model.predict(table[800:]) == y[800:]) > 0.75


def test_auto_tries_a_wide_table_of_flags():
    X = np.random.default_rng(0).random((600, 210)) < 0.5
    y = 2.0 * (X[:, 0] & X[:, 1] & X[:, 2])
    assert has_trees(sprl.fit(X, y, learner="auto", task="regression"))


def test_categories_and_missing_values_are_split_on():
    rng = np.random.default_rng(0)
    shop, amount = rng.integers(12, size=1500), rng.normal(size=1500)
    amount[rng.random(1500) < 0.2] = np.nan
    y = np.where(np.isnan(amount), shop % 3 == 0, (shop % 2 == 0) == (amount > 0))
    table = pd.DataFrame({"shop": [f"shop{k}" for k in shop], "amount": amount, "y": y})
    model = sprl.fit_table(table[:1200], "y")
    assert np.mean(model.predict(table[1200:]) == y[1200:]) > 0.97
    assert np.isfinite(model.predict_proba(table.assign(shop="new", amount=None))).all()


@pytest.mark.parametrize("hold", [sparse.csr_array, sparse.csc_matrix, np.asfortranarray])
def test_any_layout_is_read(hold):
    X, y = draw(2)
    model = sprl.fit(hold(X), y, CLEAN, learner="trees")
    assert error(model, 2) < 0.12
    assert_allclose(model.decision_function(hold(X)), model.decision_function(X), atol=1e-9)


def test_predictions_take_any_rows():
    X, model = draw(3, 5000)[0], fitted(3)
    expected = model.decision_function(X)
    assert_allclose(model.decision_function(X[-1:]), expected[-1:])
    assert_allclose(model.decision_function(da.from_array(X, (2000, 5))).compute(), expected)
    with pytest.raises(ValueError, match="4 features"):
        model.predict(X[:, :4])
    with pytest.raises(ValueError, match="missing value"):
        model.predict(np.full((1, 5), np.nan))


X_SMALL, Y_SMALL = draw(0, 300)
AWKWARD = {
    "few rows": (X_SMALL[:4], [0, 1, 0, 1], {}),
    "constant columns": (np.ones((300, 5)), Y_SMALL, {}),
    "constant labels": (X_SMALL, np.full(300, 2.5), {}),
    "exact labels": (X_SMALL, X_SMALL[:, 0], {}),
    "one large group": (X_SMALL, Y_SMALL, {"groups": np.arange(300).clip(max=2)}),
    "a class seen once": (X_SMALL, np.append(Y_SMALL[1:] > 1, 2), {}),
    "many classes": (X_SMALL, np.arange(300) % 100, {"task": "classification"}),
    "an absurd label": (X_SMALL, np.append(Y_SMALL[1:], 1e300), {}),
    "an absurd cell": (np.vstack([X_SMALL[1:], np.full(5, 1e100)]), Y_SMALL, {}),
    "uneven weights": (X_SMALL, Y_SMALL > 1, {"sample_weight": np.geomspace(1e-30, 1e30, 300)}),
    "a large seed": (X_SMALL, Y_SMALL, {"seed": 2**40}),
    "no correction": (X_SMALL, Y_SMALL > 1, {"correction": False, "refit": False}),
    "a given threshold": (X_SMALL, Y_SMALL, {"lambda_max": 4.0}),
    "no threshold": (X_SMALL, Y_SMALL > 1, {"lambda_max": np.inf}),
}


@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_input_quietly_gives_a_sound_model(case, capfd):
    X, y, options = AWKWARD[case]
    model = sprl.fit(X, y, learner="trees", n_threads=3, **options)
    assert np.abs(model.decision_function(X_SMALL)).max() < 1e3
    assert np.isfinite(model.issue_probability).all()
    assert capfd.readouterr() == ("", "")


def test_a_linear_option_is_refused():
    with pytest.raises(ValueError, match="alpha is an option of the linear model"):
        sprl.fit(X_SMALL, Y_SMALL, learner="trees", alpha=1)
    assert not has_trees(sprl.fit(*draw(0), learner="auto", alpha=1))


def test_a_large_fit_learns_from_and_judges_all_rows(monkeypatch):
    monkeypatch.setattr(pilot, "PILOT_ROWS", 500)
    monkeypatch.setattr(tree_learner, "LARGE_ROWS", 500)
    X, truth = draw(2, 6000)
    y = corrupt(truth, "symmetric", 0.2, CLEAN)
    one, many = (sprl.fit(X, y, CLEAN, learner="auto", n_threads=n) for n in (1, 4))
    assert np.mean(one.labels() != truth) < 0.1
    assert np.mean(one.predict(X) != many.predict(X)) < 0.01


def test_the_seed_decides_and_threads_do_not():
    X, y = draw(0)
    same, other = (sprl.fit(X, y, CLEAN, learner="auto", n_threads=3, seed=k) for k in (0, 1))
    assert_allclose(same.predict(X), fitted(0).predict(X), atol=1e-6)
    assert np.std(other.predict(X) - same.predict(X)) > 0.01


@pytest.mark.parametrize("n_classes", [0, 3])
def test_a_file_holds_the_trees(n_classes, tmp_path):
    model, X = fitted(n_classes), draw(n_classes)[0]
    model.save(tmp_path / "model")
    for copy in (sprl.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.decision_function(X), model.decision_function(X))
        assert repr(copy) == repr(model)
    assert b"lightgbm.basic" not in pickle.dumps(model)


PREAMBLE = """
import os, sys, numpy as np, sprl
sys.modules.update(sklearn=None, dask=None, pandas=None)  # LightGBM is slow to load them.
X = np.random.default_rng(0).normal(size=(2000, 4))
y = X[:, 0] * X[:, 1]
"""


def run_python(script):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "2"}
    command = [sys.executable, "-c", PREAMBLE + script]
    return subprocess.check_output(command, env=environment, text=True, timeout=120).strip()


@posix_only
def test_a_fit_works_after_lightgbm_has_run_and_the_process_has_forked():
    script = """
import lightgbm, pickle, signal
sprl._learners.trees.learner.LARGE_ROWS = 500
sprl._learners.trees.boosting.MOST_STRIDES = 2
lightgbm.train({"num_threads": 2, "verbosity": -1}, lightgbm.Dataset(X, y), 2)
fit = lambda: pickle.loads(pickle.dumps(sprl.fit(X, y, learner="trees", n_threads=4))).predict(X)
before = fit()
if os.fork() == 0:
    signal.alarm(60)
    os._exit(int((fit() != before).any()))
print(os.wait()[1])
"""
    assert run_python(script) == "0"


@posix_only
def test_ctrl_c_stops_an_endless_stride():
    script = """
import lightgbm, signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
sprl._learners.trees.boosting.STRIDE = 10**12
threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    sprl.fit(X, y, learner="trees", n_threads=2)
except KeyboardInterrupt:
    print("stopped")
"""
    assert run_python(script) == "stopped"


def test_only_trees_need_lightgbm():
    script = """
sys.modules["lightgbm"] = None
sprl.fit(X, y).predict(X)
try:
    sprl.fit(X, y, learner="trees")
except ImportError as error:
    print(error)
"""
    assert run_python(script).endswith('pip install ".[table]"')
