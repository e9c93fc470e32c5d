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
from sprl._method.alternation import NEGLIGIBLE, Candidates, Steps
from sprl._method.plan import Plan

# With fewer rows, a fold has too few leaves to improve on a linear model.
LEAST_ROWS, LEAST_ROWS_PER_CLASS = 200, 50
# An embedding spreads its signal over all columns, which suits a linear model and not trees.
LEAST_EMBEDDING_COLUMNS = 200
MOST_COLUMNS = 1000  # Beyond these, even finding that trees do not help costs many linear fits.
PROBED_ROWS = 100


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
    priors, views = problem.priors, problem.views
    linear_steps, linear_candidates = driver.find_candidates(driver.steps_for(linear, priors))
    paced = linear_candidates.paced
    is_noisy = paced.noise.belief > 0.5
    base = paced.fit if is_noisy or linear.targets.classes is None else linear_candidates.plain
    matrix, categorical = tree_matrix(views or problem.X), views.categorical if views else ()
    trees = TreeLearner(linear, base, matrix, categorical)
    steps = driver.steps_for(trees, priors).with_targets(linear_steps.targets)
    if not problem.options.is_calibrated:
        steps, candidates = driver.find_candidates(steps)
    elif linear.targets.classes is None:
        candidates = _for_numbers(steps, linear_candidates)
    elif is_noisy:
        candidates = _for_noisy_classes(steps, linear_candidates)
    else:
        candidates = _for_classes(steps, trees)
    if not (candidates.plain.members or candidates.paced.fit.members):
        steps, candidates = linear_steps, linear_candidates
    return driver.conclude(steps, candidates, priors, linear.units, None)


def _for_numbers(steps: Steps, linear: Candidates) -> Candidates:
    """The rounds start from the plain trees if they explain the labels better.

    A linear model takes a sharp bend for wrong labels, and would hide those rows from the trees.
    """
    plain = steps.first_fit()
    starts = linear.paced, steps.stage(plain, linear.paced)
    start = min(starts, key=lambda stage: stage.surprises.sum())
    return alternation.candidates_from(steps, plain, start)


def _for_classes(steps: Steps, trees: TreeLearner) -> Candidates:
    """Where the labels are probably right, the rounds start from the plain trees."""
    plain = steps.first_fit()
    start = steps.start(plain)
    trees.stake = start.noise.belief
    return alternation.candidates_from(steps, plain, start)


def _for_noisy_classes(steps: Steps, linear: Candidates) -> Candidates:
    """The rounds start from the linear noise model. Plain trees are grown only if it is doubted."""
    candidates = alternation.candidates_from(steps, linear.plain, linear.paced)
    if candidates.paced.noise.belief > 1 - NEGLIGIBLE:
        return candidates
    return replace(candidates, plain=steps.calibrated(steps.first_fit(), None))
