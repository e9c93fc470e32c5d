"""Where a regression's paced run starts, and the scale of its threshold."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sprl._learners.linear.ridge_steps import RidgeFit, RidgeSteps
from sprl._method.number_groups import Groups
from sprl._method.number_judges import Judges
from sprl._noise.statistics import DEVIATIONS_PER_MEDIAN, widened

CUTS = (2.0, 2.5)  # the first and last threshold, in RMS of the clean rows' held-out residuals
UNJUDGED_CUTS = (0.6, 3.0)  # without clean rows, in robust deviations of all residuals
MOST_ROUNDS = 30
MOST_READMISSIONS = 3
HANDFUL = 20


class Start(NamedTuple):
    fit: RidgeFit
    scale: float  # of right labels' residuals
    cut: float  # the cap, in units of the scale
    vouched: bool = False  # found without the clean rows, and borne out by them


def clean_only(steps: RidgeSteps, judges: Judges) -> RidgeFit:
    good, alpha = judges.good, steps.options.alpha
    pull = None if alpha is None else alpha / steps.engine.targets.weights[good].mean()
    weights, held_out = judges.ridge().alone(steps.engine.y[good], pull)
    fit = steps.at(weights)
    fit.held_out[good] = held_out
    return fit


def echoed(judges: Judges, before: RidgeFit, after: RidgeFit, radius: float) -> RidgeFit:
    """Rows kept for agreeing with a fit repeat it, and that fit had seen the clean rows.

    The share that only repeats it is the density of residuals at the threshold over their mean
    density within it. So much of the earlier optimism is added back to the clean residuals.
    """
    n_kept = max(int(np.count_nonzero(after.mask & judges.noisy)), 1)
    edge = np.count_nonzero((np.abs(np.abs(before.held_out) / radius - 1) < 0.2) & judges.noisy)
    echo = min(float(edge) / 0.4 / n_kept, 1)
    fitted = after.freedom / (len(after.weights) - 1)
    optimism = before.held_out[judges.rows] - before.seen[judges.rows]
    after.held_out[judges.rows] += echo * n_kept / after.mask.sum() * fitted * optimism
    return replace(after, echo=echo)


def grow(steps: RidgeSteps, judges: Judges, fit: RidgeFit) -> Start:
    """Select and refit while the clean rows' held-out error falls. It sets the threshold."""
    if len(judges.rows) < HANDFUL < judges.noisy.sum():
        start = grow_unjudged(steps, judges, steps.constant(judges.median))
        if _bear_out(judges, start):
            return start._replace(vouched=True)
    cap, last = steps.options.lambda_max, math.inf
    for _ in range(MOST_ROUNDS):
        if cap is None:
            judges.drop_gross(fit.held_out)
        scale = judges.error(fit.held_out)
        if scale > 0.99 * last:
            break
        radius, last = math.sqrt(cap) if cap else widened(CUTS[0], len(judges.good)) * scale, scale
        fit = echoed(
            judges, fit, steps.fit(judges.mask(fit.held_out, radius), fit.strength), radius
        )
    return Start(fit, judges.error(fit.held_out), widened(CUTS[1], len(judges.good)))


def grow_unjudged(steps: RidgeSteps, judges: Judges, fit: RidgeFit) -> Start:
    """Without clean rows, begin with those of least residual, and measure by their median."""
    tied = steps.engine.y[judges.used] == judges.median
    rows = np.flatnonzero(judges.used)[~tied if 0.5 < tied.mean() < 1 else slice(None)]
    first, last = UNJUDGED_CUTS
    for step in range(MOST_ROUNDS):
        sizes = np.abs(fit.held_out[rows])
        scale, cut = (
            max(DEVIATIONS_PER_MEDIAN * float(np.median(sizes)), judges.tiny),
            min(first * 1.3**step, last),
        )
        radius = min(cut * scale, math.sqrt(steps.options.lambda_max or math.inf))
        mask = judges.mask(fit.held_out, radius)
        mask[rows[sizes.argmin()]] = True
        if cut == last and np.count_nonzero(mask != fit.mask) <= 0.002 * len(rows):
            break
        fit = steps.fit(mask, fit.strength)
    return Start(fit, scale, last)


def with_groups(steps: RidgeSteps, judges: Judges, start: Start) -> Start:
    """The start, refitted with any groups of rows that it has wrongly shut out."""
    fit, radius = start.fit, math.sqrt(steps.options.lambda_max or (start.cut * start.scale) ** 2)
    groups = Groups(judges)
    for _ in range(MOST_READMISSIONS):
        if not (back := groups.readmitted(fit.held_out, radius)).any():
            break
        mask = judges.mask(fit.held_out, radius) | back
        fit = echoed(judges, fit, steps.fit(mask, fit.strength), radius)
    return start._replace(fit=fit)


def _bear_out(judges: Judges, start: Start) -> bool:
    """Whether their residuals are of the usual size, and not all to one side (Student's test)."""
    known, ratio = start.fit.held_out[judges.good], judges.error(start.fit.held_out) / start.scale
    k = len(known)
    allowed = max(widened(2, k) * known.std() / math.sqrt(k - 1), start.scale / 2)
    return bool(abs(known.mean()) < allowed and 0.5 - 1 / k < ratio < 2)
