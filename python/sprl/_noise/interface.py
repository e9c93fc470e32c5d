"""What passes between a noise model, a learner and the method."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from sprl._base.types import Array, Flags, Floats, Positions
from sprl._data.targets import Targets

KEEP_BELOW = math.log(2)  # The doubt of a label that is as likely right as wrong.


@dataclass(frozen=True)
class HeldOut:
    """Each row's scores from a fit that had not seen it."""

    scores: Floats
    # For numbers: the variance of each prediction, in units of a right label's own variance.
    variances: Floats | None = None

    def take(self, rows: Positions | slice) -> HeldOut:
        return HeldOut(self.scores[rows], None if self.variances is None else self.variances[rows])


@dataclass(frozen=True)
class Evidence:
    """What a learner is told of each row's true label.

    For numbers that is a target and a weight. For classes it is a likelihood for each true class:
    a trusted row's class is y, and any other row's likelihoods are a column of `likelihoods`:
    column y, unless `columns` names one for each row.
    """

    y: Array
    weights: Floats
    trusted: Flags
    likelihoods: Floats | None = None
    columns: Array | None = None

    @property
    def observed(self) -> Array:
        """What a loss reads: y on a trusted row, and its column of `likelihoods` on any other."""
        return self.y if self.columns is None else np.where(self.trusted, self.y, self.columns)

    @classmethod
    def at_face_value(cls, targets: Targets, rows: Flags | None = None) -> Evidence:
        """The given labels of all rows, or only of `rows`."""
        weights = targets.weights if rows is None else targets.weights * rows
        return cls(targets.y, weights, targets.used if rows is None else targets.used & rows)

    def take(self, rows: Positions) -> Evidence:
        columns = None if self.columns is None else self.columns[rows]
        return Evidence(
            self.y[rows], self.weights[rows], self.trusted[rows], self.likelihoods, columns
        )


class Verdict(NamedTuple):
    """What a noise model says of each row."""

    probability: Floats  # that the label is wrong
    suggested: Array
    losses: Floats  # The doubt, or another loss that ranks rows of equal probability.
    priority: Floats  # The higher it is, the more a verified label would teach.
    best: Array  # The best label: verified ones are unchanged, and missing ones are filled.


class Noise(Protocol):
    """P(given label | true label, x) in a few numbers, which can judge any rows."""

    @property
    def belief(self) -> float:
        """The chance that the mistakes which it describes are real."""

    def chances(self, held_out: HeldOut, targets: Targets) -> Floats:
        """The chance that each label is wrong."""

    def evidence(self, held_out: HeldOut, targets: Targets, threshold: float) -> Evidence:
        """Rows whose doubt is under `threshold` are trusted. The rest count as far as they may."""

    def verdict(self, held_out: HeldOut, targets: Targets) -> Verdict: ...


def as_doubt(chances: Floats) -> Floats:
    """-log P(the label is right)."""
    return -np.log1p(-np.minimum(chances, 1 - 1e-16))
