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
HANDFUL = 20  # With fewer verified rows, leaving the paced fit as it is starts far ahead.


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
    ways = [ridge.corrections(y, fit.scores[rows, 0]) for fit in fits]
    if len(fits) > 1:
        ways.append(ridge.from_nothing(y))
        ways[-1].log_evidence[:] += math.log(CLEAN_ONLY_PRIOR)

    # A few rows rarely sample a heavy tail, and then they seem more precise than they are.
    step, residuals = len(right) // 20_000 + 1, targets.y - paced.scores[:, 0]
    weights = (targets.weights * right * (right > 0.5))[::step]
    usual = np.sum((np.sqrt(weights) * residuals[::step]) ** 2) / max(weights.sum(), 1e-300)
    temperature = max(usual / max(np.mean(residuals[rows] ** 2), ridge.tiny**2), 1)
    evidence = np.concatenate([way.log_evidence for way in ways])
    priors = np.concatenate([way.log_prior for way in ways])
    priors[0] += 2 * HANDFUL / len(rows)
    chances = normalised(evidence / temperature + priors)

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
