"""The method's steps for numbers that pairs or several sources describe."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

from sprl._data.targets import Targets
from sprl._learners.interface import Fit, Learner
from sprl._method.alternation import Candidates, Stack, Stage
from sprl._method.numbers import NumberSteps
from sprl._noise.confusions import overlap
from sprl._noise.interface import Noise
from sprl._noise.measurement_fit import MeasurementFit
from sprl._noise.pairs import Pairs
from sprl._noise.tolerance import with_tolerance


class MeasurementSteps(NumberSteps):
    def __init__(self, learner: Learner, targets: Targets, pairs: Pairs) -> None:
        super().__init__(learner, targets)
        self.pairs = pairs

    def with_targets(self, targets: Targets) -> NumberSteps:
        return self if targets is self.targets else number_steps(self.learner, targets)

    @cached_property
    def measurement_fit(self) -> MeasurementFit:
        return MeasurementFit(self.targets, self.pairs)

    def stage(self, fit: Fit, before: Stage | None = None) -> Stage:
        return Stage(fit, *self.measurement_fit.estimate(fit.held_out))

    def stack(self, candidates: Candidates) -> Stack:
        """Only exact labels can show how large a prediction's errors are."""
        paced = candidates.paced._replace(noise=with_tolerance(candidates.paced.noise, 0.0))
        return super().stack(replace(candidates, paced=paced))

    def final_noise(self, fit: Fit, paced: Stage) -> Noise:  # type: ignore[override]
        return self.measurement_fit.estimate(fit.held_out, final=True)[0]


def number_steps(learner: Learner, targets: Targets) -> NumberSteps:
    """Unless pairs or sources show more, a label is taken to be exact or junk."""
    several = overlap(targets.provenance.answers)
    if not learner.options.is_calibrated or (targets.original is None and not several):
        return NumberSteps(learner, targets)
    pairs = Pairs(targets, learner.options.n_threads or 1)
    if pairs.show_more:
        return MeasurementSteps(learner, targets, pairs)
    return NumberSteps(learner, targets)
