"""Fits a linear model to rows in memory."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sprl import _defaults
from sprl._audit import Audit
from sprl._calibration import classification
from sprl._calibration.class_noise import ClassNoise
from sprl._calibration.number_noise import NumberNoise
from sprl._calibration.plan import Noise, Part, Plan, without_anchor
from sprl._engine import Engine, Outcome, Run, compile_loss
from sprl._errors import warn
from sprl._input.features import read_features
from sprl._model import Model
from sprl._options import Options
from sprl._predictor import LinearPredictor
from sprl._problem import Priors, Problem
from sprl._progress import Tick
from sprl._targets import Targets
from sprl._types import Array, Floats, Positions
from sprl._units import Units

MOST_NAMED_ROWS = 10
DROPPED_CHANCE = 0.99


def fit_linear(problem: Problem, tick: Tick) -> Model:
    features, targets, options, priors = (
        problem.features,
        problem.targets,
        problem.options,
        problem.priors,
    )
    assert features is not None
    if weights_rows_by_class(options, priors):
        totals = targets.class_totals()
        targets = targets.weighted_by_class(class_weights(priors, totals))
        priors = replace(priors, class_weight=None)
    engine = Engine(features, targets, options)
    counts = _defaults.stratum_counts(targets)
    n_rows = len(targets.y)
    size = _defaults.pilot_size(n_rows, features.matrix.n_features, targets.n_classes)

    def execute(run: Run) -> Outcome:
        return engine.run(run, tick)

    if not _defaults.needs_calibration(options, priors):
        plan = literal_plan(options, priors, engine.units, bool(counts[1]), execute)
    elif size == n_rows:
        plan = _defaults.calibrate(engine, priors, tick)
    else:
        rows = _defaults.draw_pilot(targets, _defaults.pilot_rates(counts, size), options.seed or 0)
        pilot = Engine(
            read_features(features.data[rows]), targets.take(rows), options, engine.units
        )
        plan = _defaults.calibrate(pilot, priors, tick)
        plan = replace(plan, dropped=rows[plan.dropped])
        engine.adopt(plan.units)
        engine.targets = targets.doubting(plan.dropped)
        recalibrate = partial(classification.recalibrated, pilot, priors)
        plan = _defaults.scale_up(plan, execute, recalibrate, options, counts.sum() / len(rows))

    origin, dropped = problem.origin, plan.dropped
    scores = plan.held_out
    if scores is None:
        scores = engine.design.scores(plan.weights)
        scores += plan.units.origin
    noise, run = plan.noise, plan.parts[0].run

    def audit() -> Audit:
        return replace(
            judge(noise or estimate_noise(scores, targets, run), run, scores, targets, dropped),
            origin=origin,
        )

    return assemble(plan, targets.classes, features.names, plan.parts[0].outcome.selected, audit)


def weights_rows_by_class(options: Options, priors: Priors) -> bool:
    """The defaults weight true classes, by shifting the odds. Other fits weight given labels."""
    shifts_odds = options.lambda_max is None and options.fit_intercept and options.loss != "hinge"
    return priors.class_weight is not None and not shifts_odds


def class_weights(priors: Priors, totals: Floats) -> Floats:
    if isinstance(priors.class_weight, np.ndarray):
        if not priors.class_weight @ totals:
            raise ValueError("class_weight is zero on every row that has a weight.")
        return priors.class_weight
    return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)


def literal_plan(
    options: Options,
    priors: Priors,
    units: Units,
    has_clean_rows: bool,
    execute: Callable[[Run], Outcome],
) -> Plan:
    """One run of Algorithm 1, with nothing calibrated."""
    anchor = None if priors.anchor is None else units.from_user(priors.anchor)
    run = Run(without_anchor(options, has_clean_rows, anchor), None, anchor, priors.transition)
    outcome = execute(run)
    part = Part(run, outcome, np.eye(outcome.weights.shape[1]))
    return Plan(units, [part], outcome.weights, None, None, priors.transition)


def estimate_noise(scores: Floats, targets: Targets, run: Run) -> Noise:
    if targets.classes is None:
        return NumberNoise.estimate(scores, targets)
    return ClassNoise.estimate(scores, targets, run.transition, fit_transition=False)


def judge(noise: Noise, run: Run, scores: Floats, targets: Targets, dropped: Positions) -> Audit:
    """`dropped` are clean rows that the fit rejected, and so are issues whatever `noise` says."""
    audit = noise.audit(scores, targets.doubting(dropped))
    audit.probability[dropped] = np.maximum(audit.probability[dropped], DROPPED_CHANCE)
    if targets.classes is None or run.gate is not None:
        return audit
    options = run.options
    loss = compile_loss(
        options.loss,
        targets.y,
        targets.n_classes,
        targets.clean,
        options.correction,
        run.transition,
    )
    return replace(audit, losses=loss.values(scores))


def assemble(
    plan: Plan, classes: Array | None, names: tuple[Any, ...] | None, selected: Any, audit: Any
) -> Model:
    run, outcome = plan.parts[0].run, plan.parts[0].outcome
    if len(plan.dropped):
        rows = ", ".join(map(str, plan.dropped[:MOST_NAMED_ROWS]))
        more = ", ..." if len(plan.dropped) > MOST_NAMED_ROWS else ""
        warn(
            f"Clean row {rows}{more} grossly contradicts the rest, and was treated as noisy. "
            "issues() lists it; check its label."
        )
    if outcome.history.n_selected[-1] == 0 and run.gate is None:
        warn("No row was admitted: every loss is above lambda_max. Raise it, or use the defaults.")
    weights = plan.units.to_user(plan.weights)
    if not np.isfinite(weights).all():
        raise ValueError(
            "The fit overflowed: X, y or sample_weight holds values too extreme. Rescale them."
        )
    params = run.options.in_effect()
    if run.options.correction == "auto":
        params["correction"] = plan.transition is not None and "forward"
    predictor = LinearPredictor(weights, names, run.options.n_threads)
    return Model(
        classes,
        selected,
        outcome.history,
        outcome.converged,
        params,
        plan.transition,
        predictor,
        audit,
    )
