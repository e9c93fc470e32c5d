"""The kinds of wrong number that stand out: a stuck value, a factor or an offset."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sprl._base.types import Flags, Floats
from sprl._data.attributes import show_number
from sprl._noise.densities import deviation
from sprl._noise.measurements import MeasurementNoise
from sprl._noise.statistics import median
from sprl._results.audit import SUSPECT
from sprl._results.mistakes import LEAST_RATIO, LEAST_ROWS, Mistakes, Pattern

# Labels are suspect for being far from their predictions, so any tail looks like an offset of a few
# errors. A real one is further out than this, and undoing it leaves about the usual error.
LEAST_ERRORS, MOST_ERRORS_LEFT = 5.0, 1.5
REACH = 4.0  # A label within this many errors of a line lies on it.
MOST_CLUSTERS = 4


class Line(NamedTuple):
    """A label is offset + factor * truth, give or take `error`. All are in the user's units."""

    offset: float
    factor: float
    error: float


def lines_of(noise: MeasurementNoise, origin: float) -> list[Line]:
    """Those that the pairs showed. Of pooled answers they say nothing that a user could act on."""
    if noise.reading.pooling is not None:
        return []
    centre, spread = origin + noise.reading.centre, noise.reading.spread
    return [
        Line(centre * (1 - slope) + spread * offset, slope, spread * scale)
        for offset, slope, scale, _ in noise.distortions.lines.tolist()
    ]


def number_patterns(mistakes: Mistakes, lines: list[Line], label: str) -> Iterator[Pattern]:
    """Each kind is sought among the suspects that the kinds before it have left."""
    given, true, left = mistakes.given, mistakes.true, mistakes.chances > SUSPECT
    if left.sum() < LEAST_ROWS:
        return
    values, counts = np.unique(given[left], return_counts=True)
    value, runner_up = values[counts.argmax()], np.sort(np.append(counts, 0))[-2]
    words = f"labels are stuck at {show_number(value)}"
    stuck = mistakes.pattern("stuck", label, words, given == value)
    if counts.max() >= max(LEAST_ROWS, LEAST_RATIO * runner_up) and stuck.rate_inside > SUSPECT:
        yield stuck
        left &= given != value

    for line in lines:
        gaps = given - line.offset - line.factor * true
        inside = left & (np.abs(gaps) <= REACH * line.error + 1e-6 * np.abs(given))
        if inside.sum() >= LEAST_ROWS and deviation((given - gaps - true)[inside]) > 2 * line.error:
            kind, words = _described(line, true[inside])
            yield mistakes.pattern(kind, label, words, inside)
            left &= ~inside

    right = mistakes.chances <= SUSPECT
    if mistakes.predicted is None or right.sum() < LEAST_ROWS:
        return
    left &= np.abs(true - mistakes.predicted) < np.abs(true - given)  # Not those just a little off.
    error = deviation((given - mistakes.predicted)[right])
    for _ in range(MOST_CLUSTERS):
        if (found := _cluster(given, mistakes.predicted, left, error)) is None:
            return
        line, inside = found
        kind, words = _described(line, mistakes.predicted[inside])
        yield mistakes.pattern(kind, label, words, inside)
        left &= ~inside


def _cluster(
    given: Floats, predicted: Floats, among: Flags, error: float
) -> tuple[Line, Flags] | None:
    """The factor or the offset that brings the most suspects close to their predictions."""
    found = []
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        logs, gaps = np.log(given / predicted)[among], (given - predicted)[among]
        lines = [Line(0, math.exp(min(each, 700)), 0) for each in _modes(logs[np.isfinite(logs)])]
        for line in lines + [Line(each, 1, 0) for each in _modes(gaps)]:
            residuals = (given - line.offset) / line.factor - predicted
            inside = among & (np.abs(residuals) <= REACH * error)
            if inside.sum() < max(LEAST_ROWS, among.sum() / 10):
                continue
            far = deviation((given - predicted)[inside]) > LEAST_ERRORS * error
            # Junk of one size can also lie near, but it does not follow the predictions.
            undone, own = (predicted + residuals)[inside], predicted[inside]
            follows = np.std(undone - own) < min(MOST_ERRORS_LEFT * error, float(np.std(undone)))
            if far and follows:
                found.append((inside.sum() / deviation(residuals[inside]), line, inside))
    return max(found, key=lambda each: each[0])[1:] if found else None


def _modes(values: Floats) -> list[float]:
    """The median of the values around the densest quarter of them, if there are enough."""
    ordered, size = np.sort(values), max(len(values) // 4, LEAST_ROWS)
    if len(ordered) < size:
        return []
    first = np.argmin(ordered[size - 1 :] - ordered[: len(ordered) - size + 1])
    densest = ordered[first : first + size]
    return [median(ordered[np.abs(ordered - median(densest)) <= REACH * np.ptp(densest)])]


def _described(line: Line, true: Floats) -> tuple[str, str]:
    """Its kind, and the plainest words that fit the labels on it."""
    offset, factor, error = line
    fitted = offset + factor * true
    slack = error + 1e-4 * deviation(fitted)
    if deviation(fitted - true - (shift := median(fitted - true))) <= slack:
        return "offset", f"labels are {_rounded(abs(shift))} too {'high' if shift > 0 else 'low'}"
    ratio = float(fitted @ true / (true @ true)) if offset else factor
    if ratio > 0 and deviation(fitted - ratio * true) <= slack:
        size, power = max(ratio, 1 / ratio), round(abs(math.log10(ratio)))
        size = 10.0**power if power and abs(size / 10.0**power - 1) < 0.1 else size
        return "scale", f"labels are {_rounded(size)} times too {'large' if ratio > 1 else 'small'}"
    rest = f" {'plus' if offset > 0 else 'minus'} {_rounded(abs(offset))}" * (abs(offset) > slack)
    return "scale", f"labels are {_rounded(factor)} times the truth{rest}"


def _rounded(value: float) -> str:
    value = float(f"{value:.3g}")
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:g}"
