"""Are the mistakes real? The verified rows weigh a noise model against "the labels are right".

A model of the noisy labels alone cannot tell a wrong label from one that is hard to predict. But if
the labels are right, then the verified rows are just more of the same, and are doubted as often.
"""

from __future__ import annotations

import math

import numpy as np

from sprl._base.types import Flags, Floats, Positions
from sprl._data.targets import Targets
from sprl._noise.statistics import sigmoid

SLIP = 0.01  # The chance that a verified label is wrong after all.
UNSEEN_ROWS = 20  # Where labels go wrong at all, about one in this many does.


def log_evidence_of_sample(ratios: Floats) -> Floats:
    """Each hypothesis's log Bayes factor against "the labels are right", from the random sample.

    `ratios` has a line for each hypothesis, with each verified row's density among true labels
    over its density among given ones. Such ratios average 1 over the noisy rows. So if the labels
    are right, the factor exceeds K with a chance below 1 / K, however poor the model is.
    """
    return np.log(SLIP + (1 - SLIP) * ratios).sum(axis=-1)


def log_evidence_of_pairs(chances: Floats, was_wrong: Flags) -> Floats:
    """The same from rows whose old label is known, given each hypothesis's `chances` for it."""
    chances = SLIP**2 + (1 - SLIP) * chances
    return np.log(np.where(was_wrong, chances, 1 - chances)).sum(axis=-1)


def log_evidence_of_none_wrong(was_wrong: Flags) -> float:
    """What a hypothesis of wrong classes loses if no pair was wrong, beyond its own likelihood.

    Its rate was fitted to whatever labels are hard to predict, and can be too low for the pairs to
    refute. Had the rate been unknown, k right pairs would have had a chance of about 1 / k.
    """
    return 0.0 if was_wrong.any() else -math.log1p(len(was_wrong) / 2)


def paired_rows(targets: Targets) -> Positions:
    """The clean rows whose label before verification is known."""
    if targets.original is None:
        return np.empty(0, np.intp)
    return np.flatnonzero(targets.clean & targets.used & ~np.isnan(targets.original))


def odds_shift(log_odds: Floats, n_wrong: int) -> float:
    """What to add to all log-odds of being wrong, given those of the clean rows' old labels.

    If these had too many or too few wrong ones, by over two standard errors, the noise depends on
    x in a way that the learner has copied. The shift then goes most of the way to their count.

    A model can always fit a few extreme right labels as mistakes too rare for the pairs to meet. So
    if no pair was wrong, the odds fall as they would for mistakes at an ordinary, unknown rate.
    """
    if len(log_odds) < UNSEEN_ROWS:
        return 0.0
    if n_wrong == 0:
        return min(_shift_to_count(log_odds, 0), -math.log(len(log_odds) / UNSEEN_ROWS))
    return _shift_to_count(log_odds, n_wrong)


def _shift_to_count(log_odds: Floats, n_wrong: int) -> float:
    chances = sigmoid(log_odds)
    excess = n_wrong - chances.sum()
    z_squared = excess**2 / (chances @ (1 - chances) + 1)
    if z_squared <= 4:
        return 0.0
    shifts = np.linspace(-40, 40, 321)
    expected = sigmoid(log_odds + shifts[:, None]).sum(axis=1)
    return float(np.interp(n_wrong - excess * 4 / z_squared, expected, shifts))
