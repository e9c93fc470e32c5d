"""Dates and times, also where they are held as text."""

from __future__ import annotations

import re
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from sprl._base.types import Array, Floats
from sprl._data.columns.cells import Cells, Coded, is_missing
from sprl._data.columns.spelling import PERHAPS_MISSING

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th|\.)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
_TIME = r"(?:(?:t|,? +)\d{1,2}:\d\d[\d:.]* ?(?:[ap]m)? ?(?:z|utc|gmt)?(?:[+-][\d:]+)?)?"
_FORMS = (
    r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}",
    r"\d{4}-(?:0\d|1[012])",
    r"\d{1,2}[-/.]\d{1,2}[-/.]\d{4}",
    r"\d{1,2}/\d{1,2}/\d\d|\d\d[-.]\d\d[-.]\d\d",
    rf"{_DAY}[- ]{_MONTH},?[- ]\d\d(?:\d\d)?",
    rf"{_MONTH} (?:{_DAY},? )?\d{{4}}",
)
_DATE = re.compile(rf"{_WEEKDAY}(?:{'|'.join(_FORMS)}){_TIME}", re.IGNORECASE)
_DAY_AND_MONTH = re.compile(rf"{_WEEKDAY}(\d\d?)[-/.](\d\d?)[-/.]", re.IGNORECASE)


class Reading(NamedTuple):
    days: Floats  # since 1970 in UTC, one a row; NaN where the cell is missing or a word
    words: list[str]  # the distinct texts that are no dates
    day_first: bool | None  # None if the column does not show it


def resembles_dates(cells: Coded) -> bool:
    """Whether most of a few distinct values are written as dates are."""
    texts = cells.probe()
    return 2 * sum(_DATE.fullmatch(text) is not None for text in texts) > len(texts)


def read_dates(name: str, cells: Cells, day_first: bool | None = None) -> Reading:
    if not isinstance(cells, Coded):
        if cells.dtype.kind == "M":
            return Reading(_days(cells), [], None)
        if is_missing(cells).all():
            return Reading(np.full(len(cells), np.nan), [], None)
        raise TypeError(f"Column {name!r} holds numbers or lists, where dates are needed.")
    texts = np.array(cells.texts, object)
    days = _parse(texts, "ISO8601")
    others = [row for row in np.flatnonzero(np.isnan(days)) if _DATE.fullmatch(texts[row])]
    if others:
        if day_first is None:
            day_first = _find_order(name, texts[others])
        days[others] = _parse_any(texts[others], bool(day_first))
    words = [text for text in texts[np.isnan(days)] if text.lower() not in PERHAPS_MISSING]
    return Reading(cells.spread(days, np.nan), words, day_first)


def _days(times: Array) -> Floats:
    return (times.astype("datetime64[ms]") - np.datetime64(0, "ms")) / np.timedelta64(1, "D")


def _parse(texts: Array, form: str, day_first: bool = False) -> Floats:
    times = pd.to_datetime(texts, format=form, dayfirst=day_first, utc=True, errors="coerce")
    return _days(times.tz_localize(None).to_numpy())


def _parse_any(texts: Array, day_first: bool) -> Floats:
    """By the first text's format, which is quick, and then one at a time."""
    days = np.full(len(texts), np.nan)
    # The order concerns only dates that start with the day or the month.
    ordered = np.array([_DAY_AND_MONTH.match(text) is not None for text in texts])
    for rows, order in (ordered, day_first), (~ordered, False):
        if not rows.any():
            continue
        with warnings.catch_warnings():  # pandas warns of a text that has the other order.
            warnings.simplefilter("ignore", UserWarning)
            guessed = guess_datetime_format(texts[rows][0], dayfirst=order)
        for form in filter(None, (guessed, "mixed")):
            left = rows & np.isnan(days)
            days[left] = _parse(texts[left], form, order)
    return days


def _find_order(name: str, texts: Array) -> bool | None:
    """Whether the day comes before the month, which a number over 12 shows."""
    pairs = {m[0]: (int(m[1]), int(m[2])) for m in map(_DAY_AND_MONTH.match, texts) if m}
    day_first = any(first > 12 >= second for first, second in pairs.values())
    month_first = any(second > 12 >= first for first, second in pairs.values())
    if day_first != month_first:
        return day_first
    doubtful = tuple(start for start, (a, b) in pairs.items() if a != b and max(a, b) <= 12)
    if not doubtful:
        return None
    example = next(text for text in texts if text.startswith(doubtful))
    raise ValueError(
        f"Column {name!r} holds dates such as {example!r}, where either the day or the month may "
        "come first. Convert it to dates, as pd.to_datetime does with format=."
    )
