"""A fit on Dask collections: the local steps, with sums over blocks in place of passes over X."""

from __future__ import annotations

import math
import uuid
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import dask
import numpy as np

from sprl._base import core
from sprl._base.progress import Tick, progress_bar
from sprl._base.types import Floats, Positions
from sprl._data.labels import count_scores
from sprl._data.options import Options
from sprl._data.problem import Priors, read_priors
from sprl._data.targets import check_some_weight
from sprl._learners.linear.dask import tasks
from sprl._learners.linear.dask.block import Block, Job
from sprl._learners.linear.dask.cluster import compute, later, merged, stacked
from sprl._learners.linear.dask.paced import DistributedModel
from sprl._learners.linear.dask.reading import Shards, read_shards
from sprl._learners.linear.dask.teams import Teams
from sprl._learners.linear.engine import Outcome, Run
from sprl._learners.linear.units import Units
from sprl._learners.pacing import pace
from sprl._method import linear as _linear
from sprl._method.pilot import pilot_rates, pilot_size
from sprl._method.plan import Plan
from sprl._method.planning import make_plan
from sprl._results.distributed import DistributedResult
from sprl._results.model import Model

MOST_PILOT_CELLS = 5e7  # one worker holds the pilot
LEAST_SAMPLED_ROWS = 5000  # of a block


def fit_distributed(
    X: Any,
    y: Any,
    clean_idx: Any,
    sample_weight: Any,
    original_y: Any,
    class_weight: Any,
    transition_matrix: Any,
    anchor: Any,
    estimator: Any,
    **given: Any,
) -> Model:
    if estimator is not None:
        raise ValueError("estimator needs X in memory, not a Dask collection.")
    options = Options.read(**given).otherwise(n_threads=1)  # workers are the parallelism
    shards = read_shards(X, y, clean_idx, options.task, sample_weight, original_y)
    options = options.completed(
        "regression" if shards.classes is None else "classification",
        sparse=shards.sparse,
        has_transition=transition_matrix is not None,
    )
    priors = read_priors(
        shards.n_features,
        shards.names,
        shards.classes,
        options,
        class_weight,
        transition_matrix,
        anchor,
    )
    with progress_bar(options.progress) as tick:
        return _Fit(shards, options, priors, tick).model()


class _Fit:
    """A `Source` on a cluster."""

    def __init__(self, shards: Shards, options: Options, priors: Priors, tick: Tick) -> None:
        self.shards, self.options, self.priors, self.tick = shards, options, priors, tick
        self.blocks, self.n_rows = shards.blocks, sum(shards.lengths)
        self.teams = Teams(self.blocks)
        self.class_weights: Floats | None = None
        self.dropped: Positions = np.empty(0, np.intp)
        self.pilot: Any = None  # a lazy Sample
        self.pilot_plan: Any = None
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
            has_clean_rows=bool(self.counts[1]),
            **fixed,
        )
        design.scale(sums, weight, bool(options.standardize))
        self.units = Units.of(design, pivots.origin)

    def sample(self, rates: Floats | None) -> Any:
        """Rows drawn at `rates` (noisy, clean), or all rows, on one worker."""
        fixed = {"rates": rates, "seed": self.options.seed, "class_weights": self.class_weights}
        return merged(
            tasks.join_samples, [later(tasks.draw, block, **fixed) for block in self.blocks]
        )

    def execute(self, run: Run) -> Outcome:
        shards, start = self.shards, run.anchor if run.start is None else run.start
        if start is None and self.counts[1]:
            clean = self.sample(np.array([0, 1.0]))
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
            self.dropped,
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

    def on_pilot(self, function: Callable[..., Any], **fixed: Any) -> Any:
        fixed |= {"options": self.options, "priors": self.priors, "units": self.units}
        return later(function, self.pilot, **fixed)

    def calibrate(self, rates: Floats | None) -> Plan:
        self.pilot = self.sample(rates)
        self.pilot, self.pilot_plan = dask.persist(self.pilot, self.on_pilot(tasks.calibrate))
        (plan,) = compute(later(tasks.without_rows, self.pilot_plan))
        self.units, self.dropped = plan.units, plan.dropped
        return plan

    def recalibrate(self, weights: Floats, transition: Floats | None) -> Floats:
        return compute(self.on_pilot(tasks.recalibrate, stage=(weights, transition)))[0]

    def model(self) -> Model:
        shards = self.shards
        n_classes = 0 if shards.classes is None else len(shards.classes)
        size = pilot_size(self.n_rows, shards.n_features, n_classes)
        most = math.ceil(MOST_PILOT_CELLS * self.n_rows / max(shards.n_stored, 1))
        if most < (size or self.n_rows):
            size = most
        plan = make_plan(self, size)

        scores = selected = None
        rates = None if size is None else pilot_rates(self.counts, size)
        if size is None and self.pilot_plan is not None:  # The pilot was the whole fit.
            spans = [slice(*ends) for ends in pairwise(np.cumsum([0, *shards.lengths]))]
            scores = [later(tasks.held_out, self.pilot_plan, rows=rows) for rows in spans]
            selected = self.as_mask(
                [later(tasks.selected, self.pilot_plan, rows=rows) for rows in spans]
            )

        final = {"weights": plan.weights, "units": plan.units}
        scores = scores or [later(tasks.scores, block, **final) for block in self.blocks]
        run = plan.parts[0].run
        noise = (
            later(tasks.given, value=plan.noise)
            if plan.noise
            else later(tasks.estimate_noise, self.sample(rates), run=run, **final)
        )
        audits = [
            later(tasks.audit, block, each, noise, run=run, dropped=self.dropped)
            for block, each in zip(self.blocks, scores, strict=True)
        ]
        selected = plan.parts[0].outcome.selected if selected is None else selected
        return DistributedResult.of(
            _linear.assemble(plan, shards.classes, shards.names, selected, None), audits
        )
