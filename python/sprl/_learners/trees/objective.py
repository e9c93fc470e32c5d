"""The core's losses, in the form that LightGBM descends."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from sprl._base.types import Floats, Positions
from sprl._data.options import Options
from sprl._learners.linear.engine import compile_loss
from sprl._noise.interface import Evidence
from sprl._noise.statistics import sigmoid, softmax

LEAST_INFORMATION = 0.1  # Labels that say next to nothing must not cause long steps.


@dataclass(frozen=True)
class Objective:
    """The loss of all rows, as a function of what trees add to their scores.

    Trees work in multiples of `unit`, and weights have a mean of 1, so that LightGBM's penalties
    mean the same for any labels and its single precision is enough.
    """

    options: Options
    n_classes: int
    evidence: Evidence
    unit: float = 1.0
    information: float = 1.0  # What a label says of its scores, where a right one says 1.

    @classmethod
    def of(cls, options: Options, n_classes: int, evidence: Evidence, scores: Floats) -> Objective:
        """`scores` are the held-out scores that the trees start from."""
        counted = evidence.weights > 0
        weights = evidence.weights / evidence.weights[counted].mean()
        if not n_classes:
            residuals = np.where(counted, evidence.y - scores[:, 0], 0)
            unit = math.sqrt(np.average(residuals**2, weights=weights)) or 1.0
            y = np.where(counted, evidence.y, scores[:, 0]) / unit
            return cls(options, 0, replace(evidence, y=y, weights=weights), unit)
        objective = cls(options, n_classes, replace(evidence, weights=weights))
        if evidence.likelihoods is None:
            return objective
        # The mean squared slope estimates the Fisher information, which noise lowers.
        slopes, curvatures = objective.on(np.arange(len(scores)), scores).derivatives(0.0)
        squares = (slopes[counted] ** 2).sum(axis=1) @ (1 / weights[counted])
        share = squares / max(curvatures.sum(), 1e-300)
        return replace(objective, information=min(max(share, LEAST_INFORMATION), 1.0))

    def on(self, rows: Positions, scores: Floats) -> RowLoss:
        """For some rows, given the scores that all rows start from."""
        return RowLoss(self, rows, scores[rows] / self.unit)


class RowLoss:
    def __init__(self, objective: Objective, rows: Positions, start: Floats) -> None:
        evidence, options = objective.evidence, objective.options
        self.objective, self.start, self.weights = objective, start, evidence.weights[rows]
        self.loss = compile_loss(
            options.loss,
            evidence.observed[rows],
            objective.n_classes,
            evidence.trusted[rows],
            options.correction,
            evidence.likelihoods,
        )

    def values(self, added: Floats | float) -> Floats:
        return self.weights * self.loss.values(self.start + added)

    def derivatives(self, added: Floats | float) -> tuple[Floats, Floats]:
        """Each score's slope, and a curvature that is never negative.

        A corrected loss is not convex, so classes take the curvature of a right label, p (1 - p),
        times the share of its information that these labels hold.
        """
        scores, weights = self.start + added, self.weights[:, None]
        _, slopes, curvatures = self.loss.differentiate(scores)
        if not self.objective.n_classes:
            return weights * slopes, weights * curvatures[:, None]
        chances = sigmoid(scores) if scores.shape[1] == 1 else softmax(scores)
        return weights * slopes, self.objective.information * weights * chances * (1 - chances)
