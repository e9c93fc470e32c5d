"""From a plan to a model."""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from sprl._base.errors import warn
from sprl._base.types import Array, Flags, Floats
from sprl._data.attributes import Segment
from sprl._data.options import LINEAR_OPTIONS
from sprl._data.problem import Problem
from sprl._data.targets import Targets
from sprl._learners.interface import Predictor
from sprl._learners.linear.engine import Engine, compile_loss
from sprl._learners.linear.predictor import LinearPredictor
from sprl._method.plan import Plan
from sprl._noise.classes import ClassNoise
from sprl._noise.cross_fitting import blind_folds
from sprl._noise.interface import HeldOut, Noise
from sprl._noise.numbers import LabelScale, NumberNoiseFit
from sprl._noise.tolerance import with_tolerance
from sprl._results.audit import SUSPECT, Audit, Checked
from sprl._results.blend import BlendPredictor
from sprl._results.examiner import Examiner, allowing_for_tolerance
from sprl._results.findings import Findings
from sprl._results.model import Model

MOST_NAMED_ROWS = 10


def local_model(problem: Problem, plan: Plan, engine: Engine | None) -> Model:
    targets, held_out = problem.targets, scores_to_judge(plan, engine)

    def selected() -> Flags:
        if plan.selected is not None:
            return plan.selected
        return kept_rows(plan, noise(), held_out, targets)

    @cache
    def noise() -> Noise:
        if plan.judge is not None:
            return plan.judge.noise
        return with_tolerance(estimate_noise(plan, held_out, targets), tolerance)

    def audit() -> Audit:
        return replace(audit_rows(plan, noise(), held_out, targets), origin=origin)

    # The closures outlive the fit, so they must not hold X.
    origin, segments, tolerance = problem.origin, problem.segments, problem.priors.tolerance
    names = problem.features.names if problem.features else None
    model = assemble(plan, targets.classes, names, selected, audit)
    plan = replace(plan, members=())
    model._examiner = lambda: examiner_of(plan, noise(), names, segments)
    model._findings = lambda: Findings.of(targets, noise(), held_out, plan.units.origin)
    if problem.estimator is not None:
        linear = set(LINEAR_OPTIONS) - {"loss"}
        params = {name: value for name, value in model.params.items() if name not in linear}
        model.params = params | {"estimator": problem.estimator, "correction": False}
    return model


def scores_to_judge(plan: Plan, engine: Engine | None) -> HeldOut:
    if engine is None:
        assert plan.judge is not None
        assert plan.judge.held_out is not None
        return plan.judge.held_out
    return plan.judge.scores(engine) if plan.judge else HeldOut(engine.design.scores(plan.weights))


def kept_rows(plan: Plan, noise: Noise, held_out: HeldOut, targets: Targets) -> Flags:
    """The labelled rows that issues() does not list."""
    chances = noise.chances(held_out, targets.measured_from(plan.units.origin))
    return (chances <= SUSPECT) & ~targets.missing


def estimate_noise(plan: Plan, held_out: HeldOut, targets: Targets) -> Noise:
    """For a plan that has none."""
    targets = targets.measured_from(plan.units.origin)
    if targets.classes is None:
        return NumberNoiseFit(targets, LabelScale.of(targets)).estimate(held_out)[0]
    known = plan.transition
    return ClassNoise.estimate(held_out.scores, targets, known, fit_transition=known is None)


def audit_rows(plan: Plan, noise: Noise, held_out: HeldOut, targets: Targets) -> Audit:
    origin = plan.units.origin
    # In a fit too large to hold every row out, one row has little pull on the noise model either.
    known = plan.judge.held_out if plan.judge else None
    whole = known is not None and len(known.scores) == len(targets.y) and not plan.picked
    folds = blind_folds(noise, held_out, targets.measured_from(origin)) if whole else ()
    # One block of a small table cannot refit the model of several sources, which has seen its rows.
    seen = known is not None and not whole and targets.provenance.answers is not None
    audit = Audit.of(targets, noise, held_out, origin, plan.bias, folds)
    audit = allowing_for_tolerance(audit, noise)
    if audit.checked is not None:
        audit = replace(audit, checked=_with_provenance(audit.checked, plan, seen))
    if (run := plan.literal) is None:
        return audit
    # The threshold of such a run was compared with the loss itself.
    y, correction = (
        targets.measured_from(plan.units.origin).y,
        (run.options.correction, run.transition),
    )
    loss = compile_loss(run.options.loss, y, targets.n_classes, targets.clean, *correction)
    return replace(audit, losses=loss.values(held_out.scores))


def _with_provenance(checked: Checked, plan: Plan, seen: bool) -> Checked:
    if plan.judge is None or seen:
        return replace(checked, scores="fitted", picked=plan.picked)
    # A logistic fit judges the rows for a calibrated hinge.
    stand_in = plan.options.loss == "hinge" and plan.literal is None
    return replace(checked, scores="stand-in" if stand_in else "held out", picked=plan.picked)


def examiner_of(
    plan: Plan, noise: Noise, names: tuple[Any, ...] | None, segments: tuple[Segment, ...]
) -> Examiner:
    examiner = Examiner(noise, plan.units.origin, plan.bias, segments)
    if plan.options.loss != "hinge" or plan.judge is None:
        return examiner
    stand_in = LinearPredictor(
        plan.units.to_user(plan.judge.weights), names, plan.options.n_threads
    )
    return replace(examiner, bias=None, stand_in=stand_in)


def assemble(
    plan: Plan, classes: Array | None, names: tuple[Any, ...] | None, selected: Any, audit: Any
) -> Model:
    if len(plan.gross):
        rows = ", ".join(map(str, plan.gross[:MOST_NAMED_ROWS]))
        more = ", ..." if len(plan.gross) > MOST_NAMED_ROWS else ""
        each = "Clean row" if len(plan.gross) == 1 else "Each of the clean rows"
        warn(
            f"{each} {rows}{more} grossly contradicts the rest, and was treated as noisy. "
            "issues() lists it; check its label."
        )
    if plan.literal is not None and plan.history.n_selected[-1] == 0:
        warn("No row was admitted: every loss is above lambda_max. Raise it, or use the defaults.")
    weights = plan.units.to_user(plan.weights)
    if not np.isfinite(weights).all():
        raise ValueError("The fit gave a weight that is not finite. Rescale X, y or sample_weight.")
    params = plan.options.in_effect()
    if plan.options.correction == "auto":
        params["correction"] = plan.transition is not None and "forward"
    predictor = _predictor(plan, weights, names)
    return Model(
        classes, selected, plan.history, plan.converged, params, plan.transition, predictor, audit
    )


def _predictor(plan: Plan, weights: Floats, names: tuple[Any, ...] | None) -> Predictor:
    linear = LinearPredictor(weights, names, plan.options.n_threads)
    if not plan.members:
        return linear
    members = tuple((model.predictor(), mixing) for model, mixing in plan.members)
    return BlendPredictor(members, linear)
