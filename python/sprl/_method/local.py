"""A fit on rows in memory."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from sprl._base.progress import Tick
from sprl._base.threads import single_threaded
from sprl._base.types import Floats, Positions
from sprl._data.features import read_features
from sprl._data.problem import Problem
from sprl._data.strata import draw_sample, stratum_counts
from sprl._learners.linear.engine import Engine, Outcome, Run
from sprl._learners.linear.learner import LinearLearner
from sprl._learners.linear.units import Units
from sprl._method import driver, pilot, with_trees
from sprl._method.plan import Plan
from sprl._noise.confusions import rows_for_sources


class LocalRows:
    """A `Source` in memory."""

    def __init__(self, problem: Problem, tick: Tick) -> None:
        assert problem.features is not None
        self.engine = Engine(problem.features, problem.targets, problem.options)
        self.targets, self.options, self.priors = problem.targets, problem.options, problem.priors
        self.units, self.tick = self.engine.units, tick
        self.pilot_rows: Positions | None = None

    @cached_property
    def counts(self) -> Floats:
        return stratum_counts(self.targets)

    def pilot_size(self) -> int | None:
        design = self.engine.design
        n_classes, answers = self.targets.n_classes, self.targets.provenance.answers
        least = 0 if answers is None else rows_for_sources(answers, n_classes)
        return pilot.pilot_size(design.n_rows, design.n_features, n_classes, least)

    def execute(self, run: Run) -> Outcome:
        return self.engine.run(run, self.tick)

    @single_threaded()
    def draw_pilot(self, rates: Floats | None) -> None:
        engine = self.engine
        if rates is not None:
            self.pilot_rows, targets = draw_sample(self.targets, rates, self.options.seed or 0)
            features = read_features(engine.features.data[self.pilot_rows])
            engine = Engine(features, targets, self.options, self.units)
        self.pilot = LinearLearner(engine, self.priors.anchor, self.tick, rates is None)

    def on_pilot(self, step: Callable[[LinearLearner, Positions | None], Any]) -> Any:
        return step(self.pilot, self.pilot_rows)

    def adopt(self, units: Units) -> None:
        self.units = units
        self.engine.adopt(units)


def plan_locally(problem: Problem, tick: Tick) -> tuple[Plan, Engine | None]:
    """The plan, and the engine that can score its rows if the learner has columns."""
    if problem.estimator is not None:
        from sprl._learners.wrapped import WrappedLearner

        units = Units(np.empty(0), np.empty(0), np.empty(0), intercept=True)
        return driver.fit_whole(WrappedLearner(problem, tick), problem.priors, units, None), None
    source = LocalRows(problem, tick)
    if with_trees.uses_trees(problem):
        source.draw_pilot(None)
        return with_trees.make_plan(problem, source.pilot), None
    return pilot.make_plan(source), source.engine
