"""Losses for your own training loop, on logits and class positions as in CrossEntropyLoss.

One column of logits is read as the log-odds of the second of two classes.
"""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from sprl import losses as core
from sprl._base.scalars import check_choice, check_count, check_number
from sprl._data.rows import read_transition_matrix
from sprl.torch._batches import on_host
from sprl.torch._networks import class_logits

__all__ = [
    "ELR",
    "GCE",
    "MAE",
    "RDI",
    "SCE",
    "BackwardCorrection",
    "CrossEntropy",
    "ForwardCorrection",
    "ProbabilityLoss",
]

Reduction = Literal["mean", "sum", "none"]
LEAST_GAP = 1e-4  # keeps log(1 - p.t) finite
WORST_CONDITION = 1e8


class _RowLoss(nn.Module):
    def __init__(self, *, reduction: Reduction = "mean") -> None:
        super().__init__()
        self.reduction = check_choice("reduction", reduction, ("mean", "sum", "none"))

    def _reduced(self, values: Tensor) -> Tensor:
        if self.reduction == "none":
            return values
        return values.mean() if self.reduction == "mean" else values.sum()


class ProbabilityLoss(_RowLoss):
    """A loss of p_y, the softmax probability of the given label. Subclasses define `of`."""

    def of(self, log_p: Tensor) -> Tensor:
        """The loss of each entry, from the logarithm of its probability."""
        raise NotImplementedError

    def forward(self, logits: Tensor, labels: Tensor) -> Tensor:
        return self._reduced(self.of(_at(class_logits(logits).log_softmax(1), labels)))


class CrossEntropy(ProbabilityLoss):
    """-log p_y."""

    def of(self, log_p: Tensor) -> Tensor:
        return -log_p


class MAE(ProbabilityLoss):
    """Mean absolute error of the softmax output: 2 - 2 p_y."""

    def of(self, log_p: Tensor) -> Tensor:
        return -2 * log_p.expm1()


class GCE(ProbabilityLoss):
    """Generalised cross-entropy: (1 - p_y^q) / q, for 0 < q <= 1."""

    def __init__(self, q: float = core.GCE.q, *, reduction: Reduction = "mean") -> None:
        super().__init__(reduction=reduction)
        self.q = core.GCE(q).q

    def of(self, log_p: Tensor) -> Tensor:
        return -(self.q * log_p).expm1() / self.q


class SCE(ProbabilityLoss):
    """Symmetric cross-entropy: a (-log p_y) + b (-log_zero) (1 - p_y), with log_zero < 0."""

    def __init__(
        self,
        a: float = core.SCE.a,
        b: float = core.SCE.b,
        log_zero: float = core.SCE.log_zero,
        *,
        reduction: Reduction = "mean",
    ) -> None:
        super().__init__(reduction=reduction)
        checked = core.SCE(a, b, log_zero)
        self.a, self.b, self.log_zero = checked.a, checked.b, checked.log_zero

    def of(self, log_p: Tensor) -> Tensor:
        return -self.a * log_p + self.b * self.log_zero * log_p.expm1()


class _Correction(_RowLoss):
    transition: Tensor

    def __init__(
        self, transition: Any, loss: ProbabilityLoss | None = None, *, reduction: Reduction = "mean"
    ) -> None:
        super().__init__(reduction=reduction)
        self.loss = CrossEntropy() if loss is None else loss
        if not isinstance(self.loss, ProbabilityLoss):
            raise TypeError(f"loss must be a ProbabilityLoss such as GCE(), not {loss!r}.")
        self.register_buffer("transition", _read_transition(transition))

    def _corrected(self, log_p: Tensor, labels: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, logits: Tensor, labels: Tensor, clean: Tensor | None = None) -> Tensor:
        """Rows where the boolean `clean` is true take the loss uncorrected."""
        log_p = class_logits(logits).log_softmax(1)
        if log_p.shape[1] != len(self.transition):
            raise ValueError(
                f"Logits have {log_p.shape[1]} classes, but transition has {len(self.transition)}."
            )
        plain = self.loss.of(_at(log_p, labels))
        values = self._corrected(log_p, labels)
        return self._reduced(values if clean is None else torch.where(clean, plain, values))


class ForwardCorrection(_Correction):
    """`loss` of (T' p)_y, where T[i, j] is the chance that true class i is labelled j."""

    def __init__(
        self, transition: Any, loss: ProbabilityLoss | None = None, *, reduction: Reduction = "mean"
    ) -> None:
        super().__init__(transition, loss, reduction=reduction)
        if not self.transition.any(0).all():
            raise ValueError("transition has a column of zeros, so that label's loss is infinite.")

    def _corrected(self, log_p: Tensor, labels: Tensor) -> Tensor:
        return self.loss.of((log_p + self.transition.to(log_p).T[labels].log()).logsumexp(1))


class BackwardCorrection(_Correction):
    """Row y of T's inverse, times `loss` for each label: unbiased for the true label's loss."""

    inverse: Tensor

    def __init__(
        self, transition: Any, loss: ProbabilityLoss | None = None, *, reduction: Reduction = "mean"
    ) -> None:
        super().__init__(transition, loss, reduction=reduction)
        if not torch.linalg.cond(self.transition) < WORST_CONDITION:
            raise ValueError("transition is singular, or nearly so. Use ForwardCorrection.")
        self.register_buffer("inverse", self.transition.inverse())

    def _corrected(self, log_p: Tensor, labels: Tensor) -> Tensor:
        return (self.inverse.to(log_p)[labels] * self.loss.of(log_p)).sum(1)


class ELR(_RowLoss):
    """Early-learning regularisation: cross-entropy + strength log(1 - p.t).

    t is a running mean of the row's predictions, from 0. Each call in training mode updates it.
    """

    running: Tensor

    def __init__(
        self,
        n_rows: int,
        n_classes: int,
        strength: float = 3.0,
        momentum: float = 0.7,
        *,
        reduction: Reduction = "mean",
    ) -> None:
        super().__init__(reduction=reduction)
        self.strength = check_number("strength", strength, at_least=0)
        self.momentum = check_number("momentum", momentum, at_least=0, below=1)
        shape = check_count("n_rows", n_rows, 1), check_count("n_classes", n_classes, 2)
        self.register_buffer("running", torch.zeros(shape))

    def update(self, rows: Tensor, p: Tensor) -> Tensor:
        """Moves t towards `p` on these distinct rows, and returns it there."""
        t = self.running[rows].lerp(p.detach().to(self.running), 1 - self.momentum)
        self.running[rows] = t
        return t

    def penalty(self, p: Tensor, t: Tensor) -> Tensor:
        return self.strength * (-(1 - LEAST_GAP) * (p * t).sum(1)).log1p()

    def forward(self, logits: Tensor, labels: Tensor, rows: Tensor) -> Tensor:
        """`rows` are the positions of the batch's rows in the training set."""
        log_p = class_logits(logits).log_softmax(1)
        entropy, p = -_at(log_p, labels), log_p.exp()
        t = self.update(rows, p) if self.training else self.running[rows]
        return self._reduced(entropy + self.penalty(p, t))


class RDI(nn.Module):
    """strength |w - w0|^2, with w0 `module`'s present weights. Add `rdi(module)` to a loss."""

    def __init__(self, module: nn.Module, strength: float) -> None:
        super().__init__()
        self.strength = check_number("strength", strength, at_least=0)
        for i, weights in enumerate(module.parameters()):
            self.register_buffer(f"centre{i}", weights.detach().clone())

    def forward(self, module: nn.Module) -> Tensor:
        pairs = zip(module.parameters(), self.buffers(), strict=True)
        return self.strength * torch.stack([(w - w0).square().sum() for w, w0 in pairs]).sum()

    @torch.no_grad()
    def add_gradient(self, module: nn.Module) -> None:
        """After backward(): the same step as adding this loss, without a graph over the weights.

        A sparse gradient stays sparse, so only the rows that a batch used are pulled back.
        """
        for w, w0 in zip(module.parameters(), self.buffers(), strict=True):
            if w.grad is None:
                continue
            if w.grad.is_sparse:
                w.grad = w.grad.coalesce()
                used = tuple(w.grad.indices())
                w.grad.values().add_(w[used] - w0[used], alpha=2 * self.strength)
            else:
                w.grad.add_(w, alpha=2 * self.strength).sub_(w0, alpha=2 * self.strength)


def _at(table: Tensor, labels: Tensor) -> Tensor:
    if labels.shape != table.shape[:1] or labels.dtype != torch.long:
        raise ValueError(
            f"labels must be {len(table)} class positions of type torch.long, not {labels.dtype} "
            f"of shape {tuple(labels.shape)}."
        )
    return table.gather(1, labels[:, None])[:, 0]


def _read_transition(data: Any) -> Tensor:
    matrix = read_transition_matrix("transition", on_host(data), np.arange(len(data)))
    return torch.tensor(matrix, device=data.device if isinstance(data, Tensor) else None)
