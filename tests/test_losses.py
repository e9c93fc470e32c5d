"""The softmax losses: their formulas, gradients and identities, and their solver."""

import numpy as np
import pytest
import reference
from layouts import VIEWS, thinned
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

import sprl
from sprl._learners.linear.engine import compile_loss
from sprl.losses import GCE, SCE, Logistic, SoftmaxMAE

FORMULAS = {
    Logistic(): lambda p: -np.log(p),
    SoftmaxMAE(): lambda p: 2 - 2 * p,
    GCE(0.4): lambda p: (1 - p**0.4) / 0.4,
    SCE(0.3, 2, -3): lambda p: -0.3 * np.log(p) + 2 * 3 * (1 - p),
    Logistic(smoothing=0.2): lambda p: -np.log(p),
    GCE(smoothing=0.1): lambda p: (1 - p**0.7) / 0.7,
}
N = 40


def draw(n_classes):
    rng = np.random.default_rng(n_classes)
    scores = 2 * rng.normal(size=(N, 1 if n_classes == 2 else n_classes))
    transition = 0.6 * np.eye(n_classes) + 0.4 * rng.dirichlet(np.ones(n_classes), n_classes)
    return scores, rng.integers(n_classes, size=N), transition


def differentiate(loss, scores, labels, correction=False, transition=None, clean=None):
    clean = np.zeros(N, bool) if clean is None else clean
    labels, n_classes = np.broadcast_to(labels, N), max(scores.shape[1], 2)
    return compile_loss(loss, labels, n_classes, clean, correction, transition).differentiate(
        scores
    )


def values(*arguments):
    return differentiate(*arguments)[0]


@pytest.mark.parametrize("correction", [False, "forward", "backward"])
@pytest.mark.parametrize("n_classes", [2, 3, 9])
@pytest.mark.parametrize("loss", FORMULAS, ids=str)
def test_values_and_gradients(loss, n_classes, correction):
    scores, labels, transition = draw(n_classes)
    clean = np.arange(N) % 3 == 0
    p = reference.probabilities(scores)
    smoothed = (1 - loss.smoothing) * np.eye(n_classes) + loss.smoothing / n_classes
    plain = FORMULAS[loss](p) @ smoothed
    corrected = {
        False: plain,
        "forward": FORMULAS[loss](p @ transition) @ smoothed,
        "backward": plain @ np.linalg.inv(transition).T,
    }[correction]
    settings = labels, correction, transition, clean
    found, slopes, _ = differentiate(loss, scores, *settings)
    assert_allclose(found, np.where(clean[:, None], plain, corrected)[range(N), labels], atol=1e-12)
    for k, step in enumerate(1e-6 * np.eye(scores.shape[1])):
        rise = values(loss, scores + step, *settings) - values(loss, scores - step, *settings)
        assert_allclose(slopes[:, k], rise / 2e-6, atol=1e-7)


def test_mae_sums_to_a_constant_over_the_labels():
    scores, _, _ = draw(5)
    assert_allclose(sum(values(SoftmaxMAE(), scores, label) for label in range(5)), 2 * 5 - 2)


def test_gce_lies_between_cross_entropy_and_half_of_mae():
    scores, labels, _ = draw(4)
    assert_allclose(values(GCE(1e-12), scores, labels), values(Logistic(), scores, labels), 1e-9)
    assert_allclose(values(GCE(1), scores, labels), values(SoftmaxMAE(), scores, labels) / 2)


def test_reverse_cross_entropy_at_minus_two_is_mae():
    scores, labels, _ = draw(4)
    assert_allclose(values(SCE(0, 1, -2), scores, labels), values(SoftmaxMAE(), scores, labels))


@pytest.mark.parametrize("loss", FORMULAS, ids=str)
def test_backward_correction_is_unbiased(loss):
    scores, true, transition = draw(4)
    by_label = [values(loss, scores, given, "backward", transition) for given in range(4)]
    expected = (transition[true] * np.column_stack(by_label)).sum(axis=1)
    assert_allclose(expected, values(loss, scores, true))


@pytest.mark.parametrize("correction", [False, "forward", "backward"])
@pytest.mark.parametrize("loss", FORMULAS, ids=str)
def test_huge_scores_stay_finite(loss, correction):
    scores, labels, _ = draw(3)
    for part in differentiate(loss, 1e6 * scores, labels, correction, np.eye(3)):
        assert np.isfinite(part).all()


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize(("n_features", "layout"), [(7, "c"), (7, "fortran"), (400, "csr")])
def test_logistic_fit_matches_scikit_learn(n_features, layout, n_classes):
    rng = np.random.default_rng(0)
    X = thinned(rng.normal(1, 2, (300, n_features)), 7 / n_features)
    y = (X @ rng.normal(size=(n_features, n_classes)) + rng.gumbel(size=(300, n_classes))).argmax(1)
    weights = rng.uniform(0.5, 2, 300)
    options = {"loss": "logistic", "lambda_max": np.inf, "fit_intercept": True, "alpha": 2}
    model = sprl.fit(VIEWS[layout](X), y, preset="paper", sample_weight=weights, **options)
    peer = LogisticRegression(C=1 / 4, tol=1e-10, max_iter=5000).fit(X, y, weights)
    assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=2e-4)
    assert_allclose(np.atleast_2d(model.coef), peer.coef_, atol=2e-4)


@pytest.mark.parametrize(
    "make",
    [lambda: GCE(0), lambda: GCE(1.5), lambda: SCE(log_zero=1), lambda: Logistic(smoothing=1)],
)
def test_parameters_are_checked(make):
    with pytest.raises(ValueError, match="must be"):
        make()
