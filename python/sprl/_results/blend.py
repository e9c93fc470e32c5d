"""A model that is the sum of several."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from sprl._base.types import Floats
from sprl._data.views import Views
from sprl._learners.interface import Predictor
from sprl._learners.linear.predictor import LinearPredictor
from sprl._learners.trees.predictor import TreePredictor


@dataclass(frozen=True, eq=False)
class BlendPredictor:
    """Each member's scores times its mixing matrix, plus a linear model or only its intercepts."""

    members: tuple[tuple[Predictor, Floats], ...]
    linear: LinearPredictor

    @property
    def names(self) -> tuple[Any, ...] | None:
        return self.linear.names

    @property
    def estimator(self) -> Any:
        largest, _ = max(self.members, key=lambda member: np.abs(member[1]).sum())
        return getattr(largest, "estimator", None)

    def scores(self, X: Any) -> Floats:
        scores = self.linear.weights[-1]
        if len(self.linear.weights) > 1:
            scores = self.linear.scores(X.linear if isinstance(X, Views) else X)
        for member, mixing in self.members:
            # A matrix product would wake BLAS's threads.
            scores = scores + np.einsum("ij,jk", member.scores(X), mixing)
        return scores

    def facts(self) -> list[tuple[str, str]]:
        has_trees = any(isinstance(member, TreePredictor) for member, _ in self.members)
        return [("learner", "boosted trees on a linear model")] if has_trees else []
