"""Figures for the whole table, with intervals that rest on its random sample of verified rows.

Reviewed rows were picked for a reason, so here they count as if they were still unverified. Their
true labels only improve the model's guesses, and bound what is possible.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sprl._base.types import Array, Flags, Floats, Positions
from sprl._noise.cross_fitting import LEAST_SAMPLE
from sprl._results import quantities
from sprl._results.audit import Audit, Checked, Tally
from sprl._results.intervals import Interval, Population, Sample, estimate_means
from sprl._results.quantities import Evidence, Quantity

NAMES = ("share", "mean", "noise_rate", "accuracy", "error")
OF_LABELS = ("noise_rate", "accuracy")
# More sampled rows may lack an old label than other rows do, by this many standard errors. Beyond
# that, their old labels were lost rather than never given.
CHANCE_GAP = 4.0
# By chance alone, one sample in a thousand differs from the other rows by this many standard errors
# in how well its labels agree with the model.
CHANCE_AGREEMENT = 3.3

# This applies a function to each block of the rows' audit, and adds up the tuples that it returns.
Summed = Callable[[Callable[[Audit], tuple[Any, ...]]], tuple[Any, ...]]


class NoEstimateError(ValueError):
    """The model's verified rows cannot support this estimate."""


class Parts(NamedTuple):
    """Which part of the table each row is in. With one part, no row needs a number."""

    n_parts: int = 1
    of_noisy: Positions | None = None  # One entry for each row, though only noisy ones are read.
    of_clean: Positions | None = None


class Estimates(NamedTuple):
    interval: Interval  # Each array has a line for each part, and a column for each class, or one.
    n_sampled: Positions  # in each part


@dataclass(frozen=True)
class Estimator:
    checked: Checked
    n_classes: int
    evidence: Evidence
    summed: Summed

    @classmethod
    def of(cls, checked: Checked | None, n_classes: int, tally: Tally, summed: Summed) -> Estimator:
        if checked is None and tally.clean:
            raise NoEstimateError(
                "This model was stored by sprl 0.2, which kept too little of its verified rows "
                "for an estimate. Fit it again."
            )
        _check_size(0 if checked is None else int(checked.sampled.sum()), "")
        assert checked is not None
        if checked.picked:
            raise NoEstimateError(
                "The verified rows are plainly no random sample: they differ from the other rows "
                "in their features or their labels, so any figure from them would be biased. Pass "
                "them as reviewed (reviewed_idx in fit), and verify about 100 rows drawn at random."
            )
        unknown = checked.before.missing[checked.sampled]
        share = (tally.missing + unknown.sum()) / (tally.missing + tally.judged + len(unknown))
        chance_gap = CHANCE_GAP * np.sqrt(share * (1 - share) / len(unknown))
        labels = bool(not unknown.all() and unknown.mean() <= share + chance_gap)
        if labels and _scores_know_the_sample(checked, n_classes, summed):
            checked = replace(checked, scores="fitted")
        return cls(checked, n_classes, Evidence(labels, checked.scores != "fitted"), summed)

    def estimate(self, name: str, level: float, parts: Parts) -> Estimates:
        if name in OF_LABELS:
            return self._of_labels(name, level, parts)
        if name == "error" and self.checked.scores != "held out":
            raise NoEstimateError(
                "This model has no held-out predictions of its own, so its error cannot be "
                "estimated from its training rows. Score it on verified rows that it has not seen, "
                "as sprl.evaluate does."
            )
        if self.n_classes:
            shares = quantities.Shares(self.evidence, self.n_classes)
            if name == "share":
                return self._shares(shares, level, parts)
            found, counts = self._means(quantities.Misclassified(shares), level, parts)
            return Estimates(_within(found, 0, 1), counts.sampled)
        amounts = quantities.Amounts.of(self.evidence, self.checked.truth[self.checked.sampled])
        if name == "mean":
            found, counts = self._means(amounts, level, parts)
            found = _exact_if_all_known(found, counts)
            found = Interval(*(amounts.centre + amounts.scale * each for each in found))
        else:
            found, counts = self._means(quantities.SquaredErrors(amounts), level, parts)
            found = Interval(*(amounts.scale * np.sqrt(each) for each in _within(found, 0, np.inf)))
        return Estimates(found, counts.sampled)

    def _shares(self, shares: Quantity, level: float, parts: Parts) -> Estimates:
        found, counts = self._means(shares, level, parts)
        least = counts.known / counts.rows
        estimate, low, high = _within(found, least, least + counts.noisy / counts.rows)
        # Each class was estimated alone, so the unverified rows are shared out again to sum to 1.
        unverified = estimate - least + np.finfo(float).tiny
        estimate = least + unverified / unverified.sum(axis=1)[:, None] * counts.noisy / counts.rows
        found = Interval(estimate, np.minimum(low, estimate), np.maximum(high, estimate))
        return Estimates(_within(found, 0, 1), counts.sampled)

    def _of_labels(self, name: str, level: float, parts: Parts) -> Estimates:
        n_pairs = np.count_nonzero(self.checked.sampled & ~self.checked.before.missing)
        _check_size(int(n_pairs), " whose old label is known (original_y in fit)")
        found, counts = self._means(quantities.Wrong(self.evidence), level, parts)
        # The verified rows' mistakes are known, and the rest lie among the noisy rows.
        left = _within(
            Interval(*(each * counts.rows - counts.known for each in found)), 0, counts.noisy
        )
        if name == "noise_rate":
            found = Interval(*(each / np.maximum(counts.noisy, 1) for each in left))
            return Estimates(found, counts.sampled)
        estimate, high, low = (1 - (counts.known + each) / counts.rows for each in left)
        low = np.where(counts.empty, 0, low)
        return Estimates(Interval(estimate, low, high), counts.sampled)

    def _means(self, quantity: Quantity, level: float, parts: Parts) -> tuple[Interval, _Counts]:
        checked, n_parts = self.checked, parts.n_parts
        n_columns = self.n_classes if isinstance(quantity, quantities.Shares) else 1
        totals = partial(_totals, quantity=quantity, n_parts=n_parts, n_columns=n_columns)
        noisy = self.summed(partial(totals, parts=parts.of_noisy))
        clean = totals(checked.before, parts=parts.of_clean)
        n_rows, sums, squares = (a + b for a, b in zip(noisy, clean, strict=True))

        own_parts = _counted_parts(checked.before, quantity, parts.of_clean, n_parts)
        rows = np.flatnonzero(checked.sampled & (own_parts < n_parts))
        values, guesses = quantity.values(checked), quantity.guesses(checked.before)
        clusters = None if checked.groups is None else checked.groups[rows]
        columns = [
            estimate_means(
                Sample(
                    values.column(k)[rows, 0], guesses.column(k)[rows], own_parts[rows], clusters
                ),
                Population(n_rows, sums[k], squares[k]),
                level,
                kind=quantity.kind,
                new_rows=isinstance(quantity, quantities.Misclassified | quantities.SquaredErrors),
            )
            for k in range(n_columns)
        ]
        counts = _Counts(
            np.maximum(n_rows, 1)[:, None],
            (n_rows == 0)[:, None],
            noisy[0][:, None],
            values.sums(own_parts, n_parts, n_columns)[:, :, 0].T,
            np.bincount(own_parts[rows], minlength=n_parts),
        )
        return Interval(*np.transpose(columns, (1, 2, 0))), counts


class _Counts(NamedTuple):
    """The rows that count towards a quantity, with a line for each part."""

    rows: Array  # at least 1
    empty: Flags
    noisy: Array
    known: Floats  # the sum of the clean rows' values
    sampled: Positions


def _check_size(n_rows: int, which: str) -> None:
    if n_rows < LEAST_SAMPLE:
        raise NoEstimateError(
            f"An estimate needs at least {LEAST_SAMPLE} verified rows that were drawn at random"
            f"{which}, and this model has {n_rows}. Reviewed rows do not count. Verify about 100 "
            "random rows, pass them as verified (clean_idx in fit), and fit again."
        )


def _scores_know_the_sample(checked: Checked, n_classes: int, summed: Summed) -> bool:
    """Whether the predictions agree with the old labels to another degree on the sample.

    A verified label can reach its own held-out score by way of the noisy rows that it helped to
    judge. The guesses would then look better on the sample than they are.
    """
    before, unit = checked.before, None
    rows = checked.sampled & ~before.missing
    if not n_classes:
        unit = float(np.std(checked.truth[rows])) or 1.0
    totals = partial(_disagreement_totals, unit=unit)
    count, total, squares = (a + b for a, b in zip(summed(totals), totals(before), strict=True))
    variance = max(squares / count - (total / count) ** 2, 0)
    gap = abs(total / count - _disagreements(before, unit)[rows].mean())
    return bool(gap > CHANCE_AGREEMENT * np.sqrt(variance / rows.sum()) + 1 / rows.sum())


def _disagreements(audit: Audit, unit: float | None) -> Floats:
    """Of each label with the prediction, from 0 to 1. Numbers are compared in that `unit`."""
    if unit is None:
        return (audit.given != audit.predicted) * 1.0
    with np.errstate(over="ignore"):
        return np.minimum(np.abs(audit.given - audit.predicted) / unit, 1)


def _disagreement_totals(audit: Audit, unit: float | None) -> tuple[int, float, float]:
    values = _disagreements(audit, unit)[~audit.clean & ~audit.missing]
    return len(values), values.sum(), np.square(values).sum()


def _counted_parts(
    audit: Audit, quantity: Quantity, parts: Positions | None, n_parts: int
) -> Positions:
    """Each row's part, or `n_parts` if it does not count here."""
    left_out = audit.clean | (audit.missing & isinstance(quantity, quantities.Wrong))
    return np.where(left_out, n_parts, 0 if parts is None else parts)


def _totals(
    audit: Audit, quantity: Quantity, parts: Positions | None, n_parts: int, n_columns: int
) -> tuple[Array, Floats, Floats]:
    """The unverified rows' count, and the sums of their guesses and of the squares of those."""
    parts, guesses = _counted_parts(audit, quantity, parts, n_parts), quantity.guesses(audit)
    sums, squares = (guesses.sums(parts, n_parts, n_columns, power) for power in (1, 2))
    return np.bincount(parts, minlength=n_parts + 1)[:-1], sums, squares


def _within(interval: Interval, least: Any, most: Any) -> Interval:
    return Interval(*(np.clip(each, least, most) for each in interval))


def _exact_if_all_known(interval: Interval, counts: _Counts) -> Interval:
    return Interval(
        *(np.where(counts.noisy, each, counts.known / counts.rows) for each in interval)
    )
