"""Which rows are clean, and what each row weighs."""

from __future__ import annotations

from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from sprl._base.scalars import check_number
from sprl._base.types import Array, Flags, Floats, Positions
from sprl._data import frames
from sprl._data.labels import as_numbers, encode, find_classes, read_column


def check_length(name: str, length: int, n_rows: int) -> None:
    if length != n_rows:
        raise ValueError(f"{name} has length {length}, but X has {n_rows} rows.")


def read_clean_rows(clean_idx: Any, n_rows: int, origin: frames.Origin) -> Positions:
    """The positions of the clean rows, in the order given."""
    if clean_idx is None:
        return np.empty(0, np.intp)
    if isinstance(clean_idx, Set):
        clean_idx = sorted(clean_idx)
    elif isinstance(clean_idx, tuple) and len(clean_idx) == 1 and np.ndim(clean_idx[0]) == 1:
        # This is what np.where returns, so it holds positions whatever the index is.
        return read_clean_rows(clean_idx[0], n_rows, frames.Origin())
    column = read_column("clean_idx", clean_idx)
    if column.missing.any():
        raise ValueError(f"clean_idx has a missing value at position {column.missing.argmax()}.")
    values = column.present
    if len(values) == 0:
        return np.empty(0, np.intp)
    if values.dtype == bool:
        check_length("clean_idx, a mask,", len(values), n_rows)
        origin.check_order("clean_idx", clean_idx)
        return np.flatnonzero(values)
    if origin.index is not None:
        _refuse_index_labels(values, origin.index)
    if values.dtype.kind not in "iuf" or np.any(values != np.round(values)):
        raise TypeError("clean_idx must hold whole row positions, or one boolean a row.")
    if (outside := (values < 0) | (values >= n_rows)).any():
        raise ValueError(
            f"clean_idx has the position {values[outside][0]}, out of range for {n_rows} rows."
        )
    ordered = np.sort(values)
    if (repeated := ordered[1:] == ordered[:-1]).any():
        raise ValueError(
            f"clean_idx repeats the position {ordered[1:][repeated][0]}. "
            "If it is a mask of 0s and 1s, convert it to booleans."
        )
    return values.astype(np.intp)


def _refuse_index_labels(values: Array, index: Any) -> None:
    """Refuse values that pick some rows as labels of a pandas index, and others as positions."""
    if index.nlevels > 1 or (
        frames.is_pandas(index, "RangeIndex") and index.start == 0 and index.step == 1
    ):
        return
    given = set(values.tolist())
    if len(given) < len(values) and given <= {0, 1}:  # A mask of numbers has its own message.
        return
    rows = np.flatnonzero(index.isin(values))
    if given <= set(index[rows].tolist()) and given != set(rows.tolist()):
        raise ValueError(
            "clean_idx means row positions, but its values are also index labels of other rows. "
            "Pass a mask: X.index.isin(clean_idx) for labels, or "
            "np.isin(np.arange(len(X)), clean_idx) for positions."
        )


def read_clean_mask(mask: Any, name: str = "clean_mask") -> Flags:
    """One boolean a row. Positions are refused, since cross-validation would not slice them."""
    column = read_column(name, mask)
    if column.missing.any():
        raise TypeError(f"{name} has missing values. If they mean not verified, fill in False.")
    if column.present.dtype != bool:
        if len(column.present) > 2 and np.isin(column.present, (0, 1)).all():
            raise TypeError(f"{name} must be one boolean a row. Convert its 0s and 1s to bool.")
        raise TypeError(
            f"{name} must be one boolean a row, not row positions: cross-validation would pass "
            "positions to every fold unchanged. Use np.isin(np.arange(len(y)), positions)."
        )
    return column.present


def read_groups(groups: Any, n_rows: int) -> Positions:
    """A number for each row. A row with no id is a group of its own."""
    column = read_column("groups", groups)
    check_length("groups", len(column.missing), n_rows)
    numbers = n_rows + np.arange(n_rows)
    numbers[~column.missing] = encode("groups", column.present, find_classes(column.present))
    numbers = np.unique(numbers, return_inverse=True)[1]
    if numbers.max() < 2:
        raise ValueError("groups needs at least 3 different ids, so that some can be held out.")
    return numbers


def read_sample_weight(sample_weight: Any, n_rows: int) -> Floats:
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    column = read_column("sample_weight", sample_weight)
    check_length("sample_weight", len(column.missing), n_rows)
    weights = as_numbers("sample_weight", column, "a weight")
    if (bad := column.missing | (weights < 0)).any():
        raise ValueError(f"sample_weight is negative or missing (NaN) at row {column.row_of(bad)}.")
    return weights


def read_class_weight(class_weight: Any, classes: Array) -> Floats:
    if frames.is_pandas(class_weight, "Series"):
        class_weight = class_weight.to_dict()
    if not isinstance(class_weight, Mapping):
        raise ValueError('class_weight must be "balanced", or a dict from class to weight.')
    weights = np.ones(len(classes))
    if class_weight:
        labels = read_column("class_weight", list(class_weight)).present
        weights[encode("class_weight", labels, classes)] = [
            check_number("A class_weight", w, at_least=0) for w in class_weight.values()
        ]
    if not weights.any():
        raise ValueError("class_weight is zero on every class.")
    return weights


def read_transition_matrix(name: str, matrix: Any, classes: Array) -> Floats:
    """T[i, j] = P(given j | true i). A pandas frame is matched to the classes by its labels."""
    if frames.is_pandas(matrix, "DataFrame") and matrix.shape == (len(classes),) * 2:
        down, across = (_class_order(labels, classes) for labels in matrix.axes)
        if down or across:  # an axis without the labels runs like the other
            matrix = matrix.iloc[down or across, across or down]
    try:
        table = np.array(matrix, dtype=np.float64)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be a square table of numbers.") from None
    if table.shape != (len(classes), len(classes)):
        raise ValueError(
            f"{name} has shape {table.shape}, but must be square, for {len(classes)} classes."
        )
    if not (table >= 0).all() or not np.allclose(table.sum(axis=1), 1, atol=1e-3):
        raise ValueError(
            f"Each row of {name} must hold probabilities that sum to 1: "
            "entry [i, j] is the chance that true class i is labelled j."
        )
    return table / table.sum(axis=1, keepdims=True)


def _class_order(labels: Any, classes: Array) -> list[int]:
    """Where each class stands in a pandas Index, perhaps as text from a CSV file; or nothing."""
    found, wanted = labels.tolist(), classes.tolist()
    if set(found) != set(wanted) and not frames.is_pandas(labels, "RangeIndex"):
        found, wanted = list(map(str, found)), list(map(str, wanted))
    return [found.index(label) for label in wanted] if set(found) == set(wanted) else []


def read_tolerance(tolerance: Any, classes: Array | None) -> float | None:
    if tolerance is None:
        return None
    if classes is not None:
        raise ValueError("tolerance is for labels that are numbers, but these are classes.")
    return check_number("tolerance", tolerance, at_least=0)
