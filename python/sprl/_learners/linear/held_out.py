"""Leave-one-out scores without refitting. A row's copies are left out with it."""

from __future__ import annotations

import numpy as np

from sprl._base import core
from sprl._base.types import Floats, Positions
from sprl._learners.linear.engine import Engine
from sprl._noise.interface import HeldOut

MOST_SHIFT = 20.0  # Of a logit. The linear estimate means nothing beyond it.
# A row's mean curvature is spread evenly over the classes at the power 0, and lies between just two
# of them at the power 1.
CONCENTRATION = 0.75
CLOSE = 0.15  # A relative change that is not worth another pass over X.
CHEAP = 1e6  # Multiply-adds that are not worth saving.
MOST_LEVERAGE = 1 - 1e-9
MOST_ESTIMATED_LEVERAGE = 0.9  # A rough leverage near 1 would blow its own error up.


class LeaveOneOut:
    """Leaving a row out undoes its pull: its score moves by weight * V * dloss/dscore.

    V is z' inverse(H) z, for the Hessian H of the other rows. It is also the variance of the score.
    """

    def __init__(self, engine: Engine, copies: Positions | None) -> None:
        self.engine, self.design, self.copies = engine, engine.design, copies
        self.is_cheap = engine.design.n_rows * engine.design.n_features**2 < CHEAP
        self._known: tuple[float, Floats] | None = None  # Degrees of freedom, and the variances.

    def _with_copies(self, values: Floats) -> Floats:
        """Each row's value, summed with those of its copies."""
        if self.copies is None:
            return values
        if values.ndim == 2:
            return np.column_stack([self._with_copies(column) for column in values.T])
        return np.asarray(np.bincount(self.copies, values), np.float64)[self.copies]

    def _rescaled(self, variances: Floats, freedom: float, weights: Floats) -> Floats:
        """Leverages sum to the degrees of freedom."""
        total = freedom + self.engine.units.intercept
        return variances * (total / max(float(weights @ variances), 1e-300))

    def of_numbers(
        self, solver: core.Solver, y: Floats, weights: Floats, freedom: float
    ) -> HeldOut:
        """Exact for the clean rows, and for all rows where that is cheap or leverages are large."""
        design, normal, targets = self.design, solver.normal, self.engine.targets
        if design.uses_gram and (self.is_cheap or 4 * freedom > np.count_nonzero(weights)):
            variances = normal.variances()
        else:  # Treating the columns as uncorrelated still finds the rows of rare categories.
            variances = self._rescaled(normal.diagonal_variances(), freedom, weights)
            clean = np.flatnonzero(targets.clean)
            leverages = variances * self._with_copies(weights)
            variances /= np.maximum(leverages / MOST_ESTIMATED_LEVERAGE, 1)
            if design.uses_gram and len(clean) * design.n_features**2 < 1e3 * CHEAP:
                variances[clean] = normal.variances(clean)
        variances /= 1 - np.minimum(variances * self._with_copies(weights), MOST_LEVERAGE)
        scores = design.scores(solver.coefs)
        scores[:, 0] -= variances * self._with_copies(weights * (y - scores[:, 0]))
        return HeldOut(scores, variances)

    def _class_variances(self, normal: core.NormalMatrix, weights: Floats) -> Floats:
        """With a Gram matrix they cost as much as it did, so near ones are rescaled instead."""
        if not self.design.uses_gram or self.is_cheap:
            return normal.variances()
        freedom = normal.degrees_of_freedom()
        if self._known is None or not abs(freedom - self._known[0]) < CLOSE * freedom:
            self._known = freedom, normal.variances()
        return self._rescaled(self._known[1], freedom, weights)

    def of_classes(
        self, solver: core.Solver, loss: core.Loss, weights: Floats, ridge: float
    ) -> HeldOut:
        """All rows and classes are taken to share one curvature, so H is the normal matrix."""
        uses_gram, scores = self.design.uses_gram, self.design.scores(solver.coefs)
        _, slopes, curvatures = loss.differentiate(scores, self.engine.n_threads)
        n_scores, total, together = scores.shape[1], weights.sum(), self._with_copies(weights)
        steepest = np.maximum(curvatures, 0) * max(2 * n_scores - 2, 1) ** CONCENTRATION

        variances, curvature = np.zeros(len(scores)), 0.0
        for _ in range(4 if total else 0):
            # An uncertain row constrains the others less.
            own = together * variances
            effective = weights @ (curvatures / (1 + steepest * own)) / total
            if uses_gram:  # Its inverse already allows for the shared curvature.
                effective /= weights @ (1 / (1 + curvature * own)) / total
            if abs(effective - curvature) < CLOSE * curvature:
                break
            curvature = max(effective, 1e-6)
            solver.normal.factor(2 * ridge / curvature)
            variances = self._class_variances(solver.normal, weights) / curvature
            if uses_gram:  # Take the row itself out of H.
                variances /= np.maximum(1 - curvature * together * variances, 1e-6)
        slopes *= weights[:, None]
        shifts = self._with_copies(slopes)
        shifts *= variances[:, None]
        scores += shifts.clip(-MOST_SHIFT, MOST_SHIFT, out=shifts)
        return HeldOut(scores, variances)
