"""Numbers, also where they are held as text: " 12", "$1,200.50", "3,5", "(40)", "yes"."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from sprl._base.types import Floats
from sprl._data.columns.cells import Cells, Coded, is_missing
from sprl._data.columns.spelling import PERHAPS_MISSING, fold

ANSWERS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}

# Units, and the spaces or apostrophes that group digits by threes.
_DECORATION = re.compile(r"\s*[$€£¥₹%]\s*|(?<=\d)[\s'\u2019](?=\d{3}(?!\d))")
_WITH_POINT = re.compile(
    r"[+-]?(?:(?=\.?\d)(?:[1-9]\d{0,2}(?:,\d\d\d?)*,\d{3}|\d*)(?:\.\d*)?(?:e[+-]?\d+)?|inf|infinity)"
)
_LOSS = re.compile(r"\((.+)\)|(.+)-")  # Accounts write -40 as (40) or 40-.
_CLOCK = re.compile(r"(\d{1,2}):(\d\d)(?::(\d\d(?:\.\d+)?))?")
_SWAP_MARKS = str.maketrans(".,", ",.")


class Reading(NamedTuple):
    values: Floats  # one a row, NaN where the cell is missing or a word
    words: list[str]  # the distinct texts that are no numbers
    decimal_mark: str | None  # None if the column does not show it


def resembles_numbers(cells: Coded) -> bool:
    """Whether most of a few distinct values are numbers."""
    texts = [text for text in cells.probe() if text.lower() not in PERHAPS_MISSING]
    return 2 * sum(not np.isnan(_readings(text)).all() for text in texts) >= len(texts)


def read_numbers(name: str, cells: Cells, decimal_mark: str | None = None) -> Reading:
    if not isinstance(cells, Coded):
        if cells.ndim == 1 and cells.dtype.kind != "M":
            return Reading(cells.astype(np.float64, copy=False), [], None)
        if is_missing(cells).all():
            return Reading(np.full(len(cells), np.nan), [], None)
        raise TypeError(f"Column {name!r} holds dates or lists, where numbers are needed.")
    texts = cells.texts
    if decimal_mark != "," and "_" not in "".join(texts):  # Python reads 1_0 as 10.
        with suppress(ValueError):
            return Reading(cells.spread(np.array(texts, np.float64), np.nan), [], decimal_mark)

    both = np.array([_readings(text) for text in texts]).reshape(-1, 2)
    by_point, by_comma = both[:, 0], both[:, 1]
    decimal_mark = decimal_mark or _find_decimal_mark(name, texts, by_point, by_comma)
    first, second = (by_comma, by_point) if decimal_mark == "," else (by_point, by_comma)
    values = np.where(np.isnan(first), second, first)
    unread = (texts[position] for position in np.flatnonzero(np.isnan(values)))
    words = [text for text in unread if text.lower() not in PERHAPS_MISSING]
    return Reading(cells.spread(values, np.nan), words, decimal_mark)


def _readings(text: str) -> tuple[float, float]:
    """The number if the decimal mark is a point, and if it is a comma. NaN where it cannot be."""
    text = fold(text)
    if text in ANSWERS:
        return ANSWERS[text], ANSWERS[text]
    if clock := _CLOCK.fullmatch(text):
        seconds = 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3] or 0)
        return seconds, seconds
    text = _DECORATION.sub("", text).replace("\u2212", "-")
    if loss := _LOSS.fullmatch(text):
        text = f"-{loss[1] or loss[2]}"
    return _read_with_point(text), _read_with_point(text.translate(_SWAP_MARKS))


def _read_with_point(text: str) -> float:
    return float(text.replace(",", "")) if _WITH_POINT.fullmatch(text) else np.nan


def _find_decimal_mark(
    name: str, texts: list[str], by_point: Floats, by_comma: Floats
) -> str | None:
    no_point, no_comma = np.isnan(by_point), np.isnan(by_comma)
    if (no_point != no_comma).any():
        return "," if no_point.sum() > no_comma.sum() else "."
    doubtful = [texts[row] for row in np.flatnonzero(~no_point & (by_point != by_comma))]
    if not any("," in text for text in doubtful):
        return None
    # Three decimals would be written on every value, or else some values would have fewer.
    if len(doubtful) < np.count_nonzero(~no_point):
        return "."
    raise ValueError(
        f"Column {name!r} holds numbers such as {doubtful[0]!r}, where the comma may mark "
        'thousands or decimals. Convert it to numbers, as pd.read_csv does with thousands="," or '
        'decimal=",".'
    )
