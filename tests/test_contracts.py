"""What sprl must keep to with threadpoolctl, frame libraries and scikit-learn's models."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge, TweedieRegressor
from sklearn.svm import SVC, SVR, LinearSVC
from sklearn.tree import DecisionTreeRegressor
from threadpoolctl import ThreadpoolController

import sprl
from sprl._base.threads import single_threaded
from sprl._data.anchor import read_anchor

X = np.random.default_rng(1).normal(2, size=(150, 4))
FRAME = pd.DataFrame(X, columns=list("abcd"), index=np.arange(150) + 500)
AMOUNTS, CLASSES, CLEAN = 20 + X @ [1, -2, 3, 0], X[:, :3].argmax(1), np.arange(30)


def test_the_blas_limit_is_lifted_when_the_first_of_two_fits_ends_first():
    blas = ThreadpoolController().select(user_api="blas")
    before = [library["num_threads"] for library in blas.info()]
    if max(before, default=1) == 1:
        pytest.skip("The BLAS has one thread already.")
    second_began, first_ended = threading.Event(), threading.Event()

    def second():
        with single_threaded():
            second_began.set()
            assert first_ended.wait(30)

    with ThreadPoolExecutor(1) as pool:
        with single_threaded():
            assert 1 in [library["num_threads"] for library in blas.info()]
            pending = pool.submit(second)
            assert second_began.wait(30)
        first_ended.set()
        pending.result()
    assert [library["num_threads"] for library in blas.info()] == before


@pytest.mark.parametrize("progress", [None, False, True])
def test_a_stderr_that_can_only_write(progress, monkeypatch):
    lines = []
    monkeypatch.setattr(sys, "stderr", SimpleNamespace(write=lines.append, flush=lambda: None))
    sprl.fit(X, AMOUNTS, CLEAN, progress=progress)
    assert bool(lines) == bool(progress)


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: pytest.importorskip("pyarrow").record_batch(frame.to_dict("list")),
        nw.from_native,
        lambda frame: nw.from_native(pl.LazyFrame(frame.to_dict("list"))),
    ],
    ids=["record batch", "narwhals", "lazy narwhals"],
)
def test_columns_are_checked_in_every_kind_of_frame(convert):
    model = sprl.fit(convert(FRAME), AMOUNTS, CLEAN)
    assert model.feature_names == tuple("abcd")
    assert_allclose(model.predict(convert(FRAME)), AMOUNTS, atol=0.1)
    with pytest.raises(ValueError, match="another order"):
        model.predict(convert(FRAME[list("dcba")]))


def test_a_narwhals_frame_keeps_its_pandas_index():
    y = pd.Series(CLASSES, FRAME.index)
    issues = sprl.fit(nw.from_native(FRAME), nw.from_native(y, series_only=True), CLEAN).issues(3)
    assert_array_equal(issues.index, issues["row"] + 500)
    with pytest.raises(ValueError, match="same index as the rows, but in another order"):
        sprl.fit(nw.from_native(FRAME), nw.from_native(y[::-1], series_only=True), CLEAN)


@pytest.mark.parametrize(
    ("estimator", "table", "y"),
    [
        (Ridge(), FRAME, AMOUNTS),
        (TweedieRegressor(power=0), X, AMOUNTS),
        (PLSRegression(), X, AMOUNTS),
        (SVR(kernel="linear"), sparse.csr_matrix(X), AMOUNTS),
        (SVC(kernel="linear"), sparse.csr_matrix(X), CLASSES > 0),
        (LinearSVC(), X, CLASSES),
        (LogisticRegression(), X.astype(np.float32), CLASSES),
    ],
)
def test_an_anchor_gives_the_scores_of_its_model(estimator, table, y):
    estimator.fit(table, y)
    weights = read_anchor(estimator, 4, None, getattr(estimator, "classes_", None))
    scores = getattr(estimator, "decision_function", estimator.predict)(table)
    assert_allclose(X @ weights[:-1] + weights[-1], scores.reshape(len(X), -1), atol=1e-4)


@pytest.mark.parametrize(
    ("estimator", "y", "message"),
    [
        (SVC(kernel="linear"), CLASSES, "each pair of classes"),
        (SVC(kernel="linear", decision_function_shape="ovo"), CLASSES, "each pair of classes"),
        (PoissonRegressor(), AMOUNTS, "applies a link"),
        (TweedieRegressor(power=0, link="log"), AMOUNTS, "applies a link"),
    ],
)
def test_an_anchor_whose_coefficients_mean_something_else_is_refused(estimator, y, message):
    with pytest.raises(ValueError, match=message):
        sprl.fit(X, y, CLEAN, anchor=estimator.fit(X, y))


def test_a_sprl_model_that_is_not_linear_is_no_anchor():
    trees = sprl.fit(X, AMOUNTS, CLEAN, estimator=DecisionTreeRegressor(max_depth=2))
    with pytest.raises(ValueError, match="must be a linear model"):
        sprl.fit(X, AMOUNTS, CLEAN, anchor=trees)
