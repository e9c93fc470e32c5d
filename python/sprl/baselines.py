"""The methods that the paper compares SPRL with.

Each takes `sprl.fit`'s arguments, for data in memory, and returns a `sprl.Model`. Options left
unset are calibrated, or taken from the preset, as they are for `fit`.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from sprl._base.scalars import check_number
from sprl._data.problem import Problem, read_problem
from sprl._fit import solve
from sprl._method.rolr import fit_rolr
from sprl._results.assembly import local_model
from sprl._results.model import Model

__all__ = ["all_rows", "clean_only", "rolr", "spl", "sprl_w", "wsl"]


def clean_only(X: Any, y: Any, clean_idx: Any, **options: Any) -> Model:
    """An ordinary fit of the clean rows alone: the paper's LR-CL and SVM-CL."""
    return solve(_clean_only(read_problem(X, y, clean_idx, **options)))


def all_rows(X: Any, y: Any, clean_idx: Any = None, **options: Any) -> Model:
    """An ordinary fit of every row: the paper's LR-AL and SVM-AL."""
    return solve(_all_rows(read_problem(X, y, clean_idx, **options)))


def spl(X: Any, y: Any, clean_idx: Any = None, **options: Any) -> Model:
    """Self-paced learning (Kumar et al. 2010): no row is clean, and there is no anchor."""
    problem = _plain(read_problem(X, y, clean_idx, **options))
    targets = problem.targets
    return solve(replace(problem, targets=targets.doubting(np.flatnonzero(targets.clean))))


def sprl_w(X: Any, y: Any, clean_idx: Any, **options: Any) -> Model:
    """SPRL without the anchor: theta = 0."""
    problem = read_problem(X, y, clean_idx, **options)
    return solve(replace(problem, options=replace(problem.options, theta=0.0)))


def wsl(
    X: Any, y: Any, clean_idx: Any, *, noisy_weight: float | None = None, **options: Any
) -> Model:
    """Weakly supervised learning, as we read it: all rows, with the noisy ones weighted down.

    By default the noisy rows together weigh as much as the clean ones.
    """
    problem = _all_rows(read_problem(X, y, clean_idx, **options))
    if noisy_weight is None:
        clean_total = _clean_total(problem)
        noisy_weight = clean_total / max(problem.targets.weights.sum() - clean_total, clean_total)
    return solve(_weighted(problem, check_number("noisy_weight", noisy_weight, above=0)))


def rolr(X: Any, y: Any, clean_idx: Any = None, *, trim: float = 0.1, **options: Any) -> Model:
    """Robust logistic regression (Feng et al. 2014), for classes.

    Drops rows of extreme norm, then maximises the sum of y x.w over the unit ball, leaving out the
    share `trim` of its terms that are largest in size.
    """
    if options.get("task") == "regression":
        raise ValueError("rolr is for classification only.")
    problem = read_problem(X, y, clean_idx, **{**options, "loss": "hinge"})
    return local_model(problem, *fit_rolr(problem, check_number("trim", trim, at_least=0, below=1)))


def _plain(problem: Problem) -> Problem:
    options = replace(problem.options, theta=0.0, correction=False, refit=False)
    return replace(
        problem, options=options, priors=replace(problem.priors, transition=None, anchor=None)
    )


def _all_rows(problem: Problem) -> Problem:
    problem = _plain(problem)
    return replace(problem, options=replace(problem.options, lambda_max=math.inf))


def _clean_only(problem: Problem) -> Problem:
    _clean_total(problem)
    return _weighted(_all_rows(problem), 0)


def _clean_total(problem: Problem) -> float:
    total = float(problem.targets.weights[problem.targets.clean].sum())
    if total == 0:
        raise ValueError("This baseline needs clean rows, but clean_idx has none.")
    return total


def _weighted(problem: Problem, noisy_weight: float) -> Problem:
    targets = problem.targets
    weights = targets.weights * np.where(targets.clean, 1, noisy_weight)
    return replace(problem, targets=replace(targets, weights=weights))
