"""A linear model in the user's units."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from sprl._base import core
from sprl._base.types import Floats
from sprl._data.features import read_features
from sprl._data.frames import check_names
from sprl._data.options import default_threads


@dataclass(frozen=True, eq=False)
class LinearPredictor:
    """`weights` is in the user's units: one line a feature, then the intercepts."""

    weights: Floats
    names: tuple[Any, ...] | None = None
    n_threads: int | None = None

    def scores(self, X: Any) -> Floats:
        features = read_features(X, for_fit=False, apart=True)
        check_names(features.names, self.names)
        if (found := features.matrix.n_features) != (needed := len(self.weights) - 1):
            raise ValueError(f"X has {found} features, but the model was fitted on {needed}.")
        cores = default_threads()
        design = core.Design(features.matrix, min(self.n_threads or cores, cores))
        scores = design.scores(self.weights)
        if not np.isfinite(scores).all():
            features.check_cells()
            raise ValueError("X is so large that its scores overflow.")
        return scores
