"""A fit on Dask collections: the local steps, with sums over blocks in place of passes over X."""

from __future__ import annotations

import math
import uuid
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import dask
import numpy as np

from sprl._base import core
from sprl._base.progress import Tick
from sprl._base.types import Floats, Positions
from sprl._data.labels import count_scores
from sprl._data.options import Options
from sprl._data.problem import Priors
from sprl._data.targets import check_some_weight
from sprl._learners.linear.dask import tasks
from sprl._learners.linear.dask.block import Block, Job
from sprl._learners.linear.dask.cluster import compute, later, merged, stacked
from sprl._learners.linear.dask.paced import DistributedModel
from sprl._learners.linear.dask.reading import Shards
from sprl._learners.linear.dask.teams import Teams
from sprl._learners.linear.engine import Outcome, Run
from sprl._learners.linear.learner import LinearLearner
from sprl._learners.linear.units import Units
from sprl._learners.pacing import pace
from sprl._method.pilot import pilot_size

MOST_PILOT_CELLS = 5e7  # one worker holds the pilot
LEAST_SAMPLED_ROWS = 5000  # of a block


class ClusterRows:
    """A `Source` on a cluster."""

    def __init__(self, shards: Shards, options: Options, priors: Priors, tick: Tick) -> None:
        self.shards, self.options, self.priors, self.tick = shards, options, priors, tick
        self.blocks, self.n_rows = shards.blocks, sum(shards.lengths)
        self.teams = Teams(self.blocks)
        self.class_weights: Floats | None = None
        self.pilot: Any = None  # This is a lazy Sample, with the units that it was drawn in.
        if priors.class_weight is not None and not options.shifts_odds:
            self.class_weights = priors.label_weights(self.teams.total(tasks.class_totals)[0])
            self.priors = replace(priors, class_weight=None)

        fixed = {"class_weights": self.class_weights}
        self.counts, self.total_weight = self.teams.total(tasks.counts, **fixed)
        check_some_weight(self.total_weight)
        each = (
            compute(later(tasks.pivots, block, options=options, **fixed)) for block in self.blocks
        )
        pivots = next(found for (found,) in each if found is not None)
        design = core.Design(core.dense(np.empty((0, shards.n_features))), 1)
        pivots.impose(design)
        sums, weight = self.teams.total(
            tasks.column_sums,
            units=pivots,
            options=options,
            has_clean_rows=bool(self.counts[-1]),
            **fixed,
        )
        design.scale(sums, weight, bool(options.standardize))
        self.units = Units.of(design, pivots.origin)

    def sample(self, rates: Floats | None) -> Any:
        """Rows drawn at `rates`, or all rows, on one worker."""
        fixed = {"rates": rates, "seed": self.options.seed, "class_weights": self.class_weights}
        return merged(
            tasks.join_samples, [later(tasks.draw, block, **fixed) for block in self.blocks]
        )

    def execute(self, run: Run) -> Outcome:
        shards, start = self.shards, run.anchor if run.start is None else run.start
        if start is None and self.counts[-1]:
            clean = self.sample(np.eye(len(self.counts))[-1])
            start = compute(later(tasks.fit_clean_rows, clean, run=run, units=self.units))[0]
            run = replace(run, anchor=start)
        uses_gram = core.suits_gram(self.n_rows, shards.n_features, shards.n_stored)
        # Each block's sample starts at its first row, so short blocks would be overcounted.
        long_blocks = self.n_rows > LEAST_SAMPLED_ROWS * len(self.blocks)
        uses_sample = long_blocks and run.uses_sample(self.n_rows, uses_gram)
        threads = self.options.n_threads or 1
        job = Job(
            uuid.uuid4().hex,
            run,
            self.units,
            uses_gram,
            uses_sample,
            threads,
            self.class_weights,
        )
        shape = shards.n_features + 1, count_scores(shards.classes)
        first = np.zeros(shape) if start is None else start
        model = DistributedModel(self.teams, job, first, self.total_weight)
        if start is None:
            model.select(math.inf)
            model.refit()
        history, converged = pace(model, run.options, self.tick)
        masks = [
            later(Block.selected, block, job=job, choice=model.choice) for block in self.blocks
        ]
        return Outcome(model.weights, self.as_mask(masks), history, converged)

    def as_mask(self, pieces: list[Any]) -> Any:
        return stacked(pieces, self.shards.lengths, np.empty(0, bool))

    def pilot_size(self) -> int | None:
        shards = self.shards
        n_classes = 0 if shards.classes is None else len(shards.classes)
        size = pilot_size(self.n_rows, shards.n_features, n_classes)
        most = math.ceil(MOST_PILOT_CELLS * self.n_rows / max(shards.n_stored, 1))
        return most if most < (size or self.n_rows) else size

    def draw_pilot(self, rates: Floats | None) -> None:
        self.pilot = dask.persist(self.sample(rates))[0], self.units, rates is None

    def on_pilot(self, step: Callable[..., Any]) -> Any:
        sample, units, whole = self.pilot
        fixed = {"options": self.options, "priors": self.priors, "units": units, "whole": whole}
        return compute(later(_on_sample, sample, step=step, **fixed))[0]

    def adopt(self, units: Units) -> None:
        self.units = units


def _on_sample(
    sample: tasks.Sample,
    step: Callable[[LinearLearner, Positions], Any],
    options: Options,
    priors: Priors,
    units: Units,
    whole: bool,
) -> Any:
    engine = sample.engine(options, units)
    return step(LinearLearner(engine, priors.anchor, lambda: None, may_compress=whole), sample.rows)
