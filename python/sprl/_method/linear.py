"""Fits a linear model to rows in memory."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from sprl._base.errors import warn
from sprl._base.progress import Tick
from sprl._base.types import Array, Floats, Positions
from sprl._data.features import read_features
from sprl._data.problem import Priors, Problem
from sprl._data.targets import Targets
from sprl._learners.linear.engine import Engine, Outcome, Run, compile_loss
from sprl._learners.linear.predictor import LinearPredictor
from sprl._method import classification
from sprl._method import defaults as _defaults
from sprl._method.pilot import draw_pilot, pilot_size, stratum_counts
from sprl._method.plan import Noise, Plan
from sprl._method.planning import make_plan
from sprl._noise.classes import ClassNoise
from sprl._noise.numbers import NumberNoise
from sprl._results.audit import Audit
from sprl._results.model import Model

MOST_NAMED_ROWS = 10
DROPPED_CHANCE = 0.99


class _Rows:
    """A `Source` in memory."""

    def __init__(self, engine: Engine, priors: Priors, tick: Tick) -> None:
        self.engine, self.priors, self.tick = engine, priors, tick
        self.options, self.units = engine.options, engine.units
        self.counts = stratum_counts(engine.targets)

    def execute(self, run: Run) -> Outcome:
        return self.engine.run(run, self.tick)

    def calibrate(self, rates: Floats | None) -> Plan:
        engine, targets = self.engine, self.engine.targets
        if rates is None:
            return _defaults.calibrate(engine, self.priors, self.tick)
        rows = draw_pilot(targets, rates, self.options.seed or 0)
        features = read_features(engine.features.data[rows])
        self.pilot = Engine(features, targets.take(rows), self.options, self.units)
        plan = _defaults.calibrate(self.pilot, self.priors, self.tick)
        engine.adopt(plan.units)
        engine.targets = targets.doubting(rows[plan.dropped])
        return replace(plan, dropped=rows[plan.dropped])

    def recalibrate(self, weights: Floats, transition: Floats | None) -> Floats:
        return classification.recalibrated(self.pilot, self.priors, weights, transition)


def fit_linear(problem: Problem, tick: Tick) -> Model:
    problem = problem.weighted_by_class()
    features, targets = problem.features, problem.targets
    assert features is not None
    engine = Engine(features, targets, problem.options)
    size = pilot_size(len(targets.y), features.matrix.n_features, targets.n_classes)
    plan = make_plan(_Rows(engine, problem.priors, tick), size)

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
