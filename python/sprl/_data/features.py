"""The core's view of X, which is copied only if it has to be."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from mmap import mmap
from typing import Any

import numpy as np

from sprl._base import core
from sprl._base.errors import BadCellError
from sprl._base.types import Array
from sprl._data import frames
from sprl._data.cells import RAW_TABLES, Columns, array_cells, check_shape, float_type, frame_cells


@dataclass(frozen=True)
class Features:
    """X as a NumPy array, Columns or SciPy CSR matrix, and the core's view of the same memory."""

    data: Any
    matrix: core.Matrix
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

    def check_cells(self) -> None:
        with self.naming_cells():
            core.Design(self.matrix, 1).find_bad_cell()


def _describe_cell(row: int, column: int, value: float, names: tuple[Any, ...] | None) -> str:
    where = f"at row {row}, column {column if names is None else names[column]!r}"
    if math.isnan(value):
        return f"X has a missing value (NaN) {where}. Impute it first: {RAW_TABLES}"
    if math.isinf(value):
        return f"X has an infinity ({value}) {where}."
    return f"X has a value too large to square ({value:g}) {where}. Rescale that column."


def is_sparse(X: Any) -> bool:
    scipy_sparse = sys.modules.get("scipy.sparse")
    return scipy_sparse is not None and scipy_sparse.issparse(X)


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__")


def read_features(
    X: Any, *, for_fit: bool = True, first_row: int = 0, apart: bool = False
) -> Features:
    """With `apart`, a frame's columns may stay where they are, and `data` only gives rows."""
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
        X = frame_cells(frame)
    if isinstance(X, Columns):
        if apart:
            return Features(X, core.columns(X.arrays, len(X.arrays[0])), names, first_row)
        X = X[:]
    array = _viewable(array_cells(X))
    return Features(array, core.dense(array, _is_mapped(array)), names, first_row)


def _is_mapped(array: Any) -> bool:
    return _is_mapped(array.base) if isinstance(array, np.ndarray) else isinstance(array, mmap)


def _viewable(array: Array) -> Array:
    """`array` itself if the core can read it in place; else one copy."""
    dtype = float_type(array.dtype)
    steps = [step for step, size in zip(array.strides, array.shape, strict=True) if size > 1]
    contiguous_lines = len(steps) < 2 or array.itemsize in steps
    if array.dtype == dtype and array.flags.aligned and contiguous_lines:
        return array
    return np.array(array, dtype=dtype, order="K")


def _read_sparse(X: Any, for_fit: bool) -> Features:
    check_shape(X.shape)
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


def _view_csr(X: Any) -> core.Matrix:
    position = np.int32 if X.indices.dtype == X.indptr.dtype == np.int32 else np.int64
    values = np.require(X.data, float_type(X.dtype), ["C", "A"])
    columns, row_starts = (np.require(part, position, ["C", "A"]) for part in (X.indices, X.indptr))
    return core.csr(values, columns, row_starts, *X.shape)
