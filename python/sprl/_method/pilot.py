"""Large fits calibrate on a sample of the rows, and repeat its runs on all of them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sprl._base.types import Floats, Positions
from sprl._data.options import Options
from sprl._data.targets import Targets
from sprl._learners.linear.engine import Outcome, Run
from sprl._method.plan import Plan

PILOT_ROWS = 20_000
PILOT_ROWS_PER_FEATURE = 50
PILOT_ROWS_PER_CLASS = 200
LEAST_SHARE = 0.02
LEAST_CLASS_ROWS = 3000  # a solve that starts on a sample could lose a smaller class


def pilot_size(n_rows: int, n_features: int, n_classes: int) -> int | None:
    """Enough rows to calibrate on, or None for all. A sample must save much to repay its runs."""
    size = max(PILOT_ROWS, PILOT_ROWS_PER_FEATURE * n_features, PILOT_ROWS_PER_CLASS * n_classes)
    return size if 3 * size < n_rows else None


def pilot_rates(counts: Floats, size: int) -> Floats:
    """The chance of sampling a row of each stratum. Small strata are taken whole."""
    return np.minimum(
        1, np.maximum(size / counts.sum(), size / (2 * len(counts)) / np.maximum(counts, 1))
    )


def stratum_counts(targets: Targets) -> Floats:
    """The rows in use: noisy, then clean."""
    used = targets.weights > 0
    n_clean = np.count_nonzero(used & targets.clean)
    return np.array([np.count_nonzero(used) - n_clean, n_clean], float)


def draw_pilot(targets: Targets, rates: Floats, seed: int | list[int]) -> Positions:
    draws = np.random.default_rng(seed).random(len(targets.y), np.float32)
    drawn = (draws < rates[0]) & ~targets.clean | (draws < rates[1]) & targets.clean
    return np.flatnonzero(drawn & (targets.weights > 0))


def scale_up(
    plan: Plan,
    execute: Callable[[Run], Outcome],
    recalibrate: Callable[[Floats, Floats | None], Floats],
    given: Options,
    growth: float,
) -> Plan:
    """Repeat a pilot's runs on all rows, `growth` times as many, and put them into its blend.

    `recalibrate` is `classification.recalibrated` on the pilot's rows.
    """
    main, *others = plan.parts
    run, options = main.run, main.run.options
    rescaled = run.gate is not None and options.loss != "hinge"
    if plan.prelude is not None:
        tolerance = plan.prelude.tolerance * min(1, 10 / growth)
        sampled = plan.rarest * growth >= LEAST_CLASS_ROWS
        finer = replace(plan.prelude, tolerance=tolerance, from_sample=sampled)
        start = recalibrate(execute(finer).weights, finer.transition)
        one_pass = given.lambda_init is given.tol is None
        anchor = start if run.anchor is run.start else run.anchor
        run = replace(run, start=start, anchor=anchor, from_sample=sampled and one_pass)
    elif given.lambda_max is given.lambda_init is None:  # the pilot has paced its way to the cap
        options = replace(options, lambda_init=min(options.lambda_max or 1, 1e300))
        run = replace(run, start=main.outcome.weights)
    # J grows with the rows. So must the penalty of a gated run, whose rows are separable.
    for name in ("tol", "alpha", "theta") if rescaled else ("tol",):
        if getattr(given, name) is None:
            options = replace(options, **{name: getattr(options, name) * growth})

    weights, parts = plan.weights, []
    main = replace(main, run=replace(run, options=options))
    for part in [main, *(other for other in others if abs(other.share).max() > LEAST_SHARE)]:
        outcome = execute(part.run)
        found = recalibrate(outcome.weights, run.gate) if rescaled else outcome.weights
        weights = weights + (found - part.outcome.weights) @ part.share
        parts.append(replace(part, outcome=outcome))
    return replace(plan, weights=weights, parts=parts, held_out=None)
