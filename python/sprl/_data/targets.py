"""The labels of a fit, and what is known of each row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from sprl._base.errors import warn
from sprl._base.types import Array, Flags, Floats, Positions, Task
from sprl._data import labels, rows
from sprl._data.frames import Origin
from sprl._data.provenance import Provenance


@dataclass(frozen=True)
class Targets:
    """Each array has one entry a row. Rows of weight 0 must have no effect on a fit."""

    y: Array  # numbers, or positions in `classes`; 0 where missing
    classes: Array | None
    missing: Flags
    clean: Flags
    weights: Floats  # 0 where the label is missing
    original: Array | None = None  # on the clean rows, y as it was before verification; else NaN
    reviewed: Flags | None = None  # the clean rows that were picked for a reason
    groups: Positions | None = None  # rows that share a number are held out together
    provenance: Provenance = field(default_factory=Provenance)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Arrays sent between Dask workers can arrive unaligned, and the core reads these in place.
        vars(self).update(state, weights=np.require(state["weights"], requirements="A"))

    @property
    def task(self) -> Task:
        return "regression" if self.classes is None else "classification"

    @property
    def n_classes(self) -> int:
        return 0 if self.classes is None else len(self.classes)

    @cached_property
    def used(self) -> Flags:
        return self.weights > 0

    @cached_property
    def sampled(self) -> Flags:
        """The clean rows in use that are a random sample of all rows."""
        clean = self.clean & self.used
        return clean if self.reviewed is None else clean & ~self.reviewed

    @property
    def settled(self) -> Flags:
        """The reviewed rows that are never suspects again, however odd their labels are.

        They were picked for looking odd. Only a label that the review changed may be a new slip.
        """
        if self.reviewed is None:
            return np.zeros(len(self.y), bool)
        if self.original is None:
            return self.reviewed
        return self.reviewed & ((self.original == self.y) | np.isnan(self.original))

    def _arrays(self) -> dict[str, Any]:
        values = {f.name: getattr(self, f.name) for f in fields(self)}
        return {name: v for name, v in values.items() if name != "classes" and v is not None}

    def take(self, positions: Positions) -> Targets:
        return replace(self, **{name: v[positions] for name, v in self._arrays().items()})

    def measured_from(self, origin: float) -> Targets:
        if not origin:
            return self
        original = None if self.original is None else self.original - origin
        provenance = self.provenance.measured_from(origin)
        return replace(self, y=self.y - origin, original=original, provenance=provenance)

    def class_totals(self) -> Array:
        return np.bincount(self.y, self.weights, self.n_classes)

    def weighted_by_class(self, class_weights: Floats) -> Targets:
        return replace(self, weights=self.weights * class_weights[self.y])

    def doubting(self, rows: Positions) -> Targets:
        """With `rows` no longer clean."""
        if len(rows) == 0:
            return self
        clean = self.clean.copy()
        clean[rows] = False
        return replace(self, clean=clean)

    @staticmethod
    def joined(pieces: Sequence[Targets]) -> Targets:
        names = pieces[0]._arrays().keys() - {"provenance"}
        arrays = {name: np.concatenate([vars(p)[name] for p in pieces]) for name in names}
        provenance = Provenance.joined([piece.provenance for piece in pieces])
        return replace(pieces[0], **arrays, provenance=provenance)

    def without(self, rows: Positions) -> Targets:
        """As if `rows` had no label."""
        y, missing, weights = self.y.copy(), self.missing.copy(), self.weights.copy()
        y[rows], missing[rows], weights[rows] = 0, True, 0
        return replace(self.doubting(rows), y=y, missing=missing, weights=weights)


def read_targets(
    y: Any,
    clean_idx: Any,
    n_rows: int,
    origin: Origin,
    task: Task | None,
    sample_weight: Any = None,
    original_y: Any = None,
    reviewed_idx: Any = None,
    classes: Array | None = None,
) -> Targets:
    """`classes` are given only where y may lack some of them."""
    column = labels.read_column("y", required(y))
    rows.check_length("y", len(column.missing), n_rows)
    check_some_label(column, n_rows)
    for name, data in {"y": y, "sample_weight": sample_weight, "original_y": original_y}.items():
        origin.check_order(name, data)
    clean_rows = rows.read_clean_rows(clean_idx, n_rows, origin)
    reviewed_rows = rows.read_clean_rows(reviewed_idx, n_rows, origin)
    clean_rows, reviewed_rows = with_reviewed(clean_rows, reviewed_rows)
    labels.check_minus_one(column, clean_rows, task)
    if original_y is not None and len(clean_rows) < n_rows:
        origin.take(clean_rows).check_order("original_y", original_y, "X.index[clean_idx]")
    classes = choose_classes(column, task) if classes is None else classes
    targets = build_targets(column, clean_rows, classes, sample_weight, original_y)
    check_some_weight(targets.weights.sum())
    if len(reviewed_rows):
        targets = replace(targets, reviewed=np.isin(np.arange(n_rows), reviewed_rows))
    return targets


def with_reviewed(sampled: Positions, reviewed: Positions) -> tuple[Positions, Positions]:
    """All clean rows, and the reviewed ones. A row of the random sample stays in it."""
    reviewed = reviewed[~np.isin(reviewed, sampled)]
    return np.append(sampled, reviewed), reviewed


def required(y: Any) -> Any:
    if y is None:
        raise ValueError("A fit requires y to be passed, but the target y is None.")
    return y


def check_some_label(y: labels.Column, n_rows: int) -> None:
    if len(y.present) == 0:
        raise ValueError("Every label in y is missing (NaN)." if n_rows else "X has no rows.")


def check_original_length(length: int, n_rows: int, n_clean: int) -> None:
    if length not in (n_rows, n_clean):
        raise ValueError(
            f"original_y has length {length}, but needs one label for each of the {n_rows} rows, "
            f"or for each of the {n_clean} clean rows."
        )


def choose_classes(y: labels.Column, task: Task | None, name: str = "y") -> Array | None:
    """`name` is what a message calls the labels."""
    labels.check_finite(name, y)
    if (task or labels.imply_task(y, name)) == "regression":
        return None
    classes = labels.find_classes(y.present)
    labels.check_classes(classes, name)
    if not y.categorical:
        labels.check_spellings(classes)
    for label in {"", "nan"}.intersection(classes.tolist()):
        warn(f"y has the label {label!r}, which counts as a class. If it means missing, use None.")
    return classes


def check_some_weight(total: float) -> None:
    if not 0 < total < np.inf:
        raise ValueError(
            "sample_weight is zero on every row that has a label, or its sum overflows."
        )


def build_targets(
    y: labels.Column,
    clean_rows: Positions,
    classes: Array | None,
    sample_weight: Any,
    original_y: Any,
) -> Targets:
    n_rows = len(y.missing)
    clean = np.zeros(n_rows, bool)
    clean[clean_rows] = True
    if y.missing[clean_rows].any():
        row = y.row_of(clean & y.missing)
        raise ValueError(f"y is missing (NaN) at row {row}, which is a clean row.")
    weights = rows.read_sample_weight(sample_weight, n_rows)
    if len(y.present) < n_rows:
        weights = np.where(y.missing, 0.0, weights)
    original = (
        None if original_y is None else _read_original(original_y, clean_rows, n_rows, classes)
    )
    return Targets(_values("y", y, classes), classes, y.missing, clean, weights, original)


def _values(name: str, column: labels.Column, classes: Array | None) -> Array:
    if len(column.present) == 0:
        return np.zeros(len(column.missing), np.float64 if classes is None else np.int32)
    if classes is None:
        return labels.as_numbers(name, column, "regression")
    return column.filled(labels.encode(name, column.present, classes))


def _read_original(data: Any, clean_rows: Positions, n_rows: int, classes: Array | None) -> Floats:
    column = labels.read_column("original_y", data)
    check_original_length(len(column.missing), n_rows, len(clean_rows))
    if len(column.missing) == n_rows:
        column = column.take(clean_rows)
    original = np.full(n_rows, np.nan)
    original[clean_rows] = np.where(column.missing, np.nan, _values("original_y", column, classes))
    return original
