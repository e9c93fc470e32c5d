"""y: its values, which of them are missing, and the task that they imply."""

from __future__ import annotations

import numbers
from collections.abc import Set
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from sprl._base.types import Array, Flags, Positions, Task
from sprl._data import frames

MOST_IMPLIED_CLASSES = 20
MOST_CLASSES = 1000
# The chance below which a class's absence from a random sample of clean rows is no accident.
UNLIKELY_ABSENCE = 1e-3


@dataclass(frozen=True)
class Column:
    """One value a row, some perhaps missing."""

    present: Array  # the values that are not missing, in order
    missing: Flags
    categorical: bool = False
    first_row: int = 0  # its position, if these rows are a block of a longer column

    def filled(self, values: Array) -> Array:
        """`values`, one for each present value, spread over all rows with 0 elsewhere."""
        if len(values) == len(self.missing):
            return values
        full = np.zeros(len(self.missing), values.dtype)
        full[~self.missing] = values
        return full

    def row_of(self, flags: Flags) -> int:
        return self.first_row + int(flags.argmax())

    def take(self, rows: Positions | slice) -> Column:
        missing = self.missing[rows]
        return Column(self.filled(self.present)[rows][~missing], missing)


def read_column(name: str, data: Any) -> Column:
    if isinstance(data, Column):
        return data
    series = frames.wrap(data)
    if series is not None and series.shape[1:] == (1,):
        series = series.get_column(series.columns[0])
    if series is not None and len(series.shape) == 1:
        return _read_series(name, series)

    try:
        array = np.asarray(data)
    except ValueError:  # The rows are sequences of several lengths.
        raise ValueError(several_values(name)) from None
    if array.dtype.kind in "US" and not isinstance(data, np.ndarray):
        array = np.asarray(data, dtype=object)  # NumPy would turn NaN and numbers into text
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{name} must have one value a row, but its shape is {array.shape}.")
    missing = _is_missing(array)
    if np.ma.is_masked(data):
        missing |= data.mask.ravel()
    return Column(_tidy(name, array[~missing] if missing.any() else array), missing)


def several_values(name: str) -> str:
    return (
        f"{name} must have one value a row, but it holds lists. sprl has no multi-label task: "
        "fit one model for each tag, on whether a row has it."
    )


def _read_series(name: str, series: Any) -> Column:
    import narwhals as nw

    if series.dtype in (nw.List, nw.Array):
        raise ValueError(several_values(name))
    missing = series.is_null().to_numpy().astype(bool)
    present = series.drop_nulls() if missing.any() else series
    if frames.library_of(native := present.to_native()) == "pandas":
        values = np.asarray(native)
    else:
        values = present.to_numpy()
    if values.dtype.kind == "f" and (not_a_number := np.isnan(values)).any():
        missing[~missing] = not_a_number
        values = values[~not_a_number]
    return Column(_tidy(name, values), missing, series.dtype in (nw.Categorical, nw.Enum))


def _is_missing(array: Array) -> Flags:
    if array.dtype.kind == "f":
        return np.isnan(array)
    if array.dtype.kind not in "OT":
        return np.zeros(len(array), bool)
    values = array.tolist()
    if set(map(type, values)) == {str}:
        return np.zeros(len(array), bool)
    # Only a missing value differs from itself; pandas' NA answers neither yes nor no.
    return np.array(
        [v is None or (not isinstance(v, np.ndarray) and str(v == v) != "True") for v in values],
        bool,
    )


def _tidy(name: str, values: Array) -> Array:
    """Numbers and booleans get their own dtype; text stays as it came."""
    if values.dtype.kind == "T":
        values = values.astype(object)
    if values.dtype == object:
        kinds = set(map(type, values))
        if all(issubclass(kind, str) for kind in kinds) or kinds == {bytes}:
            return values
        if any(issubclass(kind, list | tuple | Set | np.ndarray) for kind in kinds):
            raise ValueError(several_values(name))
        if all(map(is_numeric_bin, values)):
            return values
        if not all(issubclass(kind, numbers.Real | Decimal | np.bool_) for kind in kinds):
            found = " and ".join(sorted(kind.__name__ for kind in kinds))
            raise TypeError(
                f"{name} must be all numbers or all text, but it holds {found}. If they are "
                "classes, convert them to text."
            )
        values = np.array(values.tolist())
        return values.astype(np.float64) if values.dtype == object else values
    if values.dtype.kind not in "biufUS":
        raise TypeError(f"{name} must hold real numbers or text, not {values.dtype}.")
    return values


def is_numeric_bin(value: Any) -> bool:
    """Whether this is an interval of numbers, such as `pd.cut` gives."""
    return frames.is_pandas(value, "Interval") and isinstance(value.left, numbers.Real)


def as_numbers(name: str, column: Column, purpose: str) -> Array:
    if column.present.dtype.kind not in "biuf":
        raise ValueError(f"{name} holds text, but {purpose} needs numbers.")
    check_finite(name, column)
    return column.filled(column.present.astype(np.float64))


def check_finite(name: str, column: Column) -> None:
    if column.present.dtype.kind == "f" and (infinite := np.isinf(column.present)).any():
        raise ValueError(f"{name} has an infinity at row {column.row_of(column.filled(infinite))}.")


def imply_task(y: Column, name: str = "y") -> Task:
    values = y.present
    if y.categorical or values.dtype.kind not in "iuf":
        if values.dtype.kind != "b" and not y.categorical:
            _refuse_amounts_as_text(values)
        return "classification"
    head = np.unique(values[:200])
    if len(head) > 2 and np.any(head != np.round(head)):
        return "regression"
    distinct = find_classes(values)
    if len(distinct) == 2:
        return "classification"
    if np.any(distinct != np.round(distinct)):
        return "regression"
    few = len(distinct) <= MOST_IMPLIED_CLASSES
    gapless = distinct[0] in (0, 1) and distinct[-1] - distinct[0] == len(distinct) - 1
    if few != gapless:
        raise ValueError(
            f"{name} has {len(distinct)} distinct whole numbers from {distinct[0]:g} to "
            f"{distinct[-1]:g}, which could be classes or amounts. "
            'Pass task="classification" or task="regression".'
        )
    return "classification" if few else "regression"


def _refuse_amounts_as_text(values: Array) -> None:
    try:
        amounts = np.unique(values[:1000].astype(np.float64))
    except (TypeError, ValueError):
        return
    if np.count_nonzero(amounts != np.round(amounts)) > MOST_IMPLIED_CLASSES:
        raise ValueError(
            "y holds decimal numbers as text. Convert them to numbers, or pass "
            'task="classification" if they are codes.'
        )


def find_classes(values: Array) -> Array:
    if values.dtype == object:
        return np.array(sorted(set(values.tolist())), dtype=object)
    if (
        values.dtype.kind in "iu"
        and len(values)
        and 0 <= values.min() <= values.max() < len(values)
    ):
        return np.flatnonzero(np.bincount(values.astype(np.intp))).astype(values.dtype)  # quicker
    return np.unique(values)


def count_scores(classes: Array | None) -> int:
    """Numbers have one score a row, and two classes share one."""
    return 1 if classes is None or len(classes) == 2 else len(classes)


def check_classes(classes: Array, name: str = "y") -> None:
    if len(classes) < 2:
        only = classes.tolist()[0]
        raise ValueError(f"{name} has one class ({only!r}); classification needs two.")
    fractional = classes.dtype.kind == "f" and np.any(classes != np.round(classes))
    if len(classes) > (MOST_IMPLIED_CLASSES if fractional else MOST_CLASSES):
        kind = "continuous values" if fractional else f"values, and the limit is {MOST_CLASSES}"
        raise ValueError(
            f"{name} cannot be read as classes: it has {len(classes):,} distinct {kind}. If it is "
            'an amount, use task="regression" and squared loss; if it is an id, it is no label.'
        )


def check_spellings(classes: Array) -> None:
    """Refuse two classes that may be one: they differ only by case or spaces."""
    seen: dict[Any, Any] = {}
    for label in classes.tolist():
        if not isinstance(label, str | bytes):
            return
        words = (label.casefold() if isinstance(label, str) else label.lower()).split()
        if (first := seen.setdefault(tuple(words), label)) != label:
            raise ValueError(
                f"y has the labels {first!r} and {label!r}, which differ only by case or spaces. "
                "If they are one class, spell them alike, as sprl.fit_table does. If they are "
                "two, give y a categorical dtype."
            )


def check_minus_one(y: Column, clean_rows: Positions, task: Task | None) -> None:
    """Refuse -1 where it seems to mean "no label", as in scikit-learn's semi-supervised models.

    It then lies below every real label, and is common on the noisy rows but on no clean row.
    """
    values = y.present
    if y.categorical or values.dtype.kind not in "if" or len(clean_rows) == 0:
        return
    verified = y.take(clean_rows).present
    if len(verified) in (0, len(values)) or (verified == -1).any():
        return
    n_marked = np.count_nonzero(values == -1)
    if n_marked == 0 or len(others := np.unique(values[values != -1])) < 2:  # such as -1 and +1
        return
    share = n_marked / (len(values) - len(verified))
    classes = task == "classification" or (task is None and len(others) <= MOST_IMPLIED_CLASSES)
    absent = others[0] >= 0 and (1 - share) ** len(verified) < UNLIKELY_ABSENCE
    if share == 1 or (classes and absent):
        raise ValueError(
            f"y is -1 on {n_marked:,} noisy rows and on no clean row. If -1 means that a row has "
            "no label, make it missing (NaN or None). If it is a class, give y a categorical dtype."
        )


def encode(name: str, values: Array, classes: Array) -> Array:
    """The position of each value in `classes`."""
    if values.dtype.kind in "biuf" and classes.dtype.kind in "biuf":
        codes = np.minimum(np.searchsorted(classes, values), len(classes) - 1)
        codes[classes[codes] != values] = -1
    else:
        positions = {label: code for code, label in enumerate(classes.tolist())}
        codes = np.array([positions.get(label, -1) for label in values.tolist()], np.intp)
    if (codes < 0).any():
        unknown = values[codes < 0].tolist()[0]
        raise ValueError(f"{name} has the label {unknown!r}, which is not one of y's classes.")
    return codes.astype(np.int32)
