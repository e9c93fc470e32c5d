"""Working units in which one calibrated penalty suits every column."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from sprl._base.types import Floats
from sprl._learners.linear.engine import Engine
from sprl._learners.linear.units import Units
from sprl._noise.statistics import end_of_tail

MOST_SPAN = 10.0  # Of a regression's standardised column. Standardising blows a rare flag up.
SPARSE_RANGE = 4.0  # Of a column's deviation, either way from the stored values' lower quartile.
RARE = 0.05  # A column that is stored in fewer rows than this is rightly small.
SAMPLE_ROWS = 500
SQUEEZED = 0.25  # Most cells of a column lie within this many deviations only if a few are huge.


def balanced_units(engine: Engine) -> Units:
    features, units = engine.features, engine.units
    if features.matrix.sparse and not engine.options.standardize:
        return units.rescaled(_sparse_factors(features.data, units.sizes))
    if engine.targets.classes is None and engine.options.standardize and not features.matrix.sparse:
        rows = engine.targets.used.copy()
        rows[units.outliers(engine.design)] = False
        factors = MOST_SPAN / np.maximum(engine.design.spans(np.flatnonzero(rows)), MOST_SPAN)
        metric = units.outlier_metric
        if metric is not None:
            metric = metric / np.append(factors, 1)[:, None] ** 2
        return replace(units.rescaled(factors), outlier_metric=metric)
    return units


def _sparse_factors(X: Any, sizes: Floats) -> Floats:
    """They bring a column such as an income into line with one-hot columns."""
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


def units_without_outliers(engine: Engine) -> Units:
    """Units that mark the rows with a sentinel such as 999,999, and that those do not distort."""
    design, units, used = engine.design, engine.units, np.flatnonzero(engine.targets.used)
    if engine.features.matrix.sparse:
        return units

    def usual_sizes(n_rows: int, columns: Any) -> Floats:
        cells = np.abs(design.gather(used[:: len(used) // n_rows + 1].copy())[:, columns].T)
        return np.sort(cells)[:, cells.shape[1] * 3 // 4]

    # A few rows are enough to rule out nearly every column.
    usual = usual_sizes(24, slice(None))
    columns = np.flatnonzero((usual > 0) & (usual < 2 * SQUEEZED * units.sizes))
    usual = usual_sizes(SAMPLE_ROWS, columns) if len(columns) else usual[columns]
    squeezed = (usual > 1e-100) & (usual < SQUEEZED * units.sizes[columns])
    if not squeezed.any():
        return units
    columns, metric = columns[squeezed], np.zeros((design.n_features + 1, 1))
    metric[columns, 0] = usual[squeezed] ** -2.0
    distances = np.sqrt(design.scores(metric, squared=True)[:, 0])
    reach = end_of_tail(distances[used], max(np.quantile(distances[used], 0.75), 1))

    weights = engine.targets.weights * (distances <= reach)
    means, squares = design.measure(weights)[columns].T / weights.sum()
    sizes = np.sqrt(np.maximum(squares - units.intercept * means**2, 1e-3 * usual[squeezed] ** 2))
    gain, all_sizes = units.gain.copy(), units.sizes.copy()
    if engine.options.standardize:
        gain[columns] /= sizes
        metric[columns, 0] *= sizes**2
    else:
        all_sizes[columns] = sizes
    return replace(units, gain=gain, sizes=all_sizes, outlier_metric=metric / reach**2)
