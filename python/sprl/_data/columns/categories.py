"""A column of categories."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from sprl._data.columns.blocks import Block, OneHot
from sprl._data.columns.cells import Cells, Coded, as_coded

# A category with this many rows always gets a column. Where most have fewer, it needs only half
# of the mean count, and two rows, since one row alone would be fitted to its own label.
AMPLE_ROWS = 10


@dataclass(frozen=True)
class Categories:
    """One-hot for a linear model, and codes for trees. Rare and unseen values set no column."""

    kind: ClassVar[str] = "categories"
    name: str
    levels: tuple[str, ...]
    has_missing: bool
    exact: bool  # whether values that differ only by case or spaces are distinct

    @classmethod
    def fit(cls, name: str, cells: Coded, has_missing: bool) -> Categories:
        exact = cells.needs_exact_spelling()
        counts: Counter[str] = Counter()
        for key, count in zip(cells.keys(exact), cells.counts().tolist(), strict=True):
            counts[key] += count
        least = max(2, min(AMPLE_ROWS, counts.total() / len(counts) / 2))
        levels = sorted(key for key, count in counts.items() if count >= least)
        return cls(name, tuple(levels), has_missing, exact)

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels)}

    def encode(self, cells: Cells) -> Block:
        cells = as_coded(self.name, cells)
        codes = np.array([self._codes.get(key, -1) for key in cells.keys(self.exact)], np.intp)
        one_hot = OneHot(
            cells.spread(codes, len(self.levels) if self.has_missing else -1),
            len(self.levels) + self.has_missing,
        )
        for_trees = cells.spread(np.where(codes < 0, np.nan, codes).astype(np.float32), np.nan)
        return Block([one_hot], [for_trees], categorical=True)
