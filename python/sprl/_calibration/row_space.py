"""Fewer columns for the same fit. A ridge solution lies in the span of its rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from sprl._types import Floats

Expand = Callable[[Floats], Floats]


def compress(rows: Any) -> tuple[Any, Expand]:
    """Features with the same dot products as `rows`, and the map that takes weights back."""
    n_rows, n_features = rows.shape
    if not isinstance(rows, np.ndarray):
        used = np.unique(rows.indices) if rows.nnz else np.zeros(1, int)

        def scatter(weights: Floats) -> Floats:
            full = np.zeros((n_features, weights.shape[1]))
            full[used] = weights
            return full

        return rows[:, used], scatter
    if n_features <= n_rows:
        return rows, lambda weights: weights
    kernel = rows @ rows.T
    if not kernel.any():
        return kernel, lambda weights: np.zeros((n_features, weights.shape[1]))
    kernel[np.diag_indices(n_rows)] += 1e-10 * kernel.trace() / n_rows
    root = np.linalg.cholesky(kernel)
    return root, lambda weights: rows.T @ np.linalg.solve(root.T, weights)
