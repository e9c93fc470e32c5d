"""The method with trees, which goes on from where the method with a linear model ends."""

from __future__ import annotations

from dataclasses import replace

from sprl._base.threads import single_threaded
from sprl._data.features import is_sparse
from sprl._data.problem import Problem
from sprl._learners.linear.learner import LinearLearner
from sprl._learners.trees.learner import TreeLearner
from sprl._learners.trees.predictor import tree_matrix
from sprl._method import alternation, driver
from sprl._method.alternation import Candidates, Steps
from sprl._method.plan import Plan
from sprl._noise.interface import Evidence

LEAST_ROWS = 200  # With fewer, a fold has too few leaves to improve on a linear model.
MOST_COLUMNS = 200  # Wider tables are embeddings or the like: slow for trees, and near to linear.


def uses_trees(problem: Problem) -> bool:
    """Whether trees were asked for, or are allowed and may help."""
    if problem.options.learner != "auto":
        return problem.options.learner == "trees"
    assert problem.features is not None
    if problem.views is None:
        dense, width = not is_sparse(problem.X), problem.features.matrix.n_features
    else:
        dense = problem.views.trees is not None
        width = tree_matrix(problem.views).shape[1]
    return dense and width <= MOST_COLUMNS and problem.targets.used.sum() >= LEAST_ROWS


@single_threaded()
def make_plan(problem: Problem, linear: LinearLearner) -> Plan:
    priors, views = problem.priors, problem.views
    trees = TreeLearner(linear, tree_matrix(views or problem.X), views.categorical if views else ())
    if not problem.options.is_calibrated:
        return driver.fit_whole(trees, priors, linear.units, None)
    linear_steps, found = driver.find_candidates(driver.steps_for(linear, priors))
    steps = driver.steps_for(trees, priors).with_targets(linear_steps.targets)
    return driver.conclude(steps, _go_on(steps, found), priors, linear.units, None)


def _go_on(steps: Steps, linear: Candidates) -> Candidates:
    plain, start = replace(linear.plain, settled=False), linear.paced
    if steps.targets.classes is None:
        plain = steps.learner.fit(Evidence.at_face_value(steps.targets, steps.plausible), plain)
        if start.noise.belief < 0.5:
            start = steps.stage(plain, start)
    elif start.noise.belief < 0.5:
        plain = steps.learner.fit(Evidence.at_face_value(steps.targets), plain)
        start = steps.start(plain)
    return alternation.candidates_from(steps, plain, start)
