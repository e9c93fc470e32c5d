"""Independent, plain implementations that the tests compare the library with."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special


@dataclass
class Run:
    coef: np.ndarray
    intercept: float
    selected: np.ndarray
    objective: list


def ridge(X, y, weights, alpha, theta=0.0, anchor=0.0, intercept=False):
    """Least squares on the rows stacked over the penalty's square root; least norm if singular."""
    p = X.shape[1]
    x_mean = np.average(X, axis=0, weights=weights) if intercept else np.zeros(p)
    y_mean = np.average(y, weights=weights) if intercept else 0.0
    root, total = np.sqrt(weights), alpha + theta
    centre = np.zeros(p) + (theta * anchor / total if total else 0)
    rows = np.vstack([(X - x_mean) * root[:, None], np.sqrt(total) * np.eye(p)])
    targets = np.concatenate([(y - y_mean) * root, np.sqrt(total) * centre])
    coef = np.linalg.lstsq(rows, targets, rcond=1e-11)[0]
    return coef, y_mean - x_mean @ coef


def algorithm_1(
    X,
    y,
    clean_idx,
    alpha=1.0,
    theta=1.0,
    lambda_init=0.1,
    lambda_max=1.0,
    mu=1.1,
    tol=1e-4,
    fit_intercept=False,
    sample_weight=None,
):
    """SPRL with squared loss, refitting from nothing in every pass."""
    weights = np.ones(len(y)) if sample_weight is None else sample_weight
    clean = np.isin(np.arange(len(y)), clean_idx)
    theta = theta if clean.any() else 0.0
    start = weights * clean if clean.any() else weights
    coef, intercept = ridge(X, y, start, alpha, intercept=fit_intercept)
    anchor, threshold, objective = coef, min(lambda_init, lambda_max), [np.inf]
    while True:
        used = clean | ((y - X @ coef - intercept) ** 2 < threshold)
        coef, intercept = ridge(X, y, weights * used, alpha, theta, anchor, fit_intercept)
        threshold = min(mu * threshold, lambda_max)
        loss = weights[used] @ (y - X @ coef - intercept)[used] ** 2
        penalty = alpha * coef @ coef + theta * (coef - anchor) @ (coef - anchor)
        objective.append(loss + penalty - threshold * weights[used & ~clean].sum())
        if (threshold == lambda_max or mu == 1) and abs(objective[-1] - objective[-2]) < tol:
            return Run(coef, intercept, used, objective[1:])


def hinge_objective(X, signs, weights, coef, intercept, alpha, theta=0.0, anchor=0.0):
    loss = weights @ np.maximum(0, 1 - signs * (X @ coef + intercept))
    return loss + alpha * coef @ coef + theta * np.sum((coef - anchor) ** 2)


def hinge_minimum(X, signs, weights, alpha, theta=0.0, anchor=0.0, intercept=False):
    """The least hinge objective, as the maximum of its dual found by SLSQP."""
    total = alpha + theta
    centre = np.zeros(X.shape[1]) + theta * anchor / total
    signed = X * signs[:, None]
    kernel, linear = signed @ signed.T / (2 * total), 1 - signed @ centre
    balance = {"type": "eq", "fun": lambda a: a @ signs, "jac": lambda a: signs}
    best = optimize.minimize(
        lambda a: (a @ kernel @ a / 2 - linear @ a, kernel @ a - linear),
        np.zeros(len(signs)),
        jac=True,
        method="SLSQP",
        bounds=[(0, weight) for weight in weights],
        constraints=[balance] if intercept else [],
        options={"maxiter": 2000, "ftol": 1e-11},
    )
    return -best.fun + alpha * centre @ centre + theta * np.sum((centre - anchor) ** 2)


def probabilities(scores):
    """Softmax, where a single score stands for the second of two classes."""
    if scores.shape[1] == 1:
        scores = np.column_stack([np.zeros(len(scores)), scores])
    return special.softmax(scores, axis=1)
