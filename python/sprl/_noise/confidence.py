"""A labeller's confidence counts only by its rank, so its units do not matter."""

from __future__ import annotations

import numpy as np

from sprl._base.types import Floats

QUANTILES = np.linspace(0, 1, 41)


def quantiles_of(confidence: Floats | None) -> Floats | None:
    if confidence is None or np.isnan(confidence).all():
        return None
    return np.nanquantile(confidence, QUANTILES, method="nearest")


def ranks(confidence: Floats | None, quantiles: Floats | None, n_rows: int) -> Floats:
    """With a mean of 0 and a variance near 1. A confidence that is missing has the mean."""
    if confidence is None or quantiles is None:
        return np.zeros(n_rows)
    twice = np.searchsorted(quantiles, confidence) + np.searchsorted(quantiles, confidence, "right")
    return np.where(np.isnan(confidence), 0, (twice / len(quantiles) - 1) * 3**0.5)
