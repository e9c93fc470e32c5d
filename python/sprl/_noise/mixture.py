"""Fits the mixture of numeric labels. The core's LabelMixture gives the model."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from sprl._base import core
from sprl._base.types import Flags, Floats
from sprl._noise.statistics import DEVIATIONS_PER_MEDIAN, median

CORE, UNRELATED, DISPLACED, WILD = range(4)
LEAST_VERIFIED = 10  # Fewer rows cannot show the size of a right label's residual.
LEAST_SCALE = 1e-6  # A smaller residual, in units of the labels' spread, counts as zero.
VERIFIED_DOUBT = 0.3  # Verified rows may lie outside the core too, but at this share of the odds.
CORE_REACH = 2.5  # Rows within this many deviations start in the core.
DECILE = 1.2816  # A normal variable's top decile, in deviations.
ABSENT = -12.0  # These log-odds leave a component no rows but wild ones.
OF_CORE = 9  # The first so many parameters are the core's.
COMMON = 0.02  # Values that this share of the labels have are points of a lattice.


@dataclass(frozen=True)
class Mixture:
    """Its methods take labels, held-out predictions and their variances."""

    marginal: tuple[float, float, float]  # The labels' median, and their spread below and above.
    least_scale: float
    prediction_centre: float
    prediction_spread: float
    parameters: Floats

    def _compiled(self) -> core.LabelMixture:
        predictions = self.prediction_centre, self.prediction_spread
        return core.LabelMixture(*self.marginal, self.least_scale, *predictions)

    @property
    def shares(self) -> Floats:
        """Of each component, among the noisy rows."""
        odds = np.exp(np.append(0, self.parameters[-3:].clip(-50, 50)))
        return odds / odds.sum()

    @property
    def core_scale(self) -> float:
        """Of a right label's residual, at a typical prediction."""
        return math.hypot(math.exp(min(self.parameters[4], 100)), self.least_scale)

    @property
    def displaced_size(self) -> float:
        """The root mean square of the displaced component's residuals."""
        displacement, log_scale = self.parameters[OF_CORE : OF_CORE + 2]
        return math.hypot(displacement, math.exp(min(log_scale, 100)))

    def with_shares(self, totals: Floats) -> Mixture:
        """Its shares follow these total memberships, to which its own add one row."""
        totals = totals + self.shares
        log_odds = np.log(totals[1:] / totals[CORE])
        return replace(self, parameters=np.append(self.parameters[: -len(log_odds)], log_odds))

    def components(self, *rows: Floats) -> Floats:
        return self._compiled().components(rows[0], rows[1], rows[2], self.parameters)

    def chances_of_wrong(
        self, *rows: Floats, units: tuple[float, float], masses: Floats, n_threads: int
    ) -> Floats:
        """Of labels and predictions that have yet to be measured in these units."""
        return self._compiled().chances_of_wrong(
            rows[0], rows[1], rows[2], *units, self.parameters, masses, n_threads
        )


class MixtureFit:
    """Fits mixtures to one set of labels, under predictions that change from round to round."""

    def __init__(self, labels: Floats, weights: Floats, verified: Flags) -> None:
        self.labels, self.weights = labels, weights / weights.mean()
        self.doubts = np.where(verified, VERIFIED_DOUBT, 1.0)
        self.typical = verified if verified.sum() >= LEAST_VERIFIED else np.ones(len(labels), bool)

        # Labels such as counts lie on a lattice, and no density may be narrower than its step.
        values, counts = np.unique(labels, return_counts=True)
        gaps = np.abs(values[counts > max(COMMON * len(labels), 2)] - values[counts.argmax()])
        step = gaps[gaps > 0].min() if len(gaps) > 1 else 0.0
        self.least_scale = max(step / math.sqrt(2 * math.pi), LEAST_SCALE)
        low, middle, high = np.quantile(labels, [0.1, 0.5, 0.9])
        below, above = (
            math.hypot(side / DECILE, self.least_scale) for side in (middle - low, high - middle)
        )
        self.marginal = float(middle), below, above

    def fit(
        self,
        predictions: Floats,
        variances: Floats,
        only_core: bool = False,
        like: Mixture | None = None,
    ) -> Mixture:
        """With `like`, the other components start as they are there.

        From nothing they can reach a worse maximum, and a better fit would then seem no better.
        """
        centre = median(predictions)
        spread = max(_deviation(predictions - centre), 1e-3)
        residuals = self.labels - predictions
        offset = median(residuals[self.typical])
        residuals -= offset
        standard = residuals / np.sqrt(1 + variances)
        scale = max(_deviation(standard[self.typical]), self.least_scale)
        outside = residuals[np.abs(standard) > CORE_REACH * scale]
        displacement = median(outside) if len(outside) else 0.0
        width = max(_deviation(outside - displacement) if len(outside) else 0.0, scale)
        outside_odds = (len(outside) + 1) / (len(residuals) - len(outside) + 1)

        # Each line is a parameter's start and prior mean, and its prior deviation. The shape may
        # bend only as far as the predictions vary: without signal, they mirror their own labels.
        bend, flare = 0.3 * spread, 0.5 * min(2 * spread, 1)
        means, deviations = np.array(
            [
                (offset, 3 * scale),  # the centre: 1, the prediction, its square and its cube
                (0, spread),
                (0, bend),
                (0, bend),
                (math.log(scale), 2),  # the log scale: 1, the prediction and its square
                (0, flare),
                (0, flare),
                (0, 0.5),  # the skew
                (2.5, 1.5),  # the log of the tail's degrees of freedom
                (displacement, 3 * width),
                (math.log(width), 2),
                (-3, 2.5),  # the log-odds of the unrelated, displaced and wild components
                (math.log(outside_odds), 2.5),
                (-6, 2.5),
            ]
        ).T
        if only_core:
            means[-3:], deviations[-3:] = ABSENT, 0.01
        start = means if like is None else np.append(means[:OF_CORE], like.parameters[OF_CORE:])
        shape = self.least_scale, centre, spread
        rows = self.labels, predictions, variances, self.weights, self.doubts
        compiled = core.LabelMixture(*self.marginal, *shape)
        return Mixture(
            self.marginal, *shape, compiled.maximise(*rows, start, means, deviations**-2)
        )


def _deviation(values: Floats) -> float:
    return DEVIATIONS_PER_MEDIAN * median(np.abs(values))
