"""The core's losses, in the form that LightGBM descends."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from sprl._base.types import Floats, Positions
from sprl._data.options import Options
from sprl._learners.linear.engine import Engine
from sprl._noise.interface import Evidence
from sprl._noise.statistics import softmax

LEAST_INFORMATION = 0.1  # Labels that say next to nothing must not cause long steps.


@dataclass(frozen=True)
class Objective:
    """The loss of all rows, as a function of what trees add to their scores.

    Trees work in multiples of `unit`, and weights have a mean of 1, so that LightGBM's penalties
    mean the same for any labels and its single precision is enough.
    """

    engine: Engine  # It compiles the loss, as it does for a linear fit.
    evidence: Evidence
    unit: float = 1.0
    information: float = 1.0  # What a label says of its scores, where a right one says 1.

    @classmethod
    def of(cls, engine: Engine, evidence: Evidence, scores: Floats) -> Objective:
        """`scores` are the held-out scores of a linear model."""
        counted = evidence.weights > 0
        weights = evidence.weights / evidence.weights[counted].mean()
        if engine.targets.classes is None:
            y = np.where(counted, evidence.y, scores[:, 0])
            unit = math.sqrt(np.average((y - scores[:, 0]) ** 2, weights=weights)) or 1.0
            return cls(engine, replace(evidence, y=y / unit, weights=weights), unit)
        objective = cls(engine, replace(evidence, weights=weights))
        if evidence.trusted[counted].all():
            return objective
        # The mean squared slope estimates the Fisher information, which noise lowers.
        slopes, curvatures = objective.on_all(scores).derivatives(0.0)
        squares = (slopes[counted] ** 2).sum(axis=1) @ (1 / weights[counted])
        share = squares / max(curvatures.sum(), 1e-300)
        return replace(objective, information=min(max(share, LEAST_INFORMATION), 1.0))

    @property
    def options(self) -> Options:
        return self.engine.options

    def on(self, rows: Positions, scores: Floats) -> RowLoss:
        """For some rows, given the scores that all rows start from."""
        return RowLoss(self, self.evidence.take(rows), scores[rows] / self.unit)

    def on_all(self, scores: Floats) -> RowLoss:
        return RowLoss(self, self.evidence, scores / self.unit)


class RowLoss:
    def __init__(self, objective: Objective, evidence: Evidence, start: Floats) -> None:
        self.objective, self.start, self.weights = objective, start, evidence.weights
        self.loss = objective.engine.loss(objective.options, evidence)

    def values(self, added: Floats | float) -> Floats:
        return self.weights * self.loss.values(self.start + added)

    def derivatives(self, added: Floats | float) -> tuple[Floats, Floats]:
        """Each score's slope, and a curvature that is never negative.

        A corrected loss is not convex, so classes take the curvature of a right label, p (1 - p),
        times the share of its information that these labels hold.
        """
        scores, weights = self.start + added, self.weights[:, None]
        _, slopes, curvatures = self.loss.differentiate(scores)
        slopes *= weights
        if self.objective.engine.targets.classes is None:
            return slopes, weights * curvatures[:, None]
        if scores.shape[1] == 1:  # With p the sigmoid of s, 2 p - 1 = tanh(s / 2).
            variances = (1 - np.tanh(scores / 2, dtype=np.float32) ** 2) / 4
        else:
            chances = softmax(scores)
            variances = chances * (1 - chances)
        return slopes, self.objective.information * weights * variances
