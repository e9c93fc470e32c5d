"""A fit's noise model, kept so that it can judge other rows, or the same by another tolerance."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sprl._base.types import Array, Flags, Floats
from sprl._data.attributes import Segment
from sprl._data.targets import Targets
from sprl._learners.linear.predictor import LinearPredictor
from sprl._noise.interface import HeldOut, Noise
from sprl._noise.tolerance import tolerance_of, with_tolerance
from sprl._results.audit import Audit
from sprl._results.findings import Findings


@dataclass(frozen=True, eq=False)
class Examiner:
    noise: Noise
    origin: float = 0.0  # The noise model measures numbers from here.
    bias: Floats | None = None  # Class weights added this to the scores that it judges by.
    segments: tuple[Segment, ...] = ()
    stand_in: LinearPredictor | None = None  # It gives those scores, where the model's are hinge.

    def tolerating(self, tolerance: float | None) -> Examiner:
        return replace(self, noise=with_tolerance(self.noise, tolerance))

    def judge_new(self, scores: Floats, targets: Targets) -> Audit:
        """`scores` are the model's, in the user's units."""
        scores = scores - (self.origin if self.bias is None else self.bias)
        return Audit.of(targets, self.noise, HeldOut(scores), self.origin)

    def judge_again(self, audit: Audit, findings: Findings) -> Audit:
        """For numbers, whose audit holds the predictions that they were judged by."""
        assert audit.predicted is not None
        held_out = HeldOut(audit.predicted[:, None] - self.origin, findings.variances)
        targets = unchecked(audit.given, None, audit.missing)
        targets = replace(targets, clean=audit.clean, provenance=findings.provenance)
        verdict = self.noise.verdict(held_out, targets.measured_from(self.origin))
        probability = np.where(audit.missing | audit.clean, audit.probability, verdict.probability)
        return replace(audit, probability=probability, losses=verdict.losses)


def unchecked(y: Array, classes: Array | None, missing: Flags) -> Targets:
    return Targets(y, classes, missing, np.zeros(len(y), bool), 1.0 * ~missing)


def allowing_for_tolerance(audit: Audit, noise: Noise) -> Audit:
    """A checked row's old label was wrong by the same measure as any other."""
    checked, tolerance = audit.checked, tolerance_of(noise)
    if checked is None or not tolerance:
        return audit
    was_wrong = checked.was_wrong & (np.abs(checked.before.given - checked.truth) > tolerance)
    return replace(audit, checked=replace(checked, was_wrong=was_wrong))
