"""What a user would run without sprl. Each returns a fitted model with `predict`."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import HuberRegressor, LogisticRegression, Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from sprl._base.types import Array


def _unfitted_scaler(X: Any) -> StandardScaler:
    dense = not sparse.issparse(X)
    return StandardScaler(with_mean=dense, with_std=dense)


def scaler(X: Any) -> StandardScaler:
    return _unfitted_scaler(X).fit(X)


def _tune(X: Any, y: Array, task: str) -> Any:
    if task == "regression":
        return Ridge(RidgeCV(np.geomspace(0.01, 1e6, 17)).fit(X, y).alpha_).fit(X, y)
    strengths = [0.1, 1, 10, 100] if sparse.issparse(X) else [0.001, 0.01, 0.1, 1, 10]
    search = GridSearchCV(
        LogisticRegression(max_iter=300),
        {"C": strengths},
        cv=KFold(3, shuffle=True, random_state=0),
    )
    return search.fit(X, y).best_estimator_


def tuned(X: Any, y: Array, task: str, rows: Any = slice(None)) -> Pipeline:
    """Ridge or logistic regression on `rows`, with a cross-validated penalty."""
    scale = scaler(X)
    return Pipeline([("scale", scale), ("fit", _tune(scale.transform(X[rows]), y[rows], task))])


def _scaled(X: Any, model: Any) -> Pipeline:
    return Pipeline([("scale", _unfitted_scaler(X)), ("fit", model)])


def huber(X: Any, y: Array) -> Pipeline:
    return _scaled(X, HuberRegressor(max_iter=300)).fit(X, y)


def _untuned(task: str) -> Any:
    return Ridge() if task == "regression" else LogisticRegression()


def plain(X: Any, y: Array, task: str) -> Pipeline:
    return _scaled(X, _untuned(task)).fit(X, y)


def quick_robust(X: Any, y: Array, task: str) -> Any:
    """Huber for numbers, and cleanlab around one untuned model for classes."""
    if task == "regression":
        return huber(X, y)
    from cleanlab.classification import CleanLearning

    model = _scaled(X, _untuned(task))
    return CleanLearning(model, seed=0, find_label_issues_kwargs={"n_jobs": 1}).fit(X, y)


class Cleanlab:
    """cleanlab's CleanLearning around the tuned model. It has no use for clean rows."""

    def __init__(self, X: Any, y: Array, task: str) -> None:
        from cleanlab import classification
        from cleanlab.regression import learn

        self.task, self.scaler = task, scaler(X)
        base = _tune(self.scaler.transform(X), y, task)
        if task == "regression":
            self.model = learn.CleanLearning(base, seed=0)
        else:
            self.model = classification.CleanLearning(
                base, seed=0, find_label_issues_kwargs={"n_jobs": 1}
            )
        self.model.fit(self._prepared(X), y)

    def _prepared(self, X: Any) -> Any:
        X = self.scaler.transform(X)
        return X.toarray() if sparse.issparse(X) and self.task == "regression" else X

    def predict(self, X: Any) -> Array:
        return self.model.predict(self._prepared(X))

    def suspicion(self) -> Array:
        return 1 - self.model.get_label_issues()["label_quality"].to_numpy()
