"""Tables that would fit without complaint, and give a model that means nothing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

import numpy as np

from sprl._base.types import Array, Flags, Positions, Task
from sprl._data.columns.cells import Cells, Coded, as_coded, is_missing
from sprl._data.columns.label import Answers, LabelColumns, LabelReader
from sprl._data.columns.roles import Roles
from sprl._data.columns.table import Table
from sprl._data.labels import MOST_IMPLIED_CLASSES, check_minus_one
from sprl._data.targets import choose_classes

FIRST_LOOK = 8  # Nearly every feature differs from the label within this many rows.
FLOAT32_ROUNDING = 2e-7  # A copy may have been stored with fewer digits.


def read_checked_labels(
    table: Table, roles: Roles, task: Task | None
) -> tuple[LabelReader, Answers, Array | None]:
    """A reader of the label columns, what it reads, and the classes if there are any."""
    columns, several = LabelColumns.of(table, roles), len(roles.labels) > 1
    reader = LabelReader.fit(columns, roles, task)
    classes = reader.classes_of_all(columns, task) if several else None
    answers = reader.read(columns, classes)
    _check_verified(table, answers, roles)
    if several:
        return reader, answers, classes
    check_minus_one(answers.y, np.flatnonzero(answers.clean), task)
    classes = choose_classes(answers.y, task, f"Column {roles.label!r}")
    if task is None and classes is not None:
        _check_classes_repeat(classes, len(answers.y.present), roles.label)
    return reader, answers, classes


def _check_classes_repeat(classes: Array, n_labels: int, label: str) -> None:
    """Names, times and other text that hardly repeats would each become a class."""
    if len(classes) > max(MOST_IMPLIED_CLASSES, n_labels / 2):
        raise ValueError(
            f"Column {label!r} has {len(classes):,} distinct values on {n_labels:,} rows, such as "
            f"{classes.tolist()[0]!r}, which are too many to learn as classes. If they are amounts "
            'or times, pass task="regression". To fit them anyway, pass task="classification".'
        )


def _check_verified(table: Table, answers: Answers, roles: Roles) -> None:
    """Refuse a column of true labels that marks rows, or has a placeholder on unchecked ones."""
    for name, filled in (roles.verified, answers.verified), (roles.reviewed, answers.reviewed):
        if name is not None:
            _check_true_labels(table, answers, name, filled)


def _check_true_labels(table: Table, answers: Answers, name: str, filled: Flags) -> None:
    paired = np.flatnonzero(filled & ~answers.given.missing)
    if len(paired) == 0:
        return
    true, given = answers.y.take(paired).present, answers.given.take(paired).present
    commonest, count = Counter(true.tolist()).most_common(1)[0]
    cells = as_coded(name, table.cells(name)[paired])

    if np.array_equal(filled, ~answers.y.missing):  # No labelled row is left unchecked.
        placeholder = 2 * count > len(true) and np.mean(given[true == commonest] == commonest) < 0.5
        mask = set(cells.keys()) <= {"0", "1", "yes", "no"} and np.any(true != given)
        suspect = placeholder or mask
    else:  # Marks are values that the label column never has.
        discrete = count > 1 and (answers.y.categorical or count == len(true))
        foreign = discrete and set(true.tolist()).isdisjoint(answers.given.present.tolist())
        ticks = {text.lower() for text in cells.texts} == {"true"} and given.dtype != bool
        suspect = foreign or ticks
    if suspect:
        raise ValueError(
            f"Column {name!r} must hold the true label on the checked rows, and be empty "
            f"elsewhere, but it seems to hold marks such as {commonest!r}. If it marks the rows "
            "whose label is right, fill it with table[label].where(mask). If it has a true label "
            "for every row, pass it as both label and verified."
        )


def check_no_copy(features: Mapping[str, Cells], answers: Answers, label: str) -> None:
    """Refuse a feature that equals the label, before or after verification."""
    for column in (answers.given, answers.y) if answers.clean.any() else (answers.y,):
        rows, values = np.flatnonzero(~column.missing), column.present
        if len(values) == 0 or np.all(values == values[0]):
            continue
        for name, cells in features.items():
            if all(_equal(name, cells, rows[:n], values[:n]) for n in (FIRST_LOOK, None)):
                raise ValueError(
                    f"Column {name!r} is a copy of the label {label!r}, so the model would only "
                    f"repeat it, wrong labels and all. Pass ignore=[{name!r}]."
                )


def _equal(name: str, cells: Cells, rows: Positions, labels: Array) -> bool:
    cells = cells[rows]
    if not isinstance(cells, Coded) and (cells.ndim > 1 or cells.dtype.kind == "M"):
        return False
    if is_missing(cells).any():
        return False
    if labels.dtype.kind in "biuf" and not isinstance(cells, Coded):
        return bool(np.all(abs(cells * 1.0 - labels) <= FLOAT32_ROUNDING * abs(labels * 1.0)))
    mine, theirs = (
        each.spread(np.array(each.keys(), object), None)
        for each in (as_coded(name, cells), Coded.of(labels))
    )
    return np.array_equal(mine, theirs)
