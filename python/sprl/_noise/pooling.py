"""Pools several sources' numbers into one measurement a row. The core's `pool` gives the model."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sprl._base import core
from sprl._base.types import Array, Flags, Floats, Positions
from sprl._data.provenance import SourceAnswers
from sprl._noise.statistics import DEVIATIONS_PER_MEDIAN, median, typical_size

DEGREES_OF_FREEDOM = 4.0  # So that one wild answer among several is set aside.
LINE_DEVIATION = 0.2  # The prior deviation of a source's offset about 0 and its slope about 1.
FAR = 4.0  # A source whose answers lie this many spreads out, or vary this much more or less,
LEAST_FAR_ANSWERS = 10  # over at least this many answers, is in other units.
MOST_ANSWERS = 200_000  # These are enough to show that.
SCALE_ROWS = 5.0  # A source's variance is shrunk to the typical one by this many answers.
LEAST_SCALE, LEAST_SLOPE = 1e-8, 1e-8
LARGEST = 1e40  # Products of a few such numbers are still finite.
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
        step = len(answers.values) // MOST_ANSWERS + 1
        centres, spreads, counts = _by_source(
            answers.sources[::step], answers.values[::step], answers.n_sources
        )
        known = spreads > 0
        centre = _typical(centres, counts)
        spread = _typical(spreads[known], counts[known]) if known.any() else abs(centre) or 1.0
        spread = min(max(spread, 1e-100), 1e100)  # It is squared.
        lines = np.tile([0, 1, 0.5], (answers.n_sources, 1))
        pooling = cls(centre, spread, lines)
        if _are_copies(answers):  # Each row's answers then give way to their median.
            return replace(pooling, lines=lines * [1, 1, LEAST_SCALE])

        # A source in other units starts on the line that matches its answers to the others'.
        offsets, slopes = (centres - centre) / spread, spreads / spread
        far = (np.abs(offsets) > FAR) | (slopes > FAR) | (slopes < 1 / FAR)
        far &= known & (counts >= LEAST_FAR_ANSWERS)
        lines[far] = np.column_stack([offsets, slopes, slopes / 2])[far]
        arrays, truths = (
            pooling._standard(answers),
            ((truths - centre) / spread).clip(-LARGEST, LARGEST),
        )
        for _ in range(MOST_ITERATIONS):
            moments = core.pool(*arrays, lines, truths, DEGREES_OF_FREEDOM, n_threads)[2]
            with np.errstate(all="ignore"):
                before, lines = lines, _fitted_lines(moments, lines, far)
                if np.isnan(truths).all():  # Nothing else fixes the truth's units.
                    lines = _relative_to_usual(lines, moments[:, 0] * ~far + 1e-9)
            # A source that gives only absurd numbers has no line to find.
            lost = ~(np.abs(lines) < LARGEST).all(axis=1)
            lines[lost] = 0, 1, LARGEST
            if np.all(np.abs(lines - before) < SETTLED * lines[:, [2]]):
                break
        return replace(pooling, lines=lines)

    def _standard(self, answers: SourceAnswers) -> tuple[Positions, Array, Floats]:
        values = ((answers.values - self.centre) / self.spread).clip(-LARGEST, LARGEST)
        return replace(answers, values=values).arrays

    def measurements(self, answers: SourceAnswers, n_threads: int = 1) -> tuple[Floats, Floats]:
        """What each row's answers say of its true value, and the variance of that."""
        unknown = np.full(len(answers.counts), np.nan)
        values, precisions, _ = core.pool(
            *self._standard(answers), self.lines, unknown, DEGREES_OF_FREEDOM, n_threads
        )
        return self.centre + self.spread * values, self.spread**2 / np.maximum(precisions, 1e-12)


def _by_source(sources: Array, values: Floats, n_sources: int) -> tuple[Floats, Floats, Array]:
    """The median, the robust deviation and the number of each source's values."""
    counts = np.bincount(sources, minlength=n_sources)
    groups = np.split(values[np.argsort(sources, kind="stable")], counts.cumsum()[:-1])
    centres = np.array([median(each) if len(each) else 0.0 for each in groups])
    gaps = (each - centre for each, centre in zip(groups, centres, strict=True))
    sizes = np.array([typical_size(each) if each.any() else 0.0 for each in gaps])
    return centres, DEVIATIONS_PER_MEDIAN * sizes, counts


def _typical(values: Floats, counts: Array) -> float:
    """The median over the sources, each weighted by its answers."""
    order = np.argsort(values)
    return float(values[order][np.searchsorted(counts[order].cumsum(), counts.sum() / 2)])


def _are_copies(answers: SourceAnswers) -> bool:
    """Whether answers on one row mostly agree to the last digit, as no two measurements would."""
    same_row = np.ones(len(answers.values), bool)
    same_row[answers.starts[:-1][answers.counts > 0]] = False
    agree = np.diff(answers.values) == 0
    by_chance = agree[~same_row[1:]].mean() if (~same_row[1:]).any() else 0.0
    return bool(agree[same_row[1:]].mean() > (2 + by_chance) / 3)


def _relative_to_usual(lines: Floats, weights: Floats) -> Floats:
    """In the units of the truth that make the average source right."""
    offset, slope = np.average(lines[:, :2], axis=0, weights=weights)
    slopes = lines[:, 1] / slope
    return np.column_stack([lines[:, 0] - slopes * offset, slopes, lines[:, 2]])


def _fitted_lines(moments: Floats, before: Floats, far: Flags) -> Floats:
    """Each source's weighted regression of its answers on the truth, shrunk to the identity."""
    n, u, t, tt, g, gt, gg = moments.T
    prior = (before[:, 2] / LINE_DEVIATION) ** 2 * ~far + 1e-9
    determinant = np.maximum((u + prior) * (tt + prior) - t**2, 1e-300)
    slope = ((u + prior) * (gt + prior) - t * g) / determinant
    slope = np.where(np.abs(slope) > LEAST_SLOPE, slope, LEAST_SLOPE)
    offset = (g - slope * t) / (u + prior)
    fitted_squares = offset**2 * u + 2 * offset * slope * t + slope**2 * tt
    squares = np.maximum(gg - 2 * (offset * g + slope * gt) + fitted_squares, 0)
    units = np.where(far, slope**2, 1)
    typical = _typical(squares / units / np.maximum(n, 1), n)
    scale = np.sqrt((squares + SCALE_ROWS * typical * units) / (n + SCALE_ROWS))
    return np.column_stack([offset, slope, np.maximum(scale, LEAST_SCALE)])
