"""A column of dates or times."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sprl._base.types import Floats
from sprl._data.columns.blocks import Block, OneHot
from sprl._data.columns.cells import Cells
from sprl._data.columns.date_text import read_dates
from sprl._data.columns.numbers import Numbers

DAYS_A_YEAR = 365.2425
CYCLE_DAYS = {"day": 1.0, "week": 7.0, "month": DAYS_A_YEAR / 12, "year": DAYS_A_YEAR}
# A cycle is encoded once the dates span nearly all of it. Less would only restate the trend.
LEAST_SPAN = 0.9
HARMONICS = 4  # Enough to draw two rush hours in a day, or a short high season in a year.
FIRST_WEEKDAY = 3  # 1970 began on a Thursday, and Monday is 0.


@dataclass(frozen=True)
class Dates:
    """A trend, and the place in each cycle: as a number for trees, as waves for a linear model."""

    kind: ClassVar[str] = "dates"
    name: str
    trend: Numbers
    cycles: tuple[str, ...]
    day_first: bool | None = None
    has_words: bool = False  # whether text that is no date counts as missing

    @classmethod
    def fit(cls, name: str, ordered: Floats, has_missing: bool) -> Dates:
        """`ordered` is the sorted days since 1970."""
        cycles = tuple(
            cycle
            for cycle, length in CYCLE_DAYS.items()
            if ordered[-1] - ordered[0] >= LEAST_SPAN * length and np.ptp(_place(ordered, cycle))
        )
        return cls(name, Numbers.fit(name, ordered, has_missing), cycles)

    def encode(self, cells: Cells) -> Block:
        days, words, _ = read_dates(self.name, cells, self.day_first)
        if words and not self.has_words:
            raise ValueError(
                f"Column {self.name!r} was fitted as dates, but holds {words[0]!r}. If that means "
                "missing, leave the cell empty."
            )
        return self.encode_days(days)

    def encode_days(self, days: Floats) -> Block:
        trend, missing = self.trend.encode_values(days), np.isnan(days)
        linear, trees = list(trend.linear), list(trend.trees)
        for cycle in self.cycles:
            place = _place(np.where(missing, 0, days), cycle).astype(np.float32)
            trees.append(np.where(missing, np.float32(np.nan), place))
            if cycle == "week":
                linear.append(OneHot(np.where(missing, -1, place).astype(np.intp), 7))
            elif cycle != "month":
                turns = np.arange(1, HARMONICS + 1) / CYCLE_DAYS[cycle]
                angles = np.outer((2 * np.pi * turns).astype(np.float32), place)
                linear += [(wave(angles) * ~missing).T for wave in (np.sin, np.cos)]
        return Block(linear, trees)


def _place(days: Floats, cycle: str) -> Floats:
    """Days since the start of the cycle. Only within a day does the time count."""
    whole = np.floor(days)
    if cycle == "day":
        return (days - whole).round(9)  # The same time of day must be the same number on any date.
    if cycle == "week":
        return (whole + FIRST_WEEKDAY) % 7
    dates = whole.astype(np.int64).astype("datetime64[D]")
    start = dates.astype("datetime64[M]" if cycle == "month" else "datetime64[Y]")
    return (dates - start).astype(np.float64)
