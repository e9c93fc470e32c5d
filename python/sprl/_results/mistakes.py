"""A fit's view of the labels as they were first given, in which patterns are sought."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sprl._base.types import Array, Flags, Floats
from sprl._results.audit import Audit

LEAST_ROWS = 5  # Fewer mistakes make no pattern.
LEAST_RATIO = 2.5  # A pattern is this many times as common as the rest.


class Pattern(NamedTuple):
    kind: str
    column: str
    description: str
    rows: int
    rate_inside: float
    rate_outside: float


@dataclass(frozen=True)
class Mistakes:
    """The labels as they were first given. Each array has one entry for each such row."""

    given: Array
    true: Array  # if the given label is wrong
    chances: Floats  # that it is
    sampled: Flags  # whether the row was verified at random
    rows: Flags  # which of the audit's rows these are
    predicted: Array | None  # from the features alone

    @classmethod
    def of(cls, audit: Audit) -> Mistakes:
        given, true, chances = audit.given.copy(), audit.suggested.copy(), audit.probability.copy()
        rows, sampled = ~audit.missing & ~audit.clean, np.zeros(len(given), bool)
        if (checked := audit.checked) is not None:
            clean = audit.clean
            given[clean], true[clean] = checked.before.given, checked.truth
            chances[clean], sampled[clean] = checked.was_wrong, checked.sampled
            rows[clean] = ~checked.before.missing
        predicted = None if audit.predicted is None else audit.predicted[rows]
        return cls(given[rows], true[rows], chances[rows], sampled[rows], rows, predicted)

    def pattern(
        self, kind: str, column: str, words: str, inside: Flags, outside: Flags | None = None
    ) -> Pattern:
        sides = inside, ~inside if outside is None else outside
        rates = [float(self.chances[side].mean()) if side.any() else math.nan for side in sides]
        return Pattern(kind, column, words, int(inside.sum()), *rates)
