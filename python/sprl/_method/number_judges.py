"""The clean rows of a regression, as judges of any fit."""

from __future__ import annotations

import math

import numpy as np

from sprl._base.types import Flags, Floats, Positions
from sprl._learners.linear.clean_ridge import CleanRidge
from sprl._learners.linear.engine import Engine
from sprl._noise.numbers import LEAST_JUDGES, typical_size
from sprl._noise.statistics import spread_out, widened

GROSS = 8.0  # a clean residual this many times the RMS of the smaller ones is dropped
MOST_JUDGES = 1000  # where both rows and columns are more, their eigenvectors cost too much


class Judges:
    """`rows` judge, but for those `dropped`. Rows of weight 0 are neither `clean` nor `noisy`."""

    def __init__(self, engine: Engine) -> None:
        self.engine, y = engine, engine.y
        self.used = engine.targets.weights > 0
        self.clean = engine.targets.clean & self.used
        self.noisy = ~engine.targets.clean & self.used
        self.rows = np.flatnonzero(self.clean)
        if engine.design.n_features > MOST_JUDGES:
            self.rows = spread_out(self.rows, MOST_JUDGES, y)
        self.enough = len(self.rows) >= LEAST_JUDGES
        self.good, self.dropped = self.rows, self.rows[:0]
        self._ridge: CleanRidge | None = None

        known = y[self.rows if self.enough else self.used]
        self.median = float(np.median(known)) * engine.units.intercept
        self.spread = typical_size((known if np.ptp(known) else y[self.used]) - self.median)
        if not 1e-100 < self.spread < 1e100:
            raise ValueError(
                f"y varies by about {self.spread:.0e}, which is too extreme to square. Rescale it."
            )
        self.tiny = 1e-6 * self.spread  # a smaller residual counts as zero

    def error(self, residuals: Floats) -> float:
        """The RMS of their entries among all rows' `residuals`."""
        return max(math.sqrt(np.mean(residuals[self.good] ** 2)), self.tiny)

    def ridge(self) -> CleanRidge:
        if self._ridge is None:
            engine = self.engine
            rows, weights = engine.rows(self.good), engine.targets.weights[self.good]
            self._ridge = CleanRidge(rows, weights, engine.units.intercept, self.tiny)
        return self._ridge

    def mask(self, residuals: Floats, radius: float) -> Flags:
        mask = (np.abs(residuals) < radius) & self.noisy | self.clean
        mask[self.dropped] = False
        return mask

    def drop_gross(self, residuals: Floats) -> None:
        dropped = self._gross(residuals)
        if not np.array_equal(dropped, self.dropped):
            self.good, self.dropped, self._ridge = np.setdiff1d(self.rows, dropped), dropped, None

    def _gross(self, residuals: Floats) -> Positions:
        """The largest residuals, a fifth at most, if they dwarf the rest."""
        rows, labels = self.rows, self.engine.y[self.rows]
        tied = labels == np.median(labels)
        if tied.mean() > 0.5:  # a label that most rows share says nothing of the spread
            rows = rows[~tied]
        rows = rows[np.argsort(np.abs(residuals[rows]))]
        sizes, ranks = np.abs(residuals[rows]), np.arange(len(rows) - len(rows) // 5, len(rows))
        rest = np.maximum(np.sqrt(np.cumsum(sizes**2)[ranks - 1] / ranks), self.tiny)
        for rank in ranks[sizes[ranks] > GROSS * rest * widened(3, ranks) / 3]:
            # A tail that the noisy rows have too, about as rarely, is real.
            as_far = np.count_nonzero(np.abs(residuals[self.noisy]) > sizes[rank] / 2)
            expected = as_far * len(self.rows) / max(int(self.noisy.sum()), 1)
            if not (as_far > 2 and 0.02 < expected < 3 * (len(rows) - rank) + 2):
                return np.sort(rows[rank:])
        return rows[:0]
