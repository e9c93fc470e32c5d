"""Rows that lie in an array, tensor, frame or sparse matrix, or in a tuple or dict of those."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sprl._base.types import Positions
from sprl._data import frames
from sprl._data.features import is_sparse, read_features
from sprl.torch._batches import Tensors, from_array, map_parts, on_host, parts_of, without_label


class Arrays:
    """Indexed by the positions of a batch, which it copies."""

    def __init__(self, X: Any) -> None:
        self._labels = None
        if isinstance(X, Mapping):
            X, self._labels = without_label(X)
        tables = [t for t in map(frames.wrap, parts_of(X)) if t is not None and len(t.shape) == 2]
        self.names = tuple(name for table in tables for name in table.columns) or None
        self._X = map_parts(_read_array, X)

        shapes = [tuple(part.shape) for part in parts_of(self._X)]
        if not isinstance(X, Mapping | tuple) and len(shapes[0]) < 2:
            raise ValueError(f"X needs an axis for the rows and one more, not shape {shapes[0]}.")
        if len({shape[:1] for shape in shapes}) != 1 or not shapes[0]:
            raise ValueError(f"X's parts must have the same number of rows, not shapes {shapes}.")
        self._length = int(shapes[0][0])

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, rows: Positions) -> Tensors:
        return map_parts(lambda part: _take(part, rows), self._X)

    def labels(self) -> Any:
        return on_host(self._labels)


def _read_array(X: Any) -> Any:
    if isinstance(X, Tensor):
        return X.detach()
    if is_sparse(X):
        return X.tocsr()
    if (frame := frames.wrap(X)) is not None and len(frame.shape) == 2:
        numbers = read_features(X).data
        # Whole numbers may be ids, so they keep their type.
        is_whole = all(dtype.is_integer() for dtype in frame.schema.dtypes())
        return whole if is_whole and (whole := frame.to_numpy()).dtype.kind in "iu" else numbers
    try:
        array = np.where(X.mask, np.nan, X) if np.ma.is_masked(X) else np.asarray(X)
    except ValueError:
        raise ValueError(
            "X's rows have different lengths. Pad them, or pass a list of rows and a collate_fn."
        ) from None
    if array.dtype.kind not in "biuf":
        raise TypeError(
            f"X must hold real numbers, not {array.dtype}. For texts or other objects, pass a "
            "collate_fn that turns a list of them into tensors."
        )
    return array


def _take(part: Any, rows: Positions) -> Tensor:
    if isinstance(part, Tensor):
        return part[torch.from_numpy(rows)]
    return from_array(part[rows].toarray() if is_sparse(part) else part[rows])
