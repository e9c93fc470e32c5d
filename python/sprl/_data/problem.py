"""Everything that a call to `fit` gave, checked."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from sprl._base.types import Array, Floats, Positions, Task
from sprl._data import rows
from sprl._data.anchor import read_anchor
from sprl._data.attributes import Attributes, Segment
from sprl._data.features import Features, is_sparse, read_features
from sprl._data.frames import Origin
from sprl._data.options import LINEAR_OPTIONS, Options
from sprl._data.targets import Targets, read_targets
from sprl._data.views import Views


@dataclass(frozen=True)
class Priors:
    """What the user already knows. The anchor is in their units, with the intercepts last."""

    class_weight: Floats | str | None = None
    transition: Floats | None = None
    anchor: Floats | None = None
    tolerance: float | None = None  # A number that is off by more than this is wrong.

    def label_weights(self, totals: Floats) -> Floats:
        """`class_weight` as numbers, given the total weight of each label's rows."""
        if isinstance(self.class_weight, np.ndarray):
            if not self.class_weight @ totals:
                raise ValueError("class_weight is zero on every row that has a weight.")
            return self.class_weight
        return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)


@dataclass(frozen=True)
class Problem:
    X: Any
    features: Features | None  # None with an estimator, which takes X as it is
    targets: Targets
    options: Options
    priors: Priors
    origin: Origin
    estimator: Any = None
    views: Views | None = None  # An encoded table has other columns for trees.
    attributes: Attributes | None = None  # Segments are sought in these, or else in the features.
    segments: tuple[Segment, ...] = ()

    def weighted_by_class(self) -> Problem:
        """With `class_weight` moved into the rows' weights, where that is what it means."""
        priors, targets = self.priors, self.targets
        shifts_odds = self.estimator is None and self.options.shifts_odds
        if priors.class_weight is None or shifts_odds:
            return self
        targets = targets.weighted_by_class(priors.label_weights(targets.class_totals()))
        return replace(self, targets=targets, priors=replace(priors, class_weight=None))

    def take(self, rows: Positions) -> Problem:
        X = self.take_rows(rows)
        features = self.features and read_features(X)
        return replace(
            self, X=X, features=features, targets=self.targets.take(rows), origin=Origin()
        )

    def take_rows(self, rows: Positions) -> Any:
        if self.features is not None:
            return self.features.data[rows]
        from sklearn.utils import _safe_indexing  # public, despite its name

        return _safe_indexing(self.X, rows)


@dataclass(frozen=True)
class Arguments:
    """`fit`'s keywords. The options are checked, but the rest can be read only beside X and y."""

    options: Options
    sample_weight: Any = None
    original_y: Any = None
    reviewed_idx: Any = None
    groups: Any = None
    estimator: Any = None
    class_weight: Any = None
    transition_matrix: Any = None
    anchor: Any = None
    tolerance: Any = None

    @classmethod
    def read(cls, **given: Any) -> Arguments:
        names = {field.name for field in fields(cls)} - {"options"}
        unread = {name: given.pop(name) for name in names & given.keys()}
        return cls(Options.read(**given), **unread)

    def priors(
        self,
        n_features: int,
        names: tuple[Any, ...] | None,
        classes: Array | None,
        options: Options,
    ) -> Priors:
        """`options` are the completed ones."""
        class_weight, transition, anchor = self.class_weight, self.transition_matrix, self.anchor
        if anchor is not None:
            anchor = read_anchor(anchor, n_features, names, classes)
        if classes is not None:
            class_weight = _read_class_weight(class_weight, classes)
            transition = _read_transition(transition, classes, options)
        elif class_weight is not None or transition is not None:
            name = "transition_matrix" if class_weight is None else "class_weight"
            raise ValueError(f"{name} is for classification, but the task is regression.")
        tolerance = rows.read_tolerance(self.tolerance, classes)
        return Priors(class_weight, transition, anchor, tolerance)


def read_problem(
    X: Any, y: Any, clean_idx: Any, *, classes: Array | None = None, **keywords: Any
) -> Problem:
    given = Arguments.read(**keywords)
    options, estimator = given.options, given.estimator
    origin, features = Origin.of(X, y), None
    if estimator is None:
        options = _read_learner(options, given.anchor)
        features = read_features(X, apart=True)
        n_rows, n_features, names = (
            features.matrix.n_rows,
            features.matrix.n_features,
            features.names,
        )
    else:
        options = _read_estimator(estimator, options, given.anchor)
        X = X.tocsr() if is_sparse(X) else X
        n_rows, n_features, names = X.shape[0] if hasattr(X, "shape") else len(X), 0, None
    by_row = given.sample_weight, given.original_y, given.reviewed_idx
    targets = read_targets(y, clean_idx, n_rows, origin, options.task, *by_row, classes)
    if given.groups is not None:
        origin.check_order("groups", given.groups)
        targets = replace(targets, groups=rows.read_groups(given.groups, n_rows))
    options = options.completed(
        targets.task, sparse=is_sparse(X), has_transition=given.transition_matrix is not None
    )
    priors = given.priors(n_features, names, targets.classes, options)
    return Problem(X, features, targets, options, priors, origin, estimator)


def _read_estimator(estimator: Any, options: Options, anchor: Any) -> Options:
    from sklearn.base import is_classifier, is_regressor

    if isinstance(estimator, type) or not hasattr(estimator, "__sklearn_tags__"):
        raise TypeError(
            f"estimator must be an instance of a scikit-learn model, not {estimator!r}."
        )
    if not (is_classifier(estimator) or is_regressor(estimator)):
        raise TypeError("estimator must be a classifier or a regressor.")
    task: Task = "classification" if is_classifier(estimator) else "regression"
    if options.task not in (None, task):
        raise ValueError(f"estimator is for {task}, but the task is {options.task}.")
    if options.learner == "trees":
        raise ValueError('estimator takes the place of the learner, so drop learner="trees".')
    if given := _linear_options(options, anchor, corrections=("forward", "backward")):
        raise ValueError(
            f"{given[0]} is an option of the linear model, so it cannot go with estimator."
        )
    return options.otherwise(task=task)


def _read_learner(options: Options, anchor: Any) -> Options:
    """An option of the linear model makes "auto" linear."""
    given = _linear_options(options, anchor, corrections=("backward",))
    if given and options.learner == "trees":
        raise ValueError(
            f'{given[0]} is an option of the linear model, so it cannot go with learner="trees".'
        )
    return replace(options, learner="linear") if given else options


def _linear_options(options: Options, anchor: Any, corrections: tuple[str, ...]) -> list[str]:
    """The names of those that were given. Only the linear model has these `corrections`."""
    linear = {name: getattr(options, name) for name in LINEAR_OPTIONS} | {"anchor": anchor}
    if options.correction in corrections:
        linear["correction"] = options.correction
    return [name for name, value in linear.items() if value is not None]


def _read_class_weight(class_weight: Any, classes: Array) -> Floats | str | None:
    if class_weight is None or (isinstance(class_weight, str) and class_weight == "balanced"):
        return class_weight
    return rows.read_class_weight(class_weight, classes)


def _read_transition(given: Any, classes: Array, options: Options) -> Floats | None:
    if given is None:
        return None
    if not options.correction or options.loss == "hinge":
        raise ValueError(
            "transition_matrix would go unused: it needs a correction, and a loss on class "
            'probabilities such as "logistic".'
        )
    transition = rows.read_transition_matrix("transition_matrix", given, classes)
    if options.correction == "backward" and np.linalg.cond(transition) > 1e4:
        raise ValueError(
            "transition_matrix is singular or nearly so, and backward correction needs its "
            'inverse. Use correction="forward".'
        )
    return transition
