"""The whole method for one learner, on rows in memory."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sprl._base.threads import single_threaded
from sprl._base.types import Floats, Positions
from sprl._data.problem import Priors
from sprl._learners.interface import Learner
from sprl._learners.linear.units import Units
from sprl._method import alternation, literal
from sprl._method.alternation import Candidates, Steps
from sprl._method.measurements import number_steps
from sprl._method.plan import Judge, Plan
from sprl._method.sources import class_steps
from sprl._noise.classes import ClassNoise
from sprl._noise.paired_classes import overall_transition, with_pairs
from sprl._noise.sources import SourceNoise
from sprl._noise.statistics import softmax
from sprl._noise.tolerance import with_tolerance


def steps_for(learner: Learner, priors: Priors) -> Steps:
    if learner.targets.classes is None:
        return number_steps(learner, learner.targets)
    return class_steps(learner, priors)


@single_threaded()
def fit_whole(learner: Learner, priors: Priors, units: Units, rows: Positions | None) -> Plan:
    """`rows` are the positions of the learner's rows in X, if they are not all of them."""
    steps, candidates = find_candidates(steps_for(learner, priors))
    return conclude(steps, candidates, priors, units, rows)


def find_candidates(steps: Steps) -> tuple[Steps, Candidates]:
    if steps.learner.options.is_calibrated:
        return alternation.find_candidates(steps)
    return literal.find_candidates(steps)


def conclude(
    steps: Steps, candidates: Candidates, priors: Priors, units: Units, rows: Positions | None
) -> Plan:
    """Stack the candidates, and judge the labels by the result."""
    learner, targets, paced = steps.learner, steps.targets, candidates.paced
    fit = steps.stack(candidates).fit
    noise = steps.final_noise(fit, paced)
    judge = with_tolerance(with_pairs(noise, fit.held_out, targets), priors.tolerance)
    chances = judge.chances(fit.held_out, targets)
    gross = np.flatnonzero(
        (chances > 0.5) & targets.clean & targets.used & ~learner.targets.settled
    )

    options, transition, run = learner.options, None, candidates.run
    if run is None:
        history = alternation.history(candidates, (chances <= 0.5) & targets.used)
        options = alternation.in_effect(learner.options_of(paced.fit))
    else:
        assert candidates.outcome is not None
        history, options, transition = candidates.outcome.history, run.options, run.transition
    if run is None and options.correction and isinstance(noise, ClassNoise):
        transition = noise.believed_transition()
    elif isinstance(noise, SourceNoise):
        transition = overall_transition(judge, fit.held_out, targets)

    weights = judged_weights = learner.expanded(fit.weights)
    bias = None
    if priors.class_weight is not None:
        totals = targets.weights @ softmax(fit.scores)
        bias = _odds_shift(priors.class_weight, totals)
        weights = np.vstack([weights[:-1], weights[-1] + bias])
    return Plan(
        units,
        weights,
        options,
        history,
        candidates.converged,
        Judge(judge, judged_weights, fit.held_out),
        transition,
        run and replace(run, start=None, anchor=None),
        candidates.outcome and candidates.outcome.selected,
        tuple(member for member in fit.members if member.mixing.any()),
        gross if rows is None else rows[gross],
        picked=bool(learner.targets.sampled.any() and not targets.sampled.any()),
        bias=bias,
    )


def _odds_shift(class_weight: Floats | str, totals: Floats) -> Floats:
    """Weighting a true class by m multiplies its odds by m. `totals` are the classes' sizes."""
    factors = 1 / np.maximum(totals, 1e-12) if isinstance(class_weight, str) else class_weight
    shifts = np.log(np.maximum(factors / factors.max(), 1e-100))
    return np.diff(shifts) if len(shifts) == 2 else shifts
