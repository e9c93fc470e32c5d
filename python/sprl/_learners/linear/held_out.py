"""Leave-one-out scores without refitting."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from sprl._base import core
from sprl._base.types import Floats
from sprl._learners.linear.engine import Engine, Run

MOST_SHIFT = 20.0  # of a logit: the linear estimate means nothing beyond it
CLOSE = 0.15  # a relative change that is not worth another pass over X


class HeldOut:
    """Leaving a row out undoes its pull: its score moves by weight * V * dloss/dscore.

    V is z' inverse(H) z, for the Hessian H of the other rows. All rows and classes are taken to
    share one curvature, so that H is the normal matrix that the solver already holds.
    """

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._known: tuple[float, Floats] | None = None  # degrees of freedom, and the variances

    def _variances(self, normal: core.NormalMatrix, row_weights: Floats) -> Floats:
        """With a Gram matrix they cost as much as it did, so near ones are rescaled instead."""
        if not self.engine.design.uses_gram or self.engine.design.n_features < 16:
            return normal.variances()
        freedom = normal.degrees_of_freedom() + self.engine.units.intercept
        if self._known is None or not abs(freedom - self._known[0]) < CLOSE * freedom:
            self._known = freedom, normal.variances()
        known = self._known[1]  # leverages sum to the degrees of freedom
        return known * (freedom / max(float(row_weights @ known), 1e-300))

    def scores(self, run: Run, row_weights: Floats) -> tuple[Floats, Floats]:
        """The solver's scores, each as if its row had been left out; and each row's V."""
        engine = self.engine
        solver, uses_gram = engine.solver(replace(run, start=None)), engine.design.uses_gram
        scores = engine.design.scores(solver.coefs)
        _, slopes, curvatures = engine.loss(run).differentiate(scores, engine.n_threads)
        n_scores, total = scores.shape[1], row_weights.sum()
        ridge = 2 * ((run.options.alpha or 0) + (run.options.theta or 0))
        steepest = np.maximum(curvatures, 0) * (1 if n_scores == 1 else math.sqrt(2 * n_scores - 2))

        variances, curvature = np.zeros(len(scores)), 0.0
        for _ in range(4 if total else 0):
            # An uncertain row constrains the others less.
            own = row_weights * variances
            effective = row_weights @ (curvatures / (1 + steepest * own)) / total
            if uses_gram:  # whose inverse already allows for the shared curvature
                effective /= row_weights @ (1 / (1 + curvature * own)) / total
            if abs(effective - curvature) < CLOSE * curvature:
                break
            curvature = max(effective, 1e-6)
            solver.normal.factor(ridge / curvature)
            variances = self._variances(solver.normal, row_weights) / curvature
            if uses_gram:  # take the row itself out of H
                variances /= np.maximum(1 - curvature * row_weights * variances, 1e-6)
        shifts = (row_weights * variances)[:, None] * slopes
        if engine.targets.classes is not None:
            shifts.clip(-MOST_SHIFT, MOST_SHIFT, out=shifts)
        return scores + shifts, variances
