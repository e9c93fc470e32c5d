"""A fit on Dask collections: the local steps, with sums over blocks in place of passes over X."""

from __future__ import annotations

import math
import sys
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import dask
import numpy as np

from sprl import _core, _defaults, _linear
from sprl._audit import Audit
from sprl._calibration import classification
from sprl._calibration.plan import Noise, Plan
from sprl._dask.block import Block, Job
from sprl._dask.cluster import compute, later, merged, stacked
from sprl._dask.model import DistributedResult
from sprl._dask.paced import DistributedModel
from sprl._dask.reading import Shards, read_shards
from sprl._dask.teams import Teams
from sprl._engine import Engine, Outcome, Run, measure
from sprl._input.features import is_sparse, read_features
from sprl._input.labels import count_scores
from sprl._model import Model
from sprl._options import Options
from sprl._pacing import pace
from sprl._pilot import draw_pilot, pilot_rates, pilot_size, stratum_counts
from sprl._planning import make_plan
from sprl._problem import Priors, read_priors
from sprl._progress import Tick, progress_bar
from sprl._targets import Targets, check_some_weight
from sprl._types import Floats, Positions
from sprl._units import Units, label_origin

MOST_PILOT_CELLS = 5e7  # one worker holds the pilot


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


@dataclass(frozen=True)
class _Sample:
    data: Any
    targets: Targets
    rows: Positions

    def engine(self, options: Options, units: Units) -> Engine:
        return Engine(read_features(self.data), self.targets, options, units)


class _Fit:
    """A `Source` on a cluster."""

    def __init__(self, shards: Shards, options: Options, priors: Priors, tick: Tick) -> None:
        self.shards, self.options, self.priors, self.tick = shards, options, priors, tick
        self.blocks, self.n_rows = shards.blocks, sum(shards.lengths)
        self.teams = Teams(self.blocks)
        self.class_weights: Floats | None = None
        self.dropped: Positions = np.empty(0, np.intp)
        self.pilot: Any = None  # a lazy _Sample
        self.pilot_plan: Any = None
        if priors.weights_labels(options):
            self.class_weights = priors.label_weights(self.teams.total(_class_totals)[0])
            self.priors = replace(priors, class_weight=None)

        fixed = {"class_weights": self.class_weights}
        self.counts, self.total_weight = self.teams.total(_counts, **fixed)
        check_some_weight(self.total_weight)
        each = (compute(later(_pivots, block, options=options, **fixed)) for block in self.blocks)
        pivots = next(found for (found,) in each if found is not None)
        design = _core.Design(_core.dense(np.empty((0, shards.n_features))), 1)
        pivots.impose(design)
        sums, weight = self.teams.total(
            _measure,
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
        return merged(_join_samples, [later(_draw, block, **fixed) for block in self.blocks])

    def execute(self, run: Run) -> Outcome:
        shards, start = self.shards, run.anchor if run.start is None else run.start
        if start is None and self.counts[1]:
            clean = self.sample(np.array([0, 1.0]))
            start = compute(later(_fit_clean_rows, clean, run=run, units=self.units))[0]
            run = replace(run, anchor=start)
        uses_gram = _core.suits_gram(self.n_rows, shards.n_features, shards.n_stored)
        threads = self.options.n_threads or 1
        job = Job(
            uuid.uuid4().hex, run, self.units, uses_gram, threads, self.dropped, self.class_weights
        )
        first = (
            np.zeros((shards.n_features + 1, count_scores(shards.classes)))
            if start is None
            else start
        )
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
        self.pilot, self.pilot_plan = dask.persist(self.pilot, self.on_pilot(_calibrate))
        (plan,) = compute(later(_without_rows, self.pilot_plan))
        self.units, self.dropped = plan.units, plan.dropped
        return plan

    def recalibrate(self, weights: Floats, transition: Floats | None) -> Floats:
        return compute(self.on_pilot(_recalibrate, stage=(weights, transition)))[0]

    def model(self) -> Model:
        shards = self.shards
        n_classes = 0 if shards.classes is None else len(shards.classes)
        size = pilot_size(self.n_rows, shards.n_features, n_classes)
        if (most := MOST_PILOT_CELLS * self.n_rows / max(shards.n_stored, 1)) < (
            size or self.n_rows
        ):
            size = math.ceil(most)
        plan = make_plan(self, size)

        scores = selected = None
        rates = None if size is None else pilot_rates(self.counts, size)
        if size is None and self.pilot_plan is not None:  # The pilot was the whole fit.
            spans = [slice(*ends) for ends in pairwise(np.cumsum([0, *shards.lengths]))]
            scores = [later(_held_out, self.pilot_plan, rows=rows) for rows in spans]
            selected = self.as_mask(
                [later(_selected, self.pilot_plan, rows=rows) for rows in spans]
            )

        final = {"weights": plan.weights, "units": plan.units}
        scores = scores or [later(_scores, block, **final) for block in self.blocks]
        run = plan.parts[0].run
        noise = (
            later(_given, value=plan.noise)
            if plan.noise
            else later(_estimate_noise, self.sample(rates), run=run, **final)
        )
        audits = [
            later(_audit, block, each, noise, run=run, dropped=self.dropped)
            for block, each in zip(self.blocks, scores, strict=True)
        ]
        selected = plan.parts[0].outcome.selected if selected is None else selected
        return DistributedResult.of(
            _linear.assemble(plan, shards.classes, shards.names, selected, None), audits
        )


def _class_totals(block: Block) -> tuple[Floats]:
    return (block.targets.class_totals(),)


def _counts(block: Block, class_weights: Floats | None) -> tuple[Floats, float]:
    targets = block.adjusted(class_weights)
    return stratum_counts(targets), targets.weights.sum()


def _pivots(block: Block, options: Options, class_weights: Floats | None) -> Units | None:
    targets, design = block.adjusted(class_weights), block.design()
    if not targets.weights.any():
        return None
    with block.features().naming_cells():
        design.choose_pivots(
            targets.weights, bool(options.fit_intercept), bool(options.standardize)
        )
    return Units.of(design, label_origin(targets, bool(options.fit_intercept)))


def _given(value: Any) -> Any:
    return value


def _measure(
    block: Block, units: Units, options: Options, has_clean_rows: bool, class_weights: Floats | None
) -> tuple[Floats, float]:
    with block.features().naming_cells():
        return measure(block.design(units), block.adjusted(class_weights), options, has_clean_rows)


def _draw(block: Block, rates: Floats | None, seed: int, class_weights: Floats | None) -> _Sample:
    targets = block.adjusted(class_weights)
    rows = (
        np.arange(len(targets.y))
        if rates is None
        else draw_pilot(targets, rates, [seed, block.first_row])
    )
    return _Sample(block.data[rows], targets.take(rows), rows + block.first_row)


def _join_samples(*samples: _Sample) -> _Sample:
    tables = [sample.data for sample in samples]
    data = (
        sys.modules["scipy.sparse"].vstack(tables, "csr")
        if any(map(is_sparse, tables))
        else np.concatenate(tables)
    )
    targets = Targets.joined([sample.targets for sample in samples])
    return _Sample(data, targets, np.concatenate([sample.rows for sample in samples]))


def _fit_clean_rows(sample: _Sample, run: Run, units: Units) -> Floats:
    engine = sample.engine(run.options, units)
    solver = engine.solver(run)
    engine.mask(run, solver).start_from_clean_rows()
    return solver.coefs


def _calibrate(sample: _Sample, options: Options, priors: Priors, units: Units) -> Plan:
    plan = _defaults.calibrate(sample.engine(options, units), priors, lambda: None)
    return replace(plan, dropped=sample.rows[plan.dropped])


def _recalibrate(
    sample: _Sample, stage: Any, options: Options, priors: Priors, units: Units
) -> Floats:
    return classification.recalibrated(sample.engine(options, units), priors, *stage)


def _without_rows(plan: Plan) -> Plan:
    parts = [replace(p, outcome=replace(p.outcome, selected=np.empty(0, bool))) for p in plan.parts]
    return replace(plan, parts=parts, held_out=None)


def _held_out(plan: Plan, rows: slice) -> Floats:
    assert plan.held_out is not None
    return plan.held_out[rows]


def _selected(plan: Plan, rows: slice) -> Any:
    return plan.parts[0].outcome.selected[rows]


def _scores(block: Block, weights: Floats, units: Units) -> Floats:
    return block.design(units).scores(weights) + units.origin


def _estimate_noise(sample: _Sample, run: Run, weights: Floats, units: Units) -> Noise:
    scores = sample.engine(run.options, units).design.scores(weights) + units.origin
    return _linear.estimate_noise(scores, sample.targets, run)


def _audit(block: Block, scores: Floats, noise: Noise, run: Run, dropped: Positions) -> Audit:
    audit = _linear.judge(
        noise, run, np.require(scores, requirements="A"), block.targets, block.own(dropped)
    )
    return replace(audit, origin=block.origin, rows=block.first_row)
