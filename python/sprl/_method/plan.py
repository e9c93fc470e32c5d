"""What a calibration hands back, and the rules that both tasks share."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from sprl._base.types import Floats, Positions
from sprl._data.options import Options
from sprl._data.targets import Targets
from sprl._learners.linear.engine import Outcome, Run
from sprl._learners.linear.units import Units
from sprl._results.audit import Audit

GROWTH = 1.6


class Noise(Protocol):
    """What is known of the wrong labels: a few numbers, which can judge any rows."""

    def audit(self, scores: Floats, targets: Targets) -> Audit: ...


@dataclass(frozen=True)
class Part:
    """A run. Its weights, times `share` (scores x scores), are a term of the blend."""

    run: Run
    outcome: Outcome
    share: Floats


@dataclass(frozen=True)
class Plan:
    """A blend of runs. The first is the paced one, which the model describes."""

    units: Units
    parts: list[Part]
    weights: Floats
    held_out: Floats | None  # each row's scores as if the fit had not seen it, in the user's units
    noise: Noise | None  # None: estimate it from the scores, if it is ever needed
    transition: Floats | None = None
    prelude: Run | None = None  # the fit that, recalibrated, a gated run starts from
    rarest: float = 0.0  # the rows of the least class or label
    dropped: Positions = field(default_factory=lambda: np.empty(0, np.intp))


def penalised(options: Options, anchor: Floats | None, strength: float) -> Options:
    """Give the calibrated `strength` to theta if the user gave an anchor, and else to alpha."""
    if anchor is not None and options.theta is None:
        return options.otherwise(theta=strength, alpha=0.0)
    return options.otherwise(alpha=strength, theta=0.0)


def strength_is_free(options: Options, anchor: Floats | None) -> bool:
    return options.alpha is None or (anchor is not None and options.theta is None)


def scheduled(options: Options, cap: float, first_share: float, tol: float) -> Options:
    """Fill in the schedule. The threshold starts at `first_share` of the cap."""
    options = options.otherwise(lambda_max=max(cap, options.lambda_init or 0), mu=GROWTH, tol=tol)
    assert options.lambda_max is not None
    first = 1.0 if options.unpaced else options.lambda_max * (first_share if options.mu != 1 else 1)
    return options.otherwise(lambda_init=first)


def without_anchor(options: Options, has_clean_rows: bool, anchor: Floats | None) -> Options:
    """With neither clean rows nor a given anchor, theta has nothing to pull towards."""
    return options if has_clean_rows or anchor is not None else replace(options, theta=0.0)
