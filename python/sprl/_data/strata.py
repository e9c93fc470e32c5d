"""Samples of the rows that leave out no rare label and no small set of verified rows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sprl._base.types import Array, Floats, Positions
from sprl._data.targets import Targets

LEAST_LABEL_ROWS = 100


def stratum_counts(targets: Targets) -> Floats:
    """The rows in use: the noisy ones of each label, and last the clean ones."""
    n_clean = np.count_nonzero(targets.used & targets.clean)
    noisy = targets.used & ~targets.clean
    if targets.classes is None:
        return np.array([np.count_nonzero(noisy), n_clean], float)
    return np.append(np.bincount(targets.y[noisy], minlength=targets.n_classes), float(n_clean))


def sampling_rates(counts: Floats, size: int) -> Floats:
    """The chance of drawing a row of each stratum, for about `size` rows in all."""
    least = np.append(np.full(len(counts) - 1, LEAST_LABEL_ROWS), size / 4)
    return np.minimum(1, np.maximum(size / counts.sum(), least / np.maximum(counts, 1)))


def draw_sample(
    targets: Targets, rates: Floats, seed: int | list[int]
) -> tuple[Positions, Targets]:
    """The rows drawn, and their targets. Weights undo the oversampling of rare labels."""
    draws = np.random.default_rng(seed).random(len(targets.y), np.float32)
    by_label, even = rates[:-1], rates[:-1].min() == rates[:-1].max()
    noisy_rates: Array = by_label[0] if even else by_label.astype(np.float32)[targets.y]
    drawn = (draws < noisy_rates) & ~targets.clean | (draws < rates[-1]) & targets.clean
    rows = np.flatnonzero(drawn & targets.used)
    sample = targets.take(rows)
    if even:
        return rows, sample
    factors = np.where(sample.clean, 1, by_label.min() / by_label[sample.y])
    return rows, replace(sample, weights=sample.weights * factors)
