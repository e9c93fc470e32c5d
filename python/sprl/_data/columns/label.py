"""The columns of given and of true labels, read as one set of classes or as numbers."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from sprl._base.types import Array, Flags, Task
from sprl._data import labels
from sprl._data.columns import number_text, spelling
from sprl._data.columns.cells import Cells, Coded, as_coded, is_missing
from sprl._data.columns.roles import Roles
from sprl._data.columns.table import Table
from sprl._data.labels import Column

LARGEST_EXACT = 2**53  # Floats hold every whole number up to this one.

# A number would lose these leading zeros or last digits, so such a label is a code.
_CODE = re.compile(r"0\d+|\d{16,}")


@dataclass(frozen=True)
class Answers:
    """Each field has one entry a row."""

    y: Column  # the true label where it is known, and else the given label
    given: Column
    verified: Flags
    reviewed: Flags

    @property
    def clean(self) -> Flags:
        return self.verified | self.reviewed

    def original(self, classes: Array | None) -> Column:
        """The labels before verification, but for any that it removed from the table altogether."""
        missing = self.given.missing | ~self.clean
        values = self.given.take(np.flatnonzero(~missing)).present
        if classes is not None:
            wanted = set(classes.tolist())
            known = np.array([value in wanted for value in values.tolist()], bool)
            missing[~missing], values = ~known, values[known]
        return Column(values, missing)


@dataclass(frozen=True)
class LabelReader:
    """Reads all label columns alike, in the whole table or in any block of its rows."""

    roles: Roles
    classes: dict[str, Any] | None = None  # each spelling's key, and its class; None for numbers
    exact: bool = False
    decimal_marks: tuple[str | None, ...] = (None, None, None)

    @classmethod
    def fit(cls, table: Table, roles: Roles, task: Task | None) -> LabelReader:
        columns = _columns(table, roles)
        if all(is_missing(cells).all() for _, cells in columns):
            raise ValueError(
                f"Column {roles.label!r} holds no label."
                if table.n_rows
                else "The table has no rows."
            )
        if task == "regression" or not _are_codes(columns[0][1]):
            readings = [number_text.read_numbers(name, cells) for name, cells in columns]
            if not any(reading.words for reading in readings):
                return cls(roles, decimal_marks=tuple(each.decimal_mark for each in readings))
            if task == "regression" or (task is None and _are_amounts(readings)):
                return cls(roles)  # whose `read` names the word
        coded = [as_coded(name, cells) for name, cells in columns]
        exact = any(cells.needs_exact_spelling() for cells in coded)
        return cls(roles, _choose_spellings(coded[0], coded[1:], exact), exact)

    def read(self, table: Table) -> Answers:
        columns = _columns(table, self.roles)
        if self.classes is None:
            given, verified, reviewed = (
                _read_amounts(name, cells, mark)
                for (name, cells), mark in zip(columns, self.decimal_marks, strict=True)
            )
            known = ~np.isnan(verified), ~np.isnan(reviewed)
            y = np.where(known[1], reviewed, np.where(known[0], verified, given))
            return Answers(_amounts(y), _amounts(given), *known)
        positions = {key: code for code, key in enumerate(self.classes)}
        given, verified, reviewed = (
            cells.spread(np.array([positions.get(k, -1) for k in cells.keys(self.exact)], int), -1)
            for cells in (as_coded(name, cells) for name, cells in columns)
        )
        classes = labels.read_column(self.roles.label, np.fromiter(self.classes.values(), object))
        true = np.where(reviewed >= 0, reviewed, verified)  # A review comes later, so it prevails.
        y, old = (
            Column(classes.present[codes[codes >= 0]], codes < 0, categorical=True)
            for codes in (np.where(true >= 0, true, given), given)
        )
        return Answers(y, old, verified >= 0, reviewed >= 0)


def _columns(table: Table, roles: Roles) -> list[tuple[str, Cells]]:
    columns = [
        ("", np.full(table.n_rows, np.nan)) if name is None else (name, table.cells(name))
        for name in (roles.label, roles.verified, roles.reviewed)
    ]
    for name, cells in columns:
        if not isinstance(cells, Coded) and (cells.ndim > 1 or cells.dtype.kind == "M"):
            raise TypeError(
                f"Column {name!r} must hold one class or number a row, not dates or lists."
            )
        if isinstance(cells, Coded) and cells.from_lists:
            raise ValueError(labels.several_values(f"Column {name!r}"))
    return columns


def _are_codes(cells: Cells) -> bool:
    """Whether the labels are classes that must come back as they are, even if they are digits."""
    if not isinstance(cells, Coded):
        too_long = cells.dtype.kind in "iu" and np.abs(cells).max() > LARGEST_EXACT
        return cells.dtype == bool or bool(too_long)
    return cells.declared or any(
        text.lower() in number_text.ANSWERS or ":" in text or _CODE.fullmatch(text)
        for text in cells.probe(labels.MOST_CLASSES)
    )


def _are_amounts(readings: list[number_text.Reading]) -> bool:
    """Whether words are strays among numbers, too many of which differ for them to be classes."""
    values = np.concatenate([reading.values for reading in readings])
    n_numbers = len(np.unique(values[~np.isnan(values)]))
    return n_numbers > max(labels.MOST_IMPLIED_CLASSES, *(len(each.words) for each in readings))


def _choose_spellings(given: Coded, true: list[Coded], exact: bool) -> dict[str, Any]:
    """Each class goes by its commonest spelling, or by the label column's declared category."""
    counts: Counter[tuple[str, Any]] = Counter()
    classes = dict(zip(given.keys(exact), given.values, strict=True)) if given.declared else {}
    given_keys = set(given.keys(exact))
    as_text = any(isinstance(value, str) for cells in (given, *true) for value in cells.values)
    for cells in (given, *true):
        for key, value, text, count in zip(
            cells.keys(exact), cells.values, cells.texts, cells.counts().tolist(), strict=True
        ):
            # A mark such as "-" that only the verified column has means "not verified".
            if key in given_keys or key not in spelling.PERHAPS_MISSING:
                counts[key, text if as_text and not exact else value] += count
    for (key, value), _ in counts.most_common():
        classes.setdefault(key, value)
    truths = any(text.lower() in spelling.TRUTHS for text in given.texts)
    if truths and classes.keys() <= {"0", "1"}:
        return {key: key == "1" for key in classes}
    return classes


def _read_amounts(name: str, cells: Cells, decimal_mark: str | None) -> Array:
    values, words, _ = number_text.read_numbers(name, cells, decimal_mark)
    if words:
        raise ValueError(
            f"Column {name!r} holds {words[0]!r}, where the labels are numbers. Correct or empty "
            'that cell, or pass task="classification" if the labels are classes.'
        )
    return values


def _amounts(values: Array) -> Column:
    """Whole numbers become integers, since one empty cell is enough to make floats of them."""
    missing = np.isnan(values)
    present = values[~missing]
    whole = np.all(np.abs(present) <= LARGEST_EXACT) and np.array_equal(present, present.round())
    return Column(present.astype(np.int64) if whole else present, missing)
