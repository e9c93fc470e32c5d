import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from sprl.datasets import corrupt, make_classification, make_regression

CLASSES = np.array(list("abcd"))[np.arange(8000) % 4]
NUMBERS = np.linspace(1, 2, 1000)


def observed_transitions(y):
    return np.array([[np.mean(y[i == CLASSES] == j) for j in "abcd"] for i in "abcd"])


def test_regression_generator():
    data = make_regression(50, 2000, 10, 0.3)
    assert data.X.shape == (2050, 10)
    assert np.linalg.norm(data.coef) == pytest.approx(1)
    assert np.std(data.y_true - data.X @ data.coef) == pytest.approx(0.1, rel=0.05)
    assert data.wrong.sum() == 600
    assert not data.wrong[data.clean_idx].any()
    assert 4.9 < np.abs(data.y - data.y_true).max() / np.abs(data.y_true).max() <= 5


def test_classification_generator():
    data = make_classification(50, 2000, 10, 0.4)
    assert_array_equal(data.y_true, np.sign(data.X @ data.coef))
    assert data.wrong.sum() == 800
    assert not data.wrong[data.clean_idx].any()


@pytest.mark.parametrize(
    ("noise", "expected"),
    [
        ("symmetric", 0.6 * np.eye(4) + 0.1),
        ("pair", 0.7 * np.eye(4) + 0.3 * np.roll(np.eye(4), 1, axis=1)),
    ],
)
def test_class_noise_follows_its_matrix(noise, expected):
    assert_allclose(observed_transitions(corrupt(CLASSES, noise, 0.3)), expected, atol=0.03)
    assert_allclose(observed_transitions(corrupt(CLASSES, expected)), expected, atol=0.03)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_instance_noise_depends_on_x(layout):
    X = np.random.default_rng(0).normal(size=(8000, 5))
    y = CLASSES == "a"
    wrong = corrupt(y, "instance", 0.3, X=layout(X)) != y
    assert wrong.sum() == 2400
    assert LogisticRegression().fit(X[~y], wrong[~y]).score(X[~y], wrong[~y]) > 0.75


def test_number_noises():
    shifted, slipped, shuffled = (
        corrupt(NUMBERS, n, 0.2) for n in ("shifted", "units", "shuffled")
    )
    assert_allclose(np.sort(shifted - NUMBERS)[799:801], [0, 3 * NUMBERS.std()])
    assert_allclose(np.sort(slipped / NUMBERS)[799:801], [1, 1000])
    assert_array_equal(np.sort(shuffled), NUMBERS)
    assert np.sum(shuffled != NUMBERS) == 200


def test_the_seed_decides():
    first, again, other = (corrupt(NUMBERS, "uniform", 0.5, seed=seed) for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert (first != other).any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("symmetric", 1.5), "rate"),
        (("gaussian", 0.1), "noise must be one of"),
        (("instance", 0.1), "needs X"),
        (("units", 0.1), "holds text"),
        ((np.eye(4), 0.1), "leave rate out"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        corrupt(CLASSES, *arguments)


def test_instance_noise_refuses_a_missing_feature():
    with pytest.raises(ValueError, match="row 1, column 0"):
        corrupt([0, 1, 0], "instance", 0.5, X=[[1], [np.nan], [2]])
