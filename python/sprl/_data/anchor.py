"""The coefficients that `anchor=` stands for."""

from __future__ import annotations

from typing import Any

import numpy as np

from sprl._base.types import Array, Floats
from sprl._data.frames import check_names, is_pandas
from sprl._data.labels import count_scores, read_column


def read_anchor(
    anchor: Any, n_features: int, names: tuple[Any, ...] | None, classes: Array | None
) -> Floats:
    n_scores, known, intercept = count_scores(classes), classes, 0.0
    if hasattr(anchor, "coef_"):  # a scikit-learn model
        check_names(names, tuple(getattr(anchor, "feature_names_in_", ())), "anchor")
        known = getattr(anchor, "classes_", None)
        anchor, intercept = anchor.coef_, anchor.intercept_
    elif all(hasattr(anchor, name) for name in ("classes", "feature_names")):  # a sprl model
        check_names(names, anchor.feature_names, "anchor")
        known, anchor, intercept = anchor.classes, anchor.coef, anchor.intercept
    elif hasattr(anchor, "fit"):
        raise ValueError(f"anchor must be a fitted linear model, but {anchor!r} has no coef_.")
    elif names and is_pandas(anchor, "Series", "DataFrame"):
        anchor = _in_order(anchor, names)
    if np.asarray(known).tolist() != np.asarray(classes).tolist():
        raise ValueError(f"anchor's classes are {known}, but y's are {classes}.")
    shape = np.shape(anchor)
    if shape != (n_scores, n_features) and (n_scores, *shape) != (1, n_features):
        needed = (n_features,) if n_scores == 1 else (n_scores, n_features)
        raise ValueError(f"anchor must be a model or weights of shape {needed}, not {shape}.")
    column = read_column("anchor", np.ravel(anchor))
    if (
        column.missing.any()
        or column.present.dtype.kind not in "biuf"
        or np.isinf(column.present).any()
    ):
        raise ValueError("anchor must hold finite numbers.")
    coef = column.present.reshape(n_scores, n_features).T
    return np.vstack([coef, np.broadcast_to(intercept, n_scores)], dtype=np.float64)


def _in_order(coefficients: Any, names: tuple[Any, ...]) -> Any:
    """A pandas series or frame, with its last axis in the order of `names` if it has names."""
    axis, labels = coefficients.ndim - 1, coefficients.axes[-1]
    if set(labels) == set(names):
        return coefficients.reindex(list(names), axis=axis)
    if set(labels) & set(names) and not is_pandas(labels, "RangeIndex"):
        check_names(names, tuple(labels), "anchor")
    return coefficients
