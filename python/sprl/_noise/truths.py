"""P(true number | held-out prediction): a few normals, whose width follows the prediction."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sprl._base.types import Floats
from sprl._noise.densities import deviation, normal
from sprl._noise.statistics import median

FIRST_SHARES = np.array([0.3, 0.5, 0.189, 0.01, 0.001])
FIRST_DEVIATIONS = np.array([0.5, 1.0, 2.0, 5.0, 12.0])
KNOTS = np.array([0.03, 0.25, 0.5, 0.75, 0.97])  # Quantiles of the predictions.
PRIOR_ROWS = 10.0  # A shape departs from the first one only as far as rows outnumber these.
REACH = 5.0  # A larger residual pulls on the centre and the width no harder.
LEAST_WIDTH = 1e-4
MOST_WIDTH = 2.0  # However little is known of a row, its truth is spread about as all truths are.


@dataclass(frozen=True, eq=False)
class Truths:
    """truth = offset + gain * prediction + width(prediction) * a draw from the mixture."""

    offset: float
    gain: float
    knots: Floats
    widths: Floats
    shares: Floats
    means: Floats
    deviations: Floats

    @classmethod
    def first(cls, values: Floats, predictions: Floats, variances: Floats) -> Truths:
        residuals = (values - predictions) / np.sqrt(1 + variances)
        width = max(deviation(residuals - median(residuals)), np.abs(residuals).mean() / 10)
        shape = FIRST_SHARES, np.zeros(len(FIRST_SHARES)), FIRST_DEVIATIONS
        return cls(0.0, 1.0, np.zeros(1), np.array([max(width, LEAST_WIDTH)]), *shape)

    def _placed(self, predictions: Floats, variances: Floats) -> tuple[Floats, Floats]:
        usual = np.interp(predictions, self.knots, self.widths)
        widths = np.minimum(usual * np.sqrt(1 + variances), np.maximum(usual, MOST_WIDTH))
        return self.offset + self.gain * predictions, widths

    def normals(self, predictions: Floats, variances: Floats) -> tuple[Floats, Floats]:
        """The mean and the variance of each normal, with one column a row."""
        centres, widths = self._placed(predictions, variances)
        return centres + self.means[:, None] * widths, (self.deviations[:, None] * widths) ** 2

    def variance(self) -> float:
        """Of a typical row."""
        own = self.shares @ (self.means**2 + self.deviations**2) - (self.shares @ self.means) ** 2
        return float(own * np.mean(self.widths**2))

    def refitted(
        self, values: Floats, predictions: Floats, variances: Floats, weights: Floats
    ) -> Truths:
        """One step towards the best fit of these true values."""
        centres, widths = self._placed(predictions, variances)
        residuals = (values - centres).clip(-REACH * widths, REACH * widths)
        precisions = weights / widths**2
        middle = np.average(predictions, weights=precisions)
        heights = predictions - middle
        # The gain has a prior about 1, of deviation 1/3.
        turn = ((precisions * heights) @ residuals + 9 * (1 - self.gain)) / (
            precisions @ heights**2 + 9
        )
        shift = np.average(residuals, weights=precisions) - turn * middle

        knots = np.unique(np.quantile(predictions, KNOTS))
        sizes = np.abs(residuals - shift - turn * predictions) / np.sqrt(1 + variances)
        nearness = np.array([np.interp(predictions, knots, one) for one in np.eye(len(knots))])
        typical = PRIOR_ROWS * np.average(sizes, weights=weights)
        found = (nearness @ (weights * sizes) + typical) / (nearness @ weights + PRIOR_ROWS)
        placed = replace(
            self,
            offset=float(self.offset + shift),
            gain=float(self.gain + turn),
            knots=knots,
            widths=np.maximum(1.25 * found, LEAST_WIDTH),  # A normal's deviation, from its size.
        )
        centres, widths = placed._placed(predictions, variances)
        return placed._reshaped((values - centres) / widths, weights)

    def _reshaped(self, residuals: Floats, weights: Floats) -> Truths:
        gaps = residuals - self.means[:, None]
        parts = self.shares[:, None] * normal(gaps, self.deviations[:, None] ** 2)
        parts[-1] += 1e-200
        parts *= weights / parts.sum(axis=0)
        totals, prior = parts.sum(axis=1), PRIOR_ROWS * np.maximum(FIRST_SHARES, 0.1)
        means = parts @ residuals / (totals + prior)
        squares = (parts * (residuals - means[:, None]) ** 2).sum(axis=1)
        deviations = np.sqrt((squares + prior * FIRST_DEVIATIONS**2) / (totals + prior))
        shares = totals + PRIOR_ROWS * FIRST_SHARES
        return replace(self, shares=shares / shares.sum(), means=means, deviations=deviations)
