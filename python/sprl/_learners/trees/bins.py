"""X as LightGBM holds it: binned once, and dealt into folds."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from sprl._base.types import Flags, Positions
from sprl._learners.trees.library import lightgbm


class Fold(NamedTuple):
    """The rows that a booster learns from and those that it scores, with their binned cells."""

    training: Positions
    held_out: Positions
    training_bins: Any
    held_out_bins: Any


def bin_folds(
    matrix: Any,
    categorical: tuple[int, ...],
    used: Flags,
    folds: Positions,
    settings: dict[str, Any],
) -> list[Fold]:
    """Only the rows in use set the bins. There are no folds if trees could learn nothing."""

    def binned(cells: Any, reference: Any = None) -> Any:
        known = {"categorical_feature": list(categorical), "params": settings}
        return lightgbm().Dataset(cells, np.zeros(cells.shape[0]), reference, **known).construct()

    bins = binned(matrix) if used.all() else binned(matrix, binned(matrix[used]))
    if not any(bins.feature_num_bin(column) for column in range(matrix.shape[1])):
        return []
    splits = [
        (np.flatnonzero(used & (folds != fold)), np.flatnonzero(folds == fold))
        for fold in np.unique(folds)
    ]
    return [
        Fold(*split, *(bins.subset(rows.tolist()).construct() for rows in split))
        for split in splits
        if len(split[0])
    ]
