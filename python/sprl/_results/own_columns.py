"""The user's own columns, which a model can show beside its verdict but never stores."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sprl._base.types import Array, Positions
from sprl._data import frames, labels
from sprl._data.features import is_dask
from sprl._data.frames import Origin
from sprl._data.rows import check_length
from sprl._results.audit import Audit

MOST_PARTS = 1000  # A column with more values than this is an id or an amount.


class LentTable:
    """The table of a fit, for as long as the model stays in this process."""

    def __init__(self, table: Any = None) -> None:
        # A shallow copy shares the data, but is safe from a later sort or drop in place.
        self.table = table.copy(deep=False) if frames.is_pandas(table, "DataFrame") else table

    def __reduce__(self) -> Any:
        return LentTable, ()

    def unless(self, table: Any, purpose: str) -> Any:
        """`table` if the user gave one, and else this one."""
        if table is None and self.table is None:
            raise ValueError(
                f"{purpose} needs the table that the model was fitted on, which only a model fresh "
                "from fit_table has. Pass it as table=."
            )
        return self.table if table is None else table


class Split(NamedTuple):
    """The distinct values of a column, and the position of each row's among them."""

    name: str
    values: Array
    parts: Positions


def split_by(by: Any, table: Any, audit: Audit) -> Split:
    """`by` is the name of one of the table's columns, or else has a value for each row."""
    name = by if isinstance(by, str) else getattr(by, "name", None)
    if isinstance(by, str):
        table = _select(table, [by])
        table = table.compute() if is_dask(table) else table
        _check_length(len(table), len(audit.clean))
        _check_index(table, audit.origin)
        by = table.iloc[:, 0] if frames.is_pandas(table, "DataFrame") else table[by]
    elif np.isscalar(by) or (isinstance(by, list) and len(by) != len(audit.clean)):
        raise TypeError("by must be the name of one column, or have one value for each row.")
    by = by.compute() if is_dask(by) else by
    audit.origin.check_order("by", by)
    values, parts = _distinct(by)
    check_length("by", len(parts), len(audit.clean))
    if len(values) > MOST_PARTS:
        raise ValueError(
            f"by has {len(values):,} different values, too many for a figure each. Put them into "
            "a few bins, and pass those."
        )
    if (parts < 0).any():
        parts = np.where(parts < 0, len(values), parts)
        is_time = values.dtype.kind in "mM"
        values = np.append(values, np.array([None], values.dtype if is_time else object))
    return Split(name if isinstance(name, str) and name else "group", values, parts)


def _distinct(by: Any) -> tuple[Array, Positions]:
    """The sorted values, and the position of each row's among them, or -1 where it is missing."""
    if frames.is_pandas(by, "Series", "Index", "Categorical"):
        import pandas as pd

        parts, values = pd.factorize(by, sort=True)  # This keeps the order of categories.
        return np.asarray(values), parts
    series = frames.wrap(by)
    cells = series.to_numpy() if hasattr(series, "dtype") and series.dtype.is_temporal() else by
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "mM":
        times = np.unique(cells[~np.isnat(cells)])
        return times, np.where(np.isnat(cells), -1, np.searchsorted(times, cells))
    column = labels.read_column("by", by)
    classes, parts = labels.find_classes(column.present), np.full(len(column.missing), -1)
    if len(classes):
        parts[~column.missing] = labels.encode("by", column.present, classes)
    return classes, parts


def rows_of(table: Any, columns: bool | str | Sequence[str], chosen: Audit, n_rows: int) -> Any:
    """The chosen rows of the table, in their order: a pandas frame, or else a narwhals one."""
    table = _select(table, None if columns is True else columns)
    if is_dask(table):
        rows = _take_from_partitions(table, chosen.positions, n_rows)
    else:
        _check_length(len(table), n_rows)
        is_pandas = frames.is_pandas(table, "DataFrame")
        rows = table.iloc[chosen.positions] if is_pandas else table[chosen.positions]
    _check_index(rows, chosen.origin)
    return rows


def side_by_side(columns: dict[str, Array], rows: Any) -> Any:
    """A frame of the rows' library. A column of theirs whose name is taken gets a suffix."""
    taken = {*columns, *rows.columns}
    names = {name: free_name(name, taken) for name in columns if name in rows.columns}
    if frames.is_pandas(rows, "DataFrame"):
        rows = rows.rename(columns=names)
        for position, (name, values) in enumerate(columns.items()):
            rows.insert(position, name, values)
        return rows
    import narwhals as nw

    ours = frames.wrap(Origin(frames.library_of(rows)).table(columns))
    return nw.concat([ours, rows.rename(names)], how="horizontal").to_native()


def free_name(name: str, taken: Any) -> str:
    while name in taken:
        name += "_"
    return name


def _select(table: Any, columns: Any) -> Any:
    """Those columns, or all. The frame is pandas' or Dask's, or else wrapped by narwhals."""
    from sprl._data.columns.table import check_column

    native = frames.is_pandas(table, "DataFrame") or is_dask(table)
    frame = table if native else frames.wrap(table)
    if not hasattr(frame, "columns"):
        raise TypeError(
            f"table must be a pandas, Polars, Arrow or Dask frame, not {type(table).__name__}."
        )
    if not native and frames.library_of(frame) == "pandas":
        frame, native = frame.to_native(), True
    if columns is None:
        return frame
    if not isinstance(columns, str) and not np.iterable(columns):
        raise TypeError(f"columns must be True, False or names of columns, not {columns!r}.")
    found = {str(label): label for label in frame.columns}
    names = list(dict.fromkeys([columns] if isinstance(columns, str) else map(str, columns)))
    for name in names:
        check_column(name, found, "was asked for")
    return frame[[found[name] for name in names]] if native else frame.select(names)


def _take_from_partitions(table: Any, positions: Positions, n_rows: int) -> Any:
    """Only these rows leave the workers."""
    import pandas as pd

    from sprl._learners.linear.dask.cluster import blocks_of, compute, later

    blocks = blocks_of(table)
    starts = np.cumsum([0, *compute([later(len, block) for block in blocks])[0]])
    _check_length(int(starts[-1]), n_rows)
    ordered = np.sort(positions)
    wanted = np.split(ordered, np.searchsorted(ordered, starts[1:-1]))
    pieces = [
        later(pd.DataFrame.take, block, indices=rows - start)
        for block, rows, start in zip(blocks, wanted, starts, strict=False)
    ]
    return pd.concat(compute(pieces)[0]).iloc[np.searchsorted(ordered, positions)]


def _check_length(length: int, n_rows: int) -> None:
    if length != n_rows:
        raise ValueError(f"table has {length:,} rows, but the model was fitted on {n_rows:,}.")


def _check_index(rows: Any, origin: Origin) -> None:
    indexed = origin.index is not None and frames.is_pandas(rows, "DataFrame")
    if indexed and not rows.index.equals(origin.index):
        raise ValueError(
            "table's index is not that of the rows that the model was fitted on. Pass the same "
            "rows in the same order."
        )
