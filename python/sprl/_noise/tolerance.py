"""A user's own limit on how far off a number may be before it is wrong."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sprl._base.types import Floats
from sprl._data.targets import Targets
from sprl._noise.interface import Evidence, HeldOut, Noise, Verdict, as_doubt
from sprl._noise.measurements import MeasurementNoise


@dataclass(frozen=True, eq=False)
class TolerantNoise:
    """For a model whose labels are exact or junk: junk that lies near the prediction is let off."""

    base: Noise
    tolerance: float

    @property
    def belief(self) -> float:
        return self.base.belief

    def chances(self, held_out: HeldOut, targets: Targets) -> Floats:
        far = np.abs(targets.y - held_out.scores[:, 0]) > self.tolerance
        return self.base.chances(held_out, targets) * far

    def evidence(self, held_out: HeldOut, targets: Targets, threshold: float) -> Evidence:
        return self.base.evidence(held_out, targets, threshold)

    def verdict(self, held_out: HeldOut, targets: Targets) -> Verdict:
        verdict, probability = self.base.verdict(held_out, targets), self.chances(held_out, targets)
        losses = np.where(probability > 0, verdict.losses, as_doubt(probability))
        return verdict._replace(probability=probability, losses=losses)


def with_tolerance(noise: Noise, tolerance: float | None) -> Noise:
    if tolerance is None:
        return noise
    if isinstance(noise, MeasurementNoise | TolerantNoise):
        return replace(noise, tolerance=tolerance)
    return TolerantNoise(noise, tolerance)


def tolerance_of(noise: Noise) -> float:
    """The largest error that leaves a label right."""
    return noise.tolerance if isinstance(noise, MeasurementNoise | TolerantNoise) else 0.0
