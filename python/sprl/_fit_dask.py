"""`fit` on Dask collections."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import dask
import numpy as np

from sprl._base.progress import progress_bar
from sprl._base.types import Array, Flags
from sprl._data.attributes import Segment
from sprl._data.problem import Arguments
from sprl._data.provenance import Provenance
from sprl._data.strata import sampling_rates
from sprl._learners.linear.dask.block import Block
from sprl._learners.linear.dask.cluster import compute, later, merged
from sprl._learners.linear.dask.reading import Shards, read_shards
from sprl._learners.linear.dask.tasks import Sample
from sprl._learners.linear.engine import Engine
from sprl._method.distributed import ClusterRows
from sprl._method.pilot import make_plan
from sprl._method.plan import Plan
from sprl._noise.interface import HeldOut, Noise
from sprl._noise.tolerance import with_tolerance
from sprl._results import assembly
from sprl._results.audit import Audit
from sprl._results.distributed import DistributedResult
from sprl._results.examiner import Examiner
from sprl._results.findings import Findings
from sprl._results.model import Model


@dataclass(frozen=True)
class TableFacts:
    """What `fit_table` knows of a Dask frame beyond `fit`'s arguments."""

    classes: Array | None
    provenances: list[Any]  # A lazy Provenance for each block that has rows.
    segments: tuple[Segment, ...]

    def added_to(self, shards: Shards) -> Shards:
        pairs = zip(shards.blocks, self.provenances, strict=True)
        blocks = dask.persist(*[later(_with_provenance, *pair) for pair in pairs])
        return replace(shards, blocks=list(blocks))


def _with_provenance(block: Block, provenance: Provenance) -> Block:
    targets = replace(block.targets, provenance=provenance)
    return Block(block.data, targets, block.origin, block.names, block.first_row)


def fit_distributed(
    X: Any, y: Any, clean_idx: Any, *, known: TableFacts | None = None, **keywords: Any
) -> Model:
    given = Arguments.read(**keywords)
    options = given.options.otherwise(n_threads=1)  # The workers are the parallelism.
    in_memory = {"estimator": given.estimator is not None, "groups": given.groups is not None}
    in_memory['learner="trees"'] = options.learner == "trees"
    if any(in_memory.values()):
        name = max(in_memory, key=in_memory.__getitem__)
        raise ValueError(f"{name} needs X in memory, not a Dask collection.")
    shards = read_shards(
        X,
        y,
        clean_idx,
        given.reviewed_idx,
        options.task,
        given.sample_weight,
        given.original_y,
        known.classes if known else None,
    )
    if known is not None:
        shards = known.added_to(shards)
    segments = () if known is None else known.segments
    options = replace(options, learner="linear").completed(
        "regression" if shards.classes is None else "classification",
        sparse=shards.sparse,
        has_transition=given.transition_matrix is not None,
    )
    priors = given.priors(shards.n_features, shards.names, shards.classes, options)
    with progress_bar(options.progress) as tick:
        source = ClusterRows(shards, options, priors, tick)
        plan = make_plan(source)

    light = replace(plan, selected=None)
    if plan.judge is not None:
        noise = later(_given, value=plan.judge.noise)
    else:
        size = source.pilot_size()
        sample = source.sample(None if size is None else sampling_rates(source.counts, size))
        noise = later(_estimate_noise, sample, plan=light, tolerance=priors.tolerance)
    shared = later(_given, value=light)  # One task holds the plan, which Dask does not look inside.
    audits = [later(_audit, block, shared, noise) for block in shards.blocks]
    selected = plan.selected
    if selected is None:
        selected = source.as_mask([later(_kept_rows, b, shared, noise) for b in shards.blocks])
    elif isinstance(selected, np.ndarray):  # The pilot was the whole fit.
        spans = pairwise(np.cumsum([0, *shards.lengths]))
        selected = source.as_mask([later(_given, value=selected[a:b]) for a, b in spans])
    model = assembly.assemble(plan, shards.classes, shards.names, selected, None)
    findings = merged(Findings.joined, [later(_findings, b, shared, noise) for b in shards.blocks])

    def examiner() -> Examiner:
        found = plan.judge.noise if plan.judge else gather(noise)
        return assembly.examiner_of(light, found, shards.names, segments)

    def gather(lazy: Any) -> Any:
        result._live_audits()  # This says what to do if the client has closed.
        return compute(lazy)[0]

    model._examiner, model._findings = examiner, lambda: gather(findings)
    result = DistributedResult.of(model, audits)
    return result


def _given(value: Any) -> Any:
    return value


def _estimate_noise(sample: Sample, plan: Plan, tolerance: float | None) -> Noise:
    held_out = assembly.scores_to_judge(plan, sample.engine(plan.options, plan.units))
    return with_tolerance(assembly.estimate_noise(plan, held_out, sample.targets), tolerance)


def _scores(block: Block, plan: Plan) -> HeldOut:
    engine = Engine(block.features(), block.targets, plan.options, plan.units)
    return assembly.scores_to_judge(plan, engine)


def _kept_rows(block: Block, plan: Plan, noise: Noise) -> Flags:
    return assembly.kept_rows(plan, noise, _scores(block, plan), block.targets)


def _findings(block: Block, plan: Plan, noise: Noise) -> Findings:
    return Findings.of(block.targets, noise, _scores(block, plan), plan.units.origin)


def _audit(block: Block, plan: Plan, noise: Noise) -> Audit:
    found = assembly.audit_rows(plan, noise, _scores(block, plan), block.targets)
    return replace(found, origin=block.origin, rows=block.first_row)
