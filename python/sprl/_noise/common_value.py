"""A value that very many labels share, such as 0: some are true, and the rest are stuck there."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from sprl._base.types import Flags, Floats
from sprl._noise.calibration import Adjustment, certainty
from sprl._noise.statistics import sigmoid

# The prior deviations of the log-odds of being true, and of their fall with the prediction's
# distance from the value.
ODDS_DEVIATION, FALL_DEVIATION = 4.0, 1.5
PRIOR_ROWS = 5.0  # Imagined stuck labels, whose truths are as the prediction has them.


@dataclass(frozen=True)
class CommonValue:
    """What is known of the truth where the label has this value. No density can describe that."""

    value: float = math.nan
    log_odds: float = 0.0
    fall: float = 0.0
    shift: float = 0.0  # Of a stuck label's truth from its prediction.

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
        fall, stuck = max(1 + found[0], 0), residuals[~exact]
        shift = stuck.sum() / (len(stuck) + PRIOR_ROWS)
        return cls(value, float(found[2] + fall * centre), float(fall), float(shift))

    def chances_of_true(self, predictions: Floats) -> Floats:
        return sigmoid(self.log_odds - self.fall * np.abs(predictions - self.value))
