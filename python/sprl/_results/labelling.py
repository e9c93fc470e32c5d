"""What a model says of the true labels, of their sources, and of new labelled rows."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sprl._base.scalars import check_count
from sprl._base.types import Array
from sprl._data import rows
from sprl._data.attributes import FeatureAttributes, segment_numbers
from sprl._data.features import is_dask, read_features
from sprl._data.frames import Origin
from sprl._data.labels import read_column
from sprl._data.provenance import Provenance
from sprl._data.targets import build_targets
from sprl._learners.interface import Predictor
from sprl._results.audit import SUSPECT, Audit
from sprl._results.examiner import Examiner
from sprl._results.findings import Findings
from sprl._results.patterns import find_patterns
from sprl._results.reviewing import Reviewing


class Labelling(Reviewing):
    _predictor: Predictor
    _examiner: Any  # The model works these two out on first use.
    _findings: Any

    @abstractmethod
    def _with_audit(self, audit: Audit) -> Reviewing: ...

    def _source_names(self) -> tuple[str, ...]:
        return getattr(self._predictor, "sources", ()) or ("y",)

    def _examining(self, purpose: str, tolerance: float | None) -> Examiner:
        if (examiner := self._examiner) is None:
            raise ValueError(
                f"{purpose} needs the model's noise model, which networks and models saved by "
                "sprl 0.2 do not keep. Fit the model again with sprl.fit or sprl.fit_table."
            )
        return examiner.tolerating(rows.read_tolerance(tolerance, self.classes))

    def labels(self) -> Array:
        """The best label for each training row, from its given labels and its features.

        Verified labels are unchanged, and missing ones are filled. A class is the likeliest one. A
        number that is more likely exact than not stands, and any other is its expected true value.

        Returns:
            A NumPy array with one label a row, in the rows' order.

        Example:
            >>> table["best_label"] = model.labels()
        """
        audit = self._audit
        best = audit.best
        if best is None:
            doubted = (audit.probability > SUSPECT) & ~audit.clean
            best = np.where(doubted, audit.suggested, audit.given)
        return best.copy() if self.classes is None else self.classes[best]

    def sources(self) -> Any:
        """How far to trust each label column.

        Returns:
            A table of the kind that `issues()` gives, with a row for each label column: `source`,
            the number of its `answers`, and their share of the rows, `coverage`. For classes,
            `accuracy` is the estimated share of its answers that are right. For numbers, `bias`
            and `spread` are the mean and the standard deviation of answer minus truth.

        Example:
            >>> model = sprl.fit_table(table, ["ann", "bob", "llm"], verified="checked")
            >>> model.sources().sort_values("accuracy")
        """
        findings = self._findings or Findings.of_audit(self._audit, self.classes)
        return Origin(self._library()).table(findings.sources(self._source_names()))

    def patterns(self) -> Any:
        """Where the wrong labels are, and of what kind. It is empty if nothing stands out.

        Returns:
            A table of the kind that `issues()` gives, with `kind`, `column`, `description`, `rows`,
            `rate_inside` and `rate_outside`. A "segment" is a part of the table, and is found only
            from verified rows whose old labels are known. "stuck", "scale" and "offset" are kinds
            of wrong number. For all these, the rates are the shares of wrong labels among those
            `rows` and among the rest. For a "confusion", `rows` are those of the true class, and
            the rates are the share of them that got the other label, and the same for the average
            other pair of classes.

        Example:
            >>> model.patterns()[["description", "rate_inside", "rate_outside"]]
        """
        examiner, findings = self._examiner, self._findings
        numbers = None if findings is None else findings.provenance.segment
        names = self._source_names()
        label = names[0] if len(names) == 1 else "mean" if self.classes is None else "majority"
        columns = find_patterns(self._audit, self.classes, examiner, numbers, label)
        return Origin(self._library()).table(columns)

    def issues(
        self,
        n: int | None = None,
        *,
        tolerance: float | None = None,
        columns: bool | str | Sequence[str] | None = None,
        table: Any = None,
    ) -> Any:
        """The rows whose labels are more likely wrong than right, or the `n` most suspect rows.

        With several label columns, a row's label is their majority or their mean. Rows with no
        label are not listed.

        Args:
            n: How many rows to list, however likely their labels are to be wrong.
            tolerance: For numbers, the largest error that leaves a label right. By default it is
                that of the fit.
            columns: The names of the table's own columns to add, or True for all of them.
            table: The table that the model was fitted on. A model fresh from `fit_table` has it
                already. Passing it adds all its columns, unless `columns` names some.

        Returns:
            The rows, worst first, with columns `row` (the position), `given`, `suggested` and
            `probability`: a frame of the library that the data came from, or else a NumPy record
            array.

        Example:
            >>> model.issues(100, columns=["id", "text"]).to_csv("to_review.csv")
        """
        if tolerance is None:
            return super().issues(n, columns=columns, table=table)
        audit = self._examining("tolerance", tolerance).judge_again(self._audit, self._findings)
        return self._with_audit(audit).issues(n, columns=columns, table=table)

    def audit(
        self, table: Any, y: Any = None, *, n: int | None = None, tolerance: float | None = None
    ) -> Any:
        """The issues among new labelled rows, with no refit.

        The new labels are taken to go wrong as the training labels did.

        Args:
            table: For a model from `fit_table`, a frame with the features and one or more of the
                label columns. For one from `fit`, the new X.
            y: For a model from `fit`, the new labels.
            n: How many rows to list, however likely their labels are to be wrong.
            tolerance: For numbers, the largest error that leaves a label right.

        Returns:
            A table like that of `issues()`, whose `row` is the position in `table`.

        Example:
            >>> model.audit(pd.read_csv("this_week.csv"))
        """
        n = None if n is None else check_count("n", n, 0)
        examiner, predictor = self._examining("audit", tolerance), self._predictor
        if is_dask(table):
            raise TypeError(
                "audit takes rows in memory. Pass table.compute(), or one partition at a time."
            )
        origin = Origin.of(table, y)
        if hasattr(predictor, "read_labelled"):
            if y is not None:
                raise TypeError("This model finds the labels in the table by name, so leave y out.")
            column, provenance = predictor.read_labelled(table, self.classes, examiner.segments)
            if examiner.stand_in is not None:
                predictor = replace(predictor, inner=examiner.stand_in)  # type: ignore[type-var]
        else:
            if y is None:
                raise TypeError("A model from sprl.fit needs the new labels: model.audit(X, y).")
            origin.check_order("y", y)
            column, provenance = read_column("y", y), Provenance()
            predictor = examiner.stand_in or predictor
        scores = predictor.scores(table)
        rows.check_length("y", len(column.missing), len(scores))
        if examiner.segments and provenance.segment is None:
            attributes = FeatureAttributes(read_features(table, for_fit=False, apart=True))
            provenance = Provenance(segment=segment_numbers(examiner.segments, attributes))
        targets = build_targets(column, np.empty(0, np.intp), self.classes, None, None)
        audit = examiner.judge_new(scores, replace(targets, provenance=provenance))
        return replace(audit, origin=origin).most_suspect(n).table(self.classes)
