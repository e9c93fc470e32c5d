"""What a model says of its training labels."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Literal

import numpy as np

from sprl._base.scalars import check_choice, check_count, check_number
from sprl._base.types import Array, Floats, Positions
from sprl._data.frames import Origin
from sprl._results import own_columns
from sprl._results.audit import Audit, Checked, Tally
from sprl._results.estimates import NAMES, Estimator, NoEstimateError, Parts
from sprl._results.own_columns import LentTable, Split

BATCH = 100  # The reviews that a person does at one sitting.
LEVEL = 0.95

QuantityName = Literal["share", "mean", "noise_rate", "accuracy", "error"]


class Reviewing(ABC):
    classes: Array | None
    _table = LentTable()  # fit_table gives its model one that holds the table.

    @property
    @abstractmethod
    def _audit(self) -> Audit: ...

    @property
    def issue_probability(self) -> Floats:
        """For each training row, the chance that its label is wrong: 0 if clean, 1 if missing."""
        return self._audit.probability

    @property
    def noise_rate(self) -> float:
        """The estimated share of wrong labels among the noisy rows that have one."""
        return self._tally().noise_rate

    def issues(
        self,
        n: int | None = None,
        *,
        columns: bool | str | Sequence[str] | None = None,
        table: Any = None,
    ) -> Any:
        """At the tolerance of the fit. `Labelling.issues` has the full account."""
        chosen = self._shortlist(Audit.most_suspect, None if n is None else check_count("n", n, 0))
        if (rows := self._own_rows(chosen, columns, table)) is None:
            return chosen.table(self.classes)
        return own_columns.side_by_side(chosen.columns(self.classes), rows)

    def next_to_verify(self, n: int = 10) -> Positions:
        """The `n` noisy rows whose true labels should improve the model most.

        Returns:
            Their positions. They are no random sample, so their true labels go back as reviewed.

        Example:
            >>> rows = model.next_to_verify(50)
            >>> y[rows] = ask_an_expert(rows)
            >>> model = sprl.fit(X, y, clean_idx, reviewed_idx=rows)
        """
        return self._shortlist(Audit.most_useful, check_count("n", n, 0)).positions

    def estimate(
        self, quantity: QuantityName, *, level: float = LEVEL, by: Any = None, table: Any = None
    ) -> Any:
        """A figure for the whole table, with a confidence interval.

        The interval rests on the verified rows being a random sample, and on nothing else: a poor
        model or labeller only widens it. Every row counts once, whatever its weight.

        Args:
            quantity: "share" of each true class; "mean" of the true numbers; "noise_rate", the
                share of wrong labels among the rows that nobody has checked; "accuracy" of all
                labels as they were first given; or the model's "error" on new rows, as a rate or
                an RMSE.
            level: The chance that the interval covers the truth.
            by: A column's name, or one value for each row. Each value gets its own figure.
            table: The table that `by` names a column of, unless the model is fresh from
                `fit_table`.

        Returns:
            A table of the kind that `issues()` gives, with columns `estimate`, `low` and `high`.
            For "share" it has a row for each of `classes`, named in `class`. With `by`, the first
            column has its values, and `verified` counts the random verified rows behind a figure.

        Example:
            >>> model.estimate("share")
            >>> model.estimate("noise_rate", by="region", level=0.9)
        """
        columns = self._estimates(quantity, level, None if by is None else self._split(by, table))
        return Origin(self._library()).table(columns)

    def _estimates(
        self, quantity: str, level: float = LEVEL, split: Split | None = None
    ) -> dict[str, Array]:
        """The columns of `estimate`."""
        check_choice("quantity", quantity, NAMES)
        level = check_number("level", level, above=0, below=1)
        wrong, right = ("share", "mean") if self.classes is None else ("mean", "share")
        if quantity == wrong:
            kind = "numbers" if self.classes is None else "classes"
            raise ValueError(f'These labels are {kind}, which have no {wrong}. Ask for "{right}".')
        parts, summed = Parts(), self._summed
        if split is not None:
            audit = self._audit
            parts = Parts(len(split.values), split.parts, split.parts[audit.clean])
            summed = lambda function: function(audit)  # noqa: E731
        n_classes = 0 if self.classes is None else len(self.classes)
        estimator = Estimator.of(self._checked(), n_classes, self._tally(), summed)
        interval, n_sampled = estimator.estimate(quantity, level, parts)

        columns = {name: values.ravel() for name, values in interval._asdict().items()}
        each = interval.estimate.shape[1]
        if quantity == "share":
            columns = {"class": np.tile(self.classes, parts.n_parts), **columns}  # type: ignore[arg-type]
        if split is None:
            return columns
        columns["verified"] = n_sampled.repeat(each)
        return {own_columns.free_name(split.name, columns): split.values.repeat(each), **columns}

    def _split(self, by: Any, table: Any) -> Split:
        table = self._table.unless(table, f"by={by!r}") if isinstance(by, str) else None
        return own_columns.split_by(by, table, self._audit)

    def _own_rows(self, chosen: Audit, columns: Any, table: Any) -> Any:
        """The chosen rows of the user's table, or None if no column was asked for."""
        if columns is False or (columns is None and table is None):
            return None
        table, columns = self._table.unless(table, "columns"), True if columns is None else columns
        return own_columns.rows_of(table, columns, chosen, self._tally().n_rows)

    # A model on Dask overrides the next five, so that its rows stay on the workers.

    def _shortlist(self, choose: Callable[[Audit, int | None], Audit], n: int | None) -> Audit:
        return choose(self._audit, n)

    def _tally(self) -> Tally:
        return self._audit.tally()

    def _summed(self, function: Callable[[Audit], tuple[Any, ...]]) -> tuple[Any, ...]:
        return function(self._audit)

    def _checked(self) -> Checked | None:
        return self._audit.checked

    def _library(self) -> str | None:
        return self._audit.origin.library

    def _facts(self) -> list[tuple[str, str]]:
        tally = self._tally()
        reviewed = f" ({tally.reviewed:,} of them reviewed)" if tally.reviewed else ""
        missing = f", {tally.missing:,} with no label" if tally.missing else ""
        rate = f"{tally.noise_rate:.0%} of the noisy rows"
        facts = [
            ("rows", f"{tally.clean:,} clean{reviewed}, {tally.judged:,} noisy{missing}"),
            (
                "wrong labels",
                f"about {tally.expected_wrong:,.0f} left, {rate}; issues() lists {tally.suspect:,}",
            ),
        ]
        if not tally.judged:
            return facts
        with suppress(NoEstimateError):
            _, (low,), (high,) = self._estimates("noise_rate").values()
            interval = f"{low:.0%} to {high:.0%} by the random sample ({LEVEL:.0%} interval)"
            facts.append(("noise rate", interval))
        n_reviews, finds = self._next_reviews()
        return [*facts, (f"next {n_reviews} reviews", f"should find about {finds:.0f} wrong")]

    def _next_reviews(self) -> tuple[int, float]:
        """The size of the next batch of reviews, and how many wrong labels it should find."""
        n_reviews = min(BATCH, self._tally().judged)
        return n_reviews, float(self._shortlist(Audit.most_suspect, n_reviews).probability.sum())
