"""The verdict on each training row, and the tables made from it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from sprl._base.types import Array, Flags, Floats, Positions
from sprl._data.frames import Origin
from sprl._data.targets import Targets
from sprl._noise.interface import HeldOut, Noise

SUSPECT = 0.5
ARRAYS = ("given", "suggested", "missing", "clean", "probability", "losses", "priority", "best")


class Tally(NamedTuple):
    """Counts of rows. Those that are neither clean nor missing a label are judged."""

    clean: int
    missing: int
    judged: int
    suspect: int
    expected_wrong: float

    @property
    def noise_rate(self) -> float:
        return self.expected_wrong / max(self.judged, 1)


@dataclass(frozen=True, eq=False)
class Audit:
    """Each array has one entry a row. Labels are numbers, or positions in the model's classes."""

    given: Array
    suggested: Array
    missing: Flags
    clean: Flags
    probability: Floats
    losses: Floats  # what the threshold was compared with
    priority: Floats  # the higher, the more a verified label would teach
    origin: Origin = field(default_factory=Origin)
    rows: Positions | int = 0  # the rows' positions in X, or that of the first
    best: Array | None = None  # the best label of each row; models of sprl 0.2 lack it

    @classmethod
    def of(cls, targets: Targets, noise: Noise, held_out: HeldOut, offset: float = 0) -> Audit:
        """The noise model and the scores measure numbers from `offset`."""
        measured = targets.measured_from(offset)
        verdict = noise.verdict(held_out, measured)
        probability, suggested, best = verdict.probability, verdict.suggested, verdict.best
        probability[targets.missing] = 1
        if offset:
            # A label that stands must not pick up the rounding of a trip through the offset.
            stands = (best == measured.y) & ~targets.missing
            suggested, best = suggested + offset, np.where(stands, targets.y, best + offset)
        rows, ranks = (targets.missing, targets.clean), (verdict.losses, verdict.priority)
        return cls(targets.y, suggested, *rows, probability, *ranks, best=best)

    def _arrays(self) -> dict[str, Any]:
        return {name: array for name in ARRAYS if (array := getattr(self, name)) is not None}

    @classmethod
    def joined(cls, pieces: Sequence[Audit]) -> Audit:
        names = pieces[0]._arrays()
        arrays = {name: np.concatenate([getattr(p, name) for p in pieces]) for name in names}
        origin = pieces[0].origin
        if origin.index is not None:
            origin = replace(
                origin, index=origin.index.append([p.origin.index for p in pieces[1:]])
            )
        return cls(**arrays, origin=origin, rows=np.concatenate([p.positions for p in pieces]))

    @property
    def positions(self) -> Positions:
        return np.arange(len(self.clean)) + self.rows if isinstance(self.rows, int) else self.rows

    @property
    def noise_rate(self) -> float:
        return self.tally().noise_rate

    def tally(self) -> Tally:
        clean, missing = int(self.clean.sum()), int(self.missing.sum())
        suspect = int(np.count_nonzero(self.probability > SUSPECT)) - missing
        expected = max(float(self.probability.sum()) - missing, 0.0)
        return Tally(clean, missing, len(self.clean) - clean - missing, suspect, expected)

    def most_suspect(self, n: int | None) -> Audit:
        among = (self.probability > (SUSPECT if n is None else 0)) & ~self.missing
        return self._largest(among, self.probability, n)

    def most_useful(self, n: int | None) -> Audit:
        return self._largest(~self.clean, self.priority, n)

    def _largest(self, among: Flags, values: Floats, n: int | None) -> Audit:
        """The n rows of largest value, in falling order. Ties go to the larger loss."""
        rows = np.flatnonzero(among)
        if n is not None and 0 < n < len(rows):
            rows = rows[values[rows] >= np.partition(values[rows], -n)[-n]]
        rows = rows[np.lexsort((-self.losses[rows], -values[rows]))[:n]]
        positions = rows + self.rows if isinstance(self.rows, int) else self.rows[rows]
        arrays = {name: array[rows] for name, array in self._arrays().items()}
        return Audit(**arrays, origin=self.origin.take(rows), rows=positions)

    def table(self, classes: Array | None) -> Any:
        given, suggested = self.given, self.suggested
        if classes is not None:
            given, suggested = classes[given], classes[suggested]
        columns = {"row": self.positions, "given": given, "suggested": suggested}
        return self.origin.table({**columns, "probability": self.probability})
