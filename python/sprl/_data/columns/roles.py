"""Which column of a table plays which part in a fit."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sprl._base.types import Flags, Floats, Positions
from sprl._data.columns.cells import as_coded
from sprl._data.columns.number_text import read_numbers
from sprl._data.columns.table import Table, check_column


@dataclass(frozen=True)
class Roles:
    labels: tuple[str, ...]
    verified: str | None
    reviewed: str | None
    groups: tuple[str, ...]
    weight: str | None
    features: tuple[str, ...]
    named: bool  # whether the user listed the features
    confidence: str | None = None

    @classmethod
    def read(cls, names: Sequence[str], **given: Any) -> Roles:
        """`given` has each argument of `fit_table` that names columns."""
        found: dict[str, tuple[str, ...]] = defaultdict(tuple)
        found |= {role: _read_names(role, value, names) for role, value in given.items()}
        if not found["label"]:
            raise ValueError("label must name one column or several, not 0.")
        for role in ("verified", "reviewed", "confidence"):
            if len(found[role]) > 1:
                raise ValueError(f"{role} must name one column, not {len(found[role])}.")
        if found["verified"] and found["verified"] == found["reviewed"]:
            raise ValueError(
                "verified and reviewed name the same column. Its rows are either a random sample "
                "(verified) or were picked for a reason (reviewed)."
            )
        labels = {*found["label"], *found["verified"], *found["reviewed"]}
        for name in set(found["features"]) & labels:
            raise ValueError(f"Column {name!r} holds labels, so it cannot be one of the features.")
        for name in set(found["confidence"]) & {*labels, *found["features"]}:
            raise ValueError(
                f"Column {name!r} is the labeller's confidence, so it cannot also hold labels or "
                "be one of the features."
            )
        named = given["features"] is not None
        unwanted = set(found["ignore"]) if named else set().union(*found.values())
        features = tuple(n for n in (found["features"] if named else names) if n not in unwanted)
        if not features:
            raise ValueError("The table has no column left to serve as a feature.")
        verified, reviewed, weight, confidence = (
            next(iter(found[role]), None)
            for role in ("verified", "reviewed", "sample_weight", "confidence")
        )
        checked, groups = (verified, reviewed), found["groups"]
        return cls(found["label"], *checked, groups, weight, features, named, confidence)

    @property
    def label(self) -> str:
        """The label columns, as a message names them."""
        return ", ".join(self.labels[:3]) + ", ..." * (len(self.labels) > 3)

    @property
    def label_columns(self) -> tuple[str, ...]:
        """Every column that holds given or true labels."""
        return tuple(n for n in (*self.labels, self.verified, self.reviewed) if n is not None)

    def read_groups(self, table: Table) -> Positions | None:
        """One id a row, from 0. A row that lacks a value is a group of its own."""
        if not self.groups:
            return None
        ids, alone = np.zeros(table.n_rows, np.intp), np.zeros(table.n_rows, bool)
        for name in self.groups:
            cells = as_coded(name, table.cells(name))
            merged, _ = pd.factorize(np.array(cells.keys(cells.needs_exact_spelling()), object))
            ids, _ = pd.factorize(ids * table.n_rows + cells.spread(merged, 0))
            alone |= cells.codes < 0
        return pd.factorize(np.where(alone, -1 - np.arange(table.n_rows), ids))[0]

    def read_confidence(self, table: Table) -> Floats | None:
        if self.confidence is None:
            return None
        confidence, words, _ = read_numbers(self.confidence, table.cells(self.confidence))
        if words:
            raise ValueError(
                f"confidence must be numbers that rise with the labeller's certainty, but column "
                f"{self.confidence!r} holds {words[0]!r}. Map such words to 1, 2, 3 and so on."
            )
        return np.clip(confidence, -1e300, 1e300)

    def read_weights(self, table: Table, unlabelled: Flags) -> Floats | None:
        """A row with no label, such as an empty one, needs no weight."""
        if self.weight is None:
            return None
        weights, words, _ = read_numbers(self.weight, table.cells(self.weight))
        if words:
            raise ValueError(f"sample_weight's column {self.weight!r} holds {words[0]!r}.")
        return np.where(unlabelled, 0.0, weights)


def _read_names(role: str, value: Any, names: Sequence[str]) -> tuple[str, ...]:
    if value is None:
        return ()
    one = str(value) in names if isinstance(value, tuple) else isinstance(value, str)
    listed = list(value) if isinstance(value, Iterable) and not one else [value]
    if len(listed) > len(names) and not any(str(name) in names for name in listed):
        raise TypeError(f"{role} takes column names, not values. Add those to the table first.")
    found, known = tuple(dict.fromkeys(map(str, listed))), set(names)
    for name in found:
        check_column(name, known, f"{role} names")
    return found
