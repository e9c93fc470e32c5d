"""Dealing rows into folds."""

from __future__ import annotations

import numpy as np

from sprl._base.scalars import check_count
from sprl._base.types import Array, Positions
from sprl._data.targets import Targets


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


def assign_folds(targets: Targets, groups: Positions | None, n_folds: int, seed: int) -> Positions:
    """Each row's fold. A group stays whole, and folds are alike in labels and in clean rows."""
    if groups is None:
        groups = first_rows = np.arange(len(targets.y))
    else:
        _, first_rows, groups = np.unique(groups, return_index=True, return_inverse=True)
    order = np.random.default_rng(seed).permutation(len(first_rows))
    rows = first_rows[order]
    strata = (2 * targets.used + targets.clean)[rows].astype(np.int16)
    if targets.classes is not None:
        strata += 4 * (targets.y * targets.used)[rows].astype(np.int16)
    folds = np.empty(len(order), np.intp)
    folds[order[np.argsort(strata, kind="stable")]] = np.arange(len(order)) % n_folds
    return folds[groups]
