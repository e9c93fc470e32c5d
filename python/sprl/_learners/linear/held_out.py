"""Leave-one-out scores without refitting. A row's copies are left out with it."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from sprl._base import core
from sprl._base.types import Floats, Positions
from sprl._learners.linear.engine import Engine
from sprl._noise.interface import HeldOut
from sprl._noise.statistics import softmax

MOST_SHIFT = 20.0  # Of a logit. The linear estimate means nothing beyond it.
# A row's mean curvature is spread evenly over the classes at the power 0, and lies between just two
# of them at the power 1.
CONCENTRATION = 0.75
CLOSE = 0.15  # A relative change that is not worth another pass over X.
PROBES, PROBES_IF_SQUARE = (12, 128), 300  # The least and most that estimate a variance.
RIDGE_SLACK = 3.0  # Estimates were no worse with a factor whose ridge is off by this ratio.
# The formula has one solution only while V times a row's negative curvature is well under 1. Past
# this product, a weaker penalty would let rows settle on their own labels unseen.
MOST_INSTABILITY = 0.2
CHEAP = 1e6  # Multiply-adds that are not worth saving.
# Where the rows' mean leverage is slight, so is any error in it. Beyond that, each class gets its
# own Hessian, if that takes no more than so many multiply-adds.
SLIGHT_LEVERAGE, MOST_WORK = 0.05, 5e8
LEAST_CONVEX_SHARE = 0.1  # Of a class's positive curvature, that its concave rows leave standing.
LEAST_CURVATURE = 1e-6  # A Hessian needs some, even where every row is fitted perfectly.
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

    @cached_property
    def _probes(self) -> Floats:
        """Random signs. The more that a row can pull its own score, the more of them it takes."""
        n_rows, n_features = self.design.n_rows, self.design.n_features
        count = 4 * math.ceil(np.clip(PROBES_IF_SQUARE * n_features / n_rows, *PROBES) / 4)
        return np.random.default_rng(0).choice([-1, 1], (n_features, count)) / math.sqrt(count)

    def _class_variances(self, solver: core.SmoothSolver, weights: Floats) -> Floats:
        """With a Gram matrix they cost a pass or more over X, so near ones are rescaled instead."""
        normal = solver.normal
        if not self.design.uses_gram or self.is_cheap:
            return normal.variances()
        if solver.is_rough:
            roots = normal.times_inverse_root(self._probes)
            freedom = max(len(self._probes) - normal.ridge * np.vdot(roots[:-1], roots[:-1]), 0)
        else:
            freedom = normal.degrees_of_freedom()
        if self._known is None or not abs(freedom - self._known[0]) < CLOSE * freedom:
            if solver.is_rough:
                along = self.design.scores(roots)
                intercept = self.engine.units.intercept / weights.sum()
                self._known = freedom, np.einsum("ik,ik->i", along, along) + intercept
            else:
                self._known = freedom, normal.variances()
        return self._rescaled(self._known[1], freedom, weights)

    def _by_class(
        self, scores: Floats, curvatures: Floats, weights: Floats, ridge: float
    ) -> Floats:
        """V for each row and score, from that score's own Hessian.

        A class's coefficients rest on the few rows near its boundary, so a row like those is far
        less uncertain than a shared curvature would have it, and any other row is more so.
        """
        shares = np.ones((1, len(scores)))
        if scores.shape[1] > 1:
            chances = softmax(scores).T
            shares = chances * (1 - chances) + 1e-100
            shares /= shares.mean(axis=0)
        normal, variances = core.NormalMatrix(self.design), np.empty_like(shares)
        for own, line in zip(shares * (weights * curvatures), variances, strict=True):
            # The rows where a corrected loss is concave thin the others, so H stays positive.
            convex = np.maximum(own, 0)
            convex *= max(own.sum() / (convex.sum() + 1e-300), LEAST_CONVEX_SHARE)
            normal.reweight(convex + LEAST_CURVATURE * weights)
            normal.factor(2 * ridge)
            with_the_row = normal.variances()
            leverages = with_the_row * self._with_copies(convex)
            line[:] = with_the_row / np.maximum(1 - leverages, 1e-3)
        return variances.T

    def of_classes(
        self, solver: core.Solver, loss: core.Loss, weights: Floats, ridge: float
    ) -> tuple[HeldOut, bool]:
        """The scores, and whether they would stay sound under a weaker penalty.

        At first all rows and classes are taken to share one curvature, so H is the normal matrix.
        """
        assert isinstance(solver, core.SmoothSolver)
        uses_gram, scores = self.design.uses_gram, self.design.scores(solver.coefs)
        _, slopes, curvatures = loss.differentiate(scores, self.engine.n_threads)
        n_scores, total, together = scores.shape[1], weights.sum(), self._with_copies(weights)
        concentration = max(2 * n_scores - 2, 1) ** CONCENTRATION
        steepest = np.maximum(curvatures, 0) * concentration

        variances, curvature, factored = np.zeros(len(scores)), 0.0, 0.0
        for _ in range(4 if total else 0):
            # An uncertain row constrains the others less.
            own = together * variances
            effective = weights @ (curvatures / (1 + steepest * own)) / total
            if uses_gram:  # Its inverse already allows for the shared curvature.
                effective /= weights @ (1 / (1 + curvature * own)) / total
            if abs(effective - curvature) < CLOSE * curvature:
                break
            curvature = max(effective, LEAST_CURVATURE)
            solver.normal.factor(2 * ridge / curvature, RIDGE_SLACK if solver.is_rough else 1)
            factored = 2 * ridge / solver.normal.ridge if solver.is_rough else curvature
            variances = self._class_variances(solver, weights) / factored
            if uses_gram:  # Take the row itself out of H.
                variances /= np.maximum(1 - factored * together * variances, 1e-6)
        slopes *= weights[:, None]
        shifts = self._with_copies(slopes)
        leverage = weights @ (steepest * together * variances) / max(total, 1e-300)
        work = n_scores * self.design.n_features**2 * (len(scores) + self.design.n_features)
        if leverage <= SLIGHT_LEVERAGE:
            # The classes keep their shares, as they do in stratified folds. Otherwise, where the
            # features say nothing, the intercept alone would turn each score against its label.
            of_intercept = self.engine.units.intercept / max(total * factored, 1e-300)
            shifts *= np.maximum(variances - of_intercept, 0)[:, None]
        elif uses_gram and work < MOST_WORK:
            shifts *= self._by_class(scores, curvatures, weights, ridge)
        else:
            shifts *= variances[:, None]
        scores += shifts.clip(-MOST_SHIFT, MOST_SHIFT, out=shifts)
        most_concave = -curvatures[weights > 0].min(initial=0) * concentration
        instability = most_concave * (weights @ (together * variances)) / max(total, 1e-300)
        return HeldOut(scores, variances), bool(instability < MOST_INSTABILITY)
