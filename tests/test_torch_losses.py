"""The PyTorch losses: the same values and slopes as the core's, and ELR and RDI by hand."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

pytest.importorskip("torch")

import torch

from sprl import losses as core
from sprl._learners.linear.engine import compile_loss
from sprl.torch import losses

TWINS = {
    core.Logistic(): losses.CrossEntropy(reduction="none"),
    core.SoftmaxMAE(): losses.MAE(reduction="none"),
    core.GCE(): losses.GCE(reduction="none"),
    core.GCE(0.3): losses.GCE(0.3, reduction="none"),
    core.SCE(): losses.SCE(reduction="none"),
    core.SCE(0.3, 2, -3): losses.SCE(0.3, 2, -3, reduction="none"),
}
CORRECTIONS = {"forward": losses.ForwardCorrection, "backward": losses.BackwardCorrection}


@pytest.mark.parametrize("correction", [False, *CORRECTIONS])
@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("loss", TWINS, ids=str)
def test_values_and_slopes_match_the_core(loss, n_classes, correction):
    rng = np.random.default_rng(0)
    scores = 3 * rng.normal(size=(30, 1 if n_classes == 2 else n_classes))
    labels, clean = rng.integers(n_classes, size=30), np.arange(30) % 3 == 0
    transition = 0.6 * np.eye(n_classes) + 0.4 * rng.dirichlet(np.ones(n_classes), n_classes)
    compiled = compile_loss(loss, labels, n_classes, clean, correction, transition)
    values, slopes, _ = compiled.differentiate(scores)

    logits = torch.tensor(scores, requires_grad=True)
    if correction:
        corrected = CORRECTIONS[correction](transition, TWINS[loss], reduction="none")
        found = corrected(logits, torch.tensor(labels), torch.tensor(clean))
    else:
        found = TWINS[loss](logits, torch.tensor(labels))
    found.sum().backward()
    assert_allclose(found.detach().numpy(), values, atol=1e-10)
    assert_allclose(logits.grad.numpy(), slopes, atol=1e-10)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_reductions_are_pytorchs(reduction):
    logits, labels = torch.arange(12.0).reshape(4, 3).sin(), torch.tensor([0, 2, 1, 1])
    expected = torch.nn.CrossEntropyLoss(reduction=reduction)(logits, labels)
    assert_allclose(losses.CrossEntropy(reduction=reduction)(logits, labels), expected, rtol=1e-6)


@pytest.mark.parametrize(
    "loss",
    [losses.MAE(), losses.GCE(), losses.SCE(), *(c(np.eye(3)) for c in CORRECTIONS.values())],
    ids=lambda loss: type(loss).__name__,
)
def test_huge_logits_and_zeros_in_the_transition_stay_finite(loss):
    logits = torch.tensor([[1e4, -1e4, 0.0]] * 3, requires_grad=True)
    value = loss(logits, torch.arange(3))
    value.backward()
    assert value.isfinite()
    assert logits.grad.isfinite().all()


def test_elr_keeps_a_running_mean_of_each_row_while_training():
    elr = losses.ELR(3, 2, strength=2, momentum=0.75)
    arguments = torch.tensor([[0.8, 0.2]]).log(), torch.tensor([1]), torch.tensor([2])
    for t in (0.25, 0.4375):  # times p, and p.p = 0.68
        expected = -math.log(0.2) + 2 * math.log(1 - 0.68 * t)
        assert elr(*arguments).item() == pytest.approx(expected, abs=1e-3)
    elr.eval()(*arguments)
    assert_allclose(elr.running, [[0, 0], [0, 0], [0.35, 0.0875]], rtol=1e-5)


def test_rdi_pulls_towards_the_weights_that_it_was_made_with():
    layer = torch.nn.Linear(2, 1)
    rdi = losses.RDI(layer, 0.5)
    with torch.no_grad():
        layer.weight += torch.tensor([[3.0, -4.0]])
    value = rdi(layer)
    value.backward()
    assert value.item() == pytest.approx(12.5)
    assert_allclose(layer.weight.grad, [[3, -4]], rtol=1e-5)
    rdi.add_gradient(layer)
    assert_allclose(layer.weight.grad, [[6, -8]], rtol=1e-5)
    assert list(rdi.parameters()) == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: losses.GCE(0), "q must be above 0"),
        (lambda: losses.SCE(log_zero=1), "log_zero must be"),
        (lambda: losses.MAE(reduction="max"), "reduction must be one of"),
        (lambda: losses.ELR(5, 3, momentum=1), "momentum must be"),
        (lambda: losses.ForwardCorrection([[0.5, 0.4], [0, 1]]), "sum to 1"),
        (lambda: losses.ForwardCorrection([[1, 0], [1, 0]]), "column of zeros"),
        (lambda: losses.ForwardCorrection([[1, 0]]), "square"),
        (lambda: losses.BackwardCorrection([[0.5, 0.5], [0.5, 0.5]]), "singular"),
        (lambda: losses.MAE()(torch.zeros(3, 2), torch.tensor([0])), "3 class positions"),
        (lambda: losses.ForwardCorrection(np.eye(2))(torch.eye(3), torch.arange(3)), "3 classes"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
