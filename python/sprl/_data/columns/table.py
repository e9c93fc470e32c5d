"""A pandas, Polars or Arrow frame, whose columns are found by name."""

from __future__ import annotations

from collections.abc import Collection
from difflib import get_close_matches
from typing import Any

from sprl._data import frames
from sprl._data.columns.cells import Cells, Coded, read_cells


def check_column(name: str, names: Collection[str], purpose: str) -> None:
    if name not in names:
        folded = {each.casefold(): each for each in names}
        nearest = [folded[each] for each in get_close_matches(name.casefold(), folded, cutoff=0)]
        raise ValueError(
            f"The table has no column {name!r}, which {purpose}. The nearest names are "
            f"{', '.join(map(repr, nearest)) or 'none'}."
        )


class Table:
    """Columns go by the text of their names, which is how a model file holds them."""

    def __init__(self, data: Any) -> None:
        self._is_pandas = frames.is_pandas(data, "DataFrame")
        self._frame = data if self._is_pandas else frames.wrap(data)
        if self._frame is None or len(self._frame.shape) != 2:
            raise TypeError(
                "The table must be a pandas, Polars, Arrow or Dask frame with named columns, not "
                f"{type(data).__name__}. For an array of numbers, use sprl.fit."
            )
        self.n_rows = len(self._frame)
        self._labels: dict[str, list[Any]] = {}
        for label in self._frame.columns:
            self._labels.setdefault(str(label), []).append(label)
        self.names = tuple(self._labels)

    def cells(self, name: str) -> Cells:
        check_column(name, self._labels, "the model was fitted on")
        label, *others = self._labels[name]
        if others:
            raise ValueError(f"The table has several columns named {name!r}. Rename or drop one.")
        if self._is_pandas:
            column = self._frame[label]
            return read_cells(
                name, column, column.dtype.name.startswith(("category", "dictionary"))
            )
        import narwhals as nw

        column = self._frame.get_column(label)
        if (dtype := column.dtype) == nw.Struct:
            raise TypeError(f"Column {name!r} holds structs. Unnest it, or name it in ignore.")
        declared = dtype in (nw.Categorical, nw.Enum)
        values = column.to_numpy()
        if dtype == nw.String:
            return Coded.of(values)
        if declared and column.null_count():  # Arrow gives a null some other category's value.
            values = values.astype(object)
            values[column.is_null().to_numpy()] = None
        return read_cells(name, values, declared)
