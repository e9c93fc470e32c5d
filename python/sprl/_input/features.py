"""X. This is the only place that copies it."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sprl import _core
from sprl._errors import BadCellError
from sprl._input import frames
from sprl._types import Array

_PIPELINE = "for example in a scikit-learn Pipeline that ends in SPRLRegressor or SPRLClassifier"


@dataclass(frozen=True)
class Features:
    """X as a NumPy array or SciPy CSR matrix, and the core's view of the same memory."""

    data: Any
    matrix: _core.Matrix
    names: tuple[Any, ...] | None
    first_row: int = 0  # its position, if these rows are a block of a larger X

    @contextmanager
    def naming_cells(self) -> Iterator[None]:
        """Turn the core's report of a bad cell into a ValueError in the user's terms."""
        try:
            yield
        except BadCellError as error:
            row, column, value = error.args
            raise ValueError(
                _describe_cell(self.first_row + row, column, value, self.names)
            ) from None


def _describe_cell(row: int, column: int, value: float, names: tuple[Any, ...] | None) -> str:
    where = f"at row {row}, column {column if names is None else names[column]!r}"
    if math.isnan(value):
        return f"X has a missing value (NaN) {where}. Impute it first, {_PIPELINE}."
    if math.isinf(value):
        return f"X has an infinity ({value}) {where}."
    return f"X has a value too large to square ({value:g}) {where}. Rescale that column."


def is_sparse(X: Any) -> bool:
    scipy_sparse = sys.modules.get("scipy.sparse")
    return scipy_sparse is not None and scipy_sparse.issparse(X)


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__")


def read_features(X: Any, *, for_fit: bool = True, first_row: int = 0) -> Features:
    if is_dask(X):
        raise TypeError(
            "Only sprl.fit and a model's predictions take Dask collections. Compute X first."
        )
    if is_sparse(X):
        return replace(_read_sparse(X, for_fit), first_row=first_row)
    names = None
    frame = frames.wrap(X)
    if frame is not None and len(frame.shape) == 2:
        names = tuple(frame.columns)
        X = _frame_values(frame)
    array = _viewable(_as_numbers(X))
    return Features(array, _core.dense(array), names, first_row)


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"X must be a table of rows by features, but its shape is {shape}. Reshape your data "
            "with X.reshape(-1, 1) for one feature, or X.reshape(1, -1) for one row."
        )
    if shape[1] == 0:
        raise ValueError(f"X has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")


def _frame_values(frame: Any) -> Array:
    import narwhals as nw

    _check_shape(frame.shape)
    schema = frame.schema
    if all(dtype.is_float() for dtype in schema.dtypes()):
        values: Array = frame.to_numpy()
        if values.dtype.kind == "f":
            return values
    values = np.empty(frame.shape, order="F")
    for j, (name, dtype) in enumerate(schema.items()):
        if not (dtype.is_numeric() or dtype in (nw.Boolean, nw.Object, nw.Unknown)):
            raise TypeError(_not_numbers(name, str(dtype).partition("(")[0]))
        column = frame.get_column(name)
        cells = column.to_numpy()
        if cells.dtype == object:
            cells = np.where(column.is_null().to_numpy(), np.nan, cells)
        values[:, j] = _column_as_numbers(cells, name)
    return values


def _not_numbers(column: Any, kind: str) -> str:
    return f"X's column {column!r} holds {kind}, not numbers. Encode it first, {_PIPELINE}."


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


def _as_numbers(X: Any) -> Array:
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise ValueError(f"X must have the same number of features in every row: {error}") from None
    _check_shape(array.shape)
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported: X must hold real numbers.")
    if array.dtype.kind not in "biuf":
        cells = array if isinstance(X, np.ndarray) else np.asarray(X, dtype=object)
        array = np.column_stack([_column_as_numbers(c, j) for j, c in enumerate(cells.T)])
    if np.ma.is_masked(X):
        array = np.where(X.mask, np.nan, array)
    return array


def _float_type(dtype: np.dtype[Any]) -> type[np.floating[Any]]:
    """The smaller of the core's two types that holds every value exactly."""
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64


def _viewable(array: Array) -> Array:
    """`array` itself if the core can read it in place; else one copy."""
    dtype = _float_type(array.dtype)
    steps = [step for step, size in zip(array.strides, array.shape, strict=True) if size > 1]
    contiguous_lines = len(steps) < 2 or array.itemsize in steps
    if array.dtype == dtype and array.flags.aligned and contiguous_lines:
        return array
    return np.array(array, dtype=dtype, order="K")


def _read_sparse(X: Any, for_fit: bool) -> Features:
    _check_shape(X.shape)
    if X.dtype.kind not in "biuf":
        raise TypeError(f"X must hold real numbers, not {X.dtype}.")
    if X.format in ("csc", "bsr"):  # SciPy would convert these unchecked
        type(X)((X.data, X.indices, X.indptr), shape=X.shape).check_format()
    X = X.tocsr()
    matrix = _view_csr(X)
    if for_fit and matrix.has_duplicates():
        X = X.astype(np.float64)
        X.sum_duplicates()
        matrix = _view_csr(X)
    return Features(X, matrix, None)


def _view_csr(X: Any) -> _core.Matrix:
    position = np.int32 if X.indices.dtype == X.indptr.dtype == np.int32 else np.int64
    values = np.require(X.data, _float_type(X.dtype), ["C", "A"])
    columns, row_starts = (np.require(part, position, ["C", "A"]) for part in (X.indices, X.indptr))
    return _core.csr(values, columns, row_starts, *X.shape)
