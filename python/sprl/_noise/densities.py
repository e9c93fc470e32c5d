"""Densities and spreads that the models of measurements share."""

from __future__ import annotations

import math

import numpy as np

from sprl._base.types import Floats
from sprl._noise.statistics import DEVIATIONS_PER_MEDIAN, median, sigmoid


def normal(gaps: Floats, variances: Floats | float) -> Floats:
    return np.exp(-np.minimum(gaps**2 / variances, 1200) / 2) / np.sqrt(2 * math.pi * variances)


def heavy_tailed(gaps: Floats, scale: Floats | float) -> Floats:
    """The density of Student's t with 4 degrees of freedom."""
    inverse = 1 / (1 + (gaps / scale) ** 2 / 4)
    return 0.375 / scale * inverse**2 * np.sqrt(inverse)


def deviation(values: Floats) -> float:
    """About zero, and robustly."""
    return DEVIATIONS_PER_MEDIAN * median(np.abs(values))


def normal_cdf(x: Floats) -> Floats:
    """To within 2e-4, by a cubic inside the logistic function."""
    x = x.clip(-8, 8)
    return sigmoid(x * (1.5976 + 0.070566 * x**2))
