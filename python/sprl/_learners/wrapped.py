"""Any scikit-learn model as a learner. Such models memorise, so scores are held out by folds."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags

from sprl._base.progress import Tick
from sprl._base.types import Array, Flags, Floats, Positions
from sprl._data import frames
from sprl._data.copies import LEAST_CELLS, equal_keys, joined
from sprl._data.features import is_sparse
from sprl._data.folds import assign_folds
from sprl._data.labels import count_scores
from sprl._data.options import Options
from sprl._data.problem import Problem
from sprl._learners.interface import Fit, Member, NoColumns
from sprl._noise.interface import Evidence, HeldOut
from sprl._noise.statistics import softmax

FOLDS = 3
LEAST_CHANCE = 1e-4  # Trees report chances of exactly 0.
UNSEEN_GAP = 5.0  # A class that a fit did not see scores this far below all that it did.
LEAST_CLASS_ROWS = 10  # Models that split their own rows fail on a class with too few.
SURE = 0.75  # A doubted row takes another class if that has at least this chance.


@dataclass(frozen=True)
class EstimatorPredictor:
    estimator: Any
    classes: Array | None
    mixing: Floats | None = None
    bias: Floats | float = 0.0
    seen: Positions | None = None  # Which of `classes` the estimator knows. By default it says.
    columns: Positions | None = None  # Those of a precomputed kernel that it was fitted on.

    def scores(self, X: Any) -> Floats:
        scores = self._own_scores(
            X if self.columns is None else _safe_indexing(X, self.columns, axis=1)
        )
        if not np.isfinite(scores).all():
            raise ValueError("estimator predicted NaN or infinity.")
        return scores if self.mixing is None else scores @ self.mixing + self.bias

    def _own_scores(self, X: Any) -> Floats:
        estimator, classes = self.estimator, self.classes
        if classes is None:
            return np.asarray(estimator.predict(X), np.float64).reshape(-1, 1)
        if hasattr(estimator, "predict_proba"):
            known = np.log(np.asarray(estimator.predict_proba(X), np.float64) + LEAST_CHANCE)
        elif hasattr(estimator, "decision_function"):
            known = np.asarray(estimator.decision_function(X), np.float64)
            known = np.column_stack([-known, known]) / 2 if known.ndim == 1 else known
        else:
            known = 1.0 * (estimator.predict(X)[:, None] == estimator.classes_)
        scores = np.repeat(known.min(axis=1, keepdims=True) - UNSEEN_GAP, len(classes), axis=1)
        seen = np.searchsorted(classes, estimator.classes_) if self.seen is None else self.seen
        scores[:, seen] = known
        return scores[:, 1:] - scores[:, :1] if len(classes) == 2 else scores


@dataclass(frozen=True)
class _Recipe:
    """A fit of all the kept rows, which is made only if it earns a share in the model."""

    learner: WrappedLearner
    y: Array
    kept: Flags

    def predictor(self) -> EstimatorPredictor:
        return self.learner.fit_rows(np.flatnonzero(self.kept), self.y)


class WrappedLearner:
    def __init__(self, problem: Problem, tick: Tick) -> None:
        self.problem, self.tick = problem, tick
        self.targets, self.options = problem.targets, problem.options
        if self.targets.used.sum() < 2 * FOLDS:
            raise ValueError(f"Pacing an estimator needs at least {2 * FOLDS} labelled rows.")
        self.columns = NoColumns(len(self.targets.y))
        self.pairwise = get_tags(problem.estimator).input_tags.pairwise
        groups = joined(self.targets.groups, _find_copies(problem.X))
        self.folds = assign_folds(self.targets, groups, FOLDS, self.options.seed or 0)
        self.last: tuple[Array, Flags, Fit] | None = None

    def options_of(self, fit: Fit) -> Options:
        return self.options

    def expanded(self, weights: Floats) -> Floats:
        return weights

    def fit(self, evidence: Evidence, previous: Fit | None = None, loosen: bool = False) -> Fit:
        y, kept = self._hard_labels(evidence, previous)
        if self.last and np.array_equal(y, self.last[0]) and np.array_equal(kept, self.last[1]):
            return self.last[2]
        n_scores = count_scores(self.targets.classes)
        scores = np.zeros((len(y), n_scores))
        for fold in range(FOLDS):
            training, rows = (
                np.flatnonzero(kept & (self.folds != fold)),
                np.flatnonzero(self.folds == fold),
            )
            if len(training) and len(rows):
                scores[rows] = self.fit_rows(training, y).scores(self.problem.take_rows(rows))
        member = Member(_Recipe(self, y, kept), np.eye(n_scores))
        self.last = y, kept, Fit(np.zeros((1, n_scores)), HeldOut(scores), (member,))
        return self.last[2]

    def _hard_labels(self, evidence: Evidence, previous: Fit | None) -> tuple[Array, Flags]:
        """An estimator takes one label a row, so each row gets its likeliest or is left out."""
        targets, y = self.targets, evidence.y
        kept = evidence.weights > targets.weights / 2
        if evidence.likelihoods is None or previous is None:
            return y, kept
        posterior = softmax(previous.scores) * evidence.likelihoods[:, evidence.observed].T + 1e-300
        likeliest = np.where(evidence.trusted, y, posterior.argmax(axis=1))
        is_sure = posterior.max(axis=1) > SURE * posterior.sum(axis=1)
        sure = kept & (is_sure | (likeliest == y))
        # A class that would be all but lost keeps its given labels.
        thin = np.bincount(likeliest[sure], minlength=targets.n_classes) < LEAST_CLASS_ROWS
        return np.where(thin[y], y, likeliest), sure | (kept & thin[y])

    def fit_rows(self, rows: Positions, labels: Array) -> EstimatorPredictor:
        classes, model, seen = self.targets.classes, self._clone(), None
        y = labels[rows]
        if classes is not None:
            counts = np.bincount(y)
            if np.count_nonzero(counts > 1) > 1:  # One row of a class cannot be split in two.
                rows, y = rows[counts[y] > 1], y[counts[y] > 1]
            seen, codes = np.unique(y, return_inverse=True)
            if len(seen) == 1:
                from sklearn.dummy import DummyClassifier

                model = DummyClassifier()
            # Some models insist on 0, 1, 2 and so on. Others may know the user's labels by name.
            numbered = np.array_equal(classes, np.arange(len(classes)))
            y = codes if numbered and not _names_classes(model) else classes[y]
        X, weights = self.problem.take_rows(rows), self.targets.weights[rows]
        extra = {_weight_name(model): weights} if (weights != 1).any() else {}
        model.fit(_safe_indexing(X, rows, axis=1) if self.pairwise else X, y, **extra)
        self.tick()
        return EstimatorPredictor(
            model, classes, seen=seen, columns=rows if self.pairwise else None
        )

    def _clone(self) -> Any:
        """It is seeded, and gives one score a class rather than one for each pair."""
        model, changes = clone(self.problem.estimator), dict[str, Any]()
        for name, value in model.get_params().items():
            if name.endswith("random_state") and value is None:
                changes[name] = self.options.seed
            elif name.endswith("decision_function_shape"):
                changes[name] = "ovr"
        return model.set_params(**changes)


def _names_classes(model: Any) -> bool:
    params = model.get_params().items()
    return any(name.endswith("class_weight") and isinstance(value, dict) for name, value in params)


def _weight_name(model: Any) -> str:
    """A Pipeline's weights go to its last step."""
    if not isinstance(model, Pipeline) or get_config()["enable_metadata_routing"]:
        return "sample_weight"
    name, last = model.steps[-1]
    return f"{name}__{_weight_name(last)}"


def _find_copies(X: Any) -> Positions | None:
    """X may hold anything, so rows are compared by a digest of their bytes or their text."""
    if is_sparse(X):
        spans = map(slice, X.indptr[:-1], X.indptr[1:])
        rows: Any = (X.indices[span].tobytes() + X.data[span].tobytes() for span in spans)
        telling = X.nnz >= LEAST_CELLS * X.shape[0]
    elif isinstance(X, np.ndarray) and X.dtype != object:
        rows, telling = (
            (row.tobytes() for row in X),
            X.ndim != 2 or np.count_nonzero(X[0]) >= LEAST_CELLS,
        )
    elif (frame := frames.wrap(X)) is not None and len(frame.shape) == 2:
        rows, telling = (
            (repr(row).encode() for row in frame.iter_rows()),
            frame.shape[1] >= LEAST_CELLS,
        )
    else:
        rows, telling = (repr(row).encode() for row in X), True
    if not telling:
        return None
    digests = b"".join(hashlib.blake2b(row, digest_size=7).digest() + b"\0" for row in rows)
    return equal_keys(np.frombuffer(digests, "<i8"))
