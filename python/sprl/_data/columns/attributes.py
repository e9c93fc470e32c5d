"""A table's numbers, dates and categories, as the columns that may define a segment."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sprl._base.types import Array, Flags, Floats, Positions
from sprl._data.attributes import Segment, describe_range, show_number
from sprl._data.columns.categories import Categories
from sprl._data.columns.cells import Cells, as_coded
from sprl._data.columns.dates import Dates
from sprl._data.columns.encoder import TableEncoder
from sprl._data.columns.numbers import Numbers

SECONDS_A_DAY = 86_400
RARE = -1.0  # The code that all categories share which are too rare to have their own.


class TableAttributes:
    def __init__(self, encoder: TableEncoder, cells: Callable[[str], Cells]) -> None:
        kinds = Categories | Dates | Numbers
        self.encoders = [each for each in encoder.encoders if isinstance(each, kinds)]
        self.cells = cells

    @property
    def categorical(self) -> Flags:
        return np.array([isinstance(each, Categories) for each in self.encoders], bool)

    def _values(self, position: int, cells: Cells) -> Array:
        encoder = self.encoders[position]
        values = encoder.encode(cells).trees[0]
        if isinstance(encoder, Categories):
            values = np.where(np.isnan(values) & (as_coded("", cells).codes >= 0), RARE, values)
        return values

    def rows(self, positions: Positions) -> Floats:
        cells = (self.cells(each.name)[positions] for each in self.encoders)
        return np.array([self._values(*each) for each in enumerate(cells)], np.float64).T

    def column(self, position: int) -> Array:
        return self._values(position, self.cells(self.encoders[position].name))

    def named(self, segment: Segment) -> Segment:
        encoder = self.encoders[segment.column]
        name = encoder.name
        if isinstance(encoder, Categories):
            cells = as_coded(name, self.cells(name))
            spellings = dict(zip(cells.keys(encoder.exact)[::-1], cells.texts[::-1], strict=True))
            keys = [encoder.levels[int(code)] for code in segment.levels if code != RARE]
            shown = [repr(spellings.get(key, key)) for key in keys]
            shown += ["a rare value"] * (RARE in segment.levels) + ["missing"] * segment.missing
            words = f"{name} is {' or '.join(shown)}"
        else:
            show = _show_date if isinstance(encoder, Dates) else show_number
            words = describe_range(name, segment, self.column(segment.column), show)
        return replace(segment, name=name, description=words)


def _show_date(days: float) -> str:
    moment = np.datetime64(round(days * SECONDS_A_DAY), "s")
    return str(np.datetime_as_string(moment, "m")).removesuffix("T00:00").replace("T", " ")
