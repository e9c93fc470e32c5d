"""A column of numbers or booleans."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sprl._base.types import Floats
from sprl._data.columns.blocks import Block
from sprl._data.columns.cells import Cells
from sprl._data.columns.number_text import read_numbers

# The bulk of a column is its distinct values without this share at each end. Counting each value
# once keeps a run of zeros, or a sentinel such as -999, from defining it.
TAIL_SHARE = 0.1
# A tail is heavy if it goes this many bulk widths further: 11 deviations, for normal data.
FENCE_WIDTHS = 4
# A tree's bins are far coarser than this share of the bulk, so rounding below it changes nothing.
TREE_RESOLUTION = 1e-4
LARGEST = 1e300  # Differences of such values are still finite.
LARGEST_ENCODED = 1e30  # Sums of such values are still finite in float32.


@dataclass(frozen=True)
class Numbers:
    """For a linear model, the column is centred on its median and scaled to unit variance.

    A missing value becomes the median, and an infinity the furthest finite value seen. A column
    with a heavy tail is clipped at its fences, and gains its logarithm, which orders the tail.
    """

    name: str
    lowest: float
    highest: float
    centre: float
    scale: float
    has_missing: bool
    needs_float64: bool
    fences: tuple[float, float] | None = None
    log_unit: float = 1.0  # asinh(x / log_unit) is linear below this size, and logarithmic above
    log_centre: float = 0.0
    log_scale: float = 1.0
    decimal_mark: str | None = None
    has_words: bool = False  # whether text that is no number counts as missing
    kind: str = "numbers"

    @classmethod
    def fit(cls, name: str, ordered: Floats, has_missing: bool) -> Numbers:
        """`ordered` is the sorted values that are not missing."""
        finite = np.clip(ordered[np.isfinite(ordered)], -LARGEST, LARGEST)
        if len(finite) == 0:
            finite = np.zeros(1)
        distinct = finite[np.append(True, finite[1:] > finite[:-1])]
        trimmed = max(int(TAIL_SHARE * len(distinct)), 1) if len(distinct) > 4 else 0
        low, high = float(distinct[trimmed]), float(distinct[-1 - trimmed])
        lowest, highest, size = float(finite[0]), float(finite[-1]), max(-low, high)
        fences = low - FENCE_WIDTHS * (high - low), high + FENCE_WIDTHS * (high - low)
        rounding = size * float(np.finfo(np.float32).eps)
        fits_float32 = rounding <= TREE_RESOLUTION * (high - low) and size < LARGEST_ENCODED
        centre, scale = _centre_and_scale(np.clip(finite, *fences))
        encoder = cls(
            name, lowest, highest, centre, scale, has_missing, high > low and not fits_float32
        )
        if fences[0] <= lowest and highest <= fences[1]:
            return encoder
        unit = float(np.quantile(np.abs(distinct[distinct != 0]), TAIL_SHARE))
        log_centre, log_scale = _centre_and_scale(_signed_log(finite, unit))
        return replace(
            encoder, fences=fences, log_unit=unit, log_centre=log_centre, log_scale=log_scale
        )

    def encode(self, cells: Cells) -> Block:
        values, words, _ = read_numbers(self.name, cells, self.decimal_mark)
        if words and not self.has_words:
            raise ValueError(
                f"Column {self.name!r} was fitted as numbers, but holds {words[0]!r}. If that "
                "means missing, leave the cell empty."
            )
        return self.encode_values(values)

    def encode_values(self, values: Floats) -> Block:
        largest = LARGEST if self.needs_float64 else LARGEST_ENCODED
        raw = values.clip(-largest, largest).astype(
            np.float64 if self.needs_float64 else np.float32
        )
        missing = np.isnan(values)
        if not np.isfinite(values).all():
            values = np.nan_to_num(values, nan=self.centre, neginf=self.lowest, posinf=self.highest)
        reach = min(LARGEST_ENCODED * self.scale, LARGEST)
        low, high = self.fences or (self.centre - reach, self.centre + reach)
        linear = [((values.clip(low, high) - self.centre) / self.scale).astype(np.float32)]
        if self.fences:
            logs = _signed_log(values.clip(self.lowest, self.highest), self.log_unit)
            linear.append(((logs - self.log_centre) / self.log_scale).astype(np.float32))
        return Block([*linear, missing] if self.has_missing else linear, [raw])


def _signed_log(values: Floats, unit: float) -> Floats:
    return np.arcsinh(values.clip(-LARGEST * unit, LARGEST * unit) / unit)


def _centre_and_scale(ordered: Floats) -> tuple[float, float]:
    """The median and the standard deviation, which is taken in units that cannot overflow."""
    median, span = float(ordered[len(ordered) // 2]), float(ordered[-1] - ordered[0])
    return median, span * float(np.std((ordered - median) / span)) if span else 1.0
