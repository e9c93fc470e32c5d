"""The odds that a fitted transition matrix is real, before the verified rows have their say."""

from __future__ import annotations

import math

import numpy as np

from sprl._base.types import Floats
from sprl._data.targets import Targets

REAL_SHARES = np.array([0, 0.5, 1])  # The hypotheses: how much of the modelled noise is real.
HALF_REAL_COST = 1.5  # Noise is seldom half real. Costs are in log-odds, as everything here is.

# Users come with doubtful labels, so a matrix that claims little starts ahead. It claims little if
# it calls this share of the labels wrong, and changes no class's size by more than this log ratio.
FEW_ACCUSED, SMALL_RESIZE = 0.015, 0.1
CLAIMS, CLAIM_COSTS = (1, 2), (-1.0, 2.5)  # The burden of proof rises as a claim doubles.
NO_SIGNAL_COST = 6.0  # Scores that predict nothing cannot show that any label is wrong.
SIGNAL_NATS = 10.0  # That cost fades as the scores gain this much likelihood over a constant.
MAJORITY_COST = 8.0  # This multiplies the classes' mean squared share of mistakes.

# Noisy labels also fit the matrix better where the learner is merely unsuited to the data. So
# however many there are, they count as this many rows, and for no more than these log-odds.
NOISY_ROWS_WORTH = 200
MOST_NOISY_EVIDENCE = 6.0


def log_prior(transition: Floats, accused_share: float, resize: float, signal: float) -> Floats:
    """Of each hypothesis. `signal` is the scores' log-likelihood ratio against a constant."""
    cost = np.interp(max(accused_share / FEW_ACCUSED, resize / SMALL_RESIZE), CLAIMS, CLAIM_COSTS)
    cost += NO_SIGNAL_COST * math.exp(-max(signal, 0) / SIGNAL_NATS)
    mistakes = np.mean((1 - transition.diagonal()) ** 2) * REAL_SHARES**2
    return -np.array([0, cost + HALF_REAL_COST, cost]) - MAJORITY_COST * mistakes


def log_evidence_of_noisy(
    transition: Floats, mean_gain: float, explained: float, targets: Targets
) -> Floats:
    """`mean_gain` is what the matrix adds to a noisy label's log-likelihood.

    As far as a column has `explained` the doubts, that gain is a better fit and no evidence.
    """
    if transition.trace() <= 1:  # Held-out scores with no signal oppose their own labels.
        return np.zeros(len(REAL_SHARES))
    noisy = targets.used & ~targets.clean
    worth, most = int(noisy.sum()), MOST_NOISY_EVIDENCE
    if not _is_positive_unlabelled(targets.y[targets.clean], targets.y[noisy]):
        worth, most = min(worth, NOISY_ROWS_WORTH), most * (1 - explained)
    return min(max(mean_gain * worth, 0), most) * REAL_SHARES


def _is_positive_unlabelled(verified: Floats, noisy: Floats) -> bool:
    """Whether no verified class occurs among the noisy labels, which then only say "unknown"."""
    return len(verified) > 0 and not np.isin(np.unique(verified), noisy, kind="table").any()
