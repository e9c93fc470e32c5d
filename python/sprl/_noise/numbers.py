"""The noise model for numbers: a mixture of all labels, and which of its components are wrong."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sprl._base.types import Flags, Floats
from sprl._data.targets import Targets
from sprl._noise import belief
from sprl._noise.dependence import Dependence, FeaturesOf
from sprl._noise.interface import Evidence, HeldOut, Verdict, as_doubt
from sprl._noise.mixture import (
    CORE,
    DISPLACED,
    LEAST_SCALE,
    LEAST_VERIFIED,
    WILD,
    Mixture,
    MixtureFit,
)
from sprl._noise.statistics import (
    end_of_tail,
    logit,
    median,
    normalised,
    sampling_priorities,
    sigmoid,
    spread_out,
    typical_size,
)

MOST_NOISY_ROWS, MOST_CLEAN_ROWS = 1500, 500  # These are enough for a model this small.
SLIGHT_MOVE = 0.15  # Of the predictions, in units of a right label's residual.
SPIKE = 3  # A value is a spike if it is this many times as common as any other.
MOST_EXCESS = 5  # Far labels are slips if the verified rows have this many times their share.
# A verified label that merely looks like the wrong ones is far more often a row that the learner
# cannot fit, so it is doubted only at these odds.
ORDINARY_SLIP = 1e-3
RARE_SHARE = 0.005  # Of the noisy rows. A sample seldom meets a kind of label that is rarer.
LEAST_WEIGHT = 0.1  # A label that is less likely right than this is left out of a fit.


def _hypotheses(core: list[float], spike: list[float]) -> tuple[Floats, Floats]:
    """A line for each, and their log priors, under which a component is rarely split.

    A hypothesis gives the share of wrong labels in each component: the core, the unrelated, the
    displaced, the wild, and the spike.
    """
    shares = np.array(list(itertools.product(core, [0, 0.5, 1], [0, 1], [0, 1], spike)), float)
    return shares, -2.0 * np.count_nonzero(shares % 1, axis=1)


WITHOUT_SPIKE = _hypotheses([0], [0])
# A spike can hold right labels and many more stuck ones. Or it holds most of the right ones, as
# with amounts that are mostly zero, and then the core may have been fitted to the wrong ones.
WITH_SPIKE = _hypotheses([0, 0.5, 0.9], [0, 0.5, 0.8, 0.95, 1])
# The prior log-odds that the unrelated, displaced and wild components are wrong, where each is one
# nat away from the core. They rise with the log of that distance, and of the displacement's size.
BASE_ODDS = np.array([1.0, -2.5, 0.0])
ODDS_PER_LOG = 2.0
NATURAL_DISPLACEMENT = 2.0  # In spreads of the labels. Missing features cause smaller ones.
MOST_ODDS = 3.0  # The verified rows must be able to overrule the prior.
EXPLAINED_COST = 6.0  # In log-odds, for a component whose rows one column of X picks out.
MAJORITY_COST = 8.0  # In log-odds, for each unit of the squared share of wrong labels.
# Components must gain this many nats over the core alone to be more than chance. That is tested
# by a fit, unless rough estimates of the gain put it beyond doubt.
CHANCE_GAIN, SURE_GAIN = 6.0, 150.0
CORE_ODDS, SPIKE_ODDS = -1.5, -3.0  # The core is seldom wrong, and most spikes are true zeros.


@dataclass(frozen=True)
class LabelScale:
    """Where the labels lie. Those over `reach` spreads from the centre are absurd."""

    centre: float
    spread: float
    reach: float
    spike: float  # A value that very many labels share, or else NaN.

    @classmethod
    def of(cls, targets: Targets) -> LabelScale:
        labels, verified = targets.y[targets.used], targets.y[targets.sampled]
        known = verified if len(verified) >= LEAST_VERIFIED and np.ptp(verified) else labels
        centre = median(known)
        spread = typical_size(known - centre)
        if not 1e-100 < spread < 1e100:
            raise ValueError(
                f"y varies by about {spread:.0e}, which is too extreme to square. Rescale it."
            )
        scale = cls(centre, spread, math.inf, math.nan)
        sizes, verified_sizes = np.abs(scale.standard(labels)), np.abs(scale.standard(verified))
        reach = end_of_tail(sizes, 1)
        # Labels beyond a gap are real if the verified rows have them too, and not as rare slips.
        far, far_verified = sizes > reach, verified_sizes > reach
        if 1 < far_verified.sum() < far.sum() / 2:
            unverified_share = (far.sum() - far_verified.sum()) / len(sizes)
            if far_verified.mean() < MOST_EXCESS * unverified_share:
                reach = end_of_tail(sizes, median(verified_sizes[far_verified]))

        values, counts = np.unique(labels[:: len(labels) // 4000 + 1], return_counts=True)
        runner_up = np.sort(counts)[-2] if len(counts) > 1 else math.inf
        is_spike = counts.max() > SPIKE * (runner_up + 2)
        return cls(centre, spread, reach, float(values[counts.argmax()]) if is_spike else math.nan)

    def standard(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            standard = values - self.centre
            standard /= self.spread
        return standard.clip(-1e40, 1e40, out=standard)

    def is_absurd(self, labels: Floats) -> Flags:
        reach = min(self.reach, 1e39) * self.spread
        return (labels > self.centre + reach) | (labels < self.centre - reach)

    def rows(self, labels: Floats, held_out: HeldOut) -> tuple[Floats, Floats, Floats]:
        """Labels, predictions and variances, as a `Mixture` takes them."""
        return self.standard(labels), self.standard(held_out.scores[:, 0]), _variances(held_out)


def _variances(held_out: HeldOut) -> Floats:
    return np.zeros(len(held_out.scores)) if held_out.variances is None else held_out.variances


@dataclass(frozen=True)
class NumberNoise:
    scale: LabelScale
    mixture: Mixture
    expected: Floats  # The share of wrong labels in each component, averaged over hypotheses.
    likeliest: Floats  # The same, as the likeliest hypothesis has it.
    n_threads: int = 1
    shift: float = 0.0  # This is added to the log-odds that a label is wrong.

    @property
    def belief(self) -> float:
        return float(self.expected.max())

    def _chances(self, held_out: HeldOut, targets: Targets, wrong_shares: Floats) -> Floats:
        rows = targets.y, held_out.scores[:, 0], _variances(held_out)
        units = self.scale.centre, self.scale.spread
        masses = np.column_stack([1 - wrong_shares[:-1], wrong_shares[:-1]]).clip(0, 1)
        masses *= self.mixture.shares[:, None]
        chances = self.mixture.chances_of_wrong(
            *rows, units=units, masses=masses, n_threads=self.n_threads
        )
        at_spike = targets.y == self.scale.spike
        chances[at_spike] = wrong_shares[-1]
        if self.shift:
            chances = sigmoid(logit(chances) + self.shift)

        # A verified label is either right, or is a rare slip of any size.
        clean = np.flatnonzero(targets.clean)
        masses[:, 0] /= masses[:, 0].sum()
        masses[:, 1] *= ORDINARY_SLIP
        masses[WILD, 1] += belief.SLIP**1.5
        slips = self.mixture.chances_of_wrong(
            *(each[clean] for each in rows), units=units, masses=masses, n_threads=1
        )
        chances[clean] = slips * (slips > 0.5) * ~at_spike[clean]
        chances[self.scale.is_absurd(targets.y)] = 1
        return chances

    def chances(self, held_out: HeldOut, targets: Targets) -> Floats:
        return self._chances(held_out, targets, self.expected)

    def evidence(self, held_out: HeldOut, targets: Targets, threshold: float) -> Evidence:
        weights = self._chances(held_out, targets, self.likeliest)
        np.subtract(1, weights, out=weights)  # Each label counts by its chance of being right.
        trusted = weights > math.exp(-threshold)
        np.maximum(weights, trusted, out=weights)
        weights *= weights >= LEAST_WEIGHT
        weights *= targets.weights
        return Evidence(targets.y, weights, trusted & targets.used)

    def verdict(self, held_out: HeldOut, targets: Targets) -> Verdict:
        probability = self.chances(held_out, targets)
        labels, predictions, _ = self.scale.rows(targets.y, held_out)
        residuals = labels - predictions
        # The clean rows calibrate the fit, so the next ones must stay nearly representative.
        mixture = self.mixture
        height = np.tanh((predictions - mixture.prediction_centre) / mixture.prediction_spread)
        strata = (np.floor(2.49 * (1 + height)) + (1 + np.tanh(residuals)) / 2) / 5
        priority = sampling_priorities((0.3 + probability) * (0.5 + np.abs(height)), strata)
        # The size of the residual ranks the rows whose doubt is the same.
        losses = as_doubt(probability) + 1e-9 * np.log1p(np.abs(residuals))
        suggested = held_out.scores[:, 0]
        doubted = targets.missing | ((probability > 0.5) & ~targets.clean)
        best = np.where(doubted, suggested, targets.y)
        return Verdict(probability, suggested, losses, priority, best)


class _Estimate(NamedTuple):
    noise: NumberNoise
    surprises: Floats
    predictions: Floats  # Those that it was fitted to.


class NumberNoiseFit:
    """Estimates the noise of one set of labels, under predictions that change by the round."""

    def __init__(
        self,
        targets: Targets,
        scale: LabelScale,
        n_threads: int = 1,
        features_of: FeaturesOf | None = None,
    ) -> None:
        self.targets, self.scale, self.n_threads = targets, scale, n_threads
        noisy, sampled = np.flatnonzero(targets.used & ~targets.sampled), targets.sampled
        noisy = spread_out(noisy, MOST_NOISY_ROWS, targets.y)
        self.rows = np.append(
            noisy, spread_out(np.flatnonzero(sampled), MOST_CLEAN_ROWS, targets.y)
        )
        weights = targets.weights[self.rows]
        self.verified, self.weights = sampled[self.rows], weights / weights.mean()
        labels = targets.y[self.rows]
        self.at_spike = labels == scale.spike
        self.at_spike &= not self.at_spike.all()
        rest = ~self.at_spike
        self.mixtures = MixtureFit(
            scale.standard(labels[rest]), self.weights[rest], self.verified[rest]
        )
        self.dependence = Dependence(noisy, features_of)
        self._last: _Estimate | None = None

    def estimate(self, held_out: HeldOut) -> tuple[NumberNoise, Floats]:
        """The noise, and -log P(label | x) for a fixed sample of the rows.

        The last estimate stands while the predictions have hardly moved from those that it had.
        """
        rows = self.scale.rows(self.targets.y[self.rows], held_out.take(self.rows))
        if self._last is not None:
            noise, surprises, predictions = self._last
            if np.abs(rows[1] - predictions).mean() < SLIGHT_MOVE * noise.mixture.core_scale:
                return noise, surprises
        self._last = self._estimate(rows, held_out)
        return self._last.noise, self._last.surprises

    def forget(self) -> None:
        self._last = None

    def _estimate(self, rows: tuple[Floats, ...], held_out: HeldOut) -> _Estimate:
        rest = ~self.at_spike
        like = self._last.noise.mixture if self._last else None
        mixture = self.mixtures.fit(rows[1][rest], rows[2][rest], like=like)
        logs = mixture.components(*rows)
        memberships, surprises = _memberships(logs, mixture.shares, self.at_spike)

        noisy_weights = self.weights * ~self.verified
        totals = noisy_weights @ memberships + 1e-12
        counted = memberships[:, :-1] * self.weights[:, None]
        distances = (counted * (logs - logs[:, [CORE]])).sum(axis=0) / (counted.sum(axis=0) + 1e-12)
        explained = self.dependence.explained(memberships[self.dependence.probed, 1:WILD])
        odds = _prior_odds(distances[1:], mixture.displaced_size, explained)
        far_from_core = totals[1:-1] @ distances[1:]
        odds[: WILD - 1] -= self._shortfall(rows, surprises[rest].sum(), far_from_core)
        hypotheses, log_prior = WITH_SPIKE if self.at_spike.any() else WITHOUT_SPIKE
        wrong_shares = hypotheses @ totals / totals.sum()
        log_odds = log_prior + hypotheses @ np.concatenate([[CORE_ODDS], odds, [SPIKE_ODDS]])
        log_odds -= MAJORITY_COST * wrong_shares**2

        pairs = belief.paired_rows(self.targets)
        unpaired = self.verified & ~np.isin(self.rows, pairs) if len(pairs) else self.verified
        right_shares = np.maximum(1 - wrong_shares, belief.SLIP)
        # A wild verified label may be a slip, and then it says nothing for the other wild ones.
        telling = memberships[unpaired]
        telling[:, WILD] *= totals[WILD] / (totals[WILD] + belief.SLIP * totals.sum())
        # So may a displaced one, but only if the noisy rows have next to none like it.
        telling[:, DISPLACED] *= 1 - 1 / (1 + (totals[DISPLACED] / totals.sum() / RARE_SHARE) ** 2)
        ratios = (1 - hypotheses @ telling.T) / right_shares[:, None]
        log_odds += belief.log_evidence_of_sample(ratios)

        shift = 0.0
        if self.targets.original is not None and len(pairs):
            old = self.targets.original[pairs]
            logs = mixture.components(*self.scale.rows(old, held_out.take(pairs)))
            chances = hypotheses @ _memberships(logs, mixture.shares, old == self.scale.spike)[0].T
            was_wrong = np.abs(old - self.targets.y[pairs]) > LEAST_SCALE * self.scale.spread
            log_odds += belief.log_evidence_of_pairs(chances.clip(0, 1), was_wrong)
            shift = belief.odds_shift(logit(normalised(log_odds) @ chances), int(was_wrong.sum()))
        expected, likeliest = normalised(log_odds) @ hypotheses, hypotheses[log_odds.argmax()]
        mixture = mixture.with_shares(totals[:-1])  # The verified rows had inflated the core's.
        noise = NumberNoise(self.scale, mixture, expected, likeliest, self.n_threads, shift)
        return _Estimate(noise, surprises[rest], rows[1])

    def _shortfall(self, rows: tuple[Floats, ...], surprise: float, far_from_core: float) -> float:
        """By how many nats the mixture fails to beat its core alone by more than chance."""
        labels, predictions, variances = (each[~self.at_spike] for each in rows)
        variance = np.var(labels - predictions) + LEAST_SCALE**2
        as_normal = len(labels) * math.log(2 * math.pi * math.e * variance) / 2
        if min(far_from_core, as_normal - surprise) > SURE_GAIN:
            return 0.0
        alone = self.mixtures.fit(predictions, variances, only_core=True)
        logs = alone.components(labels, predictions, variances)
        gain = _memberships(logs, alone.shares, np.zeros(len(labels), bool))[1].sum() - surprise
        return max(CHANCE_GAIN - gain, 0)


def _prior_odds(distances: Floats, displaced_size: float, explained: Floats) -> Floats:
    """That each component but the core is wrong, given its mean distance from the core in nats."""
    odds = BASE_ODDS + ODDS_PER_LOG * np.log(np.maximum(distances, 1e-3))
    # What a column explains is doubted, however far it lies from a narrow core. Only size saves it.
    if_explained = np.minimum(odds[: WILD - 1], MOST_ODDS) - EXPLAINED_COST
    odds[: WILD - 1] = explained * if_explained + (1 - explained) * odds[: WILD - 1]
    odds[DISPLACED - 1] += ODDS_PER_LOG * math.log(displaced_size / NATURAL_DISPLACEMENT + 1e-9)
    return odds.clip(max=MOST_ODDS)


def _memberships(logs: Floats, shares: Floats, at_spike: Flags) -> tuple[Floats, Floats]:
    """Each row's chance of each component, with the spike last, and -log of its density."""
    lines = logs.T.copy()
    top = lines.max(axis=0)
    joint = np.exp((lines - top).clip(min=-600)) * shares[:, None]
    total = joint.sum(axis=0)
    return np.vstack([joint * (~at_spike / total), at_spike]).T, -top - np.log(total)
