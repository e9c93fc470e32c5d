"""One run of boosting, on all folds side by side."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sprl._base.progress import Tick
from sprl._base.types import Flags, Floats, Positions
from sprl._learners.trees.library import ONE_THREAD, lightgbm, side_by_side
from sprl._learners.trees.objective import Objective
from sprl._learners.trees.predictor import TreePredictor

STRIDE = 4  # The folds grow this many trees a score between looks at the held-out loss.
PATIENCE = 2
MOST_STRIDES = 50
Z = 0.0

SETTINGS = ONE_THREAD | {
    "objective": "none",
    "metric": "none",
    "verbosity": -1,
    "deterministic": True,
    "force_col_wise": True,  # Otherwise LightGBM times both ways, and fits do not repeat.
    "feature_pre_filter": False,
    "learning_rate": 0.2,
    "lambda_l2": 5.0,
    "max_bin": 127,
}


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
    """X is binned once, by the rows in use. A fold that leaves none to learn from is dropped."""

    def binned(cells: Any, reference: Any = None) -> Any:
        known = {"categorical_feature": list(categorical), "params": settings}
        return lightgbm().Dataset(cells, np.zeros(cells.shape[0]), reference, **known).construct()

    bins = binned(matrix) if used.all() else binned(matrix, binned(matrix[used]))
    splits = [
        (np.flatnonzero(used & (folds != fold)), np.flatnonzero(folds == fold))
        for fold in np.unique(folds)
    ]
    return [
        Fold(*split, *(bins.subset(rows.tolist()).construct() for rows in split))
        for split in splits
        if len(split[0])
    ]


@dataclass(frozen=True, eq=False)
class Trees:
    """A booster for each fold. New rows get their mean, so nothing is refitted."""

    boosters: list[Any]
    n_iterations: int
    by_fold: list[Floats]  # Each booster's scores of all rows.
    held_out: Floats
    n_threads: int | None

    def predictor(self) -> TreePredictor:
        models = tuple(booster.model_to_string(self.n_iterations) for booster in self.boosters)
        return TreePredictor(models, self.n_threads)


class _Grower:
    """One fold's booster."""

    def __init__(
        self, fold: Fold, objective: Objective, start: Floats, settings: dict[str, Any]
    ) -> None:
        self.fold, self.shape = fold, start.shape
        self.training_loss = objective.on(fold.training, start)
        self.held_out_loss = objective.on(fold.held_out, start)
        self.booster = lightgbm().Booster(settings, fold.training_bins)
        self.booster.add_valid(fold.held_out_bins, "held out")

    def _derivatives(self, scores: Floats, _: Any) -> tuple[Floats, Floats]:
        slopes, curvatures = self.training_loss.derivatives(scores.reshape(len(scores), -1))
        return (slopes, curvatures) if scores.ndim == 2 else (slopes[:, 0], curvatures[:, 0])

    def grow(self) -> tuple[Floats, Floats]:
        """After one more stride: the scores of all rows, and the held-out rows' losses."""
        for _ in range(STRIDE):
            self.booster.update(fobj=self._derivatives)
        fold, scores = self.fold, np.zeros(self.shape)

        # A metric is LightGBM's public way to the scores that it keeps.
        def record(found: Floats, bins: Any) -> list[Any]:
            rows = fold.training if bins is fold.training_bins else fold.held_out
            scores[rows] = found.reshape(len(rows), -1)
            return []

        self.booster.eval_train(record)
        self.booster.eval_valid(record)
        return scores, self.held_out_loss.values(scores[fold.held_out])


def boost(
    folds: list[Fold],
    objective: Objective,
    starts: list[Floats],
    settings: dict[str, Any],
    tick: Tick,
    may_decline: bool,
) -> Trees | None:
    """Add trees to each fold's `starts` while the held-out loss falls.

    With `may_decline`, the result is None if no number of trees lowers it.
    """
    n_threads = objective.options.n_threads
    growers = [
        _Grower(fold, objective, start, settings) for fold, start in zip(folds, starts, strict=True)
    ]
    least = np.concatenate([grower.held_out_loss.values(0.0) for grower in growers])
    best, by_fold = 0, []
    with side_by_side(min(n_threads or 1, len(folds))) as each:
        for stride in range(1, MOST_STRIDES + 1):
            scores, losses = zip(*each(_Grower.grow, growers), strict=True)
            tick()
            gains = least - np.concatenate(losses)
            if gains.sum() > Z * np.sqrt(gains @ gains) or not (best or may_decline):
                best, by_fold, least = stride, list(scores), least - gains
            elif stride - best >= PATIENCE:
                break
    if not best:
        return None
    held_out = np.zeros_like(starts[0])
    for fold, own in zip(folds, by_fold, strict=True):
        held_out[fold.held_out] = own[fold.held_out]
    boosters = [grower.booster.free_dataset() for grower in growers]
    return Trees(boosters, best * STRIDE, by_fold, held_out, n_threads)
