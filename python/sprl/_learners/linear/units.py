"""The coordinates that solvers work in."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sprl._base import core
from sprl._base.types import Floats, Positions
from sprl._data.targets import Targets

PIVOT_ROWS = 101


@dataclass(frozen=True)
class Units:
    """Working features are (x - shift) * gain, and working labels are y - origin."""

    shift: Floats
    gain: Floats
    sizes: Floats  # each working column's deviation, or root mean square without an intercept
    intercept: bool
    origin: float = 0.0
    # A row is an outlier if its squared features, times these weights, sum to over 1.
    outlier_metric: Floats | None = None

    @classmethod
    def of(cls, design: core.Design, origin: float) -> Units:
        return cls(*design.coordinates, origin)

    @property
    def row_size(self) -> float:
        """The mean squared length of a row."""
        return float(self.sizes @ self.sizes) or 1.0

    def impose(self, design: core.Design) -> None:
        design.coordinates = self.shift, self.gain, self.sizes, self.intercept

    def outliers(self, design: core.Design) -> Positions:
        if self.outlier_metric is None:
            return np.empty(0, np.intp)
        return np.flatnonzero(design.scores(self.outlier_metric, squared=True)[:, 0] > 1)

    def rescaled(self, factors: Floats) -> Units:
        return replace(self, gain=self.gain * factors, sizes=self.sizes * factors)

    def to_user(self, weights: Floats) -> Floats:
        coef = weights[:-1] * self.gain[:, None]
        offset = np.einsum("j,jk", self.shift, coef)  # a BLAS product would wake its threads
        return np.vstack([coef, weights[-1] + self.origin - offset])

    def from_user(self, weights: Floats) -> Floats:
        gain, coef = self.gain[:, None], weights[:-1]
        intercept = (weights[-1] - self.origin + self.shift @ coef) * self.intercept
        return np.vstack(
            [np.divide(coef, gain, out=np.zeros_like(coef), where=gain > 0), intercept]
        )


def label_origin(targets: Targets, intercept: bool) -> float:
    """A typical label. Subtracting it keeps the digits of labels with a large mean."""
    if targets.classes is not None or not intercept:
        return 0.0
    used = targets.used
    labels = targets.y[known if (known := used & targets.clean).sum() > 2 else used]
    sample = np.sort(labels[:: len(labels) // PIVOT_ROWS + 1])
    return float(sample[len(sample) // 2])
