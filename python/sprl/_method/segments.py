"""The first step of a fit that has pairs of old and true labels: find where the mistakes are."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sprl._base.types import Flags
from sprl._data.attributes import Attributes, FeatureAttributes, Segment, segment_numbers
from sprl._data.problem import Problem
from sprl._data.targets import Targets
from sprl._noise.belief import paired_rows
from sprl._noise.pairs import LEAST_PAIRS, Pairs
from sprl._noise.segments import find_segments

MOST_PAIRS = 5000


def faulty_segments(targets: Targets, attributes: Attributes) -> tuple[Segment, ...]:
    """Only the random sample is searched: rows that were picked for review are wrong too often."""
    rows = paired_rows(targets)
    rows = rows[targets.sampled[rows]]
    rows = rows[:: len(rows) // MOST_PAIRS + 1]
    if len(rows) < LEAST_PAIRS or len(attributes.categorical) == 0:
        return ()
    paired = targets.take(rows)
    wrong: Flags = np.asarray(paired.original != paired.y)
    if targets.classes is None and wrong.any():
        pairs = Pairs(paired)
        rows, wrong = rows[pairs.rows], pairs.was_wrong(pairs.tolerance)
    classes = None if targets.classes is None else paired.y
    found = find_segments(attributes.rows(rows), attributes.categorical, wrong, classes)
    return tuple(map(attributes.named, found))


def with_segments(problem: Problem) -> Problem:
    targets, attributes = problem.targets, problem.attributes
    if targets.original is None or not problem.options.is_calibrated:
        return problem
    if attributes is None and problem.features is not None:
        attributes = FeatureAttributes(problem.features)
    if attributes is None:
        return problem
    segments = faulty_segments(targets, attributes)
    provenance = replace(targets.provenance, segment=segment_numbers(segments, attributes))
    return replace(problem, targets=replace(targets, provenance=provenance), segments=segments)
