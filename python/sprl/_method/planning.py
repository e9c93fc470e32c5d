"""From options to a plan, wherever the rows are."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from sprl._base.types import Floats
from sprl._data.options import Options
from sprl._data.problem import Priors
from sprl._learners.linear.engine import Outcome, Run
from sprl._learners.linear.units import Units
from sprl._method.pilot import pilot_rates, scale_up
from sprl._method.plan import Part, Plan, without_anchor


class Source(Protocol):
    """The rows of a fit, in memory or on a cluster."""

    options: Options
    priors: Priors
    units: Units
    counts: Floats  # of the rows in use: noisy, then clean

    def execute(self, run: Run) -> Outcome: ...

    def calibrate(self, rates: Floats | None) -> Plan:
        """The plan of a pilot drawn at `rates`, or of all rows. Later runs are in its units."""

    def recalibrate(self, weights: Floats, transition: Floats | None) -> Floats:
        """`classification.recalibrated` on that pilot."""


def make_plan(source: Source, pilot_size: int | None) -> Plan:
    if not _needs_calibration(source.options, source.priors):
        return _literal_plan(source)
    if pilot_size is None:
        return source.calibrate(None)
    rates = pilot_rates(source.counts, pilot_size)
    growth = source.counts.sum() / (rates @ source.counts)
    return scale_up(
        source.calibrate(rates), source.execute, source.recalibrate, source.options, growth
    )


def _needs_calibration(options: Options, priors: Priors) -> bool:
    estimates_noise = (
        options.correction and priors.transition is None and not isinstance(options.loss, str)
    )
    return bool(options.preset is None or options.refit or estimates_noise)


def _literal_plan(source: Source) -> Plan:
    """One run of Algorithm 1, with nothing calibrated."""
    priors, units = source.priors, source.units
    anchor = None if priors.anchor is None else units.from_user(priors.anchor)
    options = without_anchor(source.options, bool(source.counts[1]), anchor)
    run = Run(options, None, anchor, priors.transition)
    outcome = source.execute(run)
    part = Part(run, outcome, np.eye(outcome.weights.shape[1]))
    return Plan(units, [part], outcome.weights, None, None, priors.transition)
