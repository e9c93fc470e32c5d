"""Algorithm 1 as written, at a threshold that the user or the preset gave.

The method still finds what they did not give: the penalty, the start and the transition matrix.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from sprl._base import core
from sprl._base.types import Floats
from sprl._data.options import Options
from sprl._learners.interface import Fit, Learner
from sprl._learners.linear.engine import Outcome, Run
from sprl._learners.linear.learner import LinearLearner
from sprl._learners.pacing import pace
from sprl._method import alternation
from sprl._method.alternation import GROWTH, Candidates, Stage, Steps
from sprl._noise.classes import ClassNoise
from sprl._noise.interface import KEEP_BELOW, Evidence

FIRST_SHARE = 0.25  # Unless it is given, the first threshold is this share of the cap.
KEPT_QUANTILE = 0.99  # Unless it is given, the cap admits this share of the trusted labels.
FINAL_TOLERANCE = 1e-8  # Of a solve that nothing recalibrates afterwards.


def find_candidates(steps: Steps) -> tuple[Steps, Candidates]:
    learner, options = steps.learner, steps.learner.options
    corrected = bool(options.correction) and not isinstance(options.loss, str)
    if options.unpaced and not (corrected and learner.targets.classes is not None):
        start = steps.ordinary()
    else:
        steps, found = alternation.find_candidates(steps)
        start = (
            found.paced if found.paced.noise.belief > 0.5 else steps.stage(found.plain, found.paced)
        )
        if isinstance(start.noise, ClassNoise) and found.paced.noise.belief <= 0.5:
            start = start._replace(noise=found.paced.noise)

    transition = None
    if corrected and isinstance(learner, LinearLearner) and isinstance(start.noise, ClassNoise):
        transition = learner.usable(start.noise.believed_transition())
    options = _scheduled(learner.options_of(start.fit), steps, start)
    if isinstance(learner, LinearLearner):
        run = Run(options, start.fit.weights, learner.centre, transition, None, FINAL_TOLERANCE)
        if options.preset:  # It starts where Algorithm 1 does.
            run = replace(run, start=None, anchor=learner.anchor)
        fit, outcome = learner.pace(run, start.fit)
    else:
        run, paced = Run(options), _HeldOutPacing(learner, start.fit)
        history, converged = pace(paced, options, lambda: None)
        fit, outcome = paced.fit, Outcome(paced.fit.weights, paced.mask, history, converged)
    stage = Stage(fit, start.noise, start.surprises)
    return steps, Candidates(fit, stage, (), outcome.converged, run, outcome)


def _losses(learner: Learner, fit: Fit) -> Floats:
    targets = learner.targets
    if targets.classes is None:
        return np.minimum(np.abs(targets.y - fit.scores[:, 0]), 1e150) ** 2
    return core.label_surprises(fit.scores, targets.y, np.eye(targets.n_classes), 1)[:, 0]


def _scheduled(options: Options, steps: Steps, start: Stage) -> Options:
    targets = steps.targets
    if options.unpaced:
        return options.otherwise(lambda_init=1.0, mu=GROWTH, tol=0.0)
    trusted = start.noise.evidence(start.fit.held_out, targets, KEEP_BELOW).trusted
    losses = np.append(_losses(steps.learner, start.fit)[trusted], 0)
    cap = max(float(np.quantile(losses, KEPT_QUANTILE)), options.lambda_init or 0)
    options = options.otherwise(lambda_max=cap, mu=GROWTH, tol=math.inf)
    assert options.lambda_max is not None
    return options.otherwise(
        lambda_init=options.lambda_max * (FIRST_SHARE if options.mu != 1 else 1)
    )


class _HeldOutPacing(core.PacedModel):
    """A learner that memorises, under the loop. Its losses are held out, so J need not settle."""

    def __init__(self, learner: Learner, fit: Fit) -> None:
        super().__init__()
        self.learner, self.targets, self.fit = learner, learner.targets, fit
        self.mask = self.targets.used
        self.threshold = self.fitted_threshold = math.inf

    def select(self, threshold: float) -> int:
        if threshold != self.fitted_threshold:  # One fit serves each threshold.
            admitted = (_losses(self.learner, self.fit) < threshold) | self.targets.clean
            self.mask, self.threshold = admitted & self.targets.used, threshold
        return int(self.mask.sum())

    def refit(self) -> bool:
        if not self.mask.any():
            raise ValueError("No row was admitted: every loss is above lambda_max. Raise it.")
        if self.threshold != self.fitted_threshold:
            self.fit = self.learner.fit(Evidence.at_face_value(self.targets, self.mask), self.fit)
            self.fitted_threshold = self.threshold
        return True

    def objective(self, threshold: float) -> float:
        reward = 0 if math.isinf(threshold) else threshold * ~self.targets.clean
        losses = _losses(self.learner, self.fit) - reward
        return float(self.targets.weights[self.mask] @ losses[self.mask])
