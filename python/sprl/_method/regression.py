"""The default fit for numbers: find the threshold, pace up to it, and blend on the clean rows."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from sprl._base.progress import Tick
from sprl._data.problem import Priors
from sprl._learners.linear.engine import Engine, Run
from sprl._learners.linear.ridge_steps import RidgeFit, RidgeSteps
from sprl._method.number_blend import Blend, Rivals, blend
from sprl._method.number_judges import MOST_JUDGES, Judges
from sprl._method.number_start import (
    CUTS,
    Start,
    clean_only,
    echoed,
    grow,
    grow_unjudged,
    with_groups,
)
from sprl._method.plan import Part, Plan, scheduled, without_anchor
from sprl._noise.numbers import NumberNoise
from sprl._noise.statistics import widened


@np.errstate(over="ignore")  # a wild label's square is rightly infinite
def calibrate(engine: Engine, priors: Priors, tick: Tick) -> Plan:
    options, judges = engine.options, Judges(engine)
    exact = judges.rows
    if not judges.enough and engine.design.uses_gram and len(engine.y) <= MOST_JUDGES:
        exact = np.flatnonzero(judges.used)
    anchor = None if priors.anchor is None else engine.units.from_user(priors.anchor)
    steps = RidgeSteps(engine, exact, anchor, tick)

    alone = None
    if judges.enough and not options.preset:
        if options.lambda_max is None:
            judges.drop_gross(engine.y - judges.median)
        alone = clean_only(steps, judges)
    if anchor is None and options.theta and judges.clean.any():
        steps.centre = alone.weights if alone else steps.solve(judges.clean, steps.unit).coefs

    start = None if options.preset else _find_start(steps, judges, alone)
    engine.targets = engine.targets.doubting(judges.dropped)
    if start is None:
        run = Run(without_anchor(options, False, steps.centre), anchor=steps.centre)
    else:
        run = _paced_run(steps, start)
    outcome, paced = steps.execute(run)
    runs, rivals, radius = [(run, outcome)], None, math.sqrt(run.options.lambda_max or 0)
    if start and alone and not options.unpaced:
        paced = echoed(judges, start.fit, paced, radius)
        if options.lambda_max is None:
            run = _broad_run(steps, judges, paced.strength)
            outcome, broad = steps.execute(run)
            runs.append((run, outcome))
            if anchor is not None and options.theta is not None:  # it holds in every run
                alone = steps.fit(judges.mask(engine.y, 0), paced.strength)
            rivals = Rivals(broad, alone, start.vouched)

    if judges.enough:
        result = blend(judges, paced, rivals, radius)
    else:
        scores = engine.design.scores(paced.weights)[:, 0] - paced.optimism()
        result = Blend([1.0], paced.weights, scores)
    parts = [
        Part(*each, np.array([[share]])) for each, share in zip(runs, result.shares, strict=False)
    ]
    held_out = result.held_out[:, None] + engine.units.origin
    scale = start.scale if start and not options.unpaced else None
    noise = NumberNoise.estimate(held_out, engine.targets, scale)
    return Plan(engine.units, parts, result.weights, held_out, noise, dropped=judges.dropped)


def _find_start(steps: RidgeSteps, judges: Judges, alone: RidgeFit | None) -> Start:
    if steps.options.unpaced:
        strength = steps.settle(judges.used, steps.unit, 0.05)
        return Start(
            replace(steps.constant(judges.median), strength=strength), judges.spread, math.inf
        )
    given = None if steps.anchor is None else steps.at(steps.anchor)
    if alone is None:
        start = grow_unjudged(steps, judges, given or steps.constant(judges.median))
    else:
        best = min(alone, given or alone, key=lambda fit: judges.error(fit.held_out))
        start = grow(steps, judges, best)
    return with_groups(steps, judges, start)


def _paced_run(steps: RidgeSteps, start: Start) -> Run:
    run = steps.run(start.fit.strength, start.fit.weights)
    # Further passes at a tight cap would drift from the mean of skewed residuals to their mode.
    tol = math.inf
    if steps.options.lambda_max is not None:
        tol = 1e-4 * start.scale**2 * steps.engine.targets.weights.sum()
    cap, first_share = (start.cut * start.scale) ** 2, (CUTS[0] / CUTS[1]) ** 2
    return replace(run, options=scheduled(run.options, cap, first_share, tol))


def _broad_run(steps: RidgeSteps, judges: Judges, strength: float) -> Run:
    """One pass from the median, at a cap that rejects only labels that no row could have."""
    start, k = steps.constant(judges.median), len(judges.good)
    reach = widened(3, k) * max(np.abs(start.seen[judges.good]).max(), judges.spread)
    # A tail too thin for the clean rows to have sampled is real as far as it has no gap.
    sizes = np.abs(start.seen[judges.noisy])
    tail = np.sort(np.append(sizes[sizes >= reach], reach))
    if (len(tail) - 1) * k < 2 * len(sizes):
        reach = 1.01 * tail[np.argmax(np.append(tail[1:] > 3 * tail[:-1], True))]
    run = steps.run(steps.settle(judges.mask(start.seen, reach), strength, 0.3), start.weights)
    schedule = replace(run.options, lambda_init=reach**2, lambda_max=reach**2, mu=1.0, tol=math.inf)
    return replace(run, options=schedule)
