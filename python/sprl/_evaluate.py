"""Did it help? SPRL beside the two plain alternatives, on held-out clean rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from sprl._base import display
from sprl._base.progress import progress_bar
from sprl._base.types import Floats, Positions
from sprl._data.folds import deal
from sprl._data.problem import Problem, read_problem
from sprl._fit import solve
from sprl.baselines import _all_rows, _clean_only

NEGLIGIBLE = 0.01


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
    """Cross-validate SPRL, clean-only and all-rows on the clean rows. `options` are `fit`'s.

    A held-out row takes no part in the fit that is scored on it. The scores describe new data only
    if the clean rows are a random sample: rows from `next_to_verify` or `issues` are harder than
    most, and make every method look worse.
    """
    problem = read_problem(X, y, clean_idx, **options)
    targets = problem.targets
    scored = np.flatnonzero(targets.clean & (targets.weights > 0))
    folds = deal(scored, targets.y, n_splits, problem.options.seed)
    # Where the clean rows are a tiny share, one fit of all the others stands for every fold's.
    one_fold = len(scored) < NEGLIGIBLE * np.count_nonzero(targets.weights)
    methods: dict[str, tuple[Callable[[Problem], Problem], list[Positions]]] = {
        "sprl": (lambda problem: problem, folds),
        "clean_only": (lambda problem: _clean_only(problem.take(scored)), folds),
        "all_rows": (_all_rows, [scored] if one_fold else folds),
    }
    losses = {name: np.zeros(len(scored)) for name in methods}
    quiet = replace(problem, options=replace(problem.options, progress=False))
    n_fits = sum(len(own_folds) for _, own_folds in methods.values())
    with progress_bar(problem.options.progress, n_fits, "fit") as tick:
        for name, (method, own_folds) in methods.items():
            for fold in own_folds:
                model = solve(method(replace(quiet, targets=targets.without(fold))))
                predicted, y = model.predict(problem.take_rows(fold)), targets.y[fold]
                wrong = (
                    (predicted - y) ** 2 if model.classes is None else predicted != model.classes[y]
                )
                losses[name][np.searchsorted(scored, fold)] = wrong
                tick()

    shares = targets.weights[scored] / targets.weights[scored].sum()
    root = targets.task == "regression"
    estimates = {name: _estimate(each, shares, root) for name, each in losses.items()}
    ours, our_influence = estimates["sprl"]
    scores = {
        name: Score(error, _spread(influence), error - ours, _spread(influence - our_influence))
        for name, (error, influence) in estimates.items()
    }
    return Evaluation("RMSE" if root else "error rate", len(scored), scores)


def _estimate(losses: Floats, shares: Floats, root: bool) -> tuple[float, Floats]:
    """The mean loss or its root, and each row's first-order influence on that."""
    mean = float(shares @ losses)
    influence = shares * (losses - mean)
    return (mean**0.5, influence / (2 * mean**0.5)) if root and mean > 0 else (mean, influence)


def _spread(influence: Floats) -> float:
    return float(np.sqrt(influence @ influence * len(influence) / (len(influence) - 1)))
