"""The steps of a fit that run on workers, on a block or on a sample of the rows."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from sprl._base.types import Floats, Positions
from sprl._data.features import is_sparse, read_features
from sprl._data.options import Options
from sprl._data.strata import draw_sample, stratum_counts
from sprl._data.targets import Targets
from sprl._learners.linear.dask.block import Block
from sprl._learners.linear.engine import Engine, Run, measure
from sprl._learners.linear.units import Units, label_origin


@dataclass(frozen=True)
class Sample:
    data: Any
    targets: Targets
    rows: Positions

    def engine(self, options: Options, units: Units) -> Engine:
        return Engine(read_features(self.data), self.targets, options, units)


def class_totals(block: Block) -> tuple[Floats]:
    return (block.targets.class_totals(),)


def counts(block: Block, class_weights: Floats | None) -> tuple[Floats, float]:
    targets = block.adjusted(class_weights)
    return stratum_counts(targets), targets.weights.sum()


def pivots(block: Block, options: Options, class_weights: Floats | None) -> Units | None:
    targets, design = block.adjusted(class_weights), block.design()
    if not targets.weights.any():
        return None
    with block.features().naming_cells():
        design.choose_pivots(
            targets.weights, bool(options.fit_intercept), bool(options.standardize)
        )
    return Units.of(design, label_origin(targets, bool(options.fit_intercept)))


def column_sums(
    block: Block, units: Units, options: Options, has_clean_rows: bool, class_weights: Floats | None
) -> tuple[Floats, float]:
    with block.features().naming_cells():
        return measure(block.design(units), block.adjusted(class_weights), options, has_clean_rows)


def draw(block: Block, rates: Floats | None, seed: int, class_weights: Floats | None) -> Sample:
    targets = block.adjusted(class_weights)
    rows = np.arange(len(targets.y))
    if rates is not None:
        rows, targets = draw_sample(targets, rates, [seed, block.first_row])
    return Sample(block.data[rows], targets, rows + block.first_row)


def join_samples(*samples: Sample) -> Sample:
    tables = [sample.data for sample in samples]
    data = (
        sys.modules["scipy.sparse"].vstack(tables, "csr")
        if any(map(is_sparse, tables))
        else np.concatenate(tables)
    )
    targets = Targets.joined([sample.targets for sample in samples])
    return Sample(data, targets, np.concatenate([sample.rows for sample in samples]))


def fit_clean_rows(sample: Sample, run: Run, units: Units) -> Floats:
    engine = sample.engine(run.options, units)
    evidence = engine.evidence(run)
    solver = engine.solver(run, evidence)
    engine.mask(run, evidence, solver).start_from_clean_rows()
    return solver.coefs
