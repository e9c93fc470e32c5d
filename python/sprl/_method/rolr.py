"""Robust logistic regression (Feng, Xu, Mannor and Yan 2014), a baseline."""

from __future__ import annotations

import math

import numpy as np

from sprl._data.problem import Problem
from sprl._learners.linear.engine import Engine
from sprl._learners.pacing import History
from sprl._method.plan import Plan
from sprl._noise.statistics import typical_size

EXTREME = 4.0  # times the median norm
MOST_PASSES = 50


def fit_rolr(problem: Problem, trim: float) -> tuple[Plan, Engine]:
    """Alternate between the best unit w for the kept rows and the rows of least |y x.w|."""
    features, targets = problem.features, problem.targets
    if features is None or problem.priors.class_weight is not None:
        raise ValueError("rolr takes neither an estimator nor class_weight.")
    engine = Engine(features, targets, problem.options)
    design, n_classes = engine.design, targets.n_classes
    signs = np.where(targets.y[:, None] == np.arange(n_classes)[n_classes == 2 :], 1.0, -1.0)
    norms = design.scores(np.append(np.ones(design.n_features), 0)[:, None], squared=True)[:, 0]
    used = targets.weights > 0
    eligible = used & (norms <= EXTREME**2 * typical_size(norms[used]))
    # The method assumes centred rows and no intercept.
    mean = design.accumulate((targets.weights * eligible)[:, None])[:-1] / (
        targets.weights @ eligible
    )
    mean *= engine.units.intercept

    kept, objectives, counts = eligible, [], []
    for _ in range(MOST_PASSES):
        factors = signs * (targets.weights * kept)[:, None]
        sums = design.accumulate(factors)
        coef = sums[:-1] - mean * sums[-1]
        lengths = np.linalg.norm(coef, axis=0)
        coef /= np.maximum(lengths, 1e-300)
        weights = np.vstack([coef, -mean.T @ coef])
        scores = design.scores(weights)
        objectives.append(-lengths.sum())
        counts.append(kept.sum())
        sizes = np.abs(scores).sum(axis=1)
        last, kept = kept, eligible & (sizes <= np.quantile(sizes[eligible], 1 - trim))
        if converged := np.count_nonzero(kept != last) <= 0.002 * len(kept):
            break

    history = History(np.array(objectives), np.full(len(counts), math.inf), np.array(counts))
    plan = Plan(
        engine.units, weights, problem.options, history, bool(converged), None, selected=last
    )
    return plan, engine
