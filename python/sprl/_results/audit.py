"""The verdict on each training row, and the tables made from it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from sprl._base import core
from sprl._base.types import Array, Flags, Floats, Positions
from sprl._data.frames import Origin
from sprl._data.targets import Targets
from sprl._noise.interface import HeldOut, Noise
from sprl._noise.statistics import softmax

SUSPECT = 0.5
ARRAYS = ("given", "suggested", "missing", "clean", "probability", "losses", "priority")
ARRAYS_SINCE_FORMAT_2 = ("best", "predicted", "confidence")

# Where the scores that judge the rows come from: from the model itself with each row held out, from
# stand-ins for it that had not seen the row, or from a fit that had.
Scores = Literal["held out", "stand-in", "fitted"]


class Tally(NamedTuple):
    """Counts of rows. Those that are neither clean nor missing a label are judged."""

    clean: int
    missing: int
    judged: int
    suspect: int
    expected_wrong: float  # among the judged rows, although a clean one too can be suspect
    reviewed: int  # among the clean rows

    @property
    def n_rows(self) -> int:
        return self.clean + self.missing + self.judged

    @property
    def noise_rate(self) -> float:
        return self.expected_wrong / max(self.judged, 1)


@dataclass(frozen=True, eq=False)
class Checked:
    """The clean rows, in order: what was said of each without its true label, and that label."""

    before: Audit  # as if they were unverified; a label is missing if the old one is unknown
    truth: Array
    was_wrong: Flags  # false where the old label is unknown
    sampled: Flags  # whether the row was drawn at random, rather than reviewed
    groups: Positions | None = None
    scores: Scores = "stand-in"
    picked: bool = False  # The fit found that the rows said to be drawn at random were not.

    @classmethod
    def of(cls, targets: Targets, before: Audit) -> Checked:
        """`targets` has only the clean rows."""
        same = before.given == targets.y
        if targets.classes is None:  # Text and float32 both keep about seven digits.
            same = np.isclose(before.given, targets.y, rtol=1e-6, atol=0)
        sampled = targets.clean if targets.reviewed is None else ~targets.reviewed
        return cls(before, targets.y, ~same & ~before.missing, sampled, targets.groups)

    @classmethod
    def joined(cls, *pieces: Checked | None) -> Checked | None:
        """Blocks of rows have no groups, and a block with no clean row gives None."""
        if len(present := [piece for piece in pieces if piece is not None]) < 2:
            return next(iter(present), None)
        names = ("truth", "was_wrong", "sampled")
        arrays: Any = {name: np.concatenate([vars(p)[name] for p in present]) for name in names}
        return replace(present[0], before=Audit.joined([p.before for p in present]), **arrays)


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
    # Models that sprl 0.2 stored lack the rest.
    best: Array | None = None  # the best label of each row
    predicted: Array | None = None  # from the features alone
    confidence: Array | None = None  # the chance of the predicted class
    checked: Checked | None = None  # None if no row is clean

    @classmethod
    def of(
        cls,
        targets: Targets,
        noise: Noise,
        held_out: HeldOut,
        offset: float = 0,
        bias: Floats | None = None,
        folds: Iterable[tuple[Positions, Noise]] = (),
    ) -> Audit:
        """The noise model and the scores measure numbers from `offset`.

        The model adds `bias` to these scores before it predicts a class. Each of `folds` is some
        clean rows, and a noise model that has not seen their true labels.
        """
        audit = cls._judged(targets, noise, held_out, offset, bias)
        if len(rows := np.flatnonzero(targets.clean)) == 0:
            return audit
        clean = targets.take(rows)
        before = cls._judged(_unverified(clean), noise, held_out.take(rows), offset, bias)
        for fold, blind in folds:
            own = _unverified(targets.take(fold))
            again = cls._judged(own, blind, held_out.take(fold), offset, bias)
            for name in ("probability", "suggested", "best"):
                getattr(before, name)[np.searchsorted(rows, fold)] = getattr(again, name)
        return replace(audit, checked=Checked.of(clean, before))

    @classmethod
    def _judged(
        cls, targets: Targets, noise: Noise, held_out: HeldOut, offset: float, bias: Floats | None
    ) -> Audit:
        measured = targets.measured_from(offset)
        verdict = noise.verdict(held_out, measured)
        probability, suggested, best = verdict.probability, verdict.suggested, verdict.best
        probability[targets.missing], probability[targets.settled] = 1, 0
        if offset:
            # A label that stands must not pick up the rounding of a trip through the offset.
            stands = (best == measured.y) & ~targets.missing
            suggested, best = suggested + offset, np.where(stands, targets.y, best + offset)
        if targets.classes is None:
            predicted, confidence = held_out.scores[:, 0] + offset, None
        else:
            scores = held_out.scores if bias is None else held_out.scores + bias
            predicted, confidence = _likeliest(scores)
        rows, ranks = (targets.missing, targets.clean), (verdict.losses, verdict.priority)
        guesses: Any = {"best": best, "predicted": predicted, "confidence": confidence}
        return cls(targets.y, suggested, *rows, probability, *ranks, **guesses)

    def _arrays(self) -> dict[str, Any]:
        names = ARRAYS + ARRAYS_SINCE_FORMAT_2
        return {name: array for name in names if (array := getattr(self, name)) is not None}

    @classmethod
    def joined(cls, pieces: Sequence[Audit]) -> Audit:
        names = pieces[0]._arrays()
        arrays = {name: np.concatenate([getattr(p, name) for p in pieces]) for name in names}
        origin = pieces[0].origin
        if origin.index is not None:
            origin = replace(
                origin, index=origin.index.append([p.origin.index for p in pieces[1:]])
            )
        rows = np.concatenate([p.positions for p in pieces])
        checked = Checked.joined(*(p.checked for p in pieces))
        return cls(**arrays, origin=origin, rows=rows, checked=checked)

    @property
    def positions(self) -> Positions:
        return np.arange(len(self.clean)) + self.rows if isinstance(self.rows, int) else self.rows

    @property
    def noise_rate(self) -> float:
        return self.tally().noise_rate

    def tally(self) -> Tally:
        clean, missing = int(self.clean.sum()), int(self.missing.sum())
        suspect = int(np.count_nonzero(self.probability > SUSPECT)) - missing
        expected = float(self.probability[~(self.clean | self.missing)].sum())
        reviewed = 0 if self.checked is None else int(np.count_nonzero(~self.checked.sampled))
        return Tally(clean, missing, len(self.clean) - clean - missing, suspect, expected, reviewed)

    def most_suspect(self, n: int | None) -> Audit:
        among = self.probability > SUSPECT
        if n is not None:
            among |= ~self.clean
        return self._largest(among & ~self.missing, self.probability, n)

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
        return self.origin.table(self.columns(classes))

    def columns(self, classes: Array | None) -> dict[str, Array]:
        given, suggested = self.given, self.suggested
        if classes is not None:
            given, suggested = classes[given], classes[suggested]
        columns = {"row": self.positions, "given": given, "suggested": suggested}
        return {**columns, "probability": self.probability}


def _unverified(clean: Targets) -> Targets:
    """Clean rows with their old labels back, and with no label where the old one is unknown."""
    n_rows = len(clean.y)
    old = np.full(n_rows, np.nan) if clean.original is None else clean.original
    missing = np.isnan(old)
    return replace(
        clean,
        y=np.where(missing, 0, old).astype(clean.y.dtype),
        missing=missing,
        clean=np.zeros(n_rows, bool),
        weights=clean.weights * ~missing,
        original=None,
        reviewed=None,
    )


def _likeliest(scores: Floats) -> tuple[Array, Array]:
    """Each row's likeliest class, and its chance."""
    winners = scores[:, 0] > 0 if scores.shape[1] == 1 else core.winners(scores)
    return winners.astype(np.int32), softmax(scores).max(axis=1).astype(np.float32)
