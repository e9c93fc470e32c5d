"""Predictions on raw rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from sprl._base.types import Array, Floats
from sprl._data.attributes import Segment, segment_numbers
from sprl._data.columns.attributes import TableAttributes
from sprl._data.columns.encoder import TableEncoder
from sprl._data.columns.label import LabelReader
from sprl._data.columns.table import Table
from sprl._data.labels import Column
from sprl._data.provenance import Provenance
from sprl._learners.interface import Predictor
from sprl._learners.linear.predictor import LinearPredictor


@dataclass(frozen=True, eq=False)
class TablePredictor:
    """Encodes a table's columns, found by name, for the predictor that was fitted on them."""

    encoder: TableEncoder
    inner: Predictor
    labels: LabelReader | None = None

    @property
    def sources(self) -> tuple[str, ...]:
        return () if self.labels is None else self.labels.roles.labels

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

    def read_labelled(
        self, data: Any, classes: Array | None, segments: tuple[Segment, ...]
    ) -> tuple[Column, Provenance]:
        """The given labels of new rows, and where they came from."""
        assert self.labels is not None
        table = Table(data)
        answers = self.labels.read_new(table, classes)
        numbers = segment_numbers(segments, TableAttributes(self.encoder, table.cells))
        return answers.given, replace(answers.provenance, segment=numbers)

    def facts(self) -> list[tuple[str, str]]:
        return [*getattr(self.inner, "facts", list)(), *self.encoder.facts()]
