"""What pairs of old and true numbers show of how labels go wrong.

A wrong label may lie on a line, offset + slope * truth: exactly, as with other units, or with an
error, as with a self-report. It may be stuck at one value. Or it may be unrelated to the truth.
All numbers are in spreads of the true labels, from their centre.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

import numpy as np

from sprl._base.types import Flags, Floats
from sprl._noise.densities import deviation
from sprl._noise.lines import FAR, LineSearch, Sizes
from sprl._noise.statistics import median, spread_out, typical_size

EXACT = 1e-5  # A smaller error is none: text and float32 both round by less.
SHARP = 1e-2  # A line with a smaller error, in spreads of the truth, has none to speak of.
MOST_LINES = 3
MOST_PAIRS = 300
MANY_EXACT = 0.15  # Rounding alone seldom makes a greater share of imprecise labels exact.
LEAST_LABELS = 3  # Fewer show neither a common value nor the spread of junk.
LEAST_OTHER_LABELS = 8
COMMON_EXCESS = 2.5  # A common value has this many times the labels of any other.


@dataclass(frozen=True, eq=False)
class Distortions:
    # For each line: an offset, a slope, the deviation of its error, and the power of the truth's
    # size that the error grows by.
    lines: Floats
    common: float = math.nan  # A value that far more labels share than any other.
    junk: tuple[float, float] = (0.0, 3.0)  # The centre and the scale of the unrelated labels.
    sizes: Sizes = field(default_factory=Sizes)

    @classmethod
    def of(cls, given: Floats, true: Floats, zero: float, step: float) -> Distortions:
        """`zero` is where the user's 0 lies, and `step` is the least gap between two labels."""
        least_scale = max(step / math.sqrt(12), EXACT / 10)  # The error of rounding to that step.
        common, sizes = _common_value(given), Sizes(zero, typical_size(true - zero))
        wrong = np.flatnonzero((np.abs(given - true) > EXACT) & (given != common))
        wrong = spread_out(wrong, MOST_PAIRS, true)
        lines: list[Floats] = []
        while len(lines) < MOST_LINES and len(wrong) > 1:
            search = LineSearch(given[wrong], true[wrong], true, sizes, least_scale)
            if (found := search.best()) is None:
                break
            lines.append(found.line)
            wrong = wrong[~found.holds]
        distortions = cls(np.array(lines).reshape(-1, 4), common, sizes=sizes)
        if len(wrong) < LEAST_LABELS:
            return distortions
        centre = median(given[wrong])
        return replace(distortions, junk=(centre, max(deviation(given[wrong] - centre), 1.0)))

    @property
    def is_noisy(self) -> Flags:
        """Whether each line has an error of its own, beyond a rounding that is too small to see."""
        return self.lines[:, 2] > SHARP * np.abs(self.lines[:, 1])

    def usual_error(self, given: Floats, measured: Floats, true: Floats) -> float:
        """The root mean square of the errors if nearly every label is a little off, and else 0."""
        rest = measured != self.common
        errors, measured, true = (given - true)[rest], measured[rest], true[rest]
        exact = np.abs(errors) <= EXACT
        if len(self.lines) == 0 or exact.mean() >= 1 / 2:
            return 0.0
        offset, slope, scale, power = self.lines[0]
        reach = 8 * scale * self.sizes.of(true) ** power
        usual = errors[~exact & (np.abs(measured - offset - slope * true) <= reach)]
        if len(usual) < len(errors) / 3 or scale <= EXACT:
            return 0.0
        size, own = math.sqrt(np.mean(usual**2)), scale / abs(slope)
        # Labels that are far off, or are off by a formula, or all one way beside many exact ones,
        # are simply wrong.
        one_way = abs(usual.mean()) > 2 * usual.std()
        if exact.mean() > MANY_EXACT and (one_way or size > FAR):
            return 0.0
        return size if size < FAR and (own > size / 20) else own


def _common_value(given: Floats) -> float:
    values, counts = np.unique(given, return_counts=True)
    runner_up = np.sort(np.append(counts, 0))[-2]
    stands_out = counts.max() >= max(LEAST_LABELS, COMMON_EXCESS * runner_up)
    # The other labels must be enough to fit a model of their own.
    enough = len(given) - counts.max() >= LEAST_OTHER_LABELS
    return float(values[counts.argmax()]) if stands_out and enough else math.nan
