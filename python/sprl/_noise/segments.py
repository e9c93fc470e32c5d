"""Finds the parts of a table where the verified rows' old labels are wrong far more often.

Each column offers many splits. Their Bayes factors are averaged, not maximised, so that trying more
columns and more splits raises no more false alarms.
"""

from __future__ import annotations

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from sprl._base.types import Array, Flags, Floats
from sprl._data.attributes import Segment
from sprl._noise.calibration import log_sum_exp
from sprl._noise.statistics import logit

LEAST_LOG_FACTOR = math.log(20)  # Under even noise, at most one search in 20 passes this.
MOST_SEGMENTS = 3
LEAST_MISTAKES = 3
LOG_ODDS = np.linspace(-6, 4, 26)  # The rates of mistakes that are weighed.
LEAST_STEPS = 3  # A segment's odds are this many steps higher: over three times.
MOST_BINS = 24
LEVEL_ODDS = 0.25  # The prior odds that any one category is in the segment.

_LOG_PRIOR = -np.log(np.cosh(LOG_ODDS / 2))  # Jeffreys' prior of a rate
_LOG_PRIOR -= log_sum_exp(_LOG_PRIOR)
_INSIDE, _OUTSIDE = np.tril_indices(len(LOG_ODDS), -LEAST_STEPS)
_LOG_PAIR_PRIOR = _LOG_PRIOR[_INSIDE] + _LOG_PRIOR[_OUTSIDE]
_LOG_PAIR_PRIOR -= log_sum_exp(_LOG_PAIR_PRIOR)


class _Split(NamedTuple):
    log_evidence: float  # of all the splits of its column
    segment: Segment


def find_segments(
    values: Floats, categorical: Flags, wrong: Flags, classes: Array | None
) -> tuple[Segment, ...]:
    """`values` has a line for each verified row, and `classes` their true classes if any."""
    found: list[Segment] = []
    while len(found) < MOST_SEGMENTS and wrong.sum() >= LEAST_MISTAKES and values.size:
        if (segment := _find_one(values, categorical, wrong, classes)) is None:
            break
        rest = ~segment.contains(values[:, segment.column])
        if rest.all() or not rest.any():
            break
        found.append(segment)
        values, wrong = values[rest], wrong[rest]
        classes = None if classes is None else classes[rest]
    return tuple(found)


def _find_one(
    values: Floats, categorical: Flags, wrong: Flags, classes: Array | None
) -> Segment | None:
    accounts = [_row_logs(wrong, np.zeros(len(wrong)))]
    even = [float(log_sum_exp(accounts[0].sum(axis=0) + _LOG_PRIOR))]
    if classes is not None:
        # If one class is mistaken more often, a column that predicts that class is no segment.
        _, classes = np.unique(classes, return_inverse=True)
        even.append(float(log_sum_exp(_sums(classes, accounts[0]) + _LOG_PRIOR).sum()))
        rates = (np.bincount(classes, wrong) + wrong.mean()) / (np.bincount(classes) + 1)
        logs = _row_logs(wrong, logit(rates)[classes] - logit(np.array(wrong.mean())))
        # These rates were fitted to the same rows, which the marginal likelihood pays for.
        price = log_sum_exp(logs.sum(axis=0) + _LOG_PRIOR) - even[1]
        accounts.append(logs - price / len(wrong))

    splits = [
        (_by_level if categorical[column] else _by_range)(column, values[:, column], logs)
        for logs in accounts
        for column in range(values.shape[1])
    ]
    evidence = np.array([split.log_evidence for split in splits])
    log_factor = log_sum_exp(evidence) - math.log(values.shape[1]) - log_sum_exp(np.array(even))
    if not log_factor > LEAST_LOG_FACTOR:
        return None
    account, column = divmod(int(evidence.argmax()), values.shape[1])
    if categorical[column]:
        return splits[evidence.argmax()].segment
    return _by_range(column, values[:, column], accounts[account], sharpen=True).segment


def _row_logs(wrong: Flags, offsets: Floats) -> Floats:
    """Each row's log-likelihood at each rate."""
    log_odds = LOG_ODDS + offsets[:, None]
    return -np.logaddexp(0, np.where(wrong[:, None], -log_odds, log_odds))


def _sums(codes: Array, logs: Floats, n_codes: int = 0) -> Floats:
    n_codes, n_rates = max(n_codes, codes.max() + 1), logs.shape[1]
    cells = (codes[:, None] * n_rates + np.arange(n_rates)).ravel()
    sums: Array = np.bincount(cells, logs.ravel(), n_codes * n_rates)
    return sums.reshape(n_codes, n_rates)


def _by_level(column: int, values: Floats, logs: Floats) -> _Split:
    """Each category is inside or outside, independently of the others."""
    levels, codes = np.unique(values, return_inverse=True)
    sums = _sums(codes, logs)
    inside, outside = sums[:, _INSIDE] + math.log(LEVEL_ODDS), sums[:, _OUTSIDE]
    either = np.logaddexp(inside, outside)
    joint = either.sum(axis=0) - len(levels) * math.log1p(LEVEL_ODDS) + _LOG_PAIR_PRIOR
    evidence = float(log_sum_exp(joint))
    chosen = levels[np.exp(inside - either) @ np.exp(joint - evidence) > 0.5]
    missing = np.isnan(chosen)
    return _Split(
        evidence, Segment(column, tuple(chosen[~missing].tolist()), missing=bool(missing.any()))
    )


def _by_range(column: int, values: Floats, logs: Floats, sharpen: bool = False) -> _Split:
    """The segment is a range of values, or the rows that have none."""
    missing = np.isnan(values)
    ordered = np.sort(values[~missing])
    distinct = np.unique(ordered)
    cuts = distinct[:-1] / 2 + distinct[1:] / 2
    every_cut = cuts
    if len(cuts) >= MOST_BINS:
        tops = ordered[np.arange(1, MOST_BINS) * len(ordered) // MOST_BINS - 1]
        cuts = cuts[np.unique(np.searchsorted(distinct, tops).clip(max=len(cuts) - 1))]
    edges = np.concatenate([[-np.inf], cuts, [np.inf]])
    n_bins = len(cuts) + 1
    sums = _sums(np.where(missing, n_bins, np.searchsorted(cuts, values)), logs, n_bins + 1)
    below = np.vstack([np.zeros(len(LOG_ODDS)), sums.cumsum(axis=0)])

    first, last, kinds, log_prior = _ranges(n_bins, bool(missing.any() and not missing.all()))
    if len(first) == 0:
        return _Split(float(log_sum_exp(logs.sum(axis=0) + _LOG_PRIOR)), Segment(column))
    joint = _log_evidence(below[last] - below[first], below[-1]) + log_prior
    best = joint.argmax()
    if kinds[best] == 3:
        return _Split(float(log_sum_exp(joint)), Segment(column, missing=True))
    low, high = edges[first[best]], edges[last[best]]
    if sharpen:
        low, high = _sharpened(values, logs, every_cut, low, high)
    return _Split(float(log_sum_exp(joint)), Segment(column, low=low, high=high))


@cache
def _ranges(n_bins: int, some_missing: bool) -> tuple[Array, Array, Array, Floats]:
    """Ranges with one end, ranges with two, and the missing values each get an equal prior."""
    first, last = np.triu_indices(n_bins + 1, 1)
    kinds = np.append((first > 0).astype(int) + (last < n_bins), 3)
    first, last = np.append(first, n_bins), np.append(last, n_bins + 1)
    possible = (kinds > 0) & ((kinds < 3) | some_missing)
    first, last, kinds = first[possible], last[possible], kinds[possible]
    return first, last, kinds, -np.log(np.bincount(kinds)[kinds] * len(set(kinds.tolist())))


def _log_evidence(inside: Floats, total: Floats) -> Floats:
    """Of each split, given the log-likelihoods of the rows inside it and of all rows."""
    logs = inside + _LOG_PRIOR, total - inside + _LOG_PRIOR
    tops = [each.max(axis=1, keepdims=True) for each in logs]
    higher, lower = (np.exp(each - top) for each, top in zip(logs, tops, strict=True))
    pairs = (higher[:, LEAST_STEPS:] * lower.cumsum(axis=1)[:, :-LEAST_STEPS]).sum(axis=1)
    normaliser = _LOG_PAIR_PRIOR[0] - _LOG_PRIOR[_INSIDE[0]] - _LOG_PRIOR[_OUTSIDE[0]]
    return np.log(pairs + 1e-300) + (tops[0] + tops[1])[:, 0] + normaliser


def _sharpened(
    values: Floats, logs: Floats, cuts: Floats, low: float, high: float
) -> tuple[float, float]:
    """Move each finite end of a range to the likeliest cut between any two rows."""
    inside = (values > low) & (values <= high)
    rates = logs[inside].sum(axis=0).argmax(), logs[~inside].sum(axis=0).argmax()
    known = ~np.isnan(values)
    gains = np.bincount(
        np.searchsorted(cuts, values[known]), (logs[:, rates[0]] - logs[:, rates[1]])[known]
    )
    below = gains.cumsum()[: len(cuts)]
    if math.isfinite(low):
        low = float(cuts[below[cuts < high].argmin()])
    if math.isfinite(high):
        high = float(cuts[np.where(cuts > low, below, -np.inf).argmax()])
    return low, high
