"""The last step for numbers: average fits, and corrections of them, by the verified rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sprl._base.types import Floats, Positions
from sprl._data.targets import Targets
from sprl._learners.interface import Fit, Learner, summed
from sprl._method.alternation import NEGLIGIBLE, Stack
from sprl._method.clean_ridge import CleanRidge
from sprl._noise.statistics import normalised

CLEAN_ONLY_PRIOR = 0.1
HEAD_START = 1.0  # These log-odds favour leaving the paced fit as it is.
USUAL_EXCESS = 1.25  # The verified rows' squared residuals fall short by this factor by chance.
MOST_LEVERAGE = 1 / 3  # Of one verified row on the slope of a correction.
MOST_ROWS = 20_000  # These are enough to show how heavy the tails are.
HANDFUL = 20  # With fewer verified rows, leaving the paced fit as it is starts far ahead.


def dominant_rows(targets: Targets, fit: Fit) -> Positions:
    """The verified rows whose prediction is so extreme that each alone would decide a slope."""
    rows = np.flatnonzero(targets.sampled)
    if len(rows) < HANDFUL:
        return rows[:0]
    heights = (fit.scores[rows, 0] - fit.scores[rows, 0].mean()) ** 2
    return rows[heights > MOST_LEVERAGE * heights.sum()]


def stack(
    learner: Learner,
    targets: Targets,
    fits: Sequence[Fit],
    right: Floats,
    rows: Positions,
    ridge: CleanRidge,
) -> Stack:
    """`fits` are the paced one, and then perhaps its rivals. `right` is each label's chance."""
    y, paced = targets.y[rows], fits[0]
    temperature = _temperature(targets, paced.scores[:, 0], right, rows, ridge.tiny)
    ways = [ridge.corrections(y, fit.scores[rows, 0], temperature) for fit in fits]
    if len(fits) > 1:
        ways.append(ridge.from_nothing(y, temperature))
        ways[-1].log_prior[:] += math.log(CLEAN_ONLY_PRIOR)
    evidence = np.concatenate([way.log_evidence + way.log_prior for way in ways])
    evidence[0] += HEAD_START + (HANDFUL / len(rows)) ** 2
    chances = normalised(evidence)

    by_fit = np.split(chances, np.cumsum([len(way.gain) for way in ways])[:-1])
    for each in by_fit[: len(fits)]:  # These are views of `chances`.
        each *= each.sum() > NEGLIGIBLE
    chances /= chances.sum()
    shares = [float(each @ way.gain) for each, way in zip(by_fit, ways, strict=True)]
    change = ridge.weights(chances @ np.concatenate([way.duals for way in ways]))
    change[-1] += chances @ np.concatenate([way.shift for way in ways])
    fit = summed(
        [fit.mapped(np.array([[share]])) for share, fit in zip(shares, fits, strict=False)]
    )
    scores = fit.scores + learner.columns.scores(change)
    scores[rows, 0] = y - chances @ np.concatenate([way.held_out for way in ways])
    fit = replace(fit, weights=fit.weights + change, held_out=replace(fit.held_out, scores=scores))
    return Stack(fit, shares[1] if len(fits) > 1 else 0, shares[0])


def _temperature(
    targets: Targets, predictions: Floats, right: Floats, rows: Positions, tiny: float
) -> float:
    """How much less the verified `rows` know of a shift or a slope than they seem to.

    A few rows rarely sample a heavy tail, or the large residuals of extreme predictions. The other
    right labels show both: this is their sandwich variance (White 1980) over the assumed one.
    """
    step = len(right) // MOST_ROWS + 1
    kept = np.flatnonzero((right[::step] > 0.5) & targets.used[::step]) * step
    kept = kept if len(kept) else rows
    centre = predictions[kept].mean()
    highest = np.max((predictions[rows] - centre) ** 2)
    assumed = max(float(np.mean((targets.y[rows] - predictions[rows]) ** 2)), tiny**2)
    excesses = []
    for some in (kept, rows):
        squares = (targets.y[some] - predictions[some]) ** 2 / assumed
        heights = np.minimum((predictions[some] - centre) ** 2, highest)
        excesses += [squares.mean(), np.mean(squares * heights) / (heights.mean() + 1e-300)]
    return max(*excesses, USUAL_EXCESS) / USUAL_EXCESS
