"""What stands out among the mistakes: where they are, and of what kind."""

from __future__ import annotations

import math

import numpy as np

from sprl._base.types import Array, Floats
from sprl._noise.measurements import MeasurementNoise
from sprl._results.audit import Audit
from sprl._results.examiner import Examiner
from sprl._results.mistakes import LEAST_RATIO, LEAST_ROWS, Mistakes, Pattern
from sprl._results.number_patterns import lines_of, number_patterns

LEAST_RATE = 0.02  # Of a confusion.
# Judged by the model alone, a confusion counts as if this many rows of its class had been checked.
JUDGED_ROWS_WORTH = 30
MOST_CONFUSIONS = 10


def find_patterns(
    audit: Audit,
    classes: Array | None,
    examiner: Examiner | None,
    segment_numbers: Array | None,
    label: str,
) -> dict[str, Array]:
    """The columns of `Model.patterns`."""
    mistakes, found = Mistakes.of(audit), []
    if examiner is not None and segment_numbers is not None:
        numbers = segment_numbers[mistakes.rows]
        for number, segment in enumerate(examiner.segments, 1):
            sides = numbers == number, numbers == 0
            found.append(mistakes.pattern("segment", segment.name, segment.description, *sides))
    if classes is not None:
        found += _confusions(mistakes, classes, label)
    elif examiner is not None and isinstance(examiner.noise, MeasurementNoise):
        found += number_patterns(mistakes, lines_of(examiner.noise, examiner.origin), label)
    else:
        found += number_patterns(mistakes, [], label)
    dtypes = object, object, object, np.int64, np.float64, np.float64
    return {
        name: np.array([getattr(pattern, name) for pattern in found], dtype)
        for name, dtype in zip(Pattern._fields, dtypes, strict=True)
    }


def _confusions(mistakes: Mistakes, classes: Array, label: str) -> list[Pattern]:
    """A confusion stands out if it is far commoner than the others are on average."""
    c, given, true = len(classes), mistakes.given, mistakes.true

    def counted(weights: Floats) -> Array:
        counts = np.bincount(true * c + given, weights * mistakes.chances, c * c).reshape(c, c)
        return counts + np.diag(np.bincount(given, weights * (1 - mistakes.chances), c))

    counts, checked = counted(np.ones(len(given))), counted(1.0 * mistakes.sampled)
    totals, wrong = counts.sum(axis=1, keepdims=True), counts * ~np.eye(c, dtype=bool)
    inside = wrong / np.maximum(totals, 1e-9)
    outside = (wrong.sum() - wrong) / np.maximum((c - 1) * totals.sum() - totals, 1e-9)

    # Each class's rates rest on its verified rows, and on the verdicts as far as those are worth.
    worth = checked.sum(axis=1, keepdims=True) + np.minimum(totals / 4, JUDGED_ROWS_WORTH)
    others = (c - 1) * worth.sum() - worth
    gaps = 2 * (np.arcsin(np.sqrt(inside.clip(0, 1))) - np.arcsin(np.sqrt(outside.clip(0, 1))))
    z = gaps * np.sqrt(worth * others / (worth + others + 1e-9))
    stands_out = (inside > np.maximum(LEAST_RATIO * outside, LEAST_RATE)) & (wrong >= LEAST_ROWS)
    cells = np.argwhere(stands_out & (z > math.sqrt(2 * math.log(10 * c * (c - 1)))))
    names = classes.tolist()
    return [
        Pattern(
            "confusion",
            label,
            f"{names[k]!r} is labelled {names[j]!r}",
            round(totals[k, 0]),
            inside[k, j],
            outside[k, j],
        )
        for k, j in sorted(cells, key=lambda cell: -wrong[tuple(cell)])[:MOST_CONFUSIONS]
    ]
