"""Finds the line, label = offset + slope * truth + error, that explains the most wrong labels."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sprl._base.types import Flags, Floats
from sprl._noise.densities import deviation, heavy_tailed
from sprl._noise.statistics import median, spread_out

MOST_STARTS = 12  # Of each kind.
MOST_TRUTHS = 300  # These are enough to estimate their density.
LEAST_LOG_FACTOR = 3.0  # By this much a line must beat "unrelated", beyond its parameters' price.
SHARES = np.array([0.1, 0.5, 0.95])  # Of the wrong labels that a line may hold.
QUANTILES = np.array([0.05, 0.2, 0.5])  # Of a line's gaps, which are tried as its error.
POWERS = (0.0, 0.5, 1.0)  # An error may be constant, as for a count, or in proportion.
LEAST_FREE_PAIRS = 8  # With fewer, a line keeps the slope and the offset that it started with.
LEAST_SLOPE = 1e-7  # A flatter line is a stuck value.
FAR = 2.0  # Errors of more spreads than this say little, and are no measurement.
ITERATIONS = 20


@dataclass(frozen=True)
class Sizes:
    """A value's distance from the user's 0, over the typical one."""

    zero: float = 0.0
    typical: float = 1.0

    def of(self, values: Floats) -> Floats:
        return 0.1 + 0.9 * np.abs(values - self.zero) / self.typical  # No error shrinks to nothing.


class Found(NamedTuple):
    line: Floats  # The offset, the slope, the error's deviation, and the power of size in it.
    holds: Flags  # Which labels lie on it.
    log_likelihood: float


def _likeliest_blend(first: Floats, *others: Floats) -> Floats:
    """Of densities at the same points."""
    blends = [share * first + (1 - share) * other + 1e-300 for share in SHARES for other in others]
    return max(blends, key=lambda densities: np.log(densities).sum())


class LineSearch:
    """`given` are wrong labels and `true` their truths. `all_true` has those of right ones too."""

    def __init__(
        self, given: Floats, true: Floats, all_true: Floats, sizes: Sizes, least_scale: float
    ) -> None:
        self.given, self.true, self.sizes, self.least_scale = given, true, sizes, least_scale
        # A label that says nothing of its truth is spread as the truths are, or as junk may be.
        others = all_true[:: len(all_true) // MOST_TRUTHS + 1]
        as_truths = heavy_tailed(given[:, None] - others, len(others) ** -0.2 / 2).mean(axis=1)
        gaps = given - median(given)
        as_junk = heavy_tailed(gaps, max(deviation(gaps), 0.1))
        self.unrelated = _likeliest_blend(as_truths, as_junk)
        # Junk that is spread evenly is a harder rival, which a line must also beat.
        as_flat = np.full(len(given), (len(given) - 1) / (len(given) + 1) / (np.ptp(given) + 0.1))
        self.rival = _likeliest_blend(as_truths, as_junk, as_flat)

    def _starts(self) -> Floats:
        """Lines to try: an offset, a slope, and how many parameters were read off the pairs."""
        given, true, zero = self.given, self.true, self.sizes.zero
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

    def best(self) -> Found | None:
        starts = self._starts()
        gaps = self.given - starts[:, [0]] - starts[:, [1]] * self.true
        ranks = np.maximum(QUANTILES * len(self.true), starts[:, [2]]).astype(int)
        scales = np.take_along_axis(np.sort(np.abs(gaps), axis=1), ranks, axis=1)
        scales = np.maximum(1.3 * scales, self.least_scale)
        ratios = heavy_tailed(gaps[:, None], scales[:, :, None]) / self.rival
        gains = np.log1p(SHARES[:, None] * (ratios[:, :, None] - 1))
        # Each parameter can fit one pair perfectly, which is no evidence, and had many starts.
        best_two = np.sort(gains, axis=3)[..., :-3:-1] + math.log(MOST_STARTS)
        prices = (best_two * (np.arange(2) < starts[:, [2]])[:, None, None]).sum(axis=3)
        # A handful of junk labels show their own density poorly, and line up by chance.
        prices += LEAST_LOG_FACTOR * (starts[:, 2] > 0)[:, None, None]
        factors = gains.sum(axis=3) - prices
        if factors.max() < LEAST_LOG_FACTOR:
            return None

        # An error that grows, and any line but the identity, must each earn their place.
        start, rank, share = np.unravel_index(factors.argmax(), factors.shape)
        first = starts[start, :2], scales[start, rank], SHARES[share]
        fits = [self._fitted(*first, power, free=True) for power in POWERS]
        found = max(fits, key=lambda fit: fit.log_likelihood - LEAST_LOG_FACTOR * (fit.line[3] > 0))
        unbiased = self._fitted(np.array([0, 1]), found.line[2], 0.9, found.line[3], free=False)
        if unbiased.log_likelihood > found.log_likelihood - LEAST_LOG_FACTOR / 2:
            found = unbiased
        _, slope, scale, _ = found.line
        # A line that is flat beside its error says nothing of the truth. One in other units must
        # say more than that to be believed.
        most_error = 2 * FAR if 1 / 4 < slope < 2 else 1
        informative = abs(slope) > max(LEAST_SLOPE, scale / most_error)
        return found if informative and len(np.unique(self.given[found.holds])) > 1 else None

    def _fitted(self, line: Floats, scale: float, share: float, power: float, free: bool) -> Found:
        """By expectation and maximisation, with Student's t for the error."""
        (offset, slope), given, true = line, self.given, self.true
        widths = self.sizes.of(true) ** power
        for _ in range(ITERATIONS):
            gaps = given - offset - slope * true
            density = share * heavy_tailed(gaps, scale * widths)
            total = density + (1 - share) * self.unrelated
            on_line = density / total
            share = (on_line.sum() + 1) / (len(true) + 2)
            weights = on_line * 5 / (4 * widths**2 + (gaps / scale) ** 2) + 1e-300
            height = true - np.average(true, weights=weights)
            if free and on_line.sum() >= LEAST_FREE_PAIRS and weights @ height**2 > 1e-6:
                slope += (weights * height) @ gaps / (weights @ height**2)
                offset = np.average(given - slope * true, weights=weights)
            scale = math.sqrt(weights @ gaps**2 / max(on_line.sum() - 1, 1))
            scale = max(scale, self.least_scale)
        return Found(np.array([offset, slope, scale, power]), on_line > 0.5, np.log(total).sum())
