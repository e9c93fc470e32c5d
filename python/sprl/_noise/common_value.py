"""A value that very many labels share, such as 0: some are true, and the rest are stuck there."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from sprl._base.types import Flags, Floats
from sprl._noise.calibration import Adjustment, certainty
from sprl._noise.statistics import sigmoid

# The prior deviations of the log-odds of being true, and of their fall with the prediction's
# distance from the value.
ODDS_DEVIATION, FALL_DEVIATION = 4.0, 1.5
LEAST_CHI_SQUARED = 6.0  # Stuck labels must be this clearly unlike the others to be told apart.


@dataclass(frozen=True)
class CommonValue:
    """What is known of the truth where the label has this value. No density can describe that."""

    value: float = math.nan
    log_odds: float = 0.0
    fall: float = 0.0
    # A stuck label's truth departs from the usual by shift + turn * prediction, as under a cap, and
    # has this share of the usual variance.
    shift: float = 0.0
    turn: float = 0.0
    narrowing: float = 1.0

    @classmethod
    def estimate(
        cls, value: float, exact: Flags, residuals: Floats, predictions: Floats
    ) -> CommonValue:
        """From the checked rows whose old label was `value`."""
        distances = np.abs(predictions - value)
        centre = distances.mean()
        terms = (centre - distances)[:, None, None] * np.array([[0], [1]])
        deviations = np.array([FALL_DEVIATION, 1e-9, ODDS_DEVIATION])
        truth = certainty(exact.astype(np.intp), 2)
        found, _ = Adjustment(
            terms[:, :, 0], terms, truth, np.ones(len(exact)), deviations
        ).maximise()
        fall = max(1 + found[0], 0)
        common = cls(value, float(found[2] + fall * centre), float(fall))

        residuals, predictions = residuals[~exact], predictions[~exact]
        if len(residuals) < 4 or not residuals.any():
            return common
        design = np.column_stack([np.ones(len(residuals)), predictions])
        change = np.linalg.solve(design.T @ design + np.diag([0, 1]), design.T @ residuals)
        narrowing = max(np.mean((residuals - design @ change) ** 2) / np.mean(residuals**2), 1e-6)
        chi_squared = (len(residuals) - 2) * (1 / narrowing - 1)
        if chi_squared < LEAST_CHI_SQUARED:
            return common
        shift, turn = (change * (1 - 2 / chi_squared)).tolist()
        return replace(common, shift=shift, turn=turn, narrowing=float(narrowing))

    def truths(
        self, predictions: Floats, means: Floats, variances: Floats
    ) -> tuple[Floats, Floats]:
        """The means and variances of a stuck label's truth, from those of any row's."""
        return means + self.shift + self.turn * predictions, variances * self.narrowing

    def chances_of_true(self, predictions: Floats) -> Floats:
        return sigmoid(self.log_odds - self.fall * np.abs(predictions - self.value))
