"""The method with trees, which goes on from where the method with a linear model ends."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sprl._base.threads import single_threaded
from sprl._base.types import Array
from sprl._data.features import is_sparse
from sprl._data.problem import Problem
from sprl._learners.linear.learner import LinearLearner
from sprl._learners.trees.learner import TreeLearner
from sprl._learners.trees.predictor import tree_matrix
from sprl._method import alternation, driver
from sprl._method.alternation import Candidates, Stage, Steps
from sprl._method.plan import Plan
from sprl._noise.classes import ClassNoise

# With fewer rows, a fold has too few leaves to improve on a linear model.
LEAST_ROWS, LEAST_ROWS_PER_CLASS = 200, 50
# An embedding spreads its signal over all columns, which suits a linear model and not trees.
LEAST_EMBEDDING_COLUMNS = 200
MOST_COLUMNS = 1000  # Beyond these, even finding that trees do not help costs many linear fits.
PROBED_ROWS = 100
SLIGHT_NOISE = 0.03  # With fewer wrong classes, recalibrated plain trees are as good as new ones.


def uses_trees(problem: Problem) -> bool:
    """Whether trees were asked for, or are allowed and may help."""
    if problem.options.learner != "auto":
        return problem.options.learner == "trees"
    targets, views = problem.targets, problem.views
    rows = np.flatnonzero(targets.used)
    if len(rows) < max(LEAST_ROWS, LEAST_ROWS_PER_CLASS * targets.n_classes):
        return False
    if is_sparse(problem.X) if views is None else views.trees is None:
        return False
    rows = rows[:: len(rows) // PROBED_ROWS]
    sample = problem.take_rows(rows) if views is None else tree_matrix(views)[rows]
    return sample.shape[1] <= MOST_COLUMNS and not _is_embedding(sample)


def _is_embedding(sample: Array) -> bool:
    """Whether there are many columns, and nine in ten take over a tenth as many values as rows."""
    if sample.shape[1] < LEAST_EMBEDDING_COLUMNS:
        return False
    distinct = np.diff(np.sort(sample, axis=0), axis=0) > 0
    return bool(np.mean(distinct.mean(axis=0) > 0.1) > 0.9)


@single_threaded()
def make_plan(problem: Problem, linear: LinearLearner) -> Plan:
    """If no candidate keeps any trees, the plan is that of the linear model."""
    priors, views = problem.priors, problem.views
    linear_steps, linear_candidates = driver.find_candidates(driver.steps_for(linear, priors))
    # Wrong numbers can ruin a plain linear fit. Wrong classes only make it less sure.
    is_classes = linear.targets.classes is not None
    base = linear_candidates.plain if is_classes else linear_candidates.paced.fit
    matrix, categorical = tree_matrix(views or problem.X), views.categorical if views else ()
    trees = TreeLearner(linear, base, matrix, categorical)
    steps = driver.steps_for(trees, priors).with_targets(linear_steps.targets)
    if problem.options.is_calibrated:
        candidates = _find_candidates(steps, trees, linear_candidates.paced)
    else:
        steps, candidates = driver.find_candidates(steps)
    if not (candidates.plain.members or candidates.paced.fit.members):
        steps, candidates = linear_steps, linear_candidates
    return driver.conclude(steps, candidates, priors, linear.units, None)


def _find_candidates(steps: Steps, trees: TreeLearner, linear: Stage) -> Candidates:
    """The rounds go on from the linear model or the plain trees, whichever explains the labels.

    A linear model takes a sharp bend or an exception for wrong labels. Its noise model would hide
    those rows from the trees, and so confirm itself.
    """
    plain, is_classes = steps.first_fit(), steps.targets.classes is not None
    start = steps.start(plain) if is_classes else steps.stage(plain, linear)
    if linear.surprises.sum() < start.surprises.sum():
        start, trees.base = linear, linear.fit
        if trees.options.learner == "trees":  # The rounds may end where they start.
            start = _with_trees(steps, linear)
    if is_classes and _share_wrong(steps, start) < SLIGHT_NOISE:
        return Candidates(steps.calibrated(plain, None), start, rounds=())
    return alternation.candidates_from(steps, plain, start)


def _with_trees(steps: Steps, linear: Stage) -> Stage:
    """One round, which does not weigh the noise, and so must leave the belief in it as it was."""
    stage = steps.stage(steps.learner.fit(steps.evidence(linear, 0.0)), linear)
    if isinstance(stage.noise, ClassNoise):
        return stage._replace(noise=replace(stage.noise, belief=linear.noise.belief))
    return stage


def _share_wrong(steps: Steps, stage: Stage) -> float:
    chances = stage.noise.chances(stage.fit.held_out, steps.targets)
    return float(chances[steps.targets.used].mean())
