"""Small pieces of statistics for judging by a few clean rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from sprl._base.types import Floats, Positions
from sprl._data.targets import Targets

DEVIATIONS_PER_MEDIAN = 1.4826  # of a normal residual's size


def widened(z: float, k: Any) -> Any:
    """z standard deviations, when the deviation is estimated from k rows (Student's t, nearly)."""
    freedom = np.maximum(k - 1, 2)
    return np.sqrt(freedom * np.expm1(z**2 / (freedom - 0.5)))


def normalised(log_weights: Floats) -> Floats:
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()


def sigmoid(log_odds: Floats) -> Floats:
    return 1 / (1 + np.exp(-np.maximum(log_odds, -700)))


def spread_out(rows: Positions, most: int, keys: Floats) -> Positions:
    """At most `most` of `rows`, evenly spaced in the order of `keys`: row order has no say."""
    if len(rows) <= most:
        return rows
    rows = rows[:: max(len(rows) // (16 * most), 1)]  # sorting millions of rows would not pay
    order = np.argsort(keys[rows])
    return np.sort(rows[order[((np.arange(most) + 0.5) * len(rows) / most).astype(int)]])


def lottery(chances: Floats, strata: Floats) -> Floats:
    """Priorities whose top n are drawn in proportion to `chances`, evenly over `strata`.

    Always taking the rows of highest chance gives near copies of each other, and biases the clean
    set. Strata lie between 0 and 1; the golden ratio spaces the tickets along them.
    """
    order = np.argsort((strata * 65535).astype(np.uint16), kind="stable")
    tickets = np.arange(1, len(order) + 1) * (5**0.5 - 1) / 2
    priority = np.empty(len(order))
    priority[order] = np.floor(tickets) - tickets
    return priority / (chances + 1e-12)


def known_originals(targets: Targets) -> tuple[Positions, Floats]:
    """The clean rows whose label before verification is known, and those labels."""
    if targets.original is None:
        return np.empty(0, np.intp), np.empty(0)
    rows = np.flatnonzero(targets.clean & ~np.isnan(targets.original) & (targets.weights > 0))
    return rows, targets.original[rows]


def odds_shift(log_odds: Floats, n_wrong: int) -> float:
    """What to add to all log-odds of being wrong, given those of the clean rows' original labels.

    If these had too many or too few wrong ones, by over two standard errors, the noise depends on
    x in a way that the model has learnt. The shift then goes most of the way to their count.
    """
    chances = sigmoid(log_odds)
    excess = n_wrong - chances.sum()
    z_squared = excess**2 / (chances @ (1 - chances) + 1)
    if z_squared <= 4:
        return 0.0
    shifts = np.linspace(-40, 40, 321)
    expected = [sigmoid(log_odds + shift).sum() for shift in shifts]
    return float(np.interp(n_wrong - excess * 4 / z_squared, expected, shifts))
