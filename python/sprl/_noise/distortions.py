"""What pairs of old and true numbers show of how labels go wrong.

A wrong label may lie on a line, offset + slope * truth: exactly, as with other units, or with an
error, as with a self-report. It may be stuck at one value. Or it may be unrelated to the truth.
All numbers are in spreads of the true labels, from their centre.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from sprl._base.types import Flags, Floats
from sprl._noise.statistics import DEVIATIONS_PER_MEDIAN, median, spread_out

EXACT = 1e-5  # A smaller error is none: text and float32 both round by less.
MOST_LINES = 3
MOST_PAIRS, MOST_STARTS = 300, 12
LEAST_LOG_FACTOR = 3.0  # By this much a line must beat "unrelated", beyond its parameters' price.
LEAST_SLOPE = 1e-7  # A flatter line is a stuck value.
SHARES = np.array([0.1, 0.5, 0.95])  # Of the wrong labels that a line may hold.
LEAST_FREE_PAIRS = 8  # With fewer, a line keeps the slope or the offset that it started with.
MANY_EXACT = 0.15  # Rounding alone seldom makes a greater share of imprecise labels exact.
FAR = 2.0  # Labels with greater errors say little, and are no measurement.
LEAST_LABELS = 3  # Fewer show neither a common value nor the spread of junk.
COMMON_EXCESS = 2.5  # A common value has this many times the labels of any other.


def normal(gaps: Floats, variances: Floats | float) -> Floats:
    return np.exp(-np.minimum(gaps**2 / variances, 1200) / 2) / np.sqrt(2 * math.pi * variances)


def heavy_tailed(gaps: Floats, scale: Floats | float) -> Floats:
    """The density of Student's t with 4 degrees of freedom."""
    inverse = 1 / (1 + (gaps / scale) ** 2 / 4)
    return 0.375 / scale * inverse**2 * np.sqrt(inverse)


def deviation(values: Floats) -> float:
    """About zero, and robustly."""
    return DEVIATIONS_PER_MEDIAN * median(np.abs(values))


@dataclass(frozen=True, eq=False)
class Distortions:
    lines: Floats  # An offset, a slope and the deviation of the error, for each.
    common: float  # A value that far more labels share than any other, or else NaN.
    junk: tuple[float, float]  # The centre and the scale of the unrelated labels.
    least_scale: float  # The labels' rounding: a line with no greater error is exact.

    @classmethod
    def of(cls, given: Floats, true: Floats, zero: float, step: float) -> Distortions:
        """`zero` is where the user's 0 lies, and `step` is the least gap between two labels."""
        least_scale = max(step / math.sqrt(2 * math.pi), EXACT / 10)
        common = _common_value(given)
        wrong = np.flatnonzero((np.abs(given - true) > EXACT) & (given != common))
        wrong = spread_out(wrong, MOST_PAIRS, true)
        lines: list[Floats] = []
        while len(lines) < MOST_LINES and len(wrong) > 1:
            if (found := _best_line(given[wrong], true[wrong], true, zero, least_scale)) is None:
                break
            lines.append(found[0])
            wrong = wrong[~found[1]]
        return cls(np.array(lines).reshape(-1, 3), common, _junk(given[wrong]), least_scale)

    @property
    def is_noisy(self) -> Flags:
        """Whether each line has an error of its own, beyond a rounding that is too small to see."""
        return self.lines[:, 2] > 1e-2 * np.abs(self.lines[:, 1])

    def usual_error(self, errors: Floats) -> float:
        """The size of the pairs' `errors` if nearly every label is a little off, and else 0."""
        exact, scales = np.abs(errors) <= EXACT, self.lines[:, 2]
        if not (self.is_noisy | (scales > max(EXACT, 2 * self.least_scale))).any():
            return 0.0
        if exact.mean() >= 1 / 2:
            return 0.0
        # Beside many exact labels, others that are far off, or all off one way, are simply wrong.
        size, bias = deviation(errors[~exact]), median(errors[~exact])
        one_way = abs(bias) > 2 * deviation(errors[~exact] - bias)
        return 0.0 if exact.mean() > MANY_EXACT and (one_way or size > FAR) else size


def _junk(given: Floats) -> tuple[float, float]:
    if len(given) < LEAST_LABELS:
        return 0.0, 3.0
    return median(given), max(deviation(given - median(given)), 1.0)


def _common_value(given: Floats) -> float:
    values, counts = np.unique(given, return_counts=True)
    runner_up = np.sort(np.append(counts, 0))[-2]
    stands_out = counts.max() >= max(LEAST_LABELS, COMMON_EXCESS * runner_up)
    # The other labels must be enough to fit a model of their own.
    enough = len(given) - counts.max() >= LEAST_FREE_PAIRS
    return float(values[counts.argmax()]) if stands_out and enough else math.nan


def _unrelated(given: Floats, all_true: Floats) -> Floats:
    """The density of wrong labels that say nothing of their truth: as each other, or as truths."""
    others = all_true[:: len(all_true) // MOST_PAIRS + 1]
    as_truths = heavy_tailed(given[:, None] - others, len(others) ** -0.2 / 2).mean(axis=1)
    centre = median(given)
    as_junk = heavy_tailed(given - centre, max(deviation(given - centre), 0.1))
    blends = [share * as_truths + (1 - share) * as_junk + 1e-300 for share in SHARES]
    return max(blends, key=lambda densities: np.log(densities).sum())


def _starts(given: Floats, true: Floats, zero: float) -> Floats:
    """Lines to try: an offset, a slope, and the number of parameters that were read off pairs."""
    picked = spread_out(np.arange(len(true)), MOST_STARTS, true)
    picked = picked[np.argsort(true[picked])]
    g, t, ones = given[picked], true[picked], np.ones(len(picked))
    far_g, far_t = (np.roll(each, len(picked) // 2) for each in (g, t))
    with np.errstate(divide="ignore", invalid="ignore"):
        factors, slopes = (g - zero) / (t - zero), (far_g - g) / (far_t - t)
        fitted = np.cov(true, given)[0, 1] / np.var(true, ddof=1)
        starts = np.vstack(
            [
                [0, 1, 0],
                np.column_stack([g - t, ones, ones]),
                np.column_stack([zero * (1 - factors), factors, ones]),
                np.column_stack([g - slopes * t, slopes, 2 * ones]),
                [given.mean() - fitted * true.mean(), fitted, 2],
            ]
        )
    usable = np.isfinite(starts).all(axis=1) & (np.abs(starts[:, 1]) > LEAST_SLOPE)
    return starts[usable & (starts[:, 2] < len(true))]


def _best_line(
    given: Floats, true: Floats, all_true: Floats, zero: float, least_scale: float
) -> tuple[Floats, Flags] | None:
    """The line that explains these wrong labels best, and which of them lie on it."""
    unrelated, starts = _unrelated(given, all_true), _starts(given, true, zero)
    gaps = given - starts[:, [0]] - starts[:, [1]] * true
    # A line's error is tried at a few quantiles of its gaps.
    sizes = np.sort(np.abs(gaps), axis=1)
    ranks = np.maximum((np.array([0.05, 0.2, 0.5]) * len(true)).astype(int), starts[:, [2]])
    scales = np.maximum(1.3 * np.take_along_axis(sizes, ranks.astype(int), axis=1), least_scale)
    ratios = heavy_tailed(gaps[:, None], scales[:, :, None]) / unrelated
    gains = np.log1p(SHARES[:, None] * (ratios[:, :, None] - 1))
    # Each parameter can fit one pair perfectly, which is no evidence, and had many starts.
    best_two = np.sort(gains, axis=3)[..., :-3:-1] + math.log(MOST_STARTS)
    prices = (best_two * (np.arange(2) < starts[:, [2]])[:, None, None]).sum(axis=3)
    factors = gains.sum(axis=3) - prices
    start, rank, share = np.unravel_index(factors.argmax(), factors.shape)
    if factors.max() < LEAST_LOG_FACTOR:
        return None
    line = np.append(starts[start, :2], scales[start, rank])
    return _refined(line, SHARES[share], given, true, unrelated, least_scale)


def _refined(
    line: Floats, share: float, given: Floats, true: Floats, unrelated: Floats, least_scale: float
) -> tuple[Floats, Flags] | None:
    offset, slope, scale = line
    for _ in range(20):
        gaps = given - offset - slope * true
        density = share * heavy_tailed(gaps, scale)
        on_line = density / (density + (1 - share) * unrelated)
        share = (on_line.sum() + 1) / (len(true) + 2)
        weights = on_line * 5 / (4 + (gaps / scale) ** 2) + 1e-300
        height = true - np.average(true, weights=weights)
        if on_line.sum() >= LEAST_FREE_PAIRS and weights @ height**2 > 1e-6:
            slope += (weights * height) @ gaps / (weights @ height**2)
            offset = np.average(given - slope * true, weights=weights)
        scale = max(math.sqrt(weights @ gaps**2 / max(on_line.sum() - 1, 1)), least_scale)
    # A line that is flat beside its error says nothing of the truth.
    if (on_line > 0.5).sum() < 2 or abs(slope) < max(LEAST_SLOPE, scale / (2 * FAR)):
        return None
    if np.ptp(given[on_line > 0.5]) == 0:
        return None
    return np.array([offset, slope, scale]), on_line > 0.5
