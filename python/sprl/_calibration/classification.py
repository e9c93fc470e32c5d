"""The default fit for classes: learn the noise, fit through it, pace from there, refit."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sprl._blas import single_threaded
from sprl._calibration.class_noise import KEEP_BELOW, ClassNoise
from sprl._calibration.class_refit import refit
from sprl._calibration.held_out import HeldOut
from sprl._calibration.plan import (
    Part,
    Plan,
    penalised,
    scheduled,
    strength_is_free,
    without_anchor,
)
from sprl._engine import Engine, Run, surprises
from sprl._predictor import softmax
from sprl._problem import Priors
from sprl._progress import Tick
from sprl._types import Floats
from sprl.losses import SCE, Logistic, SoftmaxLoss

STEP = 4.0  # between strengths of the penalty
MOST_STEPS = 8
MOST_VARIANCE = 1.3  # of a class's score; beyond it, held-out scores flatter a non-convex loss
LEAST_SINGULAR_VALUE = 0.2  # of an estimated T that backward correction inverts
# The fit that pacing starts from. Beside cross-entropy, this loss lets rows that no linear model
# can fit pull less.
START_LOSS = SCE(a=0.3, b=1, log_zero=-1)
TOLERANCE = 1e-4
FINAL_TOLERANCE = 1e-8  # of a fit that nothing recalibrates afterwards


@dataclass(frozen=True)
class _Stage:
    """A model, its held-out scores, and the noise that goes with them."""

    weights: Floats
    scores: Floats
    transition: Floats | None
    share: Floats  # what the weights have been multiplied by since the last run

    def mapped(self, mixing: Floats, change: Floats, scores: Floats) -> _Stage:
        return _Stage(self.weights @ mixing + change, scores, self.transition, self.share @ mixing)


class _Calibration:
    def __init__(self, engine: Engine, priors: Priors, tick: Tick) -> None:
        self.engine, self.priors, self.tick = engine, priors, tick
        self.targets, self.options = engine.targets, engine.options
        self.anchor = None if priors.anchor is None else engine.units.from_user(priors.anchor)
        self.held_out = HeldOut(engine)
        self.n_scores = 1 if self.targets.n_classes == 2 else self.targets.n_classes
        self.noisy_weights = self.targets.weights * ~self.targets.clean
        self.unit_weight = self.targets.weights[self.targets.weights > 0].mean()
        # Under this penalty a score has unit prior variance, whatever the columns' number or size.
        self.strength = engine.row_size() * self.unit_weight / (2 if self.n_scores == 1 else 1)
        self.estimate = partial(
            ClassNoise.estimate,
            targets=self.targets,
            fit_transition=priors.transition is None,
            intercept=engine.units.intercept,
            n_threads=engine.n_threads,
        )

    def solve(self, run: Run, row_weights: Floats) -> tuple[_Stage, Floats]:
        """One w-step. Also returns the variances of the scores."""
        solver = self.engine.solver(run)
        solver.solve(row_weights, run.penalty())
        self.tick()
        scores, variances = self.held_out.scores(replace(run, start=None), row_weights)
        return _Stage(solver.coefs, scores, run.transition, np.eye(self.n_scores)), variances

    def recalibrate(self, stage: _Stage, transition: Floats | None) -> _Stage:
        noise = self.estimate(stage.scores, transition=transition)
        change = np.zeros_like(stage.weights)
        change[-1] = noise.bias
        mapped = stage.mapped(noise.mixing, change, noise.recalibrated(stage.scores))
        return replace(mapped, transition=noise.transition)

    def unpaced(self, strength: float, start: Floats | None, transition: Floats | None) -> Run:
        loss = self.options.loss if isinstance(self.options.loss, SoftmaxLoss) else Logistic()
        if loss == Logistic() and self.options.lambda_max is None and transition is not None:
            loss = START_LOSS
        options = penalised(
            replace(self.options, loss=loss, lambda_max=math.inf), self.anchor, strength
        )
        options = without_anchor(scheduled(options, math.inf, 1, 0), False, self.anchor)
        return Run(options, start, self.anchor, self.invertible(transition), tolerance=TOLERANCE)

    def invertible(self, transition: Floats | None) -> Floats | None:
        """For backward correction, an estimated T with its small singular values raised."""
        if (
            transition is None
            or self.options.correction != "backward"
            or self.priors.transition is not None
        ):
            return transition
        left, values, right = np.linalg.svd(transition)
        raised = left * np.maximum(values, LEAST_SINGULAR_VALUE) @ right
        return raised / raised.sum(axis=1, keepdims=True)

    def learn_noise(self) -> _Stage:
        """Fit the noisy rows alone, so that the clean rows can judge the result."""
        run = self.unpaced(self.strength, None, None)
        run = replace(run, options=replace(run.options, loss=Logistic()))
        return self.recalibrate(self.solve(run, self.noisy_weights)[0], None)

    def search(self, start: Floats | None, transition: Floats | None) -> tuple[_Stage, float, Run]:
        """Fit all rows, weakening the penalty while held-out labels grow clearly more likely."""
        weights = self.targets.weights
        used = weights > 0
        strength, step = self.strength, 1 / STEP
        best, best_losses = None, np.empty(0)
        for attempt in range(MOST_STEPS):
            run = self.unpaced(strength, start, transition)
            stage, variances = self.solve(run, weights)
            start = stage.weights
            if transition is not None:
                typical = np.median(variances[used]) * self.unit_weight
                if best and typical > MOST_VARIANCE * (2 if self.n_scores == 1 else 1):
                    break
                stage = self.recalibrate(stage, transition)
                transition = stage.transition
                losses = surprises(stage.scores, self.targets, transition, self.engine.n_threads)
            else:
                losses = self.engine.loss(run).values(stage.scores, self.engine.n_threads)
            losses = (losses * weights)[used]
            if best and (gains := best_losses - losses).mean() <= gains.std() / math.sqrt(
                len(gains)
            ):
                # Recalibration can shrink the scores; without it a stronger penalty has to.
                if attempt > 1 or transition is not None:
                    break
                strength, step = best[1], STEP
            else:
                best, best_losses = (stage, strength, replace(run, start=start)), losses
            if not strength_is_free(self.options, self.anchor):
                break
            strength *= step
        assert best is not None
        return best

    def clean_only(self, run: Run) -> Floats | None:
        """The anchor for a theta that the user gave beside a cap."""
        clean_weights = self.targets.weights * self.targets.clean
        if self.anchor is not None or not self.options.theta or not clean_weights.any():
            return self.anchor
        run = replace(run, options=replace(run.options, theta=0.0))
        solver = self.engine.solver(run)
        solver.solve(clean_weights, run.penalty())
        return solver.coefs

    def gated_run(self, stage: _Stage, strength: float) -> Run:
        """Keep the labels that are more likely right than wrong, around the corrected model."""
        options, anchor = self.options, self.anchor
        if options.loss == "hinge":  # whose scores are on another scale
            options = penalised(options, anchor, strength)
        elif anchor is None:
            options = options.otherwise(alpha=strength / STEP)
            options = options.otherwise(theta=options.alpha)
        else:
            options = penalised(options, anchor, strength)
        options = scheduled(options, KEEP_BELOW, 1, math.inf)
        anchor = stage.weights if anchor is None else anchor
        return Run(options, stage.weights, anchor, gate=stage.transition, tolerance=TOLERANCE)

    def capped_run(self, stage: _Stage | None, strength: float, transition: Floats | None) -> Run:
        """Algorithm 1 at the user's cap, on the corrected loss."""
        options = penalised(self.options, self.anchor, strength)
        options = scheduled(options, math.inf, 0.25, 1e-4 * self.targets.weights.sum())
        has_clean_rows = bool(self.targets.weights @ self.targets.clean)
        options = without_anchor(options, has_clean_rows, self.anchor)
        run = Run(
            options, None, self.anchor, self.invertible(transition), tolerance=FINAL_TOLERANCE
        )
        if stage is None or options.preset:
            return run
        return replace(run, start=stage.weights, anchor=self.clean_only(run))

    def plan(self) -> Plan:
        engine, targets, options = self.engine, self.targets, self.options
        has_noisy_rows = bool(self.noisy_weights.any())
        gated = options.lambda_max is None and has_noisy_rows
        smooth = options.loss != "hinge"
        corrected = bool(options.correction) and has_noisy_rows and (smooth or gated)

        stage, strength, transition = None, self.strength, self.priors.transition
        prelude = None
        if corrected and transition is None:
            stage = self.learn_noise()
            transition = stage.transition
        if corrected or not options.preset:
            start = self.anchor if stage is None else stage.weights
            stage, strength, searched = self.search(start, transition if corrected else None)
            if gated and not corrected:
                stage = self.recalibrate(stage, None)
            transition = stage.transition
            if gated:
                prelude = searched

        if gated:
            assert stage is not None
            run = self.gated_run(stage, strength)
            outcome = engine.run(run, self.tick, stage.scores)
        else:
            run = self.capped_run(stage, strength, transition if corrected else None)
            if options.preset and corrected:
                engine.adopt(engine.units)  # forgets the solver, so that the start is Algorithm 1's
            outcome = engine.run(run, self.tick)

        identity = np.eye(self.n_scores)
        if smooth:
            row_weights = targets.weights * outcome.selected
            scores = self.held_out.scores(replace(run, start=None), row_weights)[0]
            if gated and self.anchor is None and run.options.theta:
                assert stage is not None and run.options.alpha is not None  # noqa: PT018
                # Leaving a row out also moves the anchor, and the fit follows it in part.
                pull = run.options.theta / (run.options.alpha + run.options.theta)
                scores += pull * (stage.scores - engine.design.scores(stage.weights))
            stage = _Stage(outcome.weights, scores, transition, identity)
            if gated:
                stage = replace(self.recalibrate(stage, transition), share=identity)
                outcome = replace(outcome, weights=stage.weights)
            if options.refit and has_noisy_rows:
                stage = self.refitted(stage, may_forget=gated)
            weights, share, scores = stage.weights, stage.share, stage.scores
        else:  # Hinge scores are no logits, so the logistic start judges the labels.
            weights, share = outcome.weights, identity
            scores = engine.design.scores(weights) if stage is None else stage.scores
        parts = [Part(run, outcome, share)]

        transition = transition if stage is None else stage.transition
        noise = self.estimate(scores, transition=transition, fit_scores=not gated)
        if self.priors.class_weight is not None:
            weights = self.favouring(weights, scores)
        shown = noise.transition if gated else transition
        return Plan(
            engine.units, parts, weights, scores, noise, shown if corrected else None, prelude
        )

    def refitted(self, stage: _Stage, may_forget: bool) -> _Stage:
        found = refit(self.engine, stage.scores, may_forget=may_forget)
        scores = stage.scores @ found.share + self.engine.design.scores(found.change)
        scores[self.targets.clean & (self.targets.weights > 0)] = found.held_out
        return stage.mapped(found.share, found.change, scores)

    def favouring(self, weights: Floats, scores: Floats) -> Floats:
        """Weighting a true class by m multiplies its odds by m."""
        class_weight = self.priors.class_weight
        if isinstance(class_weight, str):
            class_weight = 1 / np.maximum(self.targets.weights @ softmax(scores), 1e-12)
        assert class_weight is not None
        shifts = np.log(np.maximum(class_weight / class_weight.max(), 1e-100))
        weights = weights.copy()
        weights[-1] += shifts[1] - shifts[0] if self.n_scores == 1 else shifts
        return weights


@single_threaded()
def recalibrated(
    engine: Engine, priors: Priors, weights: Floats, transition: Floats | None
) -> Floats:
    """For `weights` from a fit so large that the engine's rows are as good as held out."""
    calibration = _Calibration(engine, priors, lambda: None)
    stage = _Stage(weights, engine.design.scores(weights), transition, np.eye(weights.shape[1]))
    return calibration.recalibrate(stage, transition).weights


def calibrate(engine: Engine, priors: Priors, tick: Tick) -> Plan:
    return _Calibration(engine, priors, tick).plan()
