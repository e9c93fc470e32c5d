"""The chance that a numeric label is wrong, from the size of its residual."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sprl._base.types import Floats
from sprl._data.targets import Targets
from sprl._noise.statistics import (
    DEVIATIONS_PER_MEDIAN,
    known_originals,
    lottery,
    normalised,
    odds_shift,
    sigmoid,
)
from sprl._results.audit import Audit

LEAST_JUDGES = 3
MOST_ROWS = 100_000
_TOP = 12.0
_EDGES = _TOP * np.linspace(0, 1, 201) ** 2
_GRID = (_EDGES[1:] + _EDGES[:-1]) / 2
# Log-odds of being wrong, along the grid. The last curve says that only absurd labels are.
_CURVES = np.array(
    [a + b * _GRID for b in (1.5, 2.5, 5, 10) for a in np.arange(-12, 0.6, 0.5)]
    + [10 * (_GRID - 4)]
)
_KEPT = sigmoid(-_CURVES)
_LOG_KEPT = np.log(_KEPT)


def _surprise(residuals: Floats, scale: float) -> Floats:
    """A residual's size as a heavy-tailed law sees it, from 0 to _TOP."""
    return np.minimum(np.log1p((np.minimum(np.abs(residuals), 1e4 * scale) / scale) ** 2 / 4), _TOP)


def _bins(residuals: Floats, scale: float) -> Floats:
    position = np.sqrt(_surprise(residuals, scale) / _TOP) * len(_GRID)
    return np.bincount(np.minimum(position.astype(int), len(_GRID) - 1), minlength=len(_GRID)) * 1.0


def squared(residuals: Floats) -> Floats:
    """Finite, however wild a label is."""
    return np.minimum(np.abs(residuals), 1e150) ** 2


def typical_size(values: Floats) -> float:
    """The median of the sizes that are not zero, or else 1."""
    sizes = np.abs(values[values != 0])
    return float(np.median(sizes)) if len(sizes) else 1.0


@dataclass(frozen=True)
class NumberNoise:
    scale: float
    chances: Floats  # of being wrong, along the grid
    centre: float  # of the predictions
    spread: float

    @classmethod
    def estimate(cls, scores: Floats, targets: Targets, scale: float | None = None) -> NumberNoise:
        """Clean residuals are all residuals, thinned by 1 - p. Average curves p by their fit.

        With too few clean rows, a residual of three times `scale` is as likely wrong as not.
        """
        residuals, used = targets.y - scores[:, 0], targets.weights > 0
        right = residuals[used & targets.clean]
        step = len(residuals) // MOST_ROWS + 1
        every, labels = residuals[::step][used[::step]], targets.y[::step][used[::step]]
        if len(every) == 0:
            every, labels = residuals[used], targets.y[used]
        tiny = 1e-4 * typical_size(labels - np.median(labels))
        if len(right) < LEAST_JUDGES:
            scale = max(scale or DEVIATIONS_PER_MEDIAN * typical_size(every), tiny)
            chances = sigmoid((4 * np.expm1(_GRID) - 9) / 2)
        else:
            scale = max(float(np.sqrt(np.mean(right**2))), tiny)
            fits = _LOG_KEPT @ _bins(right, scale) - len(right) * np.log(
                _KEPT @ _bins(every, scale)
            )
            fits[-1] += np.log(len(_CURVES))  # it has half of the prior
            chances = 1 - normalised(fits) @ _KEPT
        chances = chances.clip(1e-12, 1 - 1e-12)
        centre = float(np.median(scores[::step]))
        noise = cls(scale, chances, centre, 2 * typical_size(scores[::step] - centre))

        rows, original = known_originals(targets)
        if len(rows) == 0:
            return noise
        known = noise._probability(original - scores[rows, 0])
        n_wrong = int(np.sum(np.abs(original - targets.y[rows]) > tiny))
        shift = odds_shift(np.log(known / (1 - known)), n_wrong)
        return replace(noise, chances=sigmoid(np.log(chances / (1 - chances)) + shift))

    def _probability(self, residuals: Floats) -> Floats:
        return np.interp(_surprise(residuals, self.scale), _GRID, self.chances)

    def audit(self, scores: Floats, targets: Targets) -> Audit:
        predictions = scores[:, 0]
        residuals = targets.y - predictions
        losses = squared(residuals)
        probability = self._probability(residuals)
        # The clean rows calibrate the fit, so they must stay nearly representative.
        height = np.tanh((predictions - self.centre) / self.spread)
        strata = (
            np.floor(2.49 * (1 + height)) + (1 + np.tanh(residuals / (3 * self.scale))) / 2
        ) / 5
        priority = lottery((0.3 + probability) * (0.5 + np.abs(height)), strata)
        return Audit.of(targets, predictions, probability, losses, priority)
