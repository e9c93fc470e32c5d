"""Predictions from trees."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sprl._base.types import Floats
from sprl._data.features import read_features
from sprl._data.options import default_threads
from sprl._data.views import Views
from sprl._learners.trees.library import lightgbm, on_new_thread, side_by_side

BLOCK_ROWS = 4096  # A thread scores this many at a time, so that Ctrl-C is heard between blocks.


def tree_matrix(X: Any) -> Any:
    """What trees read of X or of a table's views, as an array or a CSR matrix."""
    if isinstance(X, Views):
        return X.linear if X.trees is None else X.trees
    data = read_features(X).data
    if isinstance(data, np.ndarray):
        return data
    from scipy.sparse import csr_matrix

    return csr_matrix(data)  # LightGBM warns of every other sparse type.


@dataclass(frozen=True, eq=False)
class TreePredictor:
    """The mean score of several boosters, each in LightGBM's text format."""

    models: tuple[str, ...]
    n_threads: int | None = None

    @cached_property
    def _boosters(self) -> list[Any]:
        booster = lightgbm().Booster
        return on_new_thread(lambda: [booster(model_str=model) for model in self.models])

    def scores(self, X: Any) -> Floats:
        matrix, boosters = tree_matrix(X), self._boosters
        scores = np.zeros((matrix.shape[0], boosters[0].num_model_per_iteration()))

        def score_block(start: int) -> None:
            block, out = matrix[start : start + BLOCK_ROWS], scores[start : start + BLOCK_ROWS]
            for booster in boosters:
                out += booster.predict(block, raw_score=True, num_threads=1).reshape(out.shape)

        starts, cores = range(0, len(scores), BLOCK_ROWS), default_threads()
        with side_by_side(max(min(self.n_threads or cores, cores, len(starts)), 1)) as each:
            list(each(score_block, starts))
        return scores / len(boosters)
