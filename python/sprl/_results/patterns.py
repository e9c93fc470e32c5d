"""What stands out among the mistakes: where they are, and of what kind."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sprl._base.types import Array, Flags, Floats
from sprl._data.attributes import Segment, show_number
from sprl._noise.distortions import deviation
from sprl._noise.statistics import median
from sprl._results.audit import SUSPECT, Audit

LEAST_ROWS = 5  # Fewer mistakes make no pattern.
LEAST_RATE = 0.02  # Of a confusion.
LEAST_RATIO = 2.5  # A pattern's rate is this many times the rate outside it.
LEAST_Z = 3.0  # A difference of so many standard errors is no accident.
# Judged by the model alone, a confusion counts as if this many rows of its class had been checked.
JUDGED_ROWS_WORTH = 30
MOST_CONFUSIONS = 10
MOST_SCATTER = 0.3  # Of a cluster of factors or offsets, as a share of its distance from no change.
LEAST_CORRELATION = 0.3  # Junk of one size does not follow the truth, as a rescaled label does.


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

    @classmethod
    def of(cls, audit: Audit) -> Mistakes:
        given, true, chances = audit.given.copy(), audit.suggested.copy(), audit.probability.copy()
        rows, sampled = ~audit.missing & ~audit.clean, np.zeros(len(given), bool)
        if (checked := audit.checked) is not None:
            clean = audit.clean
            given[clean], true[clean] = checked.before.given, checked.truth
            chances[clean], sampled[clean] = checked.was_wrong, checked.sampled
            rows[clean] = ~checked.before.missing
        return cls(given[rows], true[rows], chances[rows], sampled[rows], rows)

    def pattern(
        self, kind: str, column: str, words: str, inside: Flags, outside: Flags | None = None
    ) -> Pattern:
        sides = inside, ~inside if outside is None else outside
        rates = [float(self.chances[side].mean()) if side.any() else math.nan for side in sides]
        return Pattern(kind, column, words, int(inside.sum()), *rates)


def find_patterns(
    audit: Audit,
    classes: Array | None,
    segments: tuple[Segment, ...],
    segment_numbers: Array | None,
    label: str,
) -> dict[str, Array]:
    """The columns of `Model.patterns`."""
    mistakes, found = Mistakes.of(audit), []
    if segment_numbers is not None:
        numbers = segment_numbers[mistakes.rows]
        for number, each in enumerate(segments, 1):
            inside = numbers == number
            found.append(
                mistakes.pattern("segment", each.name, each.description, inside, numbers == 0)
            )
    found += (
        _of_numbers(mistakes, label) if classes is None else _confusions(mistakes, classes, label)
    )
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


def _of_numbers(mistakes: Mistakes, label: str) -> Iterator[Pattern]:
    """Each kind is sought among the suspects that the kinds before it have left."""
    given, true, left = mistakes.given, mistakes.true, mistakes.chances > SUSPECT
    if left.sum() >= LEAST_ROWS:
        values, counts = np.unique(given[left], return_counts=True)
        value, runner_up = values[counts.argmax()], np.sort(np.append(counts, 0))[-2]
        pattern = mistakes.pattern(
            "stuck", label, f"labels are stuck at {show_number(value)}", given == value
        )
        frequent = counts.max() >= max(LEAST_ROWS, LEAST_RATIO * runner_up)
        if frequent and pattern.rate_inside > SUSPECT and np.ptp(true[left & (given == value)]):
            yield pattern
            left &= given != value

    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        changes = {"scale": np.log(given / true), "offset": given - true}
    while clusters := [
        (*cluster, kind)
        for kind, each in changes.items()
        if (cluster := _cluster(each, left & np.isfinite(each), given, true)) is not None
    ]:
        *_, inside, kind = min(clusters, key=lambda cluster: cluster[0])
        change = median(changes[kind][inside])
        words = _factor(change) if kind == "scale" else _offset(change)
        yield mistakes.pattern(kind, label, f"labels are {words}", inside)
        left &= ~inside


def _cluster(
    changes: Floats, among: Flags, given: Floats, true: Floats
) -> tuple[float, Flags] | None:
    """How tight the tightest cluster of changes is, and its rows."""
    ordered = np.sort(changes[among])
    size = max(len(ordered) // 4, LEAST_ROWS)
    if len(ordered) < size:
        return None
    lows, highs = ordered[: len(ordered) - size + 1], ordered[size - 1 :]
    first = np.argmin((highs - lows) / (np.abs(highs + lows) + 1e-300))
    centre = median(ordered[first : first + size])
    inside = among & (np.abs(changes - centre) < 0.9 * abs(centre))
    if inside.sum() < LEAST_ROWS:
        return None
    scatter = deviation(changes[inside] - centre)
    inside &= np.abs(changes - centre) <= 4 * scatter + 1e-6 * abs(centre)
    if scatter > MOST_SCATTER * abs(centre) or inside.sum() < LEAST_ROWS:
        return None
    ranks = [np.searchsorted(np.sort(each[inside]), each[inside]) for each in (given, true)]
    if min(map(np.ptp, ranks)) == 0:
        return None
    least = max(LEAST_CORRELATION, min(LEAST_Z / math.sqrt(inside.sum()), 0.95))
    if np.corrcoef(*ranks)[0, 1] < least:
        return None
    return scatter / abs(centre), inside


def _factor(log_factor: float) -> str:
    """A factor within a tenth of a power of ten is taken to be that."""
    power = round(abs(log_factor) / math.log(10))
    size = math.exp(min(abs(log_factor), 700))
    if power and abs(abs(log_factor) - power * math.log(10)) < 0.1:
        size = 10.0**power
    shown = f"{size:,.0f}" if 100 <= size < 1e15 else f"{size:.3g}"
    return f"{shown} times too {'large' if log_factor > 0 else 'small'}"


def _offset(offset: float) -> str:
    return f"{show_number(float(f'{abs(offset):.3g}'))} too {'high' if offset > 0 else 'low'}"
