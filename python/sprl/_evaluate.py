"""Did it help? SPRL beside the two plain alternatives, on held-out clean rows."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from sprl._base import display
from sprl._base.errors import warn
from sprl._base.progress import progress_bar
from sprl._base.scalars import check_count
from sprl._base.types import Array, Floats, Positions
from sprl._data.folds import deal
from sprl._data.problem import Problem, read_problem
from sprl._data.targets import Targets
from sprl._fit import solve
from sprl._results.model import Model
from sprl.baselines import _all_rows, _clean_only

NEGLIGIBLE = 0.01
LARGEST_SQUARED = 1e140  # Sums of the squares of larger labels can overflow.


class Score(NamedTuple):
    """An error, and its excess over SPRL's on the same rows, each with its standard error."""

    error: float
    standard_error: float
    excess: float
    excess_standard_error: float


@dataclass(frozen=True, repr=False)
class Evaluation:
    """`scores` has the keys "sprl", "clean_only" and "all_rows". Lower is better."""

    metric: str
    n_clean: int
    scores: dict[str, Score]

    def _summary(self) -> tuple[str, list[tuple[str, ...]]]:
        rows = [("", self.metric, "above sprl's", "")]
        for name, (error, spread, excess, excess_spread) in self.scores.items():
            verdict = "sprl is better" if excess > 0 else "sprl is worse"
            if abs(excess) <= 2 * excess_spread:
                verdict = "too close to call"
            comparison = (
                ("", "") if name == "sprl" else (f"{excess:+.3g} +/- {excess_spread:.2g}", verdict)
            )
            rows.append((name, f"{error:.3g} +/- {spread:.2g}", *comparison))
        return f"On {self.n_clean:,} held-out clean rows (+/- one standard error)", list(rows)

    def __repr__(self) -> str:
        return display.as_text(*self._summary())

    def _repr_html_(self) -> str:
        return display.as_html(*self._summary())


def evaluate(X: Any, y: Any, clean_idx: Any, *, n_splits: int = 3, **options: Any) -> Evaluation:
    """Did it help? Cross-validate sprl, a fit of the clean rows alone, and a plain fit of all rows.

    A held-out row takes no part in the fit that is scored on it. Nor does its group.

    Args:
        X: Rows by features, in memory.
        y: One label a row.
        clean_idx: The verified rows that were drawn at random. Only these are scored.
        n_splits: How many folds to deal them into.
        **options: Those of `sprl.fit`. Rows in `reviewed_idx` teach every fit and are never scored.

    Returns:
        An `Evaluation`, which prints as a table. If the labels are so large that a plain fit of
        them overflows, its error is infinite.

    Example:
        >>> print(sprl.evaluate(X, y, clean_idx, reviewed_idx=corrected))
    """
    problem = read_problem(X, y, clean_idx, **options)
    targets, seed = problem.targets, problem.options.seed
    scored, clean = np.flatnonzero(targets.sampled), np.flatnonzero(targets.clean & targets.used)
    folds = _folds(targets, scored, n_splits, seed)
    # Where the clean rows are a tiny share, one fit of all the others stands for every fold's.
    one_fold = len(_with_their_groups(targets, scored)) < NEGLIGIBLE * targets.used.sum()
    methods: dict[str, tuple[Callable[[Problem], Problem], list[Positions]]] = {
        "sprl": (lambda problem: problem, folds),
        "clean_only": (lambda problem: _clean_only(problem.take(clean)), folds),
        "all_rows": (_all_rows, [scored] if one_fold else folds),
    }
    if np.abs(targets.y[targets.used]).max() > LARGEST_SQUARED:
        del methods["all_rows"]

    losses = {name: np.zeros(len(scored)) for name in methods}
    quiet = replace(problem, options=replace(problem.options, progress=False))
    n_fits = sum(len(own_folds) for _, own_folds in methods.values())
    with progress_bar(problem.options.progress, n_fits, "fit") as tick:
        for name, (method, own_folds) in methods.items():
            for fold in own_folds:
                rest = targets.without(_with_their_groups(targets, fold))
                model = solve(method(replace(quiet, targets=rest)))
                if name == "sprl" and fold is folds[0]:
                    _warn_if_picked(model)
                losses[name][np.searchsorted(scored, fold)] = _losses(model, problem, fold)
                tick()

    shares = targets.weights[scored] / targets.weights[scored].sum()
    groups = np.arange(len(scored)) if targets.groups is None else targets.groups[scored]
    root = targets.task == "regression"
    estimates = {name: _estimate(each, shares, root) for name, each in losses.items()}
    ours, our_influence = estimates["sprl"]
    scores = {
        name: Score(
            error,
            _spread(influence, groups),
            error - ours,
            _spread(influence - our_influence, groups),
        )
        for name, (error, influence) in estimates.items()
    }
    scores.setdefault("all_rows", Score(math.inf, 0.0, math.inf, 0.0))
    return Evaluation("RMSE" if root else "error rate", len(scored), scores)


def _folds(targets: Targets, scored: Positions, n_splits: int, seed: int | None) -> list[Positions]:
    if targets.groups is None:
        return deal(scored, targets.y, n_splits, seed)
    groups = targets.groups[scored]
    distinct = np.unique(groups)
    if check_count("n_splits", n_splits, 2) > len(distinct):
        raise ValueError(
            f"n_splits={n_splits} needs clean rows in as many groups, not {len(distinct)}."
        )
    return [scored[np.isin(groups, fold)] for fold in deal(distinct, None, n_splits, seed)]


def _with_their_groups(targets: Targets, rows: Positions) -> Positions:
    if targets.groups is None:
        return rows
    return np.flatnonzero(np.isin(targets.groups, targets.groups[rows]))


def _warn_if_picked(model: Model) -> None:
    if (checked := model._checked()) is not None and checked.picked:
        warn(
            "The clean rows are plainly no random sample, so these scores describe only rows like "
            "them. Pass the rows that were picked for a reason as reviewed_idx."
        )


def _losses(model: Model, problem: Problem, rows: Positions) -> Array:
    predicted, y = model.predict(problem.take_rows(rows)), problem.targets.y[rows]
    return (predicted - y) ** 2 if model.classes is None else predicted != model.classes[y]


def _estimate(losses: Floats, shares: Floats, root: bool) -> tuple[float, Floats]:
    """The mean loss or its root, and each row's first-order influence on that."""
    mean = float(shares @ losses)
    influence = shares * (losses - mean)
    return (mean**0.5, influence / (2 * mean**0.5)) if root and mean > 0 else (mean, influence)


def _spread(influence: Floats, groups: Positions) -> float:
    """The standard error. The rows of a group may err alike, so each group counts as one draw."""
    totals = np.bincount(np.unique(groups, return_inverse=True)[1], influence)
    return float(np.sqrt(totals @ totals * len(totals) / (len(totals) - 1)))
