"""The columns of given and of true labels, read as one set of classes or as numbers."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from sprl._base import core
from sprl._base.types import Array, Flags, Floats, Positions, Task
from sprl._data import labels
from sprl._data.columns import number_text, spelling
from sprl._data.columns.cells import Cells, Coded, as_coded, is_missing
from sprl._data.columns.roles import Roles
from sprl._data.columns.table import Table, check_column
from sprl._data.labels import Column
from sprl._data.provenance import Provenance, SourceAnswers
from sprl._data.targets import choose_classes

LARGEST_EXACT = 2**53  # Floats hold every whole number up to this one.

# A number would lose these leading zeros or last digits, so such a label is a code.
_CODE = re.compile(r"0\d+|\d{16,}")


@dataclass(frozen=True)
class Answers:
    """Each field has one entry a row."""

    y: Column  # the true label where it is known, and else the given label
    given: Column  # of several label columns, the majority or the mean
    verified: Flags
    reviewed: Flags
    provenance: Provenance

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


class Filled(NamedTuple):
    """The cells of a column that are not empty. A sparse source needs memory only for these."""

    name: str
    rows: Positions
    cells: Cells


@dataclass(frozen=True)
class LabelColumns:
    """Those of the given labels, then the verified and the reviewed ones."""

    filled: list[Filled]
    table: Table

    @classmethod
    def of(cls, table: Table, roles: Roles) -> LabelColumns:
        """A column that the table lacks is empty."""
        names = *roles.labels, roles.verified, roles.reviewed
        return cls([_filled(table, name) for name in names], table)


def _filled(table: Table, name: str | None) -> Filled:
    if name is None or name not in table.names:
        return Filled(name or "", np.empty(0, np.intp), np.empty(0))
    cells = table.cells(name)
    if not isinstance(cells, Coded) and (cells.ndim > 1 or cells.dtype.kind == "M"):
        raise TypeError(f"Column {name!r} must hold one class or number a row, not dates or lists.")
    if isinstance(cells, Coded) and cells.from_lists:
        raise ValueError(labels.several_values(f"Column {name!r}"))
    rows = np.flatnonzero(~is_missing(cells))
    if isinstance(cells, Coded):
        return Filled(name, rows, replace(cells, codes=cells.codes[rows]))
    return Filled(name, rows, cells[rows])


@dataclass(frozen=True)
class LabelReader:
    """Reads all label columns alike, in the whole table or in any block of its rows.

    It first reads a cell as a value: a number, or the position of its spelling.
    """

    roles: Roles
    spellings: tuple[tuple[str, Any], ...] | None = None  # each key and its class, unless numbers
    exact: bool = False
    decimal_marks: tuple[str | None, ...] = ()

    @classmethod
    def fit(cls, columns: LabelColumns, roles: Roles, task: Task | None) -> LabelReader:
        filled = columns.filled
        if not any(len(each.rows) for each in filled):
            raise ValueError(
                f"Column {roles.label!r} holds no label."
                if columns.table.n_rows
                else "The table has no rows."
            )
        if task == "regression" or not any(_are_codes(each.cells) for each in filled[:-2]):
            readings = [number_text.read_numbers(each.name, each.cells) for each in filled]
            if not any(reading.words for reading in readings):
                return cls(roles, decimal_marks=tuple(each.decimal_mark for each in readings))
            if task == "regression" or (task is None and _are_amounts(readings)):
                return cls(roles, decimal_marks=(None,) * len(filled))  # `read` names the word.
        coded = [as_coded(each.name, each.cells) for each in filled]
        exact = any(cells.needs_exact_spelling() for cells in coded)
        return cls(roles, tuple(_choose_spellings(coded[:-2], coded[-2:], exact).items()), exact)

    def _values(self, columns: LabelColumns) -> list[Floats]:
        """Of each column's filled cells. A mark such as "-" may still be NaN."""
        if self.spellings is None:
            marks = zip(columns.filled, self.decimal_marks, strict=True)
            return [_read_amounts(each, mark) for each, mark in marks]
        positions, found = {key: code for code, (key, _) in enumerate(self.spellings)}, []
        for name, _, cells in columns.filled:
            coded = as_coded(name, cells)
            keys = coded.keys(self.exact)
            for key, text, count in zip(keys, coded.texts, coded.counts(), strict=True):
                if count and key not in positions and key not in spelling.PERHAPS_MISSING:
                    raise _unknown_class(name, text)
            found.append(
                coded.spread(np.array([positions.get(k, np.nan) for k in keys], float), np.nan)
            )
        return found

    def _column(self, values: Floats) -> Column:
        if self.spellings is None:
            return _amounts(values)
        spelled = np.fromiter((label for _, label in self.spellings), object)
        classes, missing = labels.read_column(self.roles.label, spelled).present, np.isnan(values)
        return Column(classes[values[~missing].astype(np.intp)], missing, categorical=True)

    def classes_of_all(self, columns: LabelColumns, task: Task | None) -> Array | None:
        """Those of several sources, of which one that never wins a vote is still a class."""
        *given, verified, reviewed = self._values(columns)
        values = np.concatenate([verified, reviewed, *given])
        every = self._column(values if self.spellings is None else np.unique(values))
        labels.check_minus_one(every, np.arange(len(verified) + len(reviewed)), task)
        return choose_classes(every, task, f"Column {self.roles.label!r}")

    def read(self, columns: LabelColumns, classes: Array | None) -> Answers:
        values, n_rows = self._values(columns), columns.table.n_rows

        def spread(position: int) -> Floats:
            full = np.full(n_rows, np.nan)
            full[columns.filled[position].rows] = values[position]
            return full

        given, answers = spread(0), None
        if len(self.roles.labels) > 1:
            answers = _by_row([each.rows for each in columns.filled[:-2]], values[:-2], n_rows)
            given, answers = (
                (answers.means(), answers) if classes is None else self._voted(answers, classes)
            )
        verified, reviewed = spread(-2), spread(-1)
        known = ~np.isnan(verified), ~np.isnan(reviewed)
        y = np.where(known[1], reviewed, np.where(known[0], verified, given))  # A review prevails.
        provenance = Provenance(answers, self.roles.read_confidence(columns.table))
        return Answers(self._column(y), self._column(given), *known, provenance)

    def read_new(self, table: Table, classes: Array | None) -> Answers:
        """Only the given labels. Of several sources, some may be absent, as may the confidence."""
        roles = replace(self.roles, verified=None, reviewed=None)
        if set(roles.labels).isdisjoint(table.names):
            check_column(roles.labels[0], table.names, "holds the labels")
        if roles.confidence not in table.names:
            roles = replace(roles, confidence=None)
        columns, reader = LabelColumns.of(table, roles), replace(self, roles=roles)
        if classes is not None:
            for (name, _, _), values in zip(columns.filled, reader._values(columns), strict=True):
                given = self._column(pd.unique(values)).present.tolist()
                if unknown := set(given) - set(classes.tolist()):
                    raise _unknown_class(name, min(unknown))
        return reader.read(columns, classes)

    def _voted(self, answers: SourceAnswers, classes: Array) -> tuple[Floats, SourceAnswers]:
        """The value of each row's majority, and the answers as positions in `classes`."""
        places, distinct = pd.factorize(answers.values)
        codes = labels.encode(self.roles.label, self._column(distinct).present, classes)
        answers = replace(answers, values=codes.astype(np.float64)[places])
        values = np.full(len(classes) + 1, np.nan)  # The last is for a row with no answer.
        values[codes] = distinct
        return values[core.majority(*answers.arrays, len(classes))], answers


def _unknown_class(name: str, label: Any) -> ValueError:
    return ValueError(f"Column {name!r} has the label {label!r}, which is none of the classes.")


def _by_row(rows: list[Positions], values: list[Floats], n_rows: int) -> SourceAnswers:
    known = [~np.isnan(each) for each in values]
    data, indices = (
        np.concatenate([each[kept] for each, kept in zip(lists, known, strict=True)])
        for lists in (values, rows)
    )
    starts = np.cumsum([0, *map(np.count_nonzero, known)])
    matrix = sparse.csc_array((data, indices, starts), (n_rows, len(rows))).tocsr()
    return SourceAnswers(
        matrix.indptr.astype(np.intp), matrix.indices.astype(np.int32), matrix.data, len(rows)
    )


def _are_codes(cells: Cells) -> bool:
    """Whether the labels are classes that must come back as they are, even if they are digits."""
    if not isinstance(cells, Coded):
        too_long = cells.dtype.kind in "iu" and np.abs(cells).max(initial=0) > LARGEST_EXACT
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


def _choose_spellings(given: list[Coded], true: list[Coded], exact: bool) -> dict[str, Any]:
    """Each class goes by its commonest spelling, or by the label column's declared category."""
    counts: Counter[tuple[str, Any]] = Counter()
    classes: dict[str, Any] = {}
    for cells in reversed([each for each in given if each.declared]):
        classes |= zip(cells.keys(exact), cells.values, strict=True)
    given_keys = {key for cells in given for key in cells.keys(exact)}
    as_text = any(isinstance(value, str) for cells in given + true for value in cells.values)
    for cells in given + true:
        for key, value, text, count in zip(
            cells.keys(exact), cells.values, cells.texts, cells.counts().tolist(), strict=True
        ):
            # A mark such as "-" that only the verified column has means "not verified".
            if key in given_keys or key not in spelling.PERHAPS_MISSING:
                counts[key, text if as_text and not exact else value] += count
    for (key, value), _ in counts.most_common():
        classes.setdefault(key, value)
    truths = any(text.lower() in spelling.TRUTHS for cells in given for text in cells.texts)
    if truths and classes.keys() <= {"0", "1"}:
        return {key: key == "1" for key in classes}
    return classes


def _read_amounts(column: Filled, decimal_mark: str | None) -> Array:
    name, rows, cells = column
    values, words, _ = number_text.read_numbers(name, cells, decimal_mark)
    if (infinite := np.isinf(values)).any():
        raise ValueError(f"Column {name!r} has an infinity at row {rows[infinite.argmax()]}.")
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
