"""Where a classifier's paced run starts: a fit of all rows through the transition matrix."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from sprl._base.progress import Tick
from sprl._base.types import Floats
from sprl._data.problem import Priors
from sprl._learners.linear.engine import Engine, Run, surprises
from sprl._learners.linear.held_out import HeldOut
from sprl._method.plan import penalised, scheduled, strength_is_free, without_anchor
from sprl._noise.classes import ClassNoise
from sprl.losses import SCE, Logistic, SoftmaxLoss

STEP = 4.0  # between strengths of the penalty
MOST_STEPS = 8
MOST_VARIANCE = 1.3  # of a class's score; beyond it, held-out scores flatter a non-convex loss
LEAST_SINGULAR_VALUE = 0.2  # of an estimated T that backward correction inverts
START_LOSS = SCE(a=0.3, b=1, log_zero=-1)  # rows that no linear model can fit pull less
TOLERANCE = 1e-4


@dataclass(frozen=True)
class Stage:
    """A model, its held-out scores, and the noise that goes with them."""

    weights: Floats
    scores: Floats
    transition: Floats | None


class Start(NamedTuple):
    stage: Stage
    strength: float
    run: Run  # which reached the stage before it was recalibrated, and now starts there


class SoftmaxSteps:
    def __init__(self, engine: Engine, priors: Priors, tick: Tick) -> None:
        self.engine, self.priors, self.tick = engine, priors, tick
        self.anchor = None if priors.anchor is None else engine.units.from_user(priors.anchor)
        self.held_out = HeldOut(engine)
        targets = engine.targets
        self.noisy_weights = targets.weights * ~targets.clean
        # With two classes, the one score is the difference of two classes' scores.
        self.unit = targets.weights[targets.weights > 0].mean() / (
            2 if targets.n_classes == 2 else 1
        )
        # Under this penalty a score has the same prior variance, whatever the columns.
        self.first_strength = engine.row_size() * self.unit
        self.estimate = partial(
            ClassNoise.estimate,
            targets=targets,
            fit_transition=priors.transition is None,
            intercept=engine.units.intercept,
            n_threads=engine.n_threads,
        )

    def recalibrated(self, stage: Stage) -> Stage:
        noise = self.estimate(stage.scores, transition=stage.transition)
        weights = stage.weights @ noise.mixing
        weights[-1] += noise.bias
        return Stage(weights, noise.recalibrated(stage.scores), noise.transition)

    def invertible(self, transition: Floats | None) -> Floats | None:
        """For backward correction, an estimated T with its small singular values raised."""
        inverted = self.engine.options.correction == "backward"
        if transition is None or not inverted or self.priors.transition is not None:
            return transition
        left, values, right = np.linalg.svd(transition)
        raised = left * np.maximum(values, LEAST_SINGULAR_VALUE) @ right
        return raised / raised.sum(axis=1, keepdims=True)

    def find_start(self, corrected: bool) -> Start:
        start, transition = self.anchor, self.priors.transition
        if corrected and transition is None:
            # Fit the noisy rows alone, so that the clean rows can judge the result.
            run = self._unpaced(Logistic(), self.first_strength, None, None)
            stage = self.recalibrated(self._solve(run, self.noisy_weights)[0])
            start, transition = stage.weights, stage.transition
        options = self.engine.options
        loss = options.loss if isinstance(options.loss, SoftmaxLoss) else Logistic()
        if corrected and loss == Logistic() and options.lambda_max is None:
            loss = START_LOSS
        if corrected or isinstance(loss, Logistic) or not strength_is_free(options, self.anchor):
            return self._search(loss, start, transition if corrected else None)
        # A bounded loss's own held-out values would favour far too weak a penalty.
        convex = self._search(Logistic(), start, None)
        run = self._unpaced(loss, convex.strength, convex.stage.weights, None)
        stage = self._solve(run, self.engine.targets.weights)[0]
        return Start(stage, convex.strength, replace(run, start=stage.weights))

    def _unpaced(
        self, loss: SoftmaxLoss, strength: float, start: Floats | None, transition: Floats | None
    ) -> Run:
        options = replace(self.engine.options, loss=loss, lambda_max=math.inf)
        options = scheduled(penalised(options, self.anchor, strength), math.inf, 1, 0)
        options = without_anchor(options, False, self.anchor)
        return Run(options, start, self.anchor, self.invertible(transition), tolerance=TOLERANCE)

    def _solve(self, run: Run, row_weights: Floats) -> tuple[Stage, Floats]:
        """One w-step. Also returns the variances of the scores."""
        solver = self.engine.solver(run)
        solver.solve(row_weights, run.penalty())
        self.tick()
        scores, variances = self.held_out.scores(run, row_weights)
        return Stage(solver.coefs, scores, None), variances

    def _search(self, loss: SoftmaxLoss, start: Floats | None, transition: Floats | None) -> Start:
        """Fit all rows, weakening the penalty while held-out labels grow clearly more likely."""
        engine, weights = self.engine, self.engine.targets.weights
        used, strength, step = weights > 0, self.first_strength, 1 / STEP
        best, best_losses = None, np.empty(0)
        for attempt in range(MOST_STEPS if strength_is_free(engine.options, self.anchor) else 1):
            run = self._unpaced(loss, strength, start, transition)
            stage, variances = self._solve(run, weights)
            start = stage.weights
            if transition is None:
                losses = engine.loss(run).values(stage.scores, engine.n_threads)
            elif best and np.median(variances[used]) * self.unit > MOST_VARIANCE:
                break
            else:
                stage = self.recalibrated(replace(stage, transition=transition))
                transition = stage.transition
                losses = surprises(stage.scores, engine.targets, transition, engine.n_threads)
            losses = (losses * weights)[used]
            if best is None or _is_clearly_positive(best_losses - losses):
                best, best_losses = Start(stage, strength, replace(run, start=start)), losses
            elif attempt > 1 or transition is not None:
                break
            else:  # With no recalibration to shrink the scores, a stronger penalty may have to.
                strength, step = best.strength, STEP
            strength *= step
        assert best is not None
        return best


def _is_clearly_positive(gains: Floats) -> bool:
    return bool(gains.mean() > gains.std() / math.sqrt(len(gains)))
