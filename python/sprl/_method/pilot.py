"""A linear fit, wherever its rows are.

A large fit runs the method on a sample, the pilot. Each candidate that earns a share there is then
fitted once more, on all rows, and stacked again.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from sprl._base.threads import single_threaded
from sprl._base.types import Floats, Positions
from sprl._data.options import Options
from sprl._data.problem import Priors
from sprl._data.strata import sampling_rates
from sprl._learners.interface import Fit
from sprl._learners.linear.engine import Engine, Outcome, Run
from sprl._learners.linear.learner import TOLERANCE, LinearLearner
from sprl._learners.linear.units import Units
from sprl._method import driver
from sprl._method.alternation import Candidates
from sprl._method.numbers import NumberSteps
from sprl._method.plan import Judge, Plan, without_outliers
from sprl._noise.classes import ClassNoise
from sprl._noise.interface import KEEP_BELOW, Evidence
from sprl._noise.numbers import LabelScale

PILOT_ROWS = 20_000
PILOT_ROWS_PER_FEATURE = 50
PILOT_ROWS_PER_CLASS = 200
LEAST_CLASS_ROWS = 3000  # A solve that starts on a sample could lose a smaller class.


class Source(Protocol):
    """The rows of a fit, in memory or on a cluster."""

    options: Options
    priors: Priors
    units: Units

    @property
    def counts(self) -> Floats:
        """Of the rows in each stratum."""

    def pilot_size(self) -> int | None: ...

    def execute(self, run: Run) -> Outcome: ...

    def draw_pilot(self, rates: Floats | None) -> None:
        """With no `rates`, the pilot is all rows."""

    def on_pilot(self, step: Callable[[LinearLearner, Positions | None], Any]) -> Any:
        """step(the pilot's learner, the positions of its rows)."""

    def adopt(self, units: Units) -> None: ...


class Draft(NamedTuple):
    """The pilot's candidates, and the runs that repeat the plain and the paced one on all rows."""

    units: Units
    candidates: Candidates
    reviewed: Any
    runs: tuple[Run | None, Run | None]


def pilot_size(n_rows: int, n_features: int, n_classes: int, least: int = 0) -> int | None:
    """Enough rows for the method, or None for all. A sample must save much to repay its runs."""
    size = max(PILOT_ROWS, PILOT_ROWS_PER_FEATURE * n_features, PILOT_ROWS_PER_CLASS * n_classes)
    size = max(size, least)
    return size if 3 * size < n_rows else None


def make_plan(source: Source) -> Plan:
    options, priors = source.options, source.priors
    estimates_noise = options.correction and priors.transition is None
    if options.preset and not (
        options.refit or (estimates_noise and not isinstance(options.loss, str))
    ):
        return _preset_plan(source)
    if (size := source.pilot_size()) is None:
        source.draw_pilot(None)
        plan = source.on_pilot(partial(_fit_whole, priors=priors))
        source.adopt(plan.units)
    else:
        plan = _scaled_up(source, sampling_rates(source.counts, size))
    if options.loss == "hinge" and options.is_calibrated:
        # Hinge scores are no probabilities, so the logistic fit chooses the rows for it.
        unpaced = replace(plan.options, lambda_max=math.inf)
        anchor = None if priors.anchor is None else plan.units.from_user(priors.anchor)
        unpaced = unpaced if anchor is not None else replace(unpaced, theta=0.0)
        run = Run(unpaced, plan.weights, anchor, None, plan.judge.kept_rows, TOLERANCE)
        plan = replace(plan, weights=source.execute(run).weights)
    return plan


def _preset_plan(source: Source) -> Plan:
    """One run of Algorithm 1, with nothing calibrated."""
    options, priors, units = source.options, source.priors, source.units
    anchor = None if priors.anchor is None else units.from_user(priors.anchor)
    if anchor is None and not source.counts[-1]:  # Theta has nothing to pull towards.
        options = replace(options, theta=0.0)
    run = Run(options, None, anchor, priors.transition)
    weights, selected, history, converged = source.execute(run)
    return Plan(units, weights, options, history, converged, None, run.transition, run, selected)


def _fit_whole(learner: LinearLearner, rows: Positions | None, priors: Priors) -> Plan:
    return driver.fit_whole(learner, priors, learner.units, rows)


def _scaled_up(source: Source, rates: Floats) -> Plan:
    growth = source.counts.sum() / (rates @ source.counts)
    sampled = source.counts[:-1].min() >= LEAST_CLASS_ROWS
    source.draw_pilot(rates)
    fixed = {"priors": source.priors, "growth": growth}
    draft = source.on_pilot(partial(_draft, from_sample=sampled, **fixed))
    source.adopt(draft.units)
    outcomes = [run and source.execute(run) for run in draft.runs]
    weights = [outcome and outcome.weights for outcome in outcomes]
    plan = source.on_pilot(partial(_finish, draft=draft, weights=weights, **fixed))
    if plan.literal is not None and (outcome := outcomes[1]):
        _, selected, history, converged = outcome
        return replace(plan, selected=selected, history=history, converged=converged)
    n_selected = np.round(plan.history.n_selected * growth).astype(int)
    return replace(plan, history=replace(plan.history, n_selected=n_selected))


@single_threaded()
def _draft(
    learner: LinearLearner, rows: Any, priors: Priors, growth: float, from_sample: bool
) -> Draft:
    steps, candidates = driver.find_candidates(driver.steps_for(learner, priors))
    plain, (paced, noise, _) = candidates.plain, candidates.paced

    def repeated(fit: Fit, judge: Callable[[Engine], Evidence]) -> Run:
        run = fit.state.run
        tolerance = run.tolerance * min(1, 10 / growth)
        judged = partial(_judged, judge=judge)
        return replace(run, judge=judged, tolerance=tolerance, from_sample=from_sample)

    runs: list[Run | None] = [None, None]
    if (run := candidates.run) is not None:
        tol = learner.options.tol or (run.options.tol or 0) * growth
        runs[1] = replace(run, options=replace(run.options, tol=tol))
    else:
        _, plain_share, paced_share = steps.stack(candidates)
        if plain_share:
            scale = steps.scale if isinstance(steps, NumberSteps) else None
            runs[0] = repeated(plain, partial(_plausible, scale=scale))
        if paced_share and isinstance(noise, ClassNoise) and learner.options.correction:
            runs[1] = repeated(
                paced, partial(_through, transition=learner.usable(noise.transition))
            )
        elif paced_share and isinstance(noise, ClassNoise):
            runs[1] = repeated(paced, Judge(noise, paced.weights).kept_rows)
        elif paced_share:
            of_numbers = learner.targets.classes is None
            variance_weights = learner.variance_weights(paced) if of_numbers else None
            judge = Judge(noise, paced.weights, None, variance_weights)
            runs[1] = repeated(paced, partial(judge.evidence, threshold=KEEP_BELOW))
    return Draft(learner.units, candidates, steps.targets.reviewed, (runs[0], runs[1]))


def _judged(engine: Engine, judge: Callable[[Engine], Evidence]) -> Evidence:
    return without_outliers(engine, judge(engine))


def _plausible(engine: Engine, scale: LabelScale | None) -> Evidence:
    rows = None if scale is None else ~scale.is_absurd(engine.targets.y)
    return Evidence.at_face_value(engine.targets, rows)


def _through(engine: Engine, transition: Floats | None) -> Evidence:
    return Evidence(engine.targets.y, engine.targets.weights, engine.targets.clean, transition)


@single_threaded()
def _finish(
    learner: LinearLearner,
    rows: Positions,
    draft: Draft,
    weights: list[Floats | None],
    priors: Priors,
    growth: float,
) -> Plan:
    steps = driver.steps_for(learner, priors)
    if draft.reviewed is not None:
        steps = steps.with_targets(replace(learner.targets, reviewed=draft.reviewed))

    def on_all_rows(fit: Fit, found: Floats) -> Fit:
        """A row's pull on its own score shrinks as the rows grow."""
        pull = (fit.scores - learner.columns.scores(fit.weights)) / growth
        pull[learner.outliers] = 0
        variances = fit.held_out.variances
        held_out = replace(
            fit.held_out,
            scores=learner.columns.scores(found) + pull,
            variances=None if variances is None else variances / growth,
        )
        held_out.scores[learner.outliers] = fit.scores[learner.outliers]
        return replace(fit, weights=found, held_out=held_out)

    candidates = draft.candidates
    plain, paced = candidates.plain, candidates.paced
    if weights[0] is not None:
        plain = steps.calibrated(on_all_rows(plain, weights[0]), None)
    if weights[1] is not None:
        fit = on_all_rows(paced.fit, weights[1])
        paced = paced._replace(fit=fit if candidates.run else steps.calibrated(fit, paced))
    plan = driver.conclude(
        steps, replace(candidates, plain=plain, paced=paced), priors, draft.units, rows
    )
    assert plan.judge is not None
    assert plan.judge.held_out is not None
    clean = learner.targets.clean
    verified = rows[clean], plan.judge.held_out.scores[clean]
    return replace(plan, judge=replace(plan.judge, held_out=None, verified=verified), selected=None)
