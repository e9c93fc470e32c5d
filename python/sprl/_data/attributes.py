"""The columns that a segment of the rows may be defined by, and a segment in the user's words."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from sprl._base.types import Array, Flags, Floats, Positions
from sprl._data.cells import Columns
from sprl._data.features import Features

MOST_COLUMNS = 200  # More columns than this are an embedding or the like, and name no segment.


@dataclass(frozen=True)
class Segment:
    """The rows whose value in a column is one of `levels`, or is above `low` and at most `high`."""

    column: int
    levels: tuple[float, ...] = ()
    low: float = math.inf
    high: float = math.inf
    missing: bool = False  # whether the rows with no value are inside
    name: str = ""  # of the column
    description: str = ""

    def contains(self, values: Array) -> Flags:
        values = values.astype(np.float64)
        inside = np.isin(values, self.levels) | ((values > self.low) & (values <= self.high))
        return inside | (np.isnan(values) & self.missing)


class Attributes(Protocol):
    """Columns of numbers or of category codes, with NaN where a value is missing."""

    @property
    def categorical(self) -> Flags: ...

    def rows(self, positions: Positions) -> Floats: ...

    def column(self, position: int) -> Array: ...

    def named(self, segment: Segment) -> Segment:
        """With its name and description."""


def segment_numbers(segments: tuple[Segment, ...], attributes: Attributes) -> Array | None:
    """For each row, the number of the first segment that it is in, from 1, or else 0."""
    if not segments:
        return None
    inside = [segment.contains(attributes.column(segment.column)) for segment in segments]
    return np.select(inside, list(range(1, len(inside) + 1))).astype(np.int8)


def describe_range(name: str, segment: Segment, values: Array, show: Callable[[float], str]) -> str:
    """By the least and the greatest of the `values` inside it."""
    if segment.missing:
        return f"{name} is missing"
    inside = values[segment.contains(values)]
    least, greatest = show(float(inside.min())), show(float(inside.max()))
    if least == greatest:
        return f"{name} is {least}"
    if math.isinf(segment.low):
        return f"{name} is at most {greatest}"
    if math.isinf(segment.high):
        return f"{name} is at least {least}"
    return f"{name} is from {least} to {greatest}"


def show_number(value: float) -> str:
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.5g}"


@dataclass(frozen=True)
class FeatureAttributes:
    """The columns of a dense X."""

    features: Features

    @property
    def categorical(self) -> Flags:
        matrix = self.features.matrix
        usable = not matrix.sparse and matrix.n_features <= MOST_COLUMNS
        return np.zeros(matrix.n_features * usable, bool)

    def rows(self, positions: Positions) -> Floats:
        return np.asarray(self.features.data[positions], np.float64)

    def column(self, position: int) -> Array:
        data = self.features.data
        if self.features.matrix.sparse:
            return data[:, [position]].toarray()[:, 0]
        return data.arrays[position] if isinstance(data, Columns) else data[:, position]

    def named(self, segment: Segment) -> Segment:
        names = self.features.names
        name = f"column {segment.column}" if names is None else str(names[segment.column])
        words = describe_range(name, segment, self.column(segment.column), show_number)
        return replace(segment, name=name, description=words)
