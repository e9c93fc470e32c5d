"""Fits the noise model for numbers that pairs or several sources describe."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from sprl._base.types import Array, Flags, Floats
from sprl._data.targets import Targets
from sprl._noise.belief import UNSEEN_ROWS
from sprl._noise.common_value import CommonValue
from sprl._noise.densities import normal
from sprl._noise.distortions import EXACT
from sprl._noise.interface import HeldOut
from sprl._noise.measurements import UNINFORMATIVE, MeasurementNoise, Rows
from sprl._noise.pairs import LEAST_PAIRS, Pairs
from sprl._noise.statistics import end_of_tail, spread_out
from sprl._noise.truths import Truths

MOST_NOISY_ROWS, MOST_CLEAN_ROWS = 2000, 1000  # These are enough for a model this small.
NOISY_WORTH = 2.0  # For the shares, all noisy rows count as this many times the pairs.
WIDE_ERROR, WIDE_SHARE = 2.5, 0.1  # A noisy line has a twin with wider errors, for a heavy tail.
# Imagined labels: exact, on each line, another row's, junk, and wild.
PRIOR_EXACT, PRIOR_LINE, PRIOR_OTHERS = 0.3, 0.5, (0.05, 0.05, 0.02)
PRIOR_BESIDE_IMPRECISE = (0.001, 0.001, 0.02)  # There, junk could take over the errors' own tail.
PART_ROWS = 1.0  # A part's shares are shrunk to the whole table's by this many labels.
PULL_DEVIATION = 0.3  # The prior deviation of a label's slope on the prediction.
EFFECTS = np.linspace(-1, 3, 41)  # Those of confidence that are tried.
EFFECT_DEVIATIONS = (1.0, 0.3)
CLOSE = 0.1  # Labels whose error has this share of the truth's variance can stand in for it.
TAIL_REACH = 1.5
ITERATIONS = 12


class MeasurementFit:
    """Estimates the noise of one set of labels, under predictions that change by the round."""

    def __init__(self, targets: Targets, pairs: Pairs) -> None:
        self.pairs, reading = pairs, pairs.reading
        plausible = np.abs(reading.standard(targets.y)) <= reading.reach
        # The labels of the common value have a model of their own.
        common = pairs.known & (reading.standard(pairs.given) == pairs.distortions.common)
        self.common_rows = np.flatnonzero(common & targets.clean & plausible)
        self.common_truths = reading.standard(targets.y[self.common_rows])
        sampled = targets.sampled & plausible & ~common
        # A reviewed row was picked for its label, so it counts beside the unverified rows.
        others = np.flatnonzero(pairs.known & ~targets.sampled & ~common)
        self.rows = np.append(
            spread_out(np.flatnonzero(sampled), MOST_CLEAN_ROWS, targets.y),
            spread_out(others, MOST_NOISY_ROWS, targets.y),
        )
        self.targets = own = targets.take(self.rows)
        self.true, self.labelled = reading.standard(own.y), pairs.known[self.rows]
        self.checked = own.clean & plausible[self.rows]
        self.weights = own.weights / own.weights.mean()
        worth = NOISY_WORTH * max(int(own.sampled.sum()), LEAST_PAIRS)
        discount = min(1, worth / max(int((~own.sampled).sum()), 1))
        self.share_weights = self.weights * self.labelled * np.where(own.sampled, 1, discount)

        found = pairs.distortions
        lines, prior = (
            [[0, 1, 0, 0, 0]],
            [PRIOR_EXACT if pairs.enough or not len(found.lines) else 0],
        )
        for (offset, slope, scale, power), noisy in zip(found.lines, found.is_noisy, strict=True):
            twins = [(1.0, 1 - WIDE_SHARE), (WIDE_ERROR, WIDE_SHARE)] if noisy else [(1.0, 1.0)]
            lines += [[offset, slope, 0, scale * factor, power] for factor, _ in twins]
            prior += [PRIOR_LINE * share * (1 + 9 * noisy) for _, share in twins]
        self.lines = np.array(lines, np.float64)
        self.prior = np.append(prior, PRIOR_BESIDE_IMPRECISE if pairs.tolerance else PRIOR_OTHERS)
        if not pairs.enough:  # Nothing could tell junk from a label that is hard to predict.
            self.prior[:UNINFORMATIVE] *= 1e3
            self.share_weights *= 0

    def estimate(self, held_out: HeldOut, final: bool = False) -> tuple[MeasurementNoise, Floats]:
        """The noise, and -log P(label | x) for a fixed sample of the rows.

        A `final` model is only to judge labels, and lets their errors depend on the prediction.
        """
        pairs, reading = self.pairs, self.pairs.reading
        rows = reading.rows(pairs.given[self.rows], held_out.take(self.rows), self.targets)
        # Rows that were picked for a reason may show only a corner of the truths.
        known = self.targets.sampled | (self.targets.sampled.sum() < LEAST_PAIRS)
        values = np.where(self.checked, self.true, rows.measured)
        truths = Truths.first(values[known], rows.predictions[known], rows.variances[known])
        shares = np.tile(self.prior / self.prior.sum(), (reading.n_parts, 1))
        fixed = reading, pairs.distortions, self.lines
        noise = MeasurementNoise(
            *fixed, shares, truths, _marginal(truths, rows), CommonValue(), pairs.tolerance
        )

        paired = self.checked & self.labelled
        memberships = np.zeros((len(self.prior), len(self.rows)))
        for iteration in range(ITERATIONS):
            memberships[:, paired] = self._of_pairs(noise, rows.take(paired), self.true[paired])
            if iteration or known.all():
                unchecked = noise.posterior(rows.take(~self.checked)).memberships
                memberships[:, ~self.checked] = unchecked
            noise = replace(noise, shares=self._shares(memberships, rows))
            noise = replace(noise, truths=self._truths(noise, memberships, rows))
            if iteration % 4 == 0:
                noise = replace(noise, marginal=_marginal(noise.truths, rows))
        noise = replace(noise, common=self._common_value(held_out, noise.truths))
        if reading.confidence_quantiles is not None and pairs.enough:
            noise = self._with_confidence(noise, rows, memberships, paired)
        if final and pairs.enough:
            noise = _with_pulls(noise, rows.take(paired), self.true[paired], memberships[:, paired])
        return noise, -np.log(noise.posterior(rows.take(self.labelled)).densities)

    def _of_pairs(self, noise: MeasurementNoise, rows: Rows, true: Floats) -> Floats:
        """Each component's chance of having made a checked row's old label. A slip has none."""
        joint = noise.given_truths(rows, true)
        return joint / (joint.sum(axis=0) + 1e-300) * ~noise.slips(rows, true)

    def _shares(self, memberships: Floats, rows: Rows) -> Floats:
        n_parts = self.pairs.reading.n_parts

        def counted(weights: Floats) -> Array:
            return np.array([np.bincount(rows.parts, m * weights, n_parts) for m in memberships]).T

        counts = counted(self.share_weights)
        overall = counts.sum(axis=0) + self.prior
        counts += self.prior if n_parts == 1 else PART_ROWS * overall / overall.sum()
        # A heavy tail of right labels can pass for junk, so junk that no pair met is doubted.
        checked = counted(1.0 * self.checked)
        unseen = checked[:, UNINFORMATIVE:].sum(axis=1) < 1 / 2
        counts[unseen, UNINFORMATIVE:] /= 1 + checked[unseen].sum(axis=1)[:, None] / UNSEEN_ROWS
        return counts / counts.sum(axis=1, keepdims=True)

    def _truths(self, noise: MeasurementNoise, memberships: Floats, rows: Rows) -> Truths:
        """From the verified rows, and from the labels that give their truth closely enough."""
        offsets, slopes, _, scales, _ = noise.lines.T
        close = scales**2 < CLOSE * slopes**2 * noise.truths.variance()
        close = np.flatnonzero(close | (not self.pairs.enough))
        line = close[memberships[close].argmax(axis=0)]
        values = np.where(self.checked, self.true, (rows.measured - offsets[line]) / slopes[line])
        checked = np.where(self.labelled, memberships.sum(axis=0), 1)
        weights = np.where(self.checked, checked, memberships[line, np.arange(len(line))])
        weights *= self.weights
        # No natural tail has a gap, so the widest normal must not grow to cover what lies past one.
        sizes = np.abs(values - rows.predictions)
        kept = weights > 1e-6
        kept &= sizes <= end_of_tail(sizes[kept], noise.truths.widths.max() / 2)
        # Where the pairs met junk, a tail far beyond the verified rows' own is more of the same.
        if memberships[UNINFORMATIVE:, self.checked].sum() > 1 / 2 and (kept & self.checked).any():
            sizes /= np.interp(rows.predictions, noise.truths.knots, noise.truths.widths)
            kept &= sizes <= TAIL_REACH * sizes[kept & self.checked].max()
        if not kept.any():
            return noise.truths
        return noise.truths.refitted(
            values[kept], rows.predictions[kept], rows.variances[kept], weights[kept]
        )

    def _common_value(self, held_out: HeldOut, truths: Truths) -> CommonValue:
        if len(self.common_rows) == 0:
            return CommonValue()
        value, true = self.pairs.distortions.common, self.common_truths
        predictions = self.pairs.reading.standard(held_out.scores[self.common_rows, 0])
        residuals = true - truths.offset - truths.gain * predictions
        return CommonValue.estimate(value, np.abs(true - value) <= EXACT, residuals, predictions)

    def _with_confidence(
        self, noise: MeasurementNoise, rows: Rows, memberships: Floats, paired: Flags
    ) -> MeasurementNoise:
        """Each effect is the likeliest on the pairs, under a normal prior."""
        rows, memberships, true = rows.take(paired), memberships[:, paired], self.true[paired]
        first, logs = noise.first_doubtful, -EFFECTS[:, None] * rows.confidence
        doubtful = noise.shares[rows.parts, first:].sum(axis=1)
        on_odds = logs @ memberships[first:].sum(axis=0)
        on_odds -= np.log1p(doubtful * np.expm1(logs)).sum(axis=1)

        noisy = slice(1, len(noise.lines))
        gaps = rows.measured - noise.lines[noisy, :1] - noise.lines[noisy, 1:2] * true
        squares = (memberships[noisy] * gaps**2 / noise.error_variances(rows)[noisy]).sum(axis=0)
        on_errors = -logs @ memberships[noisy].sum(axis=0) - np.exp(-2 * logs) @ squares / 2
        odds, errors = (
            float(EFFECTS[np.argmax(each - (EFFECTS / prior) ** 2 / 2)])
            for each, prior in zip((on_odds, on_errors), EFFECT_DEVIATIONS, strict=True)
        )
        return replace(noise, confidence_effects=(odds, errors))


def _marginal(truths: Truths, rows: Rows) -> tuple[Floats, Floats]:
    """The density of the true labels of all rows, as the model has it."""
    some = spread_out(np.arange(len(rows.given)), 100, rows.predictions)
    means, variances = truths.normals(rows.predictions[some], rows.variances[some])
    values = np.sinh(np.linspace(-4, 4, 81))
    densities = normal(
        values[:, None, None] - means, variances + (0.05 * values[:, None, None]) ** 2 + 0.01
    )
    return values, densities.mean(axis=2) @ truths.shares


def _with_pulls(
    noise: MeasurementNoise, rows: Rows, true: Floats, memberships: Floats
) -> MeasurementNoise:
    """A model's or a person's error follows the features, which they too have seen."""
    lines, variances = noise.lines.copy(), noise.error_variances(rows)
    design = np.column_stack([np.ones(len(true)), true, rows.predictions])
    for first in np.flatnonzero(
        (lines[1:, :2] == lines[:-1, :2]).all(axis=1) & (lines[:-1, 3] > 0)
    ):
        twins = slice(first, first + 2)
        weights = (memberships[twins] / variances[twins]).sum(axis=0)
        gaps = rows.measured - design @ lines[first, :3]
        precision = design.T @ (design * weights[:, None])
        precision += np.diag([1, 1, PULL_DEVIATION**-2]) / lines[first, 1] ** 2
        change = np.linalg.solve(precision, design.T @ (weights * gaps))
        change *= 1 - 3 / max(change @ precision @ change, 3)  # Chance alone would gain about 3.
        lines[twins, :3] += change
        lines[twins, 3] *= math.sqrt(
            (weights @ (gaps - design @ change) ** 2 + 2) / (weights @ gaps**2 + 1)
        )
    return replace(noise, lines=lines)
