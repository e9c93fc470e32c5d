"""Whether the verified rows can be a random sample. Only then may they judge a model."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sprl._base.types import Floats, Positions
from sprl._data.targets import Targets
from sprl._noise.statistics import spread_out

FALSE_ALARMS = 1e-3  # The chance that a random sample is refused, at most.
LEAST_DISTANCE = 0.25  # A smaller difference between two distributions does no harm.
APART = 0.8  # Under this distance, wrong labels could have moved the noisy ones so far.
SHARP_EDGE = 0.75  # The last quarter of a cut-off sample spans less than this many middle halves.
MOST_ROWS = 300  # Of each kind, verified and noisy.
MOST_SIGNAL_ROWS = 5000  # These are enough to show whether the scores follow the labels.
MOST_COLUMNS = 8  # Only those whose means differ most are compared in full.


def was_picked(
    targets: Targets, scores: Floats, features_of: Callable[[Positions], Any] | None = None
) -> bool:
    """Whether the verified rows are plainly no random sample.

    Without `features_of`, the held-out scores stand for the features.
    """
    verified, noisy = compared_rows(targets, scores)
    if len(verified) < 3 or len(noisy) < 3:
        return False
    if picked_by_label(targets, verified, noisy):
        return True
    informative = informative_scores(targets, scores)
    both = informative[verified], informative[noisy]
    ours, theirs = both if features_of is None else (features_of(verified), features_of(noisy))
    return differ_in_features(ours, theirs, both)


def compared_rows(targets: Targets, scores: Floats) -> tuple[Positions, Positions]:
    """Some of the verified rows and some of the others, with the same spread of scores.

    Rows are reviewed, or lack a label, for a reason. So reviewed rows stay among the others, and
    rows with no label are either left out on both sides or kept on both.
    """
    kinds = [targets.sampled, targets.used & ~targets.sampled]
    if targets.original is None:
        kinds[1] |= targets.missing
    elif targets.missing.any():
        kinds[0] = kinds[0] & ~np.isnan(targets.original)
    verified, noisy = (spread_out(np.flatnonzero(kind), MOST_ROWS, scores[:, 0]) for kind in kinds)
    return verified, noisy


def informative_scores(targets: Targets, scores: Floats) -> Floats:
    """The held-out scores, or zeros if they carry no signal.

    A held-out score leans slightly against its own label. Without signal that is all it shows, and
    wrong labels would then make the two kinds of row seem to differ in x.
    """
    rows = np.flatnonzero(targets.used)
    rows = rows[:: len(rows) // MOST_SIGNAL_ROWS + 1]
    y, centred = targets.y[rows], scores[rows] - scores[rows].mean(axis=0)
    if scores.shape[1] == 1:
        agreement = centred[:, 0] @ np.sign(y - np.median(y))
    else:
        agreement = centred[np.arange(len(rows)), y].sum()
    return scores if agreement > 0 else np.zeros_like(scores)


def differ_in_features(verified: Any, noisy: Any, scores: tuple[Floats, Floats]) -> bool:
    """Whether two sets of rows differ in a column, in their scores or in their confidence.

    Wrong labels cannot cause such a difference, since all of these depend on x alone.
    """
    gaps = np.abs(np.ravel(verified.mean(axis=0) - noisy.mean(axis=0)))
    columns = np.argsort(gaps)[-MOST_COLUMNS:]
    tables = []
    for features, own in zip((verified, noisy), scores, strict=True):
        chosen = features[:, columns]
        chosen = chosen if isinstance(chosen, np.ndarray) else chosen.toarray()
        extremes = [own[:, 0], np.abs(own[:, 0])] if own.shape[1] == 1 else [np.ptp(own, axis=1)]
        tables.append(np.column_stack([chosen, *extremes]))
    limit = _chance_distance(len(tables[0]), len(tables[1]), len(gaps) + 2)
    return bool(_distances(*tables).max() > limit)


def picked_by_label(targets: Targets, verified: Positions, noisy: Positions) -> bool:
    """Whether the verified labels are a narrow part of the others, as only positives would be.

    Wrong labels spread the noisy labels out, so this asks for a difference that no likely noise
    would make.
    """
    ours, theirs = targets.y[verified], targets.y[noisy[targets.used[noisy]]]
    if len(theirs) < 3:
        return False
    if targets.classes is not None:
        shares = np.bincount(theirs, minlength=targets.n_classes) / len(theirs)
        # Even if half of a class's labels are wrong, some of its rows should be verified.
        overdue = shares * len(ours) / 2 > -math.log(FALSE_ALARMS)
        overdue[ours] = False
        return bool(shares[overdue].sum() > 1 / 3)
    if np.ptp(ours) == 0:
        return True
    distance = _distances(ours[:, None], theirs[:, None])[0]
    if distance <= max(APART, _chance_distance(len(ours), len(theirs), 1)):
        return False
    towards = 1 if np.median(ours) < np.median(theirs) else -1
    return _is_cut_off(towards * ours, towards * targets.y[targets.used & ~targets.clean])


def _is_cut_off(lowest: Floats, rest: Floats) -> bool:
    """Whether `lowest` end at a sharp edge, where `rest` carry on.

    A random sample would thin out instead, as it does beside labels that all have an offset.
    """
    first, third, edge = np.quantile(lowest, [0.25, 0.75, 1])
    width = third - first
    following = np.count_nonzero((rest >= edge) & (rest <= edge + 2 * width))
    return bool(edge - third <= SHARP_EDGE * width and following >= len(lowest) / 4)


def _distances(first: Floats, second: Floats) -> Floats:
    """The Kolmogorov-Smirnov distance between two samples, for each column."""
    both = np.vstack([first, second]).T
    order = np.argsort(both, axis=1)
    steps = np.where(order < len(first), 1 / len(first), -1 / len(second))
    rises = np.diff(np.take_along_axis(both, order, axis=1)) > 0
    return np.abs(steps.cumsum(axis=1)[:, :-1] * rises).max(axis=1)


def _chance_distance(m: int, n: int, n_tests: int) -> float:
    """The distance that none of `n_tests` pairs of random samples is likely to pass."""
    bound = math.sqrt(math.log(2 * n_tests / FALSE_ALARMS) * (1 / m + 1 / n) / 2)
    return max(bound, LEAST_DISTANCE)
