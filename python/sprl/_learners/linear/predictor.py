"""What turns rows into scores."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from sprl._base import core
from sprl._base.types import Floats
from sprl._data.features import read_features
from sprl._data.frames import check_names
from sprl._data.options import default_threads


class Predictor(Protocol):
    def scores(self, X: Any) -> Floats:
        """One line a row: a prediction, the log-odds of the second class, or one score a class."""


def softmax(scores: Floats) -> Floats:
    """Class probabilities from a Predictor's scores."""
    if scores.shape[1] == 1:
        scores = np.column_stack([np.zeros(len(scores)), scores])
    # Reducing over a short last axis is slow, so work with one line a class.
    shares = np.array(scores.T, dtype=np.float64, order="C")
    shares -= shares.max(axis=0)
    np.exp(shares, out=shares)
    shares /= shares.sum(axis=0)
    return shares.T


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
