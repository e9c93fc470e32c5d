"""What numeric labels and the checked rows show of the noise, before any prediction is made."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from sprl._base.types import Flags, Floats, Positions
from sprl._data.targets import Targets
from sprl._noise.confidence import quantiles_of
from sprl._noise.confusions import given_labels, overlap
from sprl._noise.densities import deviation
from sprl._noise.distortions import EXACT, Distortions
from sprl._noise.interface import HeldOut
from sprl._noise.lines import FAR
from sprl._noise.measurements import Reading
from sprl._noise.numbers import LabelScale
from sprl._noise.pooling import Pooling
from sprl._noise.statistics import DEVIATIONS_PER_MEDIAN, end_of_tail, median

LEAST_PAIRS = 10
LEAST_MISTAKES = 3  # Fewer show nothing of a common value, a source or a confidence.
USUAL_ERRORS = (
    3.0  # Where most labels are a little off, a wrong one is off by this many times more.
)
MOST_ROWS = 4000  # These are enough to show the labels' step, or the sources' disagreement.


class Pairs:
    def __init__(self, targets: Targets, n_threads: int = 1) -> None:
        self.given, known = given_labels(targets)
        self.known = known & targets.used
        self.reading = reading = _reading(targets, self.known, n_threads)
        true = reading.standard(targets.y)
        self.rows = np.flatnonzero(self.known & targets.clean & (np.abs(true) <= reading.reach))
        self.enough = len(self.rows) >= LEAST_PAIRS
        given, measured = self._labels(targets, self.rows)
        self.errors, true = given - true[self.rows], true[self.rows]

        some = np.flatnonzero(self.known)
        some = some[:: len(some) // MOST_ROWS + 1]
        if self.enough:
            gaps = np.diff(np.unique(self.given[some])) / reading.spread
            step = gaps.min() if len(gaps) and reading.pooling is None else 0.0
            self.distortions = Distortions.of(
                measured, true, -reading.centre / reading.spread, step
            )
            random = targets.sampled[self.rows]
            random |= random.sum() < LEAST_PAIRS
            usual = self.distortions.usual_error(given[random], measured[random], true[random])
        elif (error := math.sqrt(reading.pooled_variance) / reading.spread) > EXACT:
            # The sources' disagreement is all there is to go by.
            self.distortions = Distortions(np.array([[0, 1, error, 0]]))
            of_mean = deviation(np.subtract(*self._labels(targets, some)))
            usual = math.hypot(error, of_mean) if of_mean < FAR else error
        else:
            self.distortions, usual = Distortions(np.empty((0, 4))), 0.0
        self.tolerance = USUAL_ERRORS * usual * reading.spread

        # Otherwise a label is exact or junk, and the labels alone are enough to tell which.
        wrong, provenance = self.was_wrong(0), targets.provenance
        if provenance.confidence is None and provenance.answers is None:
            wrong &= measured == self.distortions.common
        found = len(self.distortions.lines) > 0 or provenance.segment is not None
        self.show_more = reading.pooling is not None or (
            self.enough and (found or wrong.sum() >= LEAST_MISTAKES)
        )

    def _labels(self, targets: Targets, rows: Positions) -> tuple[Floats, Floats]:
        """The given labels of these rows, and their pooled answers."""
        no_predictions = HeldOut(np.zeros((len(rows), 1)))
        return self.reading.rows(self.given[rows], no_predictions, targets.take(rows))[:2]

    def was_wrong(self, tolerance: float) -> Flags:
        return np.abs(self.errors) > max(tolerance / self.reading.spread, EXACT)


def _reading(targets: Targets, known: Flags, n_threads: int) -> Reading:
    scale, provenance = LabelScale.of(targets), targets.provenance
    true = targets.y[targets.clean & targets.used]
    # The given labels may be in any units, so only the other true labels make one absurd.
    sizes = np.abs(scale.standard(true))
    reach = end_of_tail(sizes, 10) if len(true) >= LEAST_PAIRS else 1e39
    spread = DEVIATIONS_PER_MEDIAN * scale.spread
    reading = Reading(scale.centre, spread, min(reach / DEVIATIONS_PER_MEDIAN, 1e39))
    reading = replace(reading, confidence_quantiles=quantiles_of(provenance.confidence))
    answers = provenance.answers
    if answers is not None and overlap(answers) and known.any():
        pooling = Pooling.estimate(answers, np.where(targets.clean, targets.y, np.nan), n_threads)
        typical = median(pooling.measurements(answers, n_threads)[1][known])
        reading = replace(reading, pooling=pooling, pooled_variance=typical)
    elif answers is not None and provenance.segment is None:
        return replace(reading, by_source=True, n_parts=answers.n_sources)
    if provenance.segment is not None:
        return replace(reading, n_parts=int(provenance.segment.max()) + 1)
    return reading
