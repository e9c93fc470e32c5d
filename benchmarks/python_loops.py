"""Algorithm 1 with the paper's constants, as it would be written without sprl."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVC

from sprl._base.types import Array


@dataclass
class Run:
    coef: Array
    selected: Array
    objective: float


def _loop(
    losses: Callable[[Array], Array],
    solve: Callable[[Array, Array | None], Array],
    clean: Array,
    cap: float,
    theta: float,
    lazy: bool = True,
) -> Run:
    """`solve(mask, anchor)` is the w-step, with no anchor for the clean-only start.

    A `lazy` loop skips it when the mask has not changed.
    """
    w = anchor = solve(clean, None)
    threshold, previous, loss = 0.1, np.inf, losses(w)
    mask = clean
    for done in range(100):
        mask, last_mask = clean | (loss < threshold), mask
        if done == 0 or not lazy or (mask != last_mask).any():
            w = solve(mask, anchor)
            loss = losses(w)
        threshold = min(1.1 * threshold, cap)
        penalty = w @ w + theta * (w - anchor) @ (w - anchor)
        objective = loss[mask].sum() + penalty - threshold * (mask & ~clean).sum()
        if threshold == cap and abs(objective - previous) < 1e-4:
            break
        previous = objective
    return Run(w, mask, objective)


def _anchored_solve(gram: Array, moment: Array, anchor: Array | None) -> Array:
    ridge, pull = (1, 0) if anchor is None else (2, anchor)
    factor = linalg.cho_factor(gram + ridge * np.eye(len(gram)), check_finite=False)
    return linalg.cho_solve(factor, moment + pull, check_finite=False)


def python_lists(X: Array, y: Array, clean: Array) -> Run:
    rows, labels, p = X.tolist(), y.tolist(), X.shape[1]

    def losses(w: Array) -> Array:
        weights = w.tolist()
        scores = (sum(a * b for a, b in zip(row, weights, strict=True)) for row in rows)
        return np.array([(label - z) ** 2 for label, z in zip(labels, scores, strict=True)])

    def solve(mask: Array, anchor: Array | None) -> Array:
        gram, moment = [[0.0] * p for _ in range(p)], [0.0] * p
        for i in np.flatnonzero(mask):
            for j, value in enumerate(rows[i]):
                moment[j] += value * labels[i]
                gram[j] = [g + value * other for g, other in zip(gram[j], rows[i], strict=True)]
        return _anchored_solve(np.array(gram), np.array(moment), anchor)

    return _loop(losses, solve, clean, cap=1, theta=1)


def numpy_refit(X: Array, y: Array, clean: Array) -> Run:
    def solve(mask: Array, anchor: Array | None) -> Array:
        kept = X[mask]
        return _anchored_solve(kept.T @ kept, kept.T @ y[mask], anchor)

    return _loop(lambda w: (y - X @ w) ** 2, solve, clean, cap=1, theta=1, lazy=False)


def numpy_updated_gram(X: Array, y: Array, clean: Array) -> Run:
    gram, moment = np.zeros((X.shape[1], X.shape[1])), np.zeros(X.shape[1])
    held = np.zeros(len(y), bool)

    def solve(mask: Array, anchor: Array | None) -> Array:
        for update, rows in ((np.add, mask & ~held), (np.subtract, held & ~mask)):
            if len(changed := X[rows]):
                update(gram, changed.T @ changed, out=gram)
                update(moment, changed.T @ y[rows], out=moment)
        held[:] = mask
        return _anchored_solve(gram, moment, anchor)

    return _loop(lambda w: (y - X @ w) ** 2, solve, clean, cap=1, theta=1)


def around_ridge(X: Any, y: Array, clean: Array, lazy: bool) -> Run:
    def solve(mask: Array, anchor: Array | None) -> Array:
        # |w|^2 + |w - anchor|^2 is 2 |w - anchor / 2|^2, plus a constant.
        alpha, centre = (1, np.zeros(X.shape[1])) if anchor is None else (2, anchor / 2)
        kept = X[mask]
        return centre + Ridge(alpha, fit_intercept=False).fit(kept, y[mask] - kept @ centre).coef_

    return _loop(lambda w: (y - X @ w) ** 2, solve, clean, cap=1, theta=1, lazy=lazy)


def around_linear_svc(X: Any, y: Array, clean: Array, lazy: bool) -> Run:
    """With theta = 0, since LinearSVC has no anchor. y is -1 or +1."""

    def solve(mask: Array, anchor: Array | None) -> Array:
        svm = LinearSVC(C=0.5, loss="hinge", fit_intercept=False, random_state=0)
        return svm.fit(X[mask], y[mask]).coef_[0]

    return _loop(
        lambda w: np.maximum(0, 1 - y * (X @ w)), solve, clean, cap=3.5, theta=0, lazy=lazy
    )
