"""One column, in a form that does not depend on the library that held it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from sprl._base.types import Array, Flags, Positions
from sprl._data.columns import spelling

SEQUENCES = (list, tuple, np.ndarray)


@dataclass(frozen=True)
class Coded:
    """A column as positions in its distinct values, so that work on text is done once for each."""

    codes: Positions  # -1 where the cell is missing
    values: Array
    texts: list[str]  # each value as text, without outer spaces
    declared: bool = False  # whether the dtype was categorical
    from_lists: bool = False  # whether each text is a list of words, joined

    @classmethod
    def of(cls, column: Any, declared: bool = False) -> Coded:
        codes, distinct = pd.factorize(column)
        values = np.asarray(distinct, dtype=object)
        texts = [str(value).strip() for value in values]
        blank = np.array([text.lower() in spelling.MISSING for text in texts], bool)
        return cls(codes, values, texts, declared).without(blank)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Positions) -> Coded:
        part = Coded(self.codes[rows], self.values, self.texts, self.declared)
        return part.without(part.counts() == 0)

    def without(self, dropped: Flags) -> Coded:
        """With the cells of some distinct values made missing."""
        if not dropped.any():
            return self
        codes = self.spread(np.where(dropped, -1, np.cumsum(~dropped) - 1), -1)
        texts = list(compress(self.texts, (~dropped).tolist()))
        return Coded(codes, self.values[~dropped], texts, self.declared)

    def spread(self, each: Array, missing: Any) -> Array:
        """One entry a row, from one entry for each distinct value."""
        return np.concatenate([each, np.full((1, *each.shape[1:]), missing, each.dtype)])[
            self.codes
        ]

    def counts(self) -> Positions:
        return np.bincount(self.codes + 1, minlength=len(self.texts) + 1)[1:]

    def probe(self, size: int = 50) -> list[str]:
        """A few distinct texts from all over the column, which show its kind at little cost."""
        return self.texts[:: max(len(self.texts) // size, 1)]

    def needs_exact_spelling(self) -> bool:
        """A categorical dtype declares its values distinct, even if only case or spaces differ."""
        return self.declared and len(set(map(spelling.key, self.texts))) < len(self.texts)

    def keys(self, exact: bool = False) -> list[str]:
        """For each distinct value, a text that its other spellings share."""
        return list(map(str, self.values) if exact else map(spelling.key, self.texts))


# An array holds numbers, booleans, times in UTC, or one vector a row.
Cells: TypeAlias = Array | Coded


def read_cells(name: str, column: Any, declared: bool) -> Cells:
    """`column` is a NumPy array or a pandas series."""
    if declared:
        return Coded.of(column, declared=True)
    kind = column.dtype.kind
    if isinstance(column, pd.Series):
        if isinstance(column.dtype, pd.StringDtype) or kind == "U":
            return Coded.of(column.array)
        if kind == "M":
            column = pd.DatetimeIndex(pd.to_datetime(column, utc=True)).tz_localize(None)
        elif kind in "iuf" and not isinstance(column.dtype, np.dtype) and column.hasnans:
            column = column.astype(np.float64)
        column = column.to_numpy()
    if column.dtype.kind == "m":
        return column / np.timedelta64(1, "s")
    if column.dtype.kind in "biufM":
        return column
    if any(issubclass(kind, (*SEQUENCES, dict, set, complex)) for kind in set(map(type, column))):
        return _read_lists(name, column)
    return Coded.of(column)


def _read_lists(name: str, column: Array) -> Cells:
    """Lists of numbers are vectors, and lists of words are text."""
    filled = np.array([isinstance(cell, SEQUENCES) and len(cell) > 0 for cell in column], bool)
    for cell in column[~filled]:
        if not isinstance(cell, SEQUENCES) and not (pd.isna(cell) or cell == ""):
            raise TypeError(
                f"Column {name!r} holds a {type(cell).__name__} where it needs a number, a date, "
                "text or, on every row, a list. Convert it, or name it in ignore."
            )
    lists = column[filled]
    if len(lists) == 0 or isinstance(lists[0][0], str):
        texts = np.full(len(column), None, object)
        texts[filled] = [" ".join(map(str, words)) for words in lists]
        return replace(Coded.of(texts), from_lists=True)
    return stack_vectors(name, lists.tolist(), filled)


def stack_vectors(name: str, lists: list[Any], filled: Flags) -> Array:
    """One line a row, of NaN on the rows that are not `filled`."""
    try:
        vectors = np.array(lists, np.float32).reshape(len(lists), len(lists[0]))
    except (TypeError, ValueError):
        raise ValueError(
            f"Column {name!r} holds lists, which must be vectors of numbers, all of one length. "
            "Convert it, or name it in ignore."
        ) from None
    if filled.all():
        return vectors
    full = np.full((len(filled), vectors.shape[1]), np.nan, np.float32)
    full[filled] = vectors
    return full


def as_coded(name: str, cells: Cells) -> Coded:
    if isinstance(cells, Coded):
        return cells
    if cells.ndim > 1:
        raise TypeError(f"Column {name!r} must have one value a row, but it holds lists.")
    return Coded.of(pd.DatetimeIndex(cells) if cells.dtype.kind == "M" else cells)


def is_missing(cells: Cells) -> Flags:
    if isinstance(cells, Coded):
        return cells.codes < 0
    missing = np.isnan(cells)
    return missing if missing.ndim == 1 else np.asarray(missing.all(axis=1))
