"""Pools several sources' numbers into one measurement a row. The core's `pool` gives the model."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sprl._base import core
from sprl._base.types import Array, Floats, Positions
from sprl._data.provenance import SourceAnswers
from sprl._noise.statistics import DEVIATIONS_PER_MEDIAN, median, typical_size

DEGREES_OF_FREEDOM = 4.0  # So that one wild answer among several is set aside.
LINE_DEVIATION = 0.2  # The prior deviation of a source's offset about 0 and its slope about 1.
MOST_LINE_ROWS = 20.0  # That prior is never worth more answers, so other units are still found.
SCALE_ROWS = 5.0  # A source's variance is shrunk to the typical one by this many answers.
LEAST_SCALE, LEAST_SLOPE = 1e-8, 1e-8
SETTLED = 1e-2
MOST_ITERATIONS = 40


@dataclass(frozen=True, eq=False)
class Pooling:
    """In spreads from the centre, an answer is offset + slope * truth + scale * an error."""

    centre: float
    spread: float
    lines: Floats  # Those three for each source.

    @classmethod
    def estimate(cls, answers: SourceAnswers, truths: Floats, n_threads: int = 1) -> Pooling:
        """`truths` has each row's true value, or NaN."""
        centre = median(answers.values)
        spread = DEVIATIONS_PER_MEDIAN * typical_size(answers.values - centre)
        pooling = cls(centre, spread, np.tile([0, 1, 0.5], (answers.n_sources, 1)))
        arrays, truths = pooling._standard(answers), (truths - centre) / spread
        lines = pooling.lines
        for _ in range(MOST_ITERATIONS):
            moments = core.pool(*arrays, lines, truths, DEGREES_OF_FREEDOM, n_threads)[2]
            before, lines = lines, _fitted_lines(moments, lines)
            if np.all(np.abs(lines - before) < SETTLED * lines[:, [2]]):
                break
        return replace(pooling, lines=lines)

    def _standard(self, answers: SourceAnswers) -> tuple[Positions, Array, Floats]:
        values = ((answers.values - self.centre) / self.spread).clip(-1e40, 1e40)
        return replace(answers, values=values).arrays

    def measurements(self, answers: SourceAnswers, n_threads: int = 1) -> tuple[Floats, Floats]:
        """What each row's answers say of its true value, and the variance of that."""
        unknown = np.full(len(answers.counts), np.nan)
        values, precisions, _ = core.pool(
            *self._standard(answers), self.lines, unknown, DEGREES_OF_FREEDOM, n_threads
        )
        return self.centre + self.spread * values, self.spread**2 / np.maximum(precisions, 1e-12)


def _fitted_lines(moments: Floats, before: Floats) -> Floats:
    """Each source's weighted regression of its answers on the truth, shrunk to the identity."""
    n, u, t, tt, g, gt, gg = moments.T
    prior = np.minimum((before[:, 2] / LINE_DEVIATION) ** 2, MOST_LINE_ROWS) + 1e-9
    # Measured on the answers' weights, which are tiny while a source is far from its line.
    prior *= (u + 1e-300) / (n + 1e-300) * MOST_LINE_ROWS / (MOST_LINE_ROWS + n)
    determinant = np.maximum((u + prior) * (tt + prior) - t**2, 1e-300)
    slope = ((u + prior) * (gt + prior) - t * g) / determinant
    slope = np.where(np.abs(slope) > LEAST_SLOPE, slope, LEAST_SLOPE)
    offset = (g - slope * t) / (u + prior)
    squares = (
        gg - 2 * (offset * g + slope * gt - offset * slope * t) + offset**2 * u + slope**2 * tt
    )
    squares = np.maximum(squares, 0)
    typical = median(np.repeat(squares / np.maximum(n, 1), np.ceil(n / n.max() * 20).astype(int)))
    scale = np.sqrt((squares + SCALE_ROWS * typical * np.maximum(slope**2, 1)) / (n + SCALE_ROWS))
    return np.column_stack([offset, slope, np.maximum(scale, LEAST_SCALE)])
