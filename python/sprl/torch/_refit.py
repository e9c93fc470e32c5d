"""A refit on the clean rows, as far as they support it, and the labels that follow from it.

Mistakes that depend on the input, such as a rule's, look right to any model of the noisy labels, so
only a refit can undo them. Elsewhere a refit on so few rows does harm. Held-out clean rows tell
which it is. Reviewed rows are no random sample, so they take no part in this.
"""

from __future__ import annotations

import math

import numpy as np
import torch
from torch import Tensor, nn

from sprl._base.types import Flags, Positions
from sprl._data.folds import deal
from sprl.torch._steps import one_hot
from sprl.torch._survey import Evidence
from sprl.torch._training import Run

MOST_HELD_OUT = 200  # enough to choose one number
LEAST_HELD_OUT = 4  # two for each fold
MOST_HELD_OUT_SHARE = 0.25  # of the labelled rows
MOST_PASSES = 10
SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)
GAINS = tuple(np.geomspace(1 / 4, 4, 9))
PRIOR_COUNT = 0.5  # in each cell of the confusion matrix


def choose_held_out(run: Run) -> Flags:
    """Clean rows to keep back until the refit, or none if there can be no refit."""
    targets, held_out = run.targets, np.zeros_like(run.labelled)
    clean = np.flatnonzero(targets.sampled)
    count = min(len(clean), MOST_HELD_OUT, int(MOST_HELD_OUT_SHARE * run.labelled.sum()))
    if count >= LEAST_HELD_OUT and run.noisy.any():
        held_out[run.rng.choice(clean, count, replace=False)] = True
    return held_out


def refit_rows(run: Run, evidence: Evidence) -> Positions:
    """The clean rows. A class that has none, and so would be forgotten, gets its share of the
    least doubted noisy rows.
    """
    targets, shares, doubt = run.targets, evidence.class_shares, evidence.doubt
    rows = [clean := np.flatnonzero(targets.sampled)]
    for label in np.setdiff1d(np.arange(targets.n_classes), targets.y[clean]):
        given = np.flatnonzero(run.noisy & (targets.y == label))
        rows.append(given[np.argsort(doubt[given])[: math.ceil(shares[label] * len(clean))]])
    return np.concatenate(rows)


def refitted(run: Run, network: nn.Module, rows: Positions) -> nn.Module:
    """A copy of `network` after passes over `rows` that cost about one epoch at most."""
    passes = min(MOST_PASSES, run.labelled.sum() // run.targets.sampled.sum())
    side = run.on_copy_of(network)
    side.epoch(rows, side.cross_entropy, passes=int(passes))
    side.networks[0].zero_grad()
    return side.networks[0]


def refit_share(run: Run, network: nn.Module, rows: Positions, held_out: Positions) -> float:
    """The weight that a refit on `rows` deserves beside `network`, by cross-validation."""
    folds = deal(held_out, run.targets.y, 2, int(run.rng.integers(2**63)))
    scored = np.concatenate(folds)
    after = [run.evaluate(refitted(run, network, np.setdiff1d(rows, fold)), fold) for fold in folds]
    labels = run.y[run.on_device(scored)]
    return best_share(run.evaluate(network, scored), torch.cat(after), labels)


def best_share(before: Tensor, after: Tensor, labels: Tensor) -> float:
    """The s for which gain ((1 - s) before + s after) are the likeliest logits, at any gain.

    The gain keeps a model's overconfidence from counting against its order of the classes.
    """
    losses = [
        nn.functional.cross_entropy(gain * before.lerp(after, share), labels)
        for share in SHARES
        for gain in GAINS
    ]
    return SHARES[int(torch.stack(losses).argmin()) // len(GAINS)]


def posterior_labels(p: Tensor, labels: Tensor, clean: Tensor) -> Tensor:
    """P(true class | input, given label), from p = P(true class | input).

    That is p_i T[i, label], normalised, with T the confusion of p and the labels on the noisy rows.
    """
    given = one_hot(labels, p.shape[1]).to(p)
    counts = (p * ~clean[:, None]).T @ given + PRIOR_COUNT
    joint = p * (counts / counts.sum(1, keepdim=True)).T[labels]
    return torch.where(clean[:, None], given, joint / joint.sum(1, keepdim=True))
