"""A mapped file is read in stretches, and partly from a reserve. Neither may change the fit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sprl
from sprl.datasets import make_classification, make_regression


def mapped(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("spread", [0, 0.6])  # few rows near the threshold, or most
@pytest.mark.parametrize("preset", ["paper", None])
def test_numbers(tmp_path, dtype, spread, preset):
    data = make_regression(20, 70_000, 7)
    X, y = data.X.astype(dtype), data.y + spread * np.random.default_rng(0).normal(size=70_020)
    model, expected = (
        sprl.fit(table, y, data.clean_idx, preset=preset) for table in (mapped(X, tmp_path), X)
    )
    assert_array_equal(model.history.n_selected, expected.history.n_selected)
    assert_array_equal(model.selected, expected.selected)
    assert_allclose(model.coef, expected.coef, atol=1e-11)
    assert_allclose(model.history.objective, expected.history.objective)


@pytest.mark.parametrize("order", "CF")
def test_classes_in_a_slice_of_a_file(tmp_path, order):
    data = make_classification(50, 9000, 6)
    X = mapped(np.asarray(data.X, order=order), tmp_path)[:, 1:]
    model, expected = (sprl.fit(table, data.y, data.clean_idx) for table in (X, data.X[:, 1:]))
    assert_allclose(model.coef, expected.coef, rtol=1e-6)


def test_a_bad_cell_is_named(tmp_path):
    data = make_regression(20, 20_000, 3)
    data.X[15_001, 2] = np.nan
    with pytest.raises(ValueError, match="row 15001, column 2"):
        sprl.fit(mapped(data.X, tmp_path), data.y, range(20), preset="paper")


def test_classes_that_start_on_a_sample(tmp_path):
    data = make_classification(50, 130_000, 3)
    model, expected = (
        sprl.fit(X, data.y, data.clean_idx) for X in (mapped(data.X, tmp_path), data.X)
    )
    assert_array_equal(model.coef, expected.coef)
