"""Fewer columns for the same fit. A ridge solution lies in the span of its rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from sprl._base import core
from sprl._base.types import Floats

MOST_CELLS = 2**23  # of X, copied at a time

Expand = Callable[[Floats], Floats]


def compress(rows: Any) -> tuple[Any, Expand]:
    """Features with the same dot products as `rows`, and the map that takes weights back."""
    n_rows, n_features = rows.shape
    if isinstance(rows, np.ndarray):
        if n_features <= n_rows:
            return rows, lambda weights: weights
        return _from_kernel(rows @ rows.T, lambda duals: rows.T @ duals)
    used = np.unique(rows.indices) if rows.nnz else np.zeros(1, int)

    def scatter(weights: Floats) -> Floats:
        full = np.zeros((n_features, weights.shape[1]))
        full[used] = weights
        return full

    return rows[:, used], scatter


def compress_design(design: core.Design) -> tuple[Floats, Expand]:
    """The same for all rows of a wide design, without copying it."""
    n_rows, step = design.n_rows, min(max(MOST_CELLS // design.n_features, 1), 96)
    kernel = np.zeros((n_rows, n_rows))
    for first in range(0, n_rows, step):  # the lower triangle, which is all that Cholesky reads
        rows = np.arange(first, n_rows)
        some = np.pad(design.gather(rows[:step]).T, [(0, 1), (0, 0)])
        kernel[first:, first : first + step] = design.scores(some, rows)
    return _from_kernel(kernel, lambda duals: design.accumulate(duals)[:-1])


def _from_kernel(kernel: Floats, combine_rows: Expand) -> tuple[Floats, Expand]:
    if not kernel.any():
        return kernel, lambda weights: combine_rows(0 * weights)
    kernel[np.diag_indices_from(kernel)] += 1e-10 * kernel.diagonal().mean()
    root = np.linalg.cholesky(kernel)
    return root, lambda weights: combine_rows(np.linalg.solve(root.T, weights))
