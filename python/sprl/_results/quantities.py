"""What can be estimated. Each quantity is the mean of a value that only a verified row reveals."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from sprl._base.types import Array, Flags, Floats, Positions
from sprl._results.audit import Audit, Checked
from sprl._results.intervals import Kind


class Entries(NamedTuple):
    """A sparse table with a line for each row, and a column for each mean that is wanted.

    With classes, a row has values in only one or two columns, however many classes there are.
    """

    columns: Positions  # (slots, rows)
    values: Floats  # (layers, slots, rows)

    @classmethod
    def single(cls, *layers: Array) -> Entries:
        return cls(np.zeros((1, len(layers[0])), np.intp), np.array(layers, float)[:, None])

    def column(self, column: int) -> Floats:
        """A line for each row, with its value in each layer."""
        return (self.values * (self.columns == column)).sum(axis=1).T

    def sums(self, parts: Positions, n_parts: int, n_columns: int, power: int = 1) -> Array:
        """Of shape (columns, parts, layers). Rows whose part is `n_parts` are left out."""
        cells, size = (self.columns * (n_parts + 1) + parts).ravel(), n_columns * (n_parts + 1)
        sums = [np.bincount(cells, layer.ravel() ** power, size) for layer in self.values]
        return np.stack(sums, axis=1).reshape(n_columns, n_parts + 1, -1)[:, :-1]


class Quantity(Protocol):
    kind: ClassVar[Kind]

    def values(self, checked: Checked) -> Entries:
        """The true values of the clean rows, in one layer."""

    def guesses(self, audit: Audit) -> Entries:
        """Of unverified rows' values: the model's, then what the labels would add to that."""


@dataclass(frozen=True)
class Evidence:
    """What the guesses may rest on. It must be the same for the sample and for the other rows."""

    labels: bool  # False if the sample's old labels are unknown.
    scores: bool  # False if the scores come from a fit that has seen the sample's true labels.

    def labelled(self, audit: Audit) -> Flags:
        return ~audit.missing & self.labels


@dataclass(frozen=True)
class Shares:
    """A row's value is 1 in its true class's column."""

    kind: ClassVar[Kind] = "binary"
    evidence: Evidence
    n_classes: int

    def values(self, checked: Checked) -> Entries:
        return Entries(checked.truth[None], np.ones((1, 1, len(checked.truth))))

    def guesses(self, audit: Audit) -> Entries:
        """The posterior, rounded to two classes: the given one and its likeliest rival."""
        assert audit.predicted is not None
        assert audit.confidence is not None
        labelled, two = self.evidence.labelled(audit), self.n_classes == 2
        first = np.where(labelled, audit.given, audit.predicted)
        second = np.where(labelled, audit.suggested, (first + 1) % self.n_classes)
        kept = np.where(labelled, 1 - audit.probability, audit.confidence)
        chances = np.array([kept, (1 - kept) * (labelled | two)])
        at_face_value = np.array([labelled, np.zeros_like(labelled)], float)
        chances = chances if self.evidence.scores else at_face_value
        added = (at_face_value - chances) * labelled
        return Entries(np.array([first, second]), np.array([chances, added]))


@dataclass(frozen=True)
class Wrong:
    """A row's value is 1 if the label that it was first given is wrong."""

    kind: ClassVar[Kind] = "binary"
    evidence: Evidence

    def values(self, checked: Checked) -> Entries:
        return Entries.single(checked.was_wrong)

    def guesses(self, audit: Audit) -> Entries:
        return Entries.single(audit.probability * self.evidence.scores)


@dataclass(frozen=True)
class Misclassified:
    """A row's value is 1 if the model, without having seen the row, gets its class wrong."""

    kind: ClassVar[Kind] = "binary"
    shares: Shares

    def values(self, checked: Checked) -> Entries:
        return Entries.single(checked.truth != checked.before.predicted)

    def guesses(self, audit: Audit) -> Entries:
        columns, values = self.shares.guesses(audit)
        right, added = (values * (columns == audit.predicted)).sum(axis=1)
        return Entries.single(1 - right, -added)


@dataclass(frozen=True)
class Amounts:
    """A row's value is its true label, measured from `centre` in units of `scale`."""

    kind: ClassVar[Kind] = "numbers"
    evidence: Evidence
    centre: float
    scale: float

    @classmethod
    def of(cls, evidence: Evidence, truth: Floats) -> Amounts:
        centre = float(np.median(truth))
        return cls(evidence, centre, float(np.abs(truth - centre).max()) or abs(centre) or 1.0)

    def standard(self, amounts: Array | None, reach: float = 1e30) -> Floats:
        assert amounts is not None
        with np.errstate(over="ignore"):
            return ((amounts - self.centre) / self.scale).clip(-reach, reach)

    def values(self, checked: Checked) -> Entries:
        return Entries.single(self.standard(checked.truth))

    def guesses(self, audit: Audit) -> Entries:
        labelled = self.evidence.labelled(audit)
        best = np.where(labelled, self.standard(audit.best), self.standard(audit.predicted))
        # The sample could not correct a rare guess that lies far beyond all its true labels.
        best = best.clip(-FARTHEST_GUESS, FARTHEST_GUESS) * self.evidence.scores
        return Entries.single(best, (self.standard(audit.given) - best) * labelled)


FARTHEST_GUESS = 3.0  # In units of the distance from the sample's median to its farthest label.


@dataclass(frozen=True)
class SquaredErrors:
    """A row's value is the square of the model's error on it, without having seen it."""

    kind: ClassVar[Kind] = "squares"
    amounts: Amounts

    def values(self, checked: Checked) -> Entries:
        standard = self.amounts.standard
        return Entries.single((standard(checked.before.predicted) - standard(checked.truth)) ** 2)

    def guesses(self, audit: Audit) -> Entries:
        best, added = self.amounts.guesses(audit).values[:, 0]
        errors = self.amounts.standard(audit.predicted, FARTHEST_GUESS) - best
        return Entries.single(errors**2, (errors - added) ** 2 - errors**2)
