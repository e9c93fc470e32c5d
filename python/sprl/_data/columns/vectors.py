"""A column with one vector a row, such as an embedding."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sprl._base.types import Floats
from sprl._data.columns.blocks import Block
from sprl._data.columns.cells import Cells, Coded, is_missing, stack_vectors

# A CSV file holds a list as "[0.1, 0.2]", and a NumPy array as "[0.1 0.2]".
_VECTOR = re.compile(r"\[\s*-?\d[\d\s,.eE+-]*\]")
MOST_TREE_LENGTH = 16  # A longer vector is an embedding, whose single entries tell trees little.


def resembles_vectors(cells: Coded) -> bool:
    """Ranges such as "[0-10]" and "[1, 5]" are categories, which repeat."""
    mostly_distinct = 2 * len(cells.texts) > int(cells.counts().sum())
    return mostly_distinct and all(map(_VECTOR.fullmatch, cells.probe()))


def read_vectors(name: str, cells: Cells) -> Floats:
    if not isinstance(cells, Coded):
        return cells.reshape(len(cells), -1)
    lists = [text.strip("[]").replace(",", " ").split() for text in cells.texts]
    return cells.spread(stack_vectors(name, lists, np.ones(len(lists), bool)), np.nan)


@dataclass(frozen=True, eq=False)
class Vectors:
    """Centred, and scaled as a whole, so that a vector weighs as much as one other column."""

    kind: ClassVar[str] = "vectors"
    name: str
    centre: Floats
    scale: float
    has_missing: bool

    @classmethod
    def fit(cls, name: str, vectors: Floats, has_missing: bool) -> Vectors:
        known = np.isfinite(vectors)
        counts = np.maximum(known.sum(axis=0), 1)
        centre = (vectors.sum(axis=0, dtype=np.float64, where=known) / counts).astype(np.float32)
        deviations = np.where(known, vectors - centre, 0)
        variances = np.einsum("ij,ij->j", deviations, deviations, dtype=np.float64) / counts
        return cls(name, centre, float(np.sqrt(variances.sum())) or 1.0, has_missing)

    def encode(self, cells: Cells) -> Block:
        missing, width = is_missing(cells), len(self.centre)
        if missing.all():
            vectors = np.full((len(cells), width), np.nan, np.float32)
        else:
            vectors = read_vectors(self.name, cells).astype(np.float32, copy=False)
        if vectors.shape[1] != width:
            raise ValueError(
                f"Column {self.name!r} was fitted on vectors of length {width}, but now has "
                f"length {vectors.shape[1]}."
            )
        scaled = np.where(np.isfinite(vectors), (vectors - self.centre) / self.scale, 0)
        for_trees = [vectors] if width <= MOST_TREE_LENGTH else []
        return Block([scaled, missing] if self.has_missing else [scaled], for_trees)
