"""Calibrates the unset options on rows in memory, in coordinates that suit one penalty."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from sprl._base.progress import Tick
from sprl._base.threads import single_threaded
from sprl._base.types import Floats
from sprl._data.features import read_features
from sprl._data.problem import Priors
from sprl._learners.linear.engine import Engine, Run
from sprl._learners.linear.row_space import compress_design
from sprl._learners.linear.units import Units
from sprl._method import classification, regression
from sprl._method.plan import Part, Plan

MOST_GRAM_FEATURES = 4096  # held-out scores of correlated columns need the Gram matrix
MOST_SPAN = 10.0  # of a standardised column
SPARSE_RANGE = 4.0  # of a column's deviation, either way from the stored values' lower quartile
RARE = 0.05  # a column stored in fewer rows is rightly small
SAMPLE_ROWS = 500


@single_threaded()
def calibrate(engine: Engine, priors: Priors, tick: Tick) -> Plan:
    """The plan for the engine's own rows."""
    options, design = engine.options, engine.design
    dense = not engine.features.matrix.sparse
    if options.alpha is None:
        engine.adopt(engine.units.rescaled(_balance(engine)))
    if dense and not options.preset and min(design.n_rows, design.n_features) <= MOST_GRAM_FEATURES:
        if design.n_features > 1.5 * design.n_rows and priors.anchor is None:
            return _calibrate_in_row_space(engine, priors, tick)
        design.uses_gram = design.n_features <= MOST_GRAM_FEATURES
    return (regression if engine.targets.classes is None else classification).calibrate(
        engine, priors, tick
    )


def _balance(engine: Engine) -> Floats:
    """Factors for the columns that one calibrated penalty could not suit."""
    features, sizes = engine.features, engine.units.sizes
    if features.matrix.sparse and not engine.options.standardize:
        return _sparse_balance(features.data, sizes)
    if engine.targets.classes is None and engine.options.standardize and not features.matrix.sparse:
        # Such as a rare flag, which standardising blows up.
        spans = engine.design.spans(np.flatnonzero(engine.targets.weights))
        return MOST_SPAN / np.maximum(spans, MOST_SPAN)
    return np.ones(len(sizes))


def _sparse_balance(X: Any, sizes: Floats) -> Floats:
    """Such as for an income or an interest rate, beside one-hot columns."""
    sample = X[:: X.shape[0] // SAMPLE_ROWS + 1]
    stored = np.abs(sample.data[sample.data != 0], dtype=np.float64)
    if len(stored) == 0:
        return np.ones(len(sizes))
    if stored.max() < 1e-140:
        raise ValueError("X's values are too small to square. Rescale them.")
    typical = float(np.quantile(stored, 0.25))
    shares = np.bincount(sample.indices, minlength=len(sizes)) / sample.shape[0]
    least = typical / SPARSE_RANGE * np.sqrt(shares) * (shares > RARE)
    balanced = sizes.clip(least, typical * SPARSE_RANGE)
    return np.divide(balanced, sizes, out=np.ones(len(sizes)), where=sizes > 0)


def _calibrate_in_row_space(engine: Engine, priors: Priors, tick: Tick) -> Plan:
    """Wide X has a square one with the same fits, and exact leave-one-out formulas."""
    square, expand = compress_design(engine.design)
    size = len(square)
    sizes = np.full(size, np.sqrt(engine.row_size() / size))
    units = Units(np.zeros(size), np.ones(size), sizes, engine.units.intercept, engine.units.origin)
    options = replace(engine.options, standardize=False)
    small = Engine(read_features(square), engine.targets, options, units)
    plan = calibrate(small, priors, tick)

    main, prelude = plan.parts[0], plan.prelude
    known = [plan.weights, main.outcome.weights, main.run.start, main.run.anchor]
    known += [prelude.start, prelude.anchor] if prelude else []
    tables = {id(table): table for table in known if table is not None}
    stacked = np.hstack(list(tables.values()))  # one pass over X expands them all
    pieces = np.hsplit(np.vstack([expand(stacked[:-1]), stacked[-1]]), len(tables))
    full = dict(zip(tables, map(np.ascontiguousarray, pieces), strict=True))

    def restored(run: Run) -> Run:
        options = replace(run.options, standardize=engine.options.standardize)
        start, anchor = full.get(id(run.start)), full.get(id(run.anchor))
        return replace(run, options=options, start=start, anchor=anchor)

    outcome = replace(main.outcome, weights=full[id(main.outcome.weights)])
    return replace(
        plan,
        units=engine.units,
        weights=full[id(plan.weights)],
        parts=[Part(restored(main.run), outcome, main.share)],
        prelude=prelude and restored(prelude),
    )
