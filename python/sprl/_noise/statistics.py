"""Small pieces of statistics that the noise models and the method share."""

from __future__ import annotations

import math

import numpy as np

from sprl._base.types import Floats, Positions

DEVIATIONS_PER_MEDIAN = 1.4826  # A normal variable's deviation, over the median of its size.
GAP = 10.0  # No natural tail has a value this many times the next smaller one.


def softmax(scores: Floats) -> Floats:
    """Class probabilities from one score a class, or from the log-odds of the second of two."""
    if scores.shape[1] == 1:
        scores = np.column_stack([np.zeros(len(scores)), scores])
    # Reducing over a short last axis is slow, so work with one line a class.
    shares = np.array(scores.T, dtype=np.float64, order="C")
    shares -= shares.max(axis=0)
    np.exp(shares, out=shares)
    shares /= shares.sum(axis=0)
    return shares.T


def mapped_scores(scores: Floats, mixing: Floats, bias: Floats | float) -> Floats:
    """scores @ mixing + bias. Most maps only scale the scores, and many leave them as they are."""
    gains = mixing.diagonal()
    if np.count_nonzero(mixing) > np.count_nonzero(gains):
        mapped = scores @ mixing
    elif (gains == 1).all() and not np.any(bias):
        return scores
    else:
        mapped = scores * (gains[0] if (gains == gains[0]).all() else gains)
    mapped += bias
    return mapped


def normalised(log_weights: Floats) -> Floats:
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()


def sigmoid(log_odds: Floats) -> Floats:
    return 1 / (1 + np.exp(-np.maximum(log_odds, -700)))


def logit(chances: Floats) -> Floats:
    chances = chances.clip(1e-12, 1 - 1e-12)
    return np.log(chances / (1 - chances))


def median(values: Floats) -> float:
    """As `np.median`, which spends most of its time on checks when the array is small."""
    ordered = np.sort(values)
    return float(ordered[len(ordered) // 2] / 2 + ordered[(len(ordered) - 1) // 2] / 2)


def typical_size(values: Floats) -> float:
    """The median of the sizes that are not zero, or else 1."""
    sizes = np.abs(values[values != 0])
    return median(sizes) if len(sizes) else 1.0


def is_clearly_positive(gains: Floats) -> bool:
    """Whether their mean is over one standard error above zero."""
    return bool(gains.mean() > gains.std() / math.sqrt(len(gains)))


def end_of_tail(sizes: Floats, typical: float) -> float:
    """The size beyond which values are cut off from the `typical` ones by a gap."""
    tail = np.concatenate([[typical], np.sort(sizes[sizes > typical]), [np.inf]])
    return float(GAP * tail[np.argmax(tail[1:] / GAP > tail[:-1])])


def spread_out(rows: Positions, most: int, keys: Floats) -> Positions:
    """At most `most` of `rows`, evenly spaced in the order of `keys`: row order has no say."""
    if len(rows) <= most:
        return rows
    rows = rows[:: max(len(rows) // (16 * most), 1)]  # Sorting millions of rows would not pay.
    order = np.argsort(keys[rows])
    return np.sort(rows[order[((np.arange(most) + 0.5) * len(rows) / most).astype(int)]])


def sampling_priorities(chances: Floats, strata: Floats) -> Floats:
    """Priorities whose top n are a sample in proportion to `chances`, even over `strata`.

    Always taking the rows of highest chance gives near copies of each other. Strata lie between 0
    and 1, and multiples of the golden ratio stand in for uniform draws along them.
    """
    order = np.argsort((strata * 65535).astype(np.uint16), kind="stable")
    draws = np.arange(1, len(order) + 1) * (5**0.5 - 1) / 2
    priority = np.empty(len(order))
    priority[order] = np.floor(draws) - draws
    return priority / (chances + 1e-12)
