"""From a problem to a plan: calibrate on a bounded number of rows, then run on all of them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sprl._blas import single_threaded
from sprl._calibration import classification, regression
from sprl._calibration.plan import Plan
from sprl._calibration.row_space import compress_design
from sprl._engine import Engine, Outcome, Run
from sprl._input.features import read_features
from sprl._options import Options
from sprl._problem import Priors
from sprl._progress import Tick
from sprl._targets import Targets
from sprl._types import Floats, Positions
from sprl._units import Units

PILOT_ROWS = 20_000
PILOT_ROWS_PER_FEATURE = 50
PILOT_ROWS_PER_CLASS = 200
MOST_GRAM_FEATURES = 4096  # held-out scores of correlated columns need the Gram matrix
MOST_SPAN = 10.0  # of a standardised column
MOST_SPARSE_SIZE = 4.0  # of a column's deviation, in lower quartiles of the stored values
LEAST_SHARE = 0.02


def needs_calibration(options: Options, priors: Priors) -> bool:
    estimates_noise = (
        options.correction and priors.transition is None and not isinstance(options.loss, str)
    )
    return bool(options.preset is None or options.refit or estimates_noise)


def pilot_size(n_rows: int, n_features: int, n_classes: int) -> int:
    """Enough rows to calibrate on. A sample has to save much, to repay a second run."""
    size = max(PILOT_ROWS, PILOT_ROWS_PER_FEATURE * n_features, PILOT_ROWS_PER_CLASS * n_classes)
    return size if 3 * size < n_rows else n_rows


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


@single_threaded()
def calibrate(engine: Engine, priors: Priors, tick: Tick) -> Plan:
    """The plan for the engine's own rows."""
    options, design = engine.options, engine.design
    dense = not engine.features.matrix.sparse
    if options.alpha is None:
        engine.adopt(engine.units.rescaled(_shrinkage(engine)))
    if dense and not options.preset and min(design.n_rows, design.n_features) <= MOST_GRAM_FEATURES:
        if design.n_features > 1.5 * design.n_rows and priors.anchor is None:
            return _calibrate_in_row_space(engine, priors, tick)
        design.uses_gram = design.n_features <= MOST_GRAM_FEATURES
    return (regression if engine.targets.classes is None else classification).calibrate(
        engine, priors, tick
    )


def _shrinkage(engine: Engine) -> Floats:
    """Factors of at most 1, for the columns that one calibrated penalty could not suit."""
    features, sizes = engine.features, engine.units.sizes
    if features.matrix.sparse and not engine.options.standardize and features.data.nnz:
        # Such as an income beside one-hot columns.
        stored = np.abs(features.data.data[: features.data.nnz : features.data.nnz // 10_000 + 1])
        most = (
            MOST_SPARSE_SIZE * float(np.quantile(stored[stored > 0], 0.25)) if stored.any() else 1
        )
        return most / np.maximum(sizes, most)
    if engine.targets.classes is None and engine.options.standardize and not features.matrix.sparse:
        # Such as a rare flag, which standardising blows up.
        spans = engine.design.spans(np.flatnonzero(engine.targets.weights))
        return MOST_SPAN / np.maximum(spans, MOST_SPAN)
    return np.ones(len(sizes))


def _calibrate_in_row_space(engine: Engine, priors: Priors, tick: Tick) -> Plan:
    """Wide X has a square one with the same fits, and exact leave-one-out formulas."""
    square, expand = compress_design(engine.design)
    size = len(square)
    sizes = np.full(size, np.sqrt(engine.row_size() / size))
    units = Units(np.zeros(size), np.ones(size), sizes, engine.units.intercept, engine.units.origin)
    options = replace(engine.options, standardize=False)
    small = Engine(read_features(square), engine.targets, options, units)
    plan = calibrate(small, priors, tick)

    weights = np.vstack([expand(plan.weights[:-1]), plan.weights[-1]])
    main = plan.parts[0]
    run = replace(
        main.run, options=replace(main.run.options, standardize=engine.options.standardize)
    )
    return replace(plan, units=engine.units, weights=weights, parts=[replace(main, run=run)])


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
        finer = replace(plan.prelude, tolerance=plan.prelude.tolerance * min(1, 10 / growth))
        start = recalibrate(execute(finer).weights, finer.transition)
        run = replace(run, start=start, anchor=start if run.anchor is run.start else run.anchor)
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
