"""Dealing rows into folds."""

from __future__ import annotations

import numpy as np

from sprl._base.scalars import check_count
from sprl._base.types import Array, Positions


def deal(rows: Positions, y: Array | None, n_splits: int, seed: int | None) -> list[Positions]:
    """Random folds of `rows`, each with a like spread of the labels y."""
    if check_count("n_splits", n_splits, 2) > len(rows):
        raise ValueError(
            f"n_splits={n_splits} needs as many clean rows, but there are {len(rows)}."
        )
    order = np.random.default_rng(seed).permutation(rows)
    if y is not None:
        order = order[np.argsort(y[order], kind="stable")]
    return [np.sort(order[fold::n_splits]) for fold in range(n_splits)]
