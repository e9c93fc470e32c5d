"""`fit` on Dask collections."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from sprl._base.progress import progress_bar
from sprl._base.types import Flags
from sprl._data.options import Options
from sprl._data.problem import read_priors
from sprl._data.strata import sampling_rates
from sprl._learners.linear.dask.block import Block
from sprl._learners.linear.dask.cluster import later
from sprl._learners.linear.dask.reading import read_shards
from sprl._learners.linear.dask.tasks import Sample
from sprl._learners.linear.engine import Engine
from sprl._method.distributed import ClusterRows
from sprl._method.pilot import make_plan
from sprl._method.plan import Plan
from sprl._noise.interface import HeldOut, Noise
from sprl._results import assembly
from sprl._results.audit import Audit
from sprl._results.distributed import DistributedResult
from sprl._results.model import Model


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
    groups: Any,
    reviewed_idx: Any,
    **given: Any,
) -> Model:
    options = Options.read(**given).otherwise(n_threads=1)  # The workers are the parallelism.
    in_memory = {"estimator": estimator is not None, "groups": groups is not None}
    in_memory['learner="trees"'] = options.learner == "trees"
    if any(in_memory.values()):
        name = max(in_memory, key=in_memory.__getitem__)
        raise ValueError(f"{name} needs X in memory, not a Dask collection.")
    shards = read_shards(X, y, clean_idx, reviewed_idx, options.task, sample_weight, original_y)
    options = replace(options, learner="linear").completed(
        "regression" if shards.classes is None else "classification",
        sparse=shards.sparse,
        has_transition=transition_matrix is not None,
    )
    known = class_weight, transition_matrix, anchor
    priors = read_priors(shards.n_features, shards.names, shards.classes, options, *known)
    with progress_bar(options.progress) as tick:
        source = ClusterRows(shards, options, priors, tick)
        plan = make_plan(source)

    light = replace(plan, selected=None)
    if plan.judge is not None:
        noise = later(_given, value=plan.judge.noise)
    else:
        size = source.pilot_size()
        sample = source.sample(None if size is None else sampling_rates(source.counts, size))
        noise = later(_estimate_noise, sample, plan=light)
    shared = later(_given, value=light)  # One task holds the plan, which Dask does not look inside.
    audits = [later(_audit, block, shared, noise) for block in shards.blocks]
    selected = plan.selected
    if selected is None:
        selected = source.as_mask([later(_kept_rows, b, shared, noise) for b in shards.blocks])
    elif isinstance(selected, np.ndarray):  # The pilot was the whole fit.
        spans = pairwise(np.cumsum([0, *shards.lengths]))
        selected = source.as_mask([later(_given, value=selected[a:b]) for a, b in spans])
    model = assembly.assemble(plan, shards.classes, shards.names, selected, None)
    return DistributedResult.of(model, audits)


def _given(value: Any) -> Any:
    return value


def _estimate_noise(sample: Sample, plan: Plan) -> Noise:
    held_out = assembly.scores_to_judge(plan, sample.engine(plan.options, plan.units))
    return assembly.estimate_noise(plan, held_out, sample.targets)


def _scores(block: Block, plan: Plan) -> HeldOut:
    engine = Engine(block.features(), block.targets, plan.options, plan.units)
    return assembly.scores_to_judge(plan, engine)


def _kept_rows(block: Block, plan: Plan, noise: Noise) -> Flags:
    return assembly.kept_rows(plan, noise, _scores(block, plan), block.targets)


def _audit(block: Block, plan: Plan, noise: Noise) -> Audit:
    found = assembly.audit_rows(plan, noise, _scores(block, plan), block.targets)
    return replace(found, origin=block.origin, rows=block.first_row)
