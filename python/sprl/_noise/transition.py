"""Fits the transition matrix and a recalibration of the scores, by the likelihood of all labels.

This file holds the priors and the starting points. The core's LabelLikelihood gives the model.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from sprl._base import core
from sprl._base.types import Floats, Positions
from sprl._data.targets import Targets
from sprl._noise.belief import paired_rows
from sprl._noise.statistics import softmax, spread_out

MOST_ROWS = 5000  # Of each kind, clean and noisy. That is enough for a model this small.
ROWS_PER_CLASS = 75
PRIOR_RIGHT, PRIOR_WRONG = 12.0, 3.0  # Imagined labels, shared among all the classes.
POOLING = 1.0  # The prior precision of one mistake's log-odds, about the mean of them all.
MAP_ROWS = 10  # The verified rows for each class that a full map between classes needs.
WEAK_GAIN = 0.1  # The most spread of logits that carry no signal.


class Estimate(NamedTuple):
    """scores @ mixing + bias are logits of the true class, which `transition` blurs."""

    transition: Floats
    mixing: Floats
    bias: Floats


def fitted_rows(scores: Floats, targets: Targets) -> tuple[Positions, Positions]:
    """The clean and the noisy rows that fit the model.

    A row that was picked for a reason counts as clean only beside its old label, since then the
    reason is part of what is modelled. Otherwise it is one more given label.
    """
    clean = targets.sampled.copy()
    clean[paired_rows(targets)] = True
    most = max(MOST_ROWS, ROWS_PER_CLASS * targets.n_classes)
    first = scores[:, 0]
    order = targets.y + first / (2 + 2 * np.abs(first))  # by label, then by score
    kinds = np.flatnonzero(clean), np.flatnonzero(targets.used & ~clean)
    return spread_out(kinds[0], most, order), spread_out(kinds[1], most, order)


class TransitionFit:
    def __init__(self, scores: Floats, targets: Targets, intercept: bool, n_threads: int) -> None:
        self.c = c = targets.n_classes
        self.intercept, self.n_threads = intercept, n_threads
        self.counts = np.where(np.eye(c, dtype=bool), PRIOR_RIGHT, PRIOR_WRONG / (c - 1)) / c
        if targets.original is not None:
            pairs = paired_rows(targets)
            np.add.at(self.counts, (targets.y[pairs], targets.original[pairs].astype(int)), 1)

        clean, self.noisy_rows = fitted_rows(scores, targets)
        rows, self.k = np.concatenate([clean, self.noisy_rows]), len(clean)
        self.y, self.clean = targets.y[rows], np.arange(len(rows)) < self.k
        self.weights = targets.weights[rows] / targets.weights[rows].mean()
        # These go to one score a class, with a sum of zero, and back.
        self.expand = np.array([[-0.5, 0.5]]) if c == 2 else np.eye(c) - 1 / c
        self.collapse = np.array([[-1.0], [1.0]]) if c == 2 else self.expand
        logits = scores[rows] * self.expand if c == 2 else scores[rows]
        logits -= logits.mean(axis=1, keepdims=True)
        self.mean = self.weights @ logits / len(rows) * intercept
        logits -= self.mean
        self.spread = math.sqrt(np.vdot(logits, logits) / logits.size) + 1e-9
        self.standard_logits = logits / self.spread

    @property
    def has_signal(self) -> bool:
        """Held-out scores with no signal oppose their own labels, which a map must not exploit."""
        return bool(self.weights @ self.standard_logits[np.arange(len(self.y)), self.y] > 0)

    def _parameters(self, map_: float, logits: Floats | float, bias: float, gain: float) -> Floats:
        c = self.c
        table = np.zeros((2 * c + 2, c))
        table[:c], table[c : 2 * c], table[-2], table[-1, 0] = map_, logits, bias, gain
        return table

    def _maximise(
        self,
        x: Floats,
        n: int,
        expected: Floats,
        fit_map: bool,
        fit_t: bool,
        fit_scores: bool = True,
        fit_gain: bool = True,
    ) -> Floats:
        """On the first n rows, with T starting at the `expected` counts."""
        c, pooling = self.c, POOLING * fit_t
        # Only the clean rows can tell the map from a fitted T, so with few it stays near zero.
        telling = self.k if fit_t else n
        precision = self._parameters(4 + (60 / (telling + 1)) ** 2, 0, 1, 1 / 25)
        rows = 0.4 * (self.k + 0.3 * (n - self.k))
        curvatures = precision + self._parameters(rows / c, expected + pooling, rows / c, rows / 2)
        steps = self._parameters(
            fit_map, fit_t, self.intercept and fit_scores, fit_gain and fit_scores
        ) / (curvatures + 1e-9)
        x[c : 2 * c] = np.log(np.maximum(expected, 1e-100))
        data = self.standard_logits[:n], self.mean, self.y[:n], self.clean[:n], self.weights[:n]
        centre = self._parameters(0, 0, 0, 1)
        likelihood = core.LabelLikelihood(*data, self.counts, pooling, centre, precision)
        return likelihood.maximise(x, steps, self.n_threads)

    def _estimate(self, x: Floats) -> Estimate:
        c = self.c
        mixing = (x[-1, 0] * np.eye(c) + x[:c]) / self.spread
        bias = self.mean + x[-2] - self.mean @ mixing
        transition = np.ascontiguousarray(softmax(x[c : 2 * c]))
        if c == 2 or x[:c].any():  # A gain alone needs no centring, which softmax ignores.
            mixing = self.expand @ mixing @ self.collapse
        return Estimate(transition, mixing, bias @ self.collapse)

    def from_nothing(self) -> Estimate:
        """For scores of the given labels, which a full map between classes turns into true ones.

        It calibrates on the clean rows alone, reads T off the result, and refines both.
        """
        c, k = self.c, self.k
        if k < MAP_ROWS * c or not self.has_signal:
            return self.from_transition(self.counts / self.counts.sum(axis=1)[:, None], fit=True)
        x = self._maximise(self._parameters(0, 0, 0, 1), k, self.counts, True, False)
        logits = self.standard_logits[k:] @ (x[-1, 0] * np.eye(c) + x[:c])
        chances = softmax(self.mean + x[-2] + logits).T
        expected = [np.bincount(self.y[k:], line * self.weights[k:], c) for line in chances]
        return self._estimate(self._maximise(x, len(self.y), self.counts + expected, True, True))

    def from_transition(self, start: Floats, fit: bool, fit_scores: bool = True) -> Estimate:
        """For scores of the true classes, which need only a gain and a bias."""
        n = len(self.y)
        expected = self.counts + start * (n - self.k) / self.c if fit else start
        x = self._maximise(
            self._parameters(0, 0, 0, self.spread), n, expected, False, fit, fit_scores
        )
        if x[-1, 0] <= 0:  # The scores carry no signal, and this would turn the model round.
            x = self._parameters(0, 0, 0, min(self.spread, WEAK_GAIN))
            x = self._maximise(x, n, expected, False, fit, fit_gain=False)
        found = self._estimate(x)
        return found if fit else found._replace(transition=start)

    def at_face_value(self) -> Estimate:
        """The rival of any T: the labels are right, and the scores are merely ill calibrated.

        A penalty blurs some pairs of classes more than others, which T could mimic. So where the
        rows can bear it, the rival has a full map between the classes.
        """
        identity, n = np.eye(self.c), len(self.y)
        if self.c == 2 or n < MAP_ROWS * self.c**2 or not self.has_signal:
            return self.from_transition(identity, fit=False)
        x = self._maximise(self._parameters(0, 0, 0, self.spread), n, identity, True, False)
        return self._estimate(x)._replace(transition=identity)
