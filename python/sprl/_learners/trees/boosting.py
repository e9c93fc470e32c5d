"""One run of boosting, on all folds side by side."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial
from threading import Event
from typing import Any

import numpy as np

from sprl._base.progress import Tick
from sprl._base.types import Floats
from sprl._learners.trees.bins import Fold
from sprl._learners.trees.library import lightgbm, on_new_thread, side_by_side
from sprl._learners.trees.objective import Objective
from sprl._learners.trees.predictor import TreePredictor

STRIDE = 4  # The folds take this many iterations between looks at the held-out loss.
MOST_STRIDES = 25  # As many iterations as LightGBM takes by default.
PATIENCE = 2  # A run ends after this many strides without progress.
# Progress is a fall of this share of the loss. Wrong labels add a loss that nothing can remove, so
# the second share, of the fall so far, is also enough.
PROGRESS_OF_LOSS, PROGRESS_OF_FALL = 0.002, 0.02
# The mean of the boosters overfits later than each alone. So it keeps up to this many times the
# iterations that are best for one, of those that were grown anyway.
OVERRUN = 1.5

SETTINGS = {
    "objective": "none",
    "metric": "none",
    "verbosity": -1,
    "deterministic": True,
    "force_col_wise": True,  # Otherwise LightGBM times both ways, and fits do not repeat.
    "feature_pre_filter": False,
    "learning_rate": 0.2,  # Twice the default, since averaging the folds smooths the steps.
    "lambda_l2": 2.0,  # Rows that are already sure have no curvature, and would cause long steps.
    "max_bin": 127,
}


@dataclass(frozen=True, eq=False)
class Trees:
    """A booster for each fold. New rows get their mean, so nothing is refitted."""

    boosters: list[Any]
    n_iterations: int
    n_threads: int | None

    def predictor(self) -> TreePredictor:
        models = (booster.model_to_string(self.n_iterations) for booster in self.boosters)
        return TreePredictor(on_new_thread(lambda: tuple(models)), self.n_threads)


class _Grower:
    """One fold's booster."""

    def __init__(
        self, fold: Fold, objective: Objective, start: Floats, settings: dict[str, Any]
    ) -> None:
        self.training_loss = objective.on(fold.training, start)
        self.held_out_loss = objective.on(fold.held_out, start)
        self.booster = lightgbm().Booster(settings, fold.training_bins)
        self.booster.add_valid(fold.held_out_bins, "held out")
        self.added = np.zeros_like(self.held_out_loss.start)  # To the held-out rows' scores.

    def _derivatives(self, added: Floats, _: Any) -> tuple[Floats, Floats]:
        slopes, curvatures = self.training_loss.derivatives(added.reshape(len(added), -1))
        return (slopes, curvatures) if added.ndim == 2 else (slopes[:, 0], curvatures[:, 0])

    def _record(self, added: Floats, _: Any) -> list[Any]:
        """A metric is LightGBM's public way to the scores that it keeps."""
        self.added = added.reshape(len(added), -1).copy()
        return []

    def loss(self) -> float:
        return float(self.held_out_loss.values(self.added).sum())

    def grow(self, cancelled: Event) -> float:
        """The held-out loss after one more stride."""
        for _ in range(STRIDE):
            if cancelled.is_set():
                break
            self.booster.update(fobj=self._derivatives)
        self.booster.eval_valid(self._record)
        return self.loss()


def boost(
    folds: list[Fold], objective: Objective, start: Floats, settings: dict[str, Any], tick: Tick
) -> tuple[Trees, Floats]:
    """Add trees to the scores `start` while the held-out loss falls.

    Returns the trees, and what they add to each row when it is held out.
    """
    n_threads, cancelled = objective.options.n_threads or 1, Event()
    settings = settings | {"num_threads": max(settings["num_threads"] // len(folds), 1)}
    new_grower = partial(_Grower, objective=objective, start=start, settings=settings)
    added, least, best = np.zeros_like(start), math.inf, 0
    with side_by_side(min(n_threads, len(folds))) as each:
        try:
            growers = list(each(new_grower, folds))
            first = sum(grower.loss() for grower in growers)
            to_beat, last_progress = first, 0
            for stride in range(1, MOST_STRIDES + 1):
                loss = sum(each(partial(_Grower.grow, cancelled=cancelled), growers))
                tick()
                if loss < least:
                    least, best = loss, stride
                    for fold, grower in zip(folds, growers, strict=True):
                        added[fold.held_out] = grower.added
                if loss < to_beat:
                    to_beat = loss - min(PROGRESS_OF_LOSS * loss, PROGRESS_OF_FALL * (first - loss))
                    last_progress = stride
                elif stride - last_progress >= PATIENCE:
                    break
        finally:
            cancelled.set()  # After Ctrl-C, no fold finishes its stride.
    boosters = [grower.booster.free_dataset() for grower in growers]
    return Trees(boosters, min(int(OVERRUN * best), stride) * STRIDE, n_threads), added


def explained_by_a_tree(fold: Fold, values: Floats, settings: dict[str, Any]) -> float:
    """The share of the variance of centred `values` that one tree explains on held-out rows."""
    training, held_out = values[fold.training], values[fold.held_out]

    def squared_error(fitted: Floats, _: Any) -> tuple[str, float, bool]:
        return "squared error", float(np.sum((held_out - fitted) ** 2)), False

    def grow_one(fold: Fold) -> float:
        booster = lightgbm().Booster(settings | {"learning_rate": 1.0}, fold.training_bins)
        booster.add_valid(fold.held_out_bins, "held out")
        booster.update(fobj=lambda *_: (-training, np.ones(len(training))))
        ((_, _, error, _),) = booster.eval_valid(squared_error)
        return float(error)

    with side_by_side(1) as each:
        (error,) = each(grow_one, [fold])
    return max(1 - error / (float(np.sum(held_out**2)) + 1e-300), 0.0)
