"""The noise model for numbers that pairs or several sources describe.

A label is exact, on one of a few lines, stuck, or unrelated to the truth. Given the prediction, the
truth is a mixture of normals, so its posterior given the label is one too.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sprl._base.types import Array, Flags, Floats
from sprl._data.targets import Targets
from sprl._noise.belief import SLIP
from sprl._noise.common_value import CommonValue
from sprl._noise.confidence import ranks
from sprl._noise.confusions import given_labels
from sprl._noise.densities import heavy_tailed, normal, normal_cdf
from sprl._noise.distortions import EXACT, SHARP, Distortions
from sprl._noise.interface import Evidence, HeldOut, Verdict, as_doubt
from sprl._noise.pooling import Pooling
from sprl._noise.statistics import sampling_priorities
from sprl._noise.truths import Truths

# The last components say nothing of the truth: another row's label, junk, and a number of any size.
UNINFORMATIVE = -3
WILD_SPAN = 50.0  # A wild label is equally likely to have any of this many powers of e.
SLIP_SCALE = 4.0  # A gross slip in a verified label lies at least this many spreads out.
LEAST_WEIGHT = 0.1  # A label that is less likely to tell the truth is left out of a fit.
UNKNOWN_VARIANCE = 1e4  # Such a prediction, as from a sentinel in X, gives way to a typical label.
CHUNK = 20_000  # Rows are judged this many at a time, to bound the memory.
OWN_VARIANCE = 0.7  # The share of a pooled answer's error that its sources' scales account for.


class Rows(NamedTuple):
    """Each array has one entry a row, in spreads of the true labels from their centre."""

    given: Floats
    measured: Floats  # The given label, or the pooled answers.
    unreliability: Floats  # This multiplies the variance of its error.
    confidence: Floats  # Its rank, with a mean of 0 and a variance of 1.
    parts: Array  # The part of the table, which has its own share of each component.
    predictions: Floats
    variances: Floats

    def take(self, rows: Flags | slice) -> Rows:
        return Rows(*(each[rows] for each in self))


class Posterior(NamedTuple):
    """The truth's posterior, as lines by normals by rows. The last line ignores the label."""

    weights: Floats
    means: Floats
    variances: Floats
    memberships: Floats  # Components by rows.
    densities: Floats  # Of each row's label.


@dataclass(frozen=True, eq=False)
class Reading:
    """Puts labels and predictions in the units of the model."""

    centre: float
    spread: float
    reach: float  # A label that is further out is absurd, even if it was verified.
    pooling: Pooling | None = None
    pooled_variance: float = 0.0  # Of a typical row's pooled answers.
    confidence_quantiles: Floats | None = None
    by_source: bool = False  # Whether each source is a part of the table.
    n_parts: int = 1

    def standard(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return ((values - self.centre) / self.spread).clip(-1e40, 1e40)

    def rows(self, given: Floats, held_out: HeldOut, targets: Targets) -> Rows:
        n, provenance = len(given), targets.provenance
        measured, unreliability, parts = given, np.ones(n), np.zeros(n, np.intp)
        if (answers := provenance.answers) is not None and self.pooling is not None:
            measured, variances = self.pooling.measurements(answers)
            unreliability = 1 + OWN_VARIANCE * (variances / self.pooled_variance - 1)
        if answers is not None and self.by_source and len(answers.sources):
            parts += answers.sources[answers.starts[:-1].clip(max=len(answers.sources) - 1)]
        elif provenance.segment is not None:
            parts += provenance.segment
        confidence = ranks(provenance.confidence, self.confidence_quantiles, n)
        variances = np.zeros(n) if held_out.variances is None else held_out.variances
        labels = self.standard(given), self.standard(measured)
        predictions = self.standard(held_out.scores[:, 0]) * (variances < UNKNOWN_VARIANCE)
        parts = parts.clip(max=self.n_parts - 1)
        return Rows(*labels, unreliability, confidence, parts, predictions, variances)


@dataclass(frozen=True, eq=False)
class MeasurementNoise:
    reading: Reading
    distortions: Distortions
    # For each line: an offset, the slopes on the truth and on the prediction, the deviation of its
    # error, and the power of the truth's size that this grows by. The first is exact.
    lines: Floats
    shares: Floats  # Parts by components: the lines, and then those that say nothing.
    truths: Truths
    marginal: tuple[Floats, Floats]  # The density of all true labels, at some values.
    common: CommonValue
    tolerance: float  # A larger error makes a label wrong. It is in the user's units.
    # The effects of confidence: on the log-odds of a useless label, and on the log of an error.
    confidence_effects: tuple[float, float] = (0.0, 0.0)
    belief: float = 1.0

    def priors(self, rows: Rows) -> Floats:
        """Components by rows."""
        priors = self.shares[rows.parts].T
        if effect := self.confidence_effects[0]:
            priors[self.first_doubtful :] *= np.exp(-effect * rows.confidence)
            priors /= priors.sum(axis=0)
        return priors

    @property
    def first_doubtful(self) -> int:
        """From here on, the components are those that a confident labeller gives less often."""
        return 1 if self.shares[:, 0].mean() > 0.25 else len(self.lines)

    @property
    def is_sharp(self) -> Flags:
        """Whether each line's error is no more than rounding."""
        return self.lines[:, 3] <= SHARP * np.abs(self.lines[:, 1])

    def error_variances(self, rows: Rows) -> Floats:
        """Lines by rows."""
        factors = rows.unreliability * np.exp(-2 * self.confidence_effects[1] * rows.confidence)
        offsets, slopes, _, deviations, powers = (column[:, None] for column in self.lines.T)
        if powers.any():
            undone = (rows.measured - offsets - self.lines[:, [2]] * rows.predictions) / slopes
            deviations = deviations * self.distortions.sizes.of(undone) ** powers
        return deviations**2 * factors

    def uninformative(self, measured: Floats) -> Floats:
        """The densities of the last components."""
        centre, scale = self.distortions.junk
        return np.array(
            [
                np.interp(measured, *self.marginal, left=0, right=0),
                heavy_tailed(measured - centre, scale),
                1 / (2 * WILD_SPAN * (1 + np.abs(measured))),
            ]
        )

    def posterior(self, rows: Rows) -> Posterior:
        means, variances = self.truths.normals(rows.predictions, rows.variances)
        offsets, slopes, pulls = (column[:, None, None] for column in self.lines.T[:3])
        errors, priors = self.error_variances(rows)[:, None], self.priors(rows)
        gaps = rows.measured - offsets - pulls * rows.predictions - slopes * means
        totals = slopes**2 * variances + errors
        shares = self.truths.shares[:, None]
        on_lines = priors[:UNINFORMATIVE, None] * shares * normal(gaps, totals)
        others = priors[UNINFORMATIVE:] * self.uninformative(rows.measured)
        densities = on_lines.sum(axis=(0, 1)) + others.sum(axis=0)
        found = Posterior(
            np.concatenate([on_lines, [shares * others.sum(axis=0)]]) / densities,
            np.concatenate([means + slopes * variances / totals * gaps, [means]]),
            np.concatenate([variances * errors / totals, [variances]]),
            np.vstack([on_lines.sum(axis=1), others]) / densities,
            densities,
        )
        if (common := rows.measured == self.common.value).any():
            true = self.common.chances_of_true(rows.predictions[common])
            found.weights[:, :, common], found.memberships[:, common] = 0, 0
            found.weights[0][:, common], found.memberships[0, common] = shares * true, true
            found.weights[-1][:, common] = shares * (1 - true)
            stuck = self.common.truths(
                rows.predictions[common], means[:, common], variances[:, common]
            )
            found.means[-1][:, common], found.variances[-1][:, common] = stuck
        return found

    def _chunks(self, held_out: HeldOut, targets: Targets) -> Iterator[tuple[Rows, Posterior]]:
        rows = self.reading.rows(targets.y, held_out, targets)
        for first in range(0, max(len(targets.y), 1), CHUNK):
            chunk = rows.take(slice(first, first + CHUNK))
            yield chunk, self.posterior(chunk)

    def given_truths(self, rows: Rows, true: Floats) -> Floats:
        """Components by rows: the joint density of each and of the label, given the truth."""
        offsets, slopes, pulls = (column[:, None] for column in self.lines.T[:3])
        gaps = rows.measured - offsets - slopes * true - pulls * rows.predictions
        on_lines = normal(gaps, self.error_variances(rows) + 1e-99)
        on_lines[0] = (np.abs(gaps[0]) <= EXACT) / EXACT**3
        return self.priors(rows) * np.vstack([on_lines, self.uninformative(rows.measured)])

    def slips(self, rows: Rows, true: Floats) -> Flags:
        """Whether a verified label is a gross slip, by the prediction and the old label."""
        means, variances = self.truths.normals(rows.predictions, rows.variances)
        as_truth = self.truths.shares @ normal(true - means, variances)
        as_truth *= self.given_truths(rows, true).sum(axis=0)
        as_slip = SLIP**1.5 * heavy_tailed(true, SLIP_SCALE) * self.posterior(rows).densities
        return (
            (as_slip > as_truth)
            & (np.abs(true) > SLIP_SCALE)
            & (rows.measured != self.common.value)
        )

    def _rejected(self, held_out: HeldOut, targets: Targets) -> Flags:
        """The clean rows whose labels cannot be right."""
        true = self.reading.standard(targets.y)
        rejected = targets.clean & (np.abs(true) > self.reading.reach)
        given, known = given_labels(targets)
        if len(pairs := np.flatnonzero(targets.clean & known)):
            rows = self.reading.rows(given[pairs], held_out.take(pairs), targets.take(pairs))
            rejected[pairs] |= self.slips(rows, true[pairs])
        return rejected

    def _beyond(self, rows: Rows, posterior: Posterior, tolerance: float) -> Floats:
        """The chance that the truth is further than `tolerance` from the given label."""
        gaps, deviations = (
            np.abs(posterior.means - rows.given),
            np.sqrt(posterior.variances) + 1e-99,
        )
        outside = normal_cdf((gaps - tolerance) / deviations)
        outside += normal_cdf((-gaps - tolerance) / deviations)
        return (posterior.weights * outside).sum(axis=(0, 1)).clip(0, 1)

    def _summaries(self, held_out: HeldOut, targets: Targets) -> Floats:
        """The chances of being wrong and inexact, and the truth's mean if inexact and variance."""
        tolerance, pieces = max(self.tolerance / self.reading.spread, EXACT), []
        for rows, posterior in self._chunks(held_out, targets):
            weights = posterior.weights.copy()
            mean = (weights * posterior.means).sum(axis=(0, 1))
            squares = posterior.variances + (posterior.means - mean) ** 2
            variance = (weights * squares).sum(axis=(0, 1))
            weights[0] *= np.abs(rows.measured - rows.given) > EXACT
            weights[-1] += 1e-300
            inexact = weights.sum(axis=(0, 1))
            # A line with no error gives the truth itself, which the others must not blur.
            by_line = weights.sum(axis=1)
            sure = (by_line > inexact / 2) & np.append(self.is_sharp, False)[:, None]
            weights *= (sure | ~sure.any(axis=0))[:, None]
            other = (weights * posterior.means).sum(axis=(0, 1)) / weights.sum(axis=(0, 1))
            pieces.append([self._beyond(rows, posterior, tolerance), inexact, other, variance])
        wrong, inexact, other, variance = np.concatenate(pieces, axis=1)
        wrong[targets.clean] = self._rejected(held_out, targets)[targets.clean]
        other = self.reading.centre + self.reading.spread * other
        other[targets.missing] = held_out.scores[targets.missing, 0]
        return np.array([wrong, inexact, other, variance * self.reading.spread**2])

    def chances(self, held_out: HeldOut, targets: Targets) -> Floats:
        return self._summaries(held_out, targets)[0]

    def moments(self, held_out: HeldOut, targets: Targets) -> tuple[Floats, Floats]:
        """The mean and the variance of each row's true value."""
        _, inexact, other, variance = self._summaries(held_out, targets)
        mean = inexact * other + (1 - inexact) * targets.y
        return np.where(targets.clean, targets.y, mean), variance * ~targets.clean

    def evidence(self, held_out: HeldOut, targets: Targets, threshold: float) -> Evidence:
        """Each line is undone, and counts by its chance and its precision."""
        offsets, slopes, _, deviations, _ = (column[:, None] for column in self.lines.T)
        own, pieces = self.truths.variance(), []
        usual = np.average(
            own / (own + (deviations / slopes)[:, 0] ** 2),
            weights=self.shares[:, :UNINFORMATIVE].sum(0),
        )
        for rows, posterior in self._chunks(held_out, targets):
            memberships = posterior.memberships[:UNINFORMATIVE]
            memberships *= memberships > LEAST_WEIGHT / len(self.lines)
            weights = memberships * own / (own + self.error_variances(rows) / slopes**2)
            total, chance = weights.sum(axis=0), memberships.sum(axis=0)
            undone = (weights * (rows.measured - offsets) / slopes).sum(axis=0) / (total + 1e-300)
            pieces.append([undone, total / usual, chance])
        undone, weights, chance = np.concatenate(pieces, axis=1)
        trusted = chance > math.exp(-threshold)
        weights = np.where(trusted, weights / np.maximum(chance, 1e-300), weights)
        weights[chance < LEAST_WEIGHT] = 0
        right = ~self._rejected(held_out, targets)
        y = np.where(
            targets.clean, targets.y * right, self.reading.centre + self.reading.spread * undone
        )
        weights = np.where(targets.clean, right / usual, weights) * targets.weights
        return Evidence(y, weights, np.where(targets.clean, right, trusted) & targets.used)

    def verdict(self, held_out: HeldOut, targets: Targets) -> Verdict:
        probability, inexact, suggested, variance = self._summaries(held_out, targets)
        suggested = np.where(targets.clean, held_out.scores[:, 0], suggested)
        best = np.where(targets.missing | ((inexact > 0.5) & ~targets.clean), suggested, targets.y)
        # The size of the correction ranks the rows whose doubt is the same.
        sizes = np.abs(self.reading.standard(suggested) - self.reading.standard(targets.y))
        losses = as_doubt(probability) + 1e-9 * np.log1p(sizes)
        strata = (1 + np.tanh(self.reading.standard(suggested))) / 2
        priority = sampling_priorities(np.sqrt(variance) / self.reading.spread + 0.1, strata)
        return Verdict(probability, suggested, losses, priority, best)
