"""Leave-one-out scores without refitting."""

from __future__ import annotations

import math

import numpy as np

from sprl._engine import Engine, Run
from sprl._types import Floats

MOST_SHIFT = 20.0  # of a logit: the linear estimate means nothing beyond it


def held_out_scores(engine: Engine, run: Run, row_weights: Floats) -> tuple[Floats, Floats]:
    """The solver's scores, each as if its row had been left out; and each score's variance V.

    Leaving a row out undoes its pull: its score moves by weight * V * dloss/dscore, where V is
    z' inverse(H) z for the Hessian H of the other rows. All rows and classes are taken to share one
    curvature, so that H is the normal matrix that the solver already holds.
    """
    solver = engine.solver(run)
    scores = engine.design.scores(solver.coefs)
    _, slopes, curvatures = engine.loss(run).differentiate(scores)
    n_scores, total = scores.shape[1], row_weights.sum()
    ridge = 2 * ((run.options.alpha or 0) + (run.options.theta or 0))
    steepest = np.maximum(curvatures, 0) * (1 if n_scores == 1 else math.sqrt(2 * n_scores - 2))

    variances, curvature = np.zeros(len(scores)), 0.0
    for _ in range(4 if total else 0):
        # An uncertain row constrains the others less.
        own = row_weights * variances
        effective = row_weights @ (curvatures / (1 + steepest * own)) / total
        if engine.design.uses_gram:  # whose inverse already allows for the shared curvature
            effective /= row_weights @ (1 / (1 + curvature * own)) / total
        if abs(effective - curvature) < 0.15 * curvature:
            break
        curvature = max(effective, 1e-6)
        solver.normal.factor(ridge / curvature)
        variances = solver.normal.variances() / curvature
        if engine.design.uses_gram:  # take the row itself out of H
            variances /= np.maximum(1 - curvature * row_weights * variances, 1e-6)
    shifts = (row_weights * variances)[:, None] * slopes
    if engine.targets.classes is not None:
        shifts.clip(-MOST_SHIFT, MOST_SHIFT, out=shifts)
    return scores + shifts, variances
