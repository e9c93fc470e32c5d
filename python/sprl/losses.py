"""Losses with parameters. Pass one as `loss=`; each name alone gives the default parameters."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

from sprl._base import core
from sprl._base.scalars import check_number

__all__ = ["GCE", "SCE", "Logistic", "SoftmaxLoss", "SoftmaxMAE"]


@dataclass(frozen=True)
class SoftmaxLoss(ABC):
    """A loss of p_y, the softmax probability of the given label.

    `smoothing` moves that share of each label's weight evenly onto all the classes.
    """

    name: ClassVar[str]
    smoothing: float = field(default=0.0, kw_only=True)

    def __post_init__(self) -> None:
        check_number("smoothing", self.smoothing, at_least=0, below=1)

    @abstractmethod
    def _compiled(self) -> core.ProbabilityLoss: ...


@dataclass(frozen=True)
class Logistic(SoftmaxLoss):
    """Cross-entropy: -log p_y."""

    name = "logistic"

    def _compiled(self) -> core.ProbabilityLoss:
        return core.CrossEntropy()


@dataclass(frozen=True)
class SoftmaxMAE(SoftmaxLoss):
    """Mean absolute error of the softmax output: 2 - 2 p_y."""

    name = "softmax_mae"

    def _compiled(self) -> core.ProbabilityLoss:
        return core.MeanAbsoluteError()


@dataclass(frozen=True)
class GCE(SoftmaxLoss):
    """Generalised cross-entropy: (1 - p_y^q) / q, for 0 < q <= 1."""

    name = "gce"
    q: float = 0.7

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("q", self.q, above=0, at_most=1)

    def _compiled(self) -> core.ProbabilityLoss:
        return core.GeneralisedCrossEntropy(self.q)


@dataclass(frozen=True)
class SCE(SoftmaxLoss):
    """Symmetric cross-entropy: a (-log p_y) + b (-log_zero) (1 - p_y), with log_zero < 0."""

    name = "sce"
    a: float = 0.1
    b: float = 1.0
    log_zero: float = -4.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("a", self.a, at_least=0)
        check_number("b", self.b, at_least=0)
        check_number("a + b", self.a + self.b, above=0)
        check_number("log_zero", self.log_zero, above=-math.inf, below=0)

    def _compiled(self) -> core.ProbabilityLoss:
        return core.SymmetricCrossEntropy(self.a, self.b, self.log_zero)


SOFTMAX_LOSSES: dict[str, type[SoftmaxLoss]] = {
    loss.name: loss for loss in (Logistic, SoftmaxMAE, GCE, SCE)
}
