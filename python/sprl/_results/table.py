"""Predictions on raw rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from sprl._base.types import Floats
from sprl._data.columns.encoder import TableEncoder
from sprl._data.columns.table import Table
from sprl._learners.interface import Predictor
from sprl._learners.linear.predictor import LinearPredictor


@dataclass(frozen=True, eq=False)
class TablePredictor:
    """Encodes a table's columns, found by name, for the predictor that was fitted on them."""

    encoder: TableEncoder
    inner: Predictor

    @property
    def names(self) -> tuple[str, ...]:
        return self.encoder.names

    @property
    def estimator(self) -> Any:
        return getattr(self.inner, "estimator", None)

    def scores(self, X: Any) -> Floats:
        views = self.encoder.encode(Table(X))
        takes_matrix = isinstance(self.inner, LinearPredictor) or self.estimator is not None
        return self.inner.scores(views.linear if takes_matrix else views)

    def facts(self) -> list[tuple[str, str]]:
        return [*getattr(self.inner, "facts", list)(), *self.encoder.facts()]
