"""Decides what each column holds, and fits its encoders. It never sees a label."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from sprl._base.types import Floats
from sprl._data.columns import date_text, number_text
from sprl._data.columns.blocks import Block
from sprl._data.columns.categories import Categories
from sprl._data.columns.cells import Cells, Coded, as_coded, is_missing
from sprl._data.columns.dates import Dates
from sprl._data.columns.embedding import Embedder, Embedding
from sprl._data.columns.numbers import Numbers
from sprl._data.columns.text import Text, mean_words
from sprl._data.columns.vectors import Vectors, read_vectors, resembles_vectors

Encoder: TypeAlias = Categories | Dates | Embedding | Numbers | Text | Vectors
# A column's encoders, each with its cells encoded; or else why the column is left out.
Outcome: TypeAlias = list[tuple[Encoder, Block]] | str

# Among numbers or dates, words such as "refused" count as missing if they are at most this share
# of the distinct values. More suggest a short scale, such as 1 to 6 and "7 or more".
MOST_STRAY_WORDS = 0.1
# Ids hardly repeat, although a table may hold a few rows twice.
LEAST_DISTINCT_IDS = 0.95
# Row numbers fill at least this share of their range, even after a split. Measurements that dense
# would repeat more than ids do, which shows once there are enough rows.
LEAST_ID_DENSITY = 0.25
LEAST_ID_ROWS = 200
# Mean words in a value. Names of categories mostly have one, and sentences have many.
PHRASE_WORDS = 1.5
SENTENCE_WORDS = 6
# Up to this many phrases that repeat are a list of answers, whose words add nothing.
MOST_SET_PHRASES = 100

# What pandas, Polars, Arrow and R call the row numbers that were written out with a table.
_INDEX_NAMES = r"|index|unnamed: 0(\.\d+)?|__index_level_0__|row[\W_]?(names?|number)|\.\.\.1"
_ID_NAME = re.compile(rf"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_]|^({_INDEX_NAMES})$)|[a-z]I[dD]$")


@dataclass(frozen=True)
class Context:
    """What the reading of a column needs to know of the table and the call."""

    n_filled: int  # the rows that are not wholly empty
    sampled_share: float  # of the table's rows that are at hand
    named: bool  # whether the user listed the features, so that no numbers are taken for ids
    embedder: Embedder | None
    progress: bool | None

    def has_missing(self, n_present: int) -> bool:
        """Whether "missing" gets a column. One row alone would be fitted to its own label."""
        return self.n_filled - n_present >= 2


def fit_column(name: str, cells: Cells, context: Context) -> Outcome:
    n_present = len(cells) - int(np.count_nonzero(is_missing(cells)))
    if n_present == 0:
        return "empty"
    has_missing = context.has_missing(n_present)
    if not isinstance(cells, Coded):
        if cells.ndim == 2:
            return _fit_vectors(name, cells, has_missing)
        if cells.dtype.kind == "M":
            return _fit_dates(name, date_text.read_dates(name, cells), context)
        return _fit_numbers(name, cells, number_text.read_numbers(name, cells), context)
    if not cells.declared:
        most_words = MOST_STRAY_WORDS * len(cells.texts)
        if number_text.resembles_numbers(cells):
            numbers = number_text.read_numbers(name, cells)
            if len(numbers.words) <= most_words:
                return _fit_numbers(name, cells, numbers, context)
        elif date_text.resembles_dates(cells):
            dates = date_text.read_dates(name, cells)
            if len(dates.words) <= most_words:
                return _fit_dates(name, dates, context)
        elif resembles_vectors(cells):
            return _fit_vectors(name, read_vectors(name, cells), has_missing)
    return _fit_words(name, cells, n_present, context)


def _sorted(values: Floats, context: Context) -> tuple[Floats, bool, str | None]:
    """The values that are present, whether some are missing, and a reason to leave them out."""
    ordered = np.sort(values)
    ordered = ordered[: np.searchsorted(ordered, np.nan)]
    has_missing = context.has_missing(len(ordered))
    if len(ordered) == 0:
        return ordered, has_missing, "empty"
    return ordered, has_missing, None if has_missing or ordered[0] < ordered[-1] else "constant"


def _fit_numbers(
    name: str, cells: Cells, reading: number_text.Reading, context: Context
) -> Outcome:
    ordered, has_missing, useless = _sorted(reading.values, context)
    if useless:
        return useless
    whole = np.isfinite(ordered[[0, -1]]).all() and np.array_equal(ordered, ordered.round())
    boolean = whole and ordered[0] >= 0 and ordered[-1] <= 1
    if whole and not boolean and not context.named:
        if _ID_NAME.search(name):  # Ids that repeat, such as a shop's, are categories.
            return _fit_categories(name, as_coded(name, cells), len(ordered), context)
        if _are_row_numbers(ordered, context.sampled_share):
            return "an id"
    encoder = replace(
        Numbers.fit(name, ordered, has_missing),
        decimal_mark=reading.decimal_mark,
        # Beside "yes" and "no", a new answer is an unseen category.
        has_words=bool(reading.words or boolean),
        kind="booleans" if boolean else "numbers",
    )
    return [(encoder, encoder.encode_values(reading.values))]


def _are_row_numbers(ordered: Floats, sampled_share: float) -> bool:
    if len(ordered) < LEAST_ID_ROWS or ordered[-1] / 2 - ordered[0] / 2 > 2**53:
        return False
    density = len(ordered) / sampled_share / (ordered[-1] - ordered[0] + 1)
    distinct = np.mean(ordered[1:] > ordered[:-1])
    return bool(
        distinct >= LEAST_DISTINCT_IDS and LEAST_ID_DENSITY <= density <= 1 / LEAST_DISTINCT_IDS
    )


def _fit_dates(name: str, reading: date_text.Reading, context: Context) -> Outcome:
    ordered, has_missing, useless = _sorted(reading.days, context)
    if useless:
        return useless
    encoder = Dates.fit(name, ordered, has_missing)
    encoder = replace(encoder, day_first=reading.day_first, has_words=bool(reading.words))
    return [(encoder, encoder.encode_days(reading.days))]


def _fit_vectors(name: str, vectors: Floats, has_missing: bool) -> Outcome:
    encoder = Vectors.fit(name, vectors, has_missing)
    return [(encoder, encoder.encode(vectors))]


def _fit_categories(name: str, cells: Coded, n_present: int, context: Context) -> Outcome:
    if len(cells.texts) > max(LEAST_DISTINCT_IDS * n_present, 1):
        return "an id"
    encoder = Categories.fit(name, cells, context.has_missing(n_present))
    if not encoder.levels:
        return "no value repeats"
    block = encoder.encode(cells)
    if not encoder.has_missing and np.count_nonzero(block.trees[0] == 0) == n_present:
        return "constant"
    return [(encoder, block)]


def _fit_words(name: str, cells: Coded, n_present: int, context: Context) -> Outcome:
    """Categories, free text, or both: many phrases that repeat, such as job titles."""
    words, n_distinct = mean_words(cells), len(cells.texts)
    repeats = 2 * n_distinct <= n_present
    few_answers = repeats and n_distinct <= MOST_SET_PHRASES and words < SENTENCE_WORDS
    if words < PHRASE_WORDS or few_answers or n_distinct == 1:
        return _fit_categories(name, cells, n_present, context)
    found: list[tuple[Encoder, Block]] = []
    if repeats and (words < SENTENCE_WORDS or n_distinct <= MOST_SET_PHRASES):
        categories = _fit_categories(name, cells, n_present, context)
        found += [] if isinstance(categories, str) else categories
    if text := Text.fit(name, cells):
        found.append(text)
    if context.embedder is not None:
        has_missing = context.has_missing(n_present)
        found.append(Embedding.fit(name, cells, context.embedder, has_missing, context.progress))
    return found or "no word repeats"
