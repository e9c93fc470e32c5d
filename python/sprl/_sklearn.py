"""scikit-learn estimators and a splitter."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from sprl._base.types import Array, Floats, Positions, Task
from sprl._data.folds import deal
from sprl._data.labels import read_column
from sprl._data.rows import check_length, read_clean_mask
from sprl._fit import fit
from sprl._results.model import Model


class _SPRLEstimator(BaseEstimator):  # type: ignore[misc]
    _task: ClassVar[Task]
    # With metadata routing on, these arrive without a call to set_fit_request.
    __metadata_request__fit: ClassVar = dict.fromkeys(
        ("clean_mask", "original_y", "reviewed_mask", "groups"), True
    )
    # Estimators that older versions pickled have no such attributes of their own.
    learner = "linear"
    tolerance: float | None = None

    def __init__(
        self,
        *,
        learner: str = "linear",
        loss: Any = None,
        preset: Any = None,
        alpha: float | None = None,
        theta: float | None = None,
        lambda_init: float | None = None,
        lambda_max: float | None = None,
        mu: float | None = None,
        tol: float | None = None,
        max_iter: int | None = None,
        fit_intercept: bool | None = None,
        standardize: bool | None = None,
        correction: Any = None,
        refit: Any = None,
        class_weight: Any = None,
        tolerance: float | None = None,
        transition_matrix: Any = None,
        anchor: Any = None,
        estimator: Any = None,
        n_threads: int | None = None,
        seed: int = 0,
        progress: bool | None = None,
    ) -> None:
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    def fit(
        self,
        X: Any,
        y: Any,
        clean_mask: Any = None,
        sample_weight: Any = None,
        original_y: Any = None,
        *,
        reviewed_mask: Any = None,
        groups: Any = None,
    ) -> Any:
        """Fit the model. Every argument has one entry a row, so that cross-validation can slice it.

        Args:
            X: Rows by features.
            y: The labels, with the true ones on the verified and the reviewed rows.
            clean_mask: True on the verified rows that were drawn at random.
            sample_weight: The rows' weights.
            original_y: The labels as they were before anyone checked them.
            reviewed_mask: True on the verified rows that were picked, as from `issues()`.
            groups: Ids. Rows that share one are held out together.

        Returns:
            This estimator, with the `sprl.Model` as its `model_`.

        Example:
            >>> SPRLClassifier().fit(X, y, clean_mask).issues(10)
        """
        for name, mask in {"clean_mask": clean_mask, "reviewed_mask": reviewed_mask}.items():
            if mask is not None:
                read_clean_mask(mask, name)
        if len(getattr(y, "shape", ())) == 2:
            column_or_1d(y, warn=True)  # only for its checks: it would drop a pandas index
        data = {"task": self._task, "sample_weight": sample_weight, "original_y": original_y}
        data |= {"reviewed_idx": reviewed_mask, "groups": groups}
        self.model_ = fit(X, y, clean_mask, **data, **self.get_params(deep=False))
        validate_data(self, X, skip_check_array=True)
        return self

    def _fitted(self, X: Any = None) -> Model:
        check_is_fitted(self, "model_")
        if len(getattr(X, "shape", ())) == 2:
            validate_data(self, X, reset=False, skip_check_array=True)
        return self.model_

    def predict(self, X: Any) -> Array:
        return self._fitted(X).predict(X)

    def issues(self, n: int | None = None, *, columns: Any = None, table: Any = None) -> Any:
        """The training rows whose labels look wrong, worst first, as `sprl.Model.issues` has it.

        Returns:
            A table with the columns `row`, `given`, `suggested` and `probability`, and those of
            `table` if it is given.

        Example:
            >>> pipeline[-1].issues(100, table=raw_table)
        """
        return self._fitted().issues(n, columns=columns, table=table)

    @property
    def n_iter_(self) -> int:
        return self._fitted().n_iter

    def __sklearn_clone__(self) -> Any:
        """An anchor is data, so it stays fitted."""
        clone = super().__sklearn_clone__()
        clone.anchor = self.anchor
        return clone

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        # An estimator gets X untouched. One that is not a model at all is refused by `fit`.
        if hasattr(self.estimator, "__sklearn_tags__") and not isinstance(self.estimator, type):
            inner = get_tags(self.estimator)
            tags.input_tags = replace(inner.input_tags)
            tags.target_tags.positive_only = inner.target_tags.positive_only
            tags.non_deterministic = inner.non_deterministic
            if tags.classifier_tags and inner.classifier_tags:
                tags.classifier_tags.multi_class = inner.classifier_tags.multi_class
        return tags


class SPRLRegressor(RegressorMixin, _SPRLEstimator):  # type: ignore[misc]
    """`sprl.fit` for numbers, with the same options. `model_` is the fitted `sprl.Model`."""

    _task = "regression"

    @property
    def coef_(self) -> Floats:
        return self._fitted().coef

    @property
    def intercept_(self) -> Any:
        return self._fitted().intercept


class SPRLClassifier(ClassifierMixin, _SPRLEstimator):  # type: ignore[misc]
    """`sprl.fit` for classes, with the same options. `model_` is the fitted `sprl.Model`."""

    _task = "classification"

    @property
    def classes_(self) -> Any:
        return self._fitted().classes

    @property
    def coef_(self) -> Floats:
        return np.atleast_2d(self._fitted().coef)

    @property
    def intercept_(self) -> Any:
        return np.atleast_1d(self._fitted().intercept)

    def decision_function(self, X: Any) -> Floats:
        return self._fitted(X).decision_function(X)

    @available_if(lambda self: (self.loss or self.preset) not in ("hinge", "paper"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        return self._fitted(X).predict_proba(X)


class CleanKFold(BaseCrossValidator):  # type: ignore[misc]
    """Tests on each fold of the clean rows in turn, and trains on every other row.

    Scores on noisy labels reward a model for learning the noise; these folds never give one.
    """

    def __init__(self, clean_mask: Any, n_splits: int = 5, *, seed: int | None = 0) -> None:
        self.clean_mask = read_clean_mask(clean_mask)
        self.n_splits = n_splits
        self.seed = seed

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def _iter_test_indices(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Positions]:
        check_length(
            "clean_mask", len(self.clean_mask), X.shape[0] if hasattr(X, "shape") else len(X)
        )
        if y is not None:
            column = read_column("y", y)
            y = column.filled(column.present)
        yield from deal(np.flatnonzero(self.clean_mask), y, self.n_splits, self.seed)
