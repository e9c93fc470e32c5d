"""A dense table's cells as numbers, or an error that names the column."""

from __future__ import annotations

from typing import Any

import numpy as np

from sprl._base.types import Array
from sprl._data import frames

RAW_TABLES = "sprl.fit_table does that for a raw table, as can a scikit-learn Pipeline."
TALL = 5_000  # rows from which handling a column costs less than copying it
TALL_FOR_PANDAS = 100_000  # which may hold its columns as one array already


class Columns:
    """A table whose columns lie apart in memory, as a frame's do."""

    def __init__(self, arrays: list[Array]) -> None:
        dtype = float_type(np.result_type(*{array.dtype for array in arrays}))
        self.arrays = [np.require(array, dtype, ["C", "A"]) for array in arrays]

    def __getitem__(self, rows: Any) -> Array:
        return np.array([array[rows] for array in self.arrays]).T


def frame_cells(frame: Any) -> Array | Columns:
    """`frame` is a narwhals frame."""
    import narwhals as nw

    check_shape(frame.shape)
    if frames.is_pandas(native := frame.to_native(), "DataFrame"):
        dtypes = set(native.dtypes)
        if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
            if len(native) < TALL_FOR_PANDAS or not native.iloc[:, 0].to_numpy().flags.contiguous:
                return native.to_numpy(float_type(np.result_type(*dtypes)))
            return Columns([column.to_numpy() for _, column in native.items()])
    schema = frame.schema
    small_floats = len(frame) < TALL and all(dtype.is_float() for dtype in schema.dtypes())
    if small_floats and (values := frame.to_numpy()).dtype.kind == "f":
        return values
    arrays = []
    for (name, dtype), column in zip(schema.items(), frame.iter_columns(), strict=True):
        if not (dtype.is_numeric() or dtype in (nw.Boolean, nw.Object, nw.Unknown)):
            raise TypeError(_not_numbers(name, str(dtype).partition("(")[0]))
        cells = column.to_numpy()
        if cells.dtype == object:
            cells = np.where(column.is_null().to_numpy(), np.nan, cells)
        arrays.append(_column_as_numbers(cells, name))
    return Columns(arrays)


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"X must be a table of rows by features, but its shape is {shape}. Reshape your data "
            "with X.reshape(-1, 1) for one feature, or X.reshape(1, -1) for one row."
        )
    if shape[1] == 0:
        raise ValueError(f"X has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")


def _not_numbers(column: Any, kind: str) -> str:
    return f"X's column {column!r} holds {kind}, not numbers. Encode it first: {RAW_TABLES}"


def _column_as_numbers(cells: Array, name: Any) -> Array:
    if cells.dtype.kind in "biuf":
        return cells
    if cells.dtype != object:
        raise TypeError(
            _not_numbers(name, "text" if cells.dtype.kind in "UST" else cells.dtype.name)
        )
    if any(issubclass(kind, str | bytes) for kind in set(map(type, cells))):
        raise TypeError(_not_numbers(name, "text"))
    try:
        return cells.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(_not_numbers(name, f"other objects ({error})")) from None


def array_cells(X: Any) -> Array:
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise ValueError(f"X must have the same number of features in every row: {error}") from None
    if array.ndim == 1 and len(array) and isinstance(array[0], str):
        raise ValueError(f"X holds texts, not a table of numbers. Vectorise them: {RAW_TABLES}")
    check_shape(array.shape)
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported: X must hold real numbers.")
    if array.dtype.kind not in "biuf":
        cells = array if isinstance(X, np.ndarray) else np.asarray(X, dtype=object)
        array = np.column_stack([_column_as_numbers(c, j) for j, c in enumerate(cells.T)])
    if np.ma.is_masked(X):
        array = np.where(X.mask, np.nan, array)
    return array


def float_type(dtype: np.dtype[Any]) -> type[np.floating[Any]]:
    """The smaller of the core's two types that holds every value exactly."""
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64
