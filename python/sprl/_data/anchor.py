"""The coefficients that `anchor=` stands for."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from sprl._base.types import Array, Floats
from sprl._data.features import is_sparse
from sprl._data.frames import check_names, is_pandas
from sprl._data.labels import count_scores, read_column

N_PROBES = 4
PROBE_TOLERANCE = 1e-3  # of scores near 1, which a model may work out in single precision


def read_anchor(
    anchor: Any, n_features: int, names: tuple[Any, ...] | None, classes: Array | None
) -> Floats:
    """One line for each feature and then the intercepts, with one column a score."""
    if hasattr(anchor, "coef_"):
        return _read_estimator(anchor, n_features, names, classes)
    if hasattr(anchor, "fit"):
        raise ValueError(f"anchor must be a fitted linear model, but {anchor!r} has no coef_.")
    intercept = 0.0
    if hasattr(anchor, "feature_names") and hasattr(anchor, "classes"):  # a sprl model
        if not hasattr(anchor, "coef"):
            raise ValueError("anchor must be a linear model, but this one has no coef.")
        check_names(names, anchor.feature_names, "anchor")
        _check_classes(anchor.classes, classes)
        anchor, intercept = anchor.coef, anchor.intercept
    elif names and is_pandas(anchor, "Series", "DataFrame"):
        anchor = _in_order(anchor, names)
    return _with_intercept(_read_coef(anchor, n_features, classes), intercept)


def _read_estimator(
    estimator: Any, n_features: int, names: tuple[Any, ...] | None, classes: Array | None
) -> Floats:
    """A scikit-learn model, whose `coef_` need not mean what a linear fit's coefficients do."""
    check_names(names, tuple(getattr(estimator, "feature_names_in_", ())), "anchor")
    _check_classes(getattr(estimator, "classes_", None), classes)
    if count_scores(classes) > 1 and hasattr(estimator, "decision_function_shape"):
        raise ValueError(
            f"anchor's coef_ has one line for each pair of classes, as {type(estimator).__name__} "
            "fits one against one. Use a model with one line a class, such as LinearSVC."
        )
    coef = _read_coef(estimator.coef_, n_features, classes)
    score = getattr(estimator, "predict" if classes is None else "decision_function", None)
    if score is None:
        return _with_intercept(coef, estimator.intercept_)

    # The first probe is the origin. Its score is the intercept, even if the model centres X.
    probes = np.random.default_rng(0).normal(size=(1 + N_PROBES, n_features))
    probes /= np.linalg.norm(coef) or 1
    probes[0] = 0
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        scores = np.reshape(score(probes), (len(probes), -1))
    if not np.allclose(scores, probes @ coef + scores[0], rtol=1e-6, atol=PROBE_TOLERANCE):
        raise ValueError(
            f"anchor's scores are not X @ coef_ plus an intercept: {type(estimator).__name__} "
            "applies a link or another transform, so its coef_ is in other units than this fit's."
        )
    return _with_intercept(coef, scores[0])


def _check_classes(known: Any, classes: Array | None) -> None:
    if np.asarray(known).tolist() != np.asarray(classes).tolist():
        raise ValueError(f"anchor's classes are {known}, but y's are {classes}.")


def _read_coef(coef: Any, n_features: int, classes: Array | None) -> Array:
    coef = coef.toarray() if is_sparse(coef) else coef
    n_scores, shape = count_scores(classes), np.shape(coef)
    if shape != (n_scores, n_features) and (n_scores, *shape) != (1, n_features):
        needed = (n_features,) if n_scores == 1 else (n_scores, n_features)
        raise ValueError(f"anchor must be a model or weights of shape {needed}, not {shape}.")
    column = read_column("anchor", np.ravel(coef))
    if (
        column.missing.any()
        or column.present.dtype.kind not in "biuf"
        or np.isinf(column.present).any()
    ):
        raise ValueError("anchor must hold finite numbers.")
    return column.present.reshape(n_scores, n_features).T


def _with_intercept(coef: Array, intercept: Any) -> Floats:
    return np.vstack([coef, np.broadcast_to(intercept, coef.shape[1])], dtype=np.float64)


def _in_order(coefficients: Any, names: tuple[Any, ...]) -> Any:
    """A pandas series or frame, with its last axis in the order of `names` if it has names."""
    axis, labels = coefficients.ndim - 1, coefficients.axes[-1]
    if set(labels) == set(names):
        return coefficients.reindex(list(names), axis=axis)
    if set(labels) & set(names) and not is_pandas(labels, "RangeIndex"):
        check_names(names, tuple(labels), "anchor")
    return coefficients
