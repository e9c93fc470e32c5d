"""The outcome of the method, from which a model is made."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sprl._base.types import Floats, Positions
from sprl._data.options import Options
from sprl._learners.interface import Member
from sprl._learners.linear.engine import Engine, Run
from sprl._learners.linear.units import Units
from sprl._learners.pacing import History
from sprl._noise.interface import Evidence, HeldOut, Noise


@dataclass(frozen=True)
class Judge:
    """A noise model, and the scores that it judges rows by. It can be sent to any block of rows."""

    noise: Noise
    weights: Floats
    held_out: HeldOut | None = None  # Of all rows. If it is known, it replaces the weights' scores.
    variance_weights: Floats | None = None  # Squared features times these are a score's variance.
    # Failing `held_out`: the positions and held-out scores of clean rows, which pull far on a fit.
    verified: tuple[Positions, Floats] | None = None

    def scores(self, engine: Engine) -> HeldOut:
        design, first = engine.design, engine.features.first_row
        if self.held_out is not None:
            return self.held_out.take(slice(first, first + design.n_rows))
        if self.variance_weights is None:
            scores, variances = design.scores(self.weights), None
        else:
            line, variances = design.scores_and_squares(self.weights, self.variance_weights)
            scores = line[:, None]
        if self.verified is not None:
            rows, known = self.verified
            here = (rows >= first) & (rows < first + design.n_rows)
            scores[rows[here] - first] = known[here]
        return HeldOut(scores, variances)

    def evidence(self, engine: Engine, threshold: float) -> Evidence:
        return self.noise.evidence(self.scores(engine), engine.targets, threshold)

    def kept_rows(self, engine: Engine) -> Evidence:
        """The labels that are more likely right than wrong, at face value."""
        kept = self.noise.chances(self.scores(engine), engine.targets) <= 0.5
        return Evidence.at_face_value(engine.targets, kept)


def without_outliers(engine: Engine, evidence: Evidence) -> Evidence:
    if len(outliers := engine.units.outliers(engine.design)) == 0:
        return evidence
    weights = evidence.weights.copy()
    weights[outliers] = 0
    return replace(evidence, weights=weights)


@dataclass(frozen=True)
class Plan:
    units: Units
    weights: Floats  # In working units.
    options: Options  # Those in effect.
    history: History
    converged: bool
    judge: Judge | None  # None: estimate the noise from the model's scores, if it is ever needed.
    transition: Floats | None = None
    # A run of Algorithm 1 as written has its own mask. Otherwise the judge selects the rows.
    literal: Run | None = None
    selected: Any = None
    members: tuple[Member, ...] = ()
    gross: Positions = field(default_factory=lambda: np.empty(0, np.intp))  # Rejected clean rows.
    picked: bool = False  # The rows that were given as a random sample are plainly none.
    bias: Floats | None = None  # Class weights add this to the judge's scores.
