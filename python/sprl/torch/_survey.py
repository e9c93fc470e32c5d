"""Held-out scores for every row, and the noise that they reveal.

A network's score for a row that it trained on leans towards that row's label within a few epochs,
and makes the noise look far smaller than it is. So two copies each train on half of the rows and
score the other half: an epoch of both costs one epoch over the data.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from sprl._base.types import Floats, Positions
from sprl._data.folds import deal
from sprl._noise import sampling
from sprl._noise.classes import ClassNoise
from sprl._noise.interface import KEEP_BELOW, HeldOut
from sprl._noise.statistics import softmax
from sprl._results.audit import Audit
from sprl.torch._networks import as_scores
from sprl.torch._steps import mean_where
from sprl.torch._training import Run

MOST_DOUBT = KEEP_BELOW  # of a label that issues() does not list
EPOCH_SHARE = 0.3  # a survey's most epochs, as a share of the fit's
PATIENCE = 2
NEWEST_SHARE = 0.5  # of the running mean of log-probabilities


@dataclass(frozen=True, eq=False)
class Evidence:
    scores: Floats
    noise: ClassNoise
    audit: Audit

    @property
    def transition(self) -> Floats:
        return self.noise.believed_transition()

    @property
    def doubt(self) -> Floats:
        """-log P(the label is right), from the probabilities that issues() reports."""
        with np.errstate(divide="ignore"):
            return -np.log1p(-self.audit.probability)

    @property
    def class_shares(self) -> Floats:
        """How common each true class is, with one more row of each."""
        counts = 1 + softmax(self.noise.recalibrated(self.scores)).sum(axis=0)
        return counts / counts.sum()


def survey(run: Run) -> Evidence:
    scores = as_scores(_held_out(run))
    noise = ClassNoise.estimate(scores, run.targets)
    audit = Audit.of(run.targets, noise, HeldOut(scores))
    if audit.checked is not None and sampling.was_picked(run.targets, scores):
        audit = replace(audit, checked=replace(audit.checked, picked=True))
    return Evidence(scores, noise, audit)


def _held_out(run: Run) -> Tensor:
    """A running mean of each row's log-probabilities, at the epoch of least held-out loss."""
    targets = run.targets
    strata = np.where(run.labelled, targets.y + targets.n_classes * targets.clean, -1)
    halves = deal(np.arange(len(strata)), strata, 2, int(run.rng.integers(2**63)))
    order = run.on_device(np.argsort(np.concatenate(halves)))
    scouts = [run.on_copy_of(run.networks[0]) for _ in halves]

    labelled, mean = run.on_device(run.labelled), None
    best_loss, waited = math.inf, 0
    for _ in range(math.ceil(EPOCH_SHARE * run.epochs)):
        log_p = torch.cat(list(map(_train_and_score, scouts, halves[::-1], halves)))[order]
        mean = log_p if mean is None else mean.lerp(log_p, NEWEST_SHARE)
        losses = nn.functional.cross_entropy(mean, run.y, reduction="none")
        if (loss := float(mean_where(losses, labelled))) < best_loss:
            best, best_loss, waited = mean, loss, 0
        elif (waited := waited + 1) == PATIENCE:
            break
    return best


def _train_and_score(scout: Run, own: Positions, other: Positions) -> Tensor:
    scout.epoch(own[scout.labelled[own]], scout.cross_entropy)
    return scout.evaluate(scout.networks[0], other)
