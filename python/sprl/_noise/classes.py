"""The transition matrix, and what it says of each class label."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from sprl._base import core
from sprl._base.types import Floats, Positions
from sprl._data.targets import Targets
from sprl._learners.linear.engine import doubts
from sprl._learners.linear.predictor import softmax
from sprl._noise.statistics import known_originals, lottery, odds_shift, sigmoid, spread_out
from sprl._results.audit import Audit

KEEP_BELOW = math.log(2)  # the doubt of a label that is as likely right as wrong
MOST_ROWS = 8000  # of each kind, clean and noisy: enough for a model this small
ROWS_PER_CLASS = 200
WEAK_GAIN = 0.5  # the most spread of logits that carry no signal
MAJORITY_ODDS = 3.0  # the prior log-odds that most labels are right


@dataclass(frozen=True)
class ClassNoise:
    """scores @ mixing + bias are logits of the true class, which `transition` blurs."""

    transition: Floats
    mixing: Floats
    bias: Floats
    n_threads: int = 1
    shift: float = 0.0  # of the log-odds that a label is wrong

    @classmethod
    def estimate(
        cls,
        scores: Floats,
        targets: Targets,
        transition: Floats | None = None,
        *,
        fit_transition: bool = True,
        fit_scores: bool = True,
        intercept: bool = True,
        n_threads: int = 1,
    ) -> ClassNoise:
        """Fit the held-out scores' calibration and T together, by the likelihood of all labels.

        Without a `transition` to start from, the scores may be those of a model of the noisy
        labels. A full map between classes then turns them into scores of the true ones.
        """
        n_scores = scores.shape[1]
        fit = _Fit(scores, targets, fit_scores, intercept, n_threads)
        if transition is None:
            noise = cls(*fit.from_nothing(), n_threads)
        else:
            found, mixing, bias = fit.from_transition(transition, fit_transition)
            if not fit_scores:
                mixing, bias = np.eye(n_scores), np.zeros(n_scores)
                # Held-out scores with no signal oppose their own labels, as a reversed T would.
                found = transition if found.trace() < 1 < transition.trace() else found
            noise = cls(found if fit_transition else transition, mixing, bias, n_threads)

        rows, original = known_originals(targets)
        if len(rows) == 0:
            return noise
        before = replace(
            targets.take(rows), y=original.astype(np.int32), clean=np.zeros(len(rows), bool)
        )
        log_odds = _log_odds(noise.doubts(scores[rows], before))
        return replace(noise, shift=odds_shift(log_odds, int(np.sum(original != targets.y[rows]))))

    def recalibrated(self, scores: Floats) -> Floats:
        if len(self.mixing) == 1:
            return scores * self.mixing + self.bias
        return scores @ self.mixing + self.bias

    def doubts(self, scores: Floats, targets: Targets) -> Floats:
        return doubts(self.recalibrated(scores), targets, self.transition, self.n_threads)

    def audit(self, scores: Floats, targets: Targets) -> Audit:
        doubt = self.doubts(scores, targets)
        chances = softmax(self.recalibrated(scores)).T
        uncertainty = (1 - (chances**2).sum(axis=0)).clip(0, 1)
        priority = lottery(uncertainty**2, (targets.y + uncertainty) / targets.n_classes)
        labelled = np.flatnonzero(~targets.missing)
        chances[:, labelled] *= self.transition[:, targets.y[labelled]] + 1e-12
        chances[targets.y[labelled], labelled] = -1
        probability = sigmoid(_log_odds(doubt) + self.shift)
        return Audit.of(
            targets, chances.argmax(axis=0).astype(np.int32), probability, doubt, priority
        )


def _log_odds(doubt: Floats) -> Floats:
    return np.log(np.expm1(doubt.clip(1e-12, 30)))


def _sample(scores: Floats, targets: Targets) -> Positions:
    most = max(MOST_ROWS, ROWS_PER_CLASS * targets.n_classes)
    used = targets.weights > 0
    kinds = (np.flatnonzero(used & targets.clean), np.flatnonzero(used & ~targets.clean))
    first = scores[:, 0]
    order = targets.y + first / (2 + 2 * np.abs(first))  # by label, then by score
    return np.concatenate([spread_out(rows, most, order) for rows in kinds])


def _swap_gains(table: Floats) -> Floats:
    """[i, j] is the rise in the trace if lines i and j change places."""
    excess = table - table.diagonal()
    return excess + excess.T


class _Fit:
    """Priors and starting points for the core's LabelLikelihood, whose header gives the model."""

    def __init__(
        self, scores: Floats, targets: Targets, fit_scores: bool, intercept: bool, n_threads: int
    ) -> None:
        self.c = c = targets.n_classes
        self.fit_scores, self.intercept, self.n_threads = fit_scores, intercept, n_threads
        self.counts = np.eye(c) + 2 / c
        rows, original = known_originals(targets)
        np.add.at(self.counts, (targets.y[rows], original.astype(int)), 1)

        rows = _sample(scores, targets)  # the clean ones first
        self.y, self.clean = targets.y[rows], targets.clean[rows]
        self.weights = targets.weights[rows] / targets.weights[rows].mean()
        self.k = int(self.clean.sum())
        # One score a class, summing to zero; and the way back.
        self.expand = np.array([[-0.5, 0.5]]) if c == 2 else np.eye(c) - 1 / c
        self.collapse = np.array([[-1.0], [1.0]]) if c == 2 else self.expand
        logits = scores[rows] @ self.expand
        self.mean = self.weights @ logits / len(rows) * intercept
        logits -= self.mean
        self.spread = math.sqrt(np.vdot(logits, logits) / logits.size) + 1e-9
        self.units = logits / self.spread

    def _stack(self, map_: float, logits: Floats | float, bias: float, gain: float) -> Floats:
        c = self.c
        table = np.zeros((2 * c + 2, c))
        table[:c], table[c : 2 * c], table[-2], table[-1, 0] = map_, logits, bias, gain
        return table

    def _maximise(
        self, x: Floats, n: int, expected: Floats, fit_map: bool, fit_t: bool, fit_gain: bool = True
    ) -> Floats:
        """On the first n rows, with T starting at the `expected` counts."""
        c = self.c
        # Only the clean rows can tell the map from T, so with few of them it stays near zero.
        precision = self._stack(4 + (60 / (self.k + 1)) ** 2, 0, 1, 1 / 25)
        curvature = 0.4 * (self.k + 0.3 * (n - self.k))
        steps = self._stack(
            fit_map, fit_t, self.fit_scores and self.intercept, self.fit_scores and fit_gain
        )
        steps /= (
            precision + self._stack(curvature / c, expected, curvature / c, curvature / 2) + 1e-9
        )
        x[c : 2 * c] = np.log(np.maximum(expected, 1e-100))
        rows = self.units[:n], self.mean, self.y[:n], self.clean[:n], self.weights[:n]
        likelihood = core.LabelLikelihood(*rows, self.counts, self._stack(0, 0, 0, 1), precision)
        return likelihood.maximise(x, steps, self.n_threads)

    def _chances(self, x: Floats) -> Floats:
        """Of each row's true class."""
        return softmax(self.mean + x[-2] + self.units @ (x[-1, 0] * np.eye(self.c) + x[: self.c]))

    def _naming(self, x: Floats, transition: Floats) -> Positions:
        """The order of the true classes that makes most labels right, unless clean rows object.

        The noisy labels fit every order equally well, so weak scores would pick one by chance.
        """
        order, k = np.arange(self.c), self.k
        if np.array_equal(transition.argmax(axis=1), order):
            return order
        chances = self._chances(x)
        joint = (self.weights[k:] @ chances[k:])[:, None] * transition
        clean_fit = np.log(chances[:k] + 0.02 / self.c).T @ (
            np.eye(self.c)[self.y[:k]] * self.weights[:k, None]
        )
        for _ in order:
            gains = _swap_gains(joint[order]) * (_swap_gains(clean_fit[order]) > -MAJORITY_ODDS)
            pair = list(divmod(int(gains.argmax()), self.c))
            if gains.max() <= 0:
                break
            order[pair] = order[pair[::-1]]
        return order

    def _unpack(self, x: Floats, rename: bool) -> tuple[Floats, Floats, Floats]:
        c = self.c
        mixing = (x[-1, 0] * np.eye(c) + x[:c]) / self.spread
        bias = self.mean + x[-2] - self.mean @ mixing
        transition = np.ascontiguousarray(softmax(x[c : 2 * c]))
        order = self._naming(x, transition) if rename else np.arange(c)
        mixing = self.expand @ mixing[:, order] @ self.collapse
        return transition[order], mixing, bias[order] @ self.collapse

    def from_nothing(self) -> tuple[Floats, Floats, Floats]:
        """Calibrate on the clean rows alone, read T off the result, and refine both."""
        c, k = self.c, self.k
        fit_map = k >= c
        x = self._maximise(self._stack(0, 0, 0, 1), k, self.counts, fit_map, False)
        chances = self._chances(x)[k:].T
        expected = [np.bincount(self.y[k:], line * self.weights[k:], c) for line in chances]
        x = self._maximise(x, len(self.y), self.counts + expected, fit_map, True)
        return self._unpack(x, rename=True)

    def from_transition(self, start: Floats, fit: bool) -> tuple[Floats, Floats, Floats]:
        n = len(self.y)
        expected = self.counts + start * (n - self.k) / self.c if fit else start
        x = self._maximise(self._stack(0, 0, 0, self.spread), n, expected, False, fit)
        if x[-1, 0] <= 0:  # The scores carry no signal, and this would turn the model round.
            x = self._stack(0, 0, 0, min(self.spread, WEAK_GAIN))
            x = self._maximise(x, n, expected, False, fit, fit_gain=False)
        return self._unpack(x, rename=fit and self.fit_scores)
