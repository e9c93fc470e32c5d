"""Where each row's label came from: its sources, their confidence, and its part of the table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from sprl._base.types import Array, Flags, Floats, Positions


@dataclass(frozen=True, eq=False)
class SourceAnswers:
    """What several sources said of each row, without the gaps.

    Row i's answers are those from starts[i] up to starts[i + 1], in the order of their sources.
    """

    starts: Positions
    sources: Array
    values: Floats  # numbers, or positions in the classes
    n_sources: int

    @classmethod
    def of_one(cls, values: Array, given: Flags) -> SourceAnswers:
        """One source, which answered on the `given` rows."""
        present = values[given].astype(np.float64)
        return cls(_starts(given), np.zeros(len(present), np.int32), present, 1)

    @property
    def arrays(self) -> tuple[Positions, Array, Floats]:
        """As the core takes them. Arrays sent between Dask workers can arrive unaligned."""
        starts, sources, values = self.starts, self.sources, self.values
        aligned: Any = partial(np.require, requirements="A")
        return aligned(starts), aligned(sources), aligned(values)

    @cached_property
    def counts(self) -> Positions:
        """Of each row's answers."""
        return np.diff(self.starts)

    @property
    def rows(self) -> Positions:
        """The row of each answer."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    def means(self) -> Floats:
        """NaN for a row with no answer."""
        answered, means = self.counts > 0, np.full(len(self.counts), np.nan)
        # Measured from a row's first answer, the mean of equal answers is exact.
        firsts, counts = self.values[self.starts[:-1][answered]], self.counts[answered]
        gaps = self.values - np.repeat(firsts, counts)
        means[answered] = firsts + np.add.reduceat(gaps, self.starts[:-1][answered]) / counts
        return means

    def __getitem__(self, rows: Positions | slice) -> SourceAnswers:
        counts, firsts = self.counts[rows], self.starts[:-1][rows]
        starts = _starts(counts)
        taken = np.repeat(firsts - starts[:-1], counts) + np.arange(starts[-1])
        return SourceAnswers(starts, self.sources[taken], self.values[taken], self.n_sources)

    @classmethod
    def joined(cls, pieces: Sequence[SourceAnswers]) -> SourceAnswers:
        counts, sources, values = (
            np.concatenate([getattr(piece, name) for piece in pieces])
            for name in ("counts", "sources", "values")
        )
        return cls(_starts(counts), sources, values, pieces[0].n_sources)


def _starts(counts: Array) -> Positions:
    return np.concatenate([[0], np.cumsum(counts, dtype=np.intp)])


@dataclass(frozen=True, eq=False)
class Provenance:
    """Each field has one entry a row, or is None where nothing of its kind is known."""

    answers: SourceAnswers | None = None  # The given label is their majority or their mean.
    confidence: Floats | None = None  # NaN where the labeller stated none
    segment: Array | None = None  # 0, or the number of the faulty segment that the row is in

    def _known(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def __getitem__(self, rows: Positions | slice) -> Provenance:
        return Provenance(**{name: value[rows] for name, value in self._known().items()})

    @classmethod
    def joined(cls, pieces: Sequence[Provenance]) -> Provenance:
        joined: dict[str, Any] = {}
        for name in pieces[0]._known():
            join: Any = SourceAnswers.joined if name == "answers" else np.concatenate
            joined[name] = join([getattr(piece, name) for piece in pieces])
        return cls(**joined)

    def measured_from(self, origin: float) -> Provenance:
        if self.answers is None:
            return self
        return replace(self, answers=replace(self.answers, values=self.answers.values - origin))
