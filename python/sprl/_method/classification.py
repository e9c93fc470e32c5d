"""The default fit for classes: pace from the corrected fit, then refit on the clean rows."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from sprl._base.progress import Tick
from sprl._base.threads import single_threaded
from sprl._base.types import Floats
from sprl._data.problem import Priors
from sprl._learners.linear.engine import Engine, Outcome, Run
from sprl._learners.linear.predictor import softmax
from sprl._method.class_refit import refit
from sprl._method.class_start import STEP, TOLERANCE, SoftmaxSteps, Stage, Start
from sprl._method.plan import Part, Plan, penalised, scheduled, without_anchor
from sprl._noise.classes import KEEP_BELOW

FINAL_TOLERANCE = 1e-8  # of a fit that nothing recalibrates afterwards


def calibrate(engine: Engine, priors: Priors, tick: Tick) -> Plan:
    options, targets, steps = engine.options, engine.targets, SoftmaxSteps(engine, priors, tick)
    has_noisy_rows, smooth = bool(steps.noisy_weights.any()), options.loss != "hinge"
    gated = options.lambda_max is None and has_noisy_rows
    corrected = bool(options.correction) and has_noisy_rows and (smooth or gated)

    start = steps.find_start(corrected)
    if gated and not corrected:
        start = start._replace(stage=steps.recalibrated(start.stage))
    run = _gated_run(steps, start) if gated else _capped_run(steps, start)
    outcome = engine.run(run, tick, start.stage.scores)

    share: Floats = np.eye(outcome.weights.shape[1])
    if smooth:
        stage = _held_out(steps, start.stage, run, outcome)
        outcome = replace(outcome, weights=stage.weights)
        if options.refit and has_noisy_rows:
            share, change, clean_scores = refit(engine, stage.scores, may_forget=gated)
            scores = stage.scores @ share + engine.design.scores(change)
            scores[targets.clean & (targets.weights > 0)] = clean_scores
            stage = Stage(stage.weights @ share + change, scores, stage.transition)
    else:  # Hinge scores are no logits, so the start judges the labels.
        stage = replace(start.stage, weights=outcome.weights)

    weights = stage.weights
    if priors.class_weight is not None:
        weights = _favouring(weights, priors.class_weight, targets.weights @ softmax(stage.scores))
    noise = steps.estimate(stage.scores, transition=stage.transition, fit_scores=not gated)
    transition = (noise.transition if gated else stage.transition) if corrected else None
    parts, prelude = [Part(run, outcome, share)], start.run if gated else None
    used = targets.weights > 0
    rarest = min(
        softmax(stage.scores[used]).sum(axis=0).min(),
        np.bincount(targets.y[used], minlength=targets.n_classes).min(),
    )
    return Plan(engine.units, parts, weights, stage.scores, noise, transition, prelude, rarest)


@single_threaded()
def recalibrated(
    engine: Engine, priors: Priors, weights: Floats, transition: Floats | None
) -> Floats:
    """For `weights` from a fit so large that the engine's rows are as good as held out."""
    stage = Stage(weights, engine.design.scores(weights), transition)
    return SoftmaxSteps(engine, priors, lambda: None).recalibrated(stage).weights


def _gated_run(steps: SoftmaxSteps, start: Start) -> Run:
    """Keep the labels that are more likely right than wrong, around the corrected model."""
    options, anchor, weights = steps.engine.options, steps.anchor, start.stage.weights
    if anchor is None and options.loss != "hinge":  # whose scores are on another scale
        options = options.otherwise(alpha=start.strength / STEP)
        options = options.otherwise(theta=options.alpha)
    options = scheduled(penalised(options, anchor, start.strength), KEEP_BELOW, 1, math.inf)
    anchor = weights if anchor is None else anchor
    return Run(options, weights, anchor, gate=start.stage.transition, tolerance=TOLERANCE)


def _capped_run(steps: SoftmaxSteps, start: Start) -> Run:
    """Algorithm 1 at the user's cap, on the corrected loss."""
    engine, targets = steps.engine, steps.engine.targets
    clean_weights = targets.weights * targets.clean
    options = penalised(engine.options, steps.anchor, start.strength)
    options = scheduled(options, math.inf, 0.25, 1e-4 * targets.weights.sum())
    options = without_anchor(options, bool(clean_weights.any()), steps.anchor)
    transition = steps.invertible(start.stage.transition)
    run = Run(options, None, steps.anchor, transition, tolerance=FINAL_TOLERANCE)
    if options.preset:
        engine.adopt(engine.units)  # forgets the solver, so that the start is Algorithm 1's own
        return run
    if run.anchor is None and options.theta:
        unanchored = replace(run, options=replace(options, theta=0.0))
        solver = engine.solver(unanchored)
        solver.solve(clean_weights, unanchored.penalty())
        run = replace(run, anchor=solver.coefs)
    return replace(run, start=start.stage.weights)


def _held_out(steps: SoftmaxSteps, before: Stage, run: Run, outcome: Outcome) -> Stage:
    """The run's result, recalibrated if it was gated: its kept rows make it overconfident."""
    engine, alpha, theta = steps.engine, run.options.alpha or 0, run.options.theta or 0
    scores = steps.held_out.scores(run, engine.targets.weights * outcome.selected)[0]
    if run.anchor is before.weights and theta:
        # Leaving a row out also moves the anchor, and the fit follows it in part.
        scores += theta / (alpha + theta) * (before.scores - engine.design.scores(before.weights))
    stage = Stage(outcome.weights, scores, before.transition)
    return stage if run.gate is None else steps.recalibrated(stage)


def _favouring(weights: Floats, class_weight: Floats | str, totals: Floats) -> Floats:
    """Weighting a true class by m multiplies its odds by m. `totals` are the classes' sizes."""
    factors = 1 / np.maximum(totals, 1e-12) if isinstance(class_weight, str) else class_weight
    shifts = np.log(np.maximum(factors / factors.max(), 1e-100))
    return np.vstack(
        [weights[:-1], weights[-1] + (np.diff(shifts) if len(shifts) == 2 else shifts)]
    )
