"""The noise model for classes: a transition matrix, and how far to believe in it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sprl._base import core
from sprl._base.types import Array, Floats, Positions
from sprl._data.targets import Targets
from sprl._noise import belief, class_odds
from sprl._noise.class_odds import REAL_SHARES
from sprl._noise.dependence import Dependence
from sprl._noise.interface import Evidence, HeldOut, Verdict, as_doubt
from sprl._noise.statistics import (
    logit,
    mapped_scores,
    normalised,
    sampling_priorities,
    sigmoid,
    softmax,
)
from sprl._noise.transition import TransitionFit

LEAST_CHANCE = 1e-15  # No label is beyond all doubt, and rounding hides any less.


@dataclass(frozen=True)
class ClassNoise:
    """scores @ mixing + bias are logits of the true class, which `transition` blurs."""

    transition: Floats
    mixing: Floats
    bias: Floats
    n_threads: int = 1
    belief: float = 1.0
    shift: float = 0.0  # This is added to the log-odds that a label is wrong.

    @classmethod
    def estimate(
        cls,
        scores: Floats,
        targets: Targets,
        transition: Floats | None = None,
        *,
        fit_transition: bool = True,
        fit_scores: bool = True,
        weigh: bool | None = None,
        intercept: bool = True,
        n_threads: int = 1,
        dependence: Dependence | None = None,
    ) -> ClassNoise:
        """Fit T, from `transition` if there is one, and a calibration of the held-out scores.

        With `weigh`, which by default holds if T is fitted, it is then weighed against "the labels
        are right".
        """
        weigh = fit_transition if weigh is None else weigh
        fit = TransitionFit(scores, targets, intercept, n_threads)
        if transition is None:
            noise = cls(*fit.from_nothing(), n_threads)
        else:
            noise = cls(*fit.from_transition(transition, fit_transition, fit_scores), n_threads)
        if not (weigh and len(fit.noisy_rows)):
            return noise
        trusting = cls(*fit.at_face_value(), n_threads)
        return noise._weighed(trusting, scores, targets, fit.noisy_rows, dependence)

    def _weighed(
        self,
        trusting: ClassNoise,
        scores: Floats,
        targets: Targets,
        noisy: Positions,
        dependence: Dependence | None,
    ) -> ClassNoise:
        y, weights = targets.y[noisy], targets.weights[noisy]
        as_true, as_given = self._surprises(scores[noisy], y)
        gains = trusting._surprises(scores[noisy], y)[0] - as_given
        shares = np.bincount(y, weights) / weights.sum()
        signal = np.average(-np.log(shares[y]) - as_given, weights=weights) * len(noisy)
        accused_share = float(np.mean(self._by_bayes(y, as_true, as_given) > 0.5))
        true_shares = weights @ softmax(self.recalibrated(scores[noisy])) / weights.sum() + 1e-12
        resize = np.abs(np.log(true_shares @ self.transition / true_shares + 1e-12)).max()
        log_odds = class_odds.log_prior(self.transition, accused_share, resize, signal)
        mean_gain = np.average(gains, weights=weights)
        explained = self._explained(scores, targets, dependence)
        log_odds += class_odds.log_evidence_of_noisy(self.transition, mean_gain, explained, targets)
        mean_ratio = max(np.average(np.exp(as_given - as_true), weights=weights), LEAST_CHANCE)

        pairs, unpaired = belief.paired_rows(targets), targets.sampled.copy()
        unpaired[pairs] = False
        as_true, as_given = self._surprises(scores[unpaired], targets.y[unpaired])
        ratios = np.exp(as_given - as_true) / mean_ratio
        log_odds += belief.log_evidence_of_sample(1 + REAL_SHARES[:, None] * (ratios - 1))
        if targets.original is None or len(pairs) == 0:
            return replace(self, belief=float(normalised(log_odds) @ REAL_SHARES))

        old = targets.original[pairs].astype(np.int32)
        chances, was_wrong = self._chances_if_real(scores[pairs], old), old != targets.y[pairs]
        log_odds += belief.log_evidence_of_pairs(REAL_SHARES[:, None] * chances, was_wrong)
        log_odds[1:] += belief.log_evidence_of_none_wrong(was_wrong)
        real = float(normalised(log_odds) @ REAL_SHARES)
        shift = belief.odds_shift(logit(real * chances), int(was_wrong.sum()))
        return replace(self, belief=real, shift=shift)

    def _explained(self, scores: Floats, targets: Targets, dependence: Dependence | None) -> float:
        """How far a column tells which labels are doubted, beyond what their true classes do."""
        if dependence is None or dependence.terms is None:
            return 0.0
        scores, y = scores[dependence.rows], targets.y[dependence.rows]
        expected = softmax(self.recalibrated(scores)) @ (1 - self.transition.diagonal())
        excess = self._chances_if_real(scores, y) - expected
        return float(dependence.explained(excess[:, None])[0])

    def recalibrated(self, scores: Floats) -> Floats:
        return mapped_scores(scores, self.mixing, self.bias)

    def _surprises(self, scores: Floats, y: Array) -> tuple[Floats, Floats]:
        """-log of the chance that y is each row's true class, and that it is its given label."""
        both = core.label_surprises(self.recalibrated(scores), y, self.transition, self.n_threads)
        return both[:, 0], both[:, 1]

    def _chances_if_real(self, scores: Floats, y: Array) -> Floats:
        return self._by_bayes(y, *self._surprises(scores, y))

    def _by_bayes(self, y: Array, as_true: Floats, as_given: Floats) -> Floats:
        """The chance that each label is wrong."""
        right = self.transition.diagonal()[y] * np.exp(as_given - as_true)
        return (1 - right).clip(LEAST_CHANCE, 1)

    def surprises(self, scores: Floats, targets: Targets) -> Floats:
        """-log P(label | x) of each row."""
        return np.where(targets.clean, *self._surprises(scores, targets.y))

    def chances(self, held_out: HeldOut, targets: Targets) -> Floats:
        chances = self.belief * self._chances_if_real(held_out.scores, targets.y)
        if self.shift:
            chances = sigmoid(logit(chances) + self.shift)
        chances[targets.clean] = 0
        return chances

    def evidence(self, held_out: HeldOut, targets: Targets, threshold: float) -> Evidence:
        trusted = targets.clean
        if threshold > 0:
            chances = self._chances_if_real(held_out.scores, targets.y)
            # Each class keeps its least doubted label. With none, a fit can explain the whole class
            # away as noise, and no later round brings it back.
            least = np.ones(targets.n_classes)
            np.minimum.at(least, targets.y[targets.used], chances[targets.used])
            trusted = trusted | (as_doubt(chances) < threshold) | (chances == least[targets.y])
        return Evidence(targets.y, targets.weights, trusted & targets.used, self.transition)

    def believed_transition(self) -> Floats:
        return self.belief * self.transition + (1 - self.belief) * np.eye(len(self.transition))

    def verdict(self, held_out: HeldOut, targets: Targets) -> Verdict:
        probability = self.chances(held_out, targets)
        chances = softmax(self.recalibrated(held_out.scores)).T
        uncertainty = (1 - (chances**2).sum(axis=0)).clip(0, 1)
        strata = (targets.y + uncertainty) / targets.n_classes
        labelled = np.flatnonzero(~targets.missing)
        chances[:, labelled] *= self.transition[:, targets.y[labelled]] + 1e-12
        chances[targets.y[labelled], labelled] = -1
        suggested = chances.argmax(axis=0).astype(np.int32)
        priority = sampling_priorities(uncertainty**2, strata)
        best = np.where(targets.missing | (probability > 0.5), suggested, targets.y)
        return Verdict(probability, suggested, as_doubt(probability), priority, best)
