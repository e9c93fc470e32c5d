"""The method's steps for classes whose answers differ by source, segment or confidence."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sprl._base.types import Floats
from sprl._data.problem import Priors
from sprl._learners.interface import Fit, Learner
from sprl._method.alternation import Stage, Steps
from sprl._method.classes import LEAST_STRETCH, ClassSteps
from sprl._noise.calibration import Adjustment, log_softmax
from sprl._noise.classes import ClassNoise
from sprl._noise.confusions import ConfusionFit, Confusions, overlap
from sprl._noise.interface import Evidence
from sprl._noise.sources import SourceNoise
from sprl._noise.statistics import spread_out
from sprl.losses import SoftmaxLoss

MOST_CELLS = 40_000  # Of the rows times the classes that calibrate the scores.
LEAST_ROWS = 4000
LEAST_BELIEF = 0.8  # The mistakes must be this sure before they are shared out among sources.
LEAST_GAIN = 5e-4  # In log-likelihood a row, that is worth another round.
GAIN_DEVIATION, BIAS_DEVIATION = 3.0, 1.0
LEAST_SCORE_GAIN = 0.02  # Scores with no signal must not be turned round.


@dataclass(frozen=True)
class SourceSteps(ClassSteps):
    """Where one answer a row gives no sign of mistakes, the stages are those of `ClassSteps`."""

    @cached_property
    def confusion_fit(self) -> ConfusionFit:
        return ConfusionFit(self.targets, self.learner.options.n_threads or 1)

    def start(self, plain: Fit) -> Stage:
        fit, provenance = self.confusion_fit, self.targets.provenance
        if overlap(provenance.answers) and not fit.by_rules:
            confusions = fit.refined(fit.first(), None)
        elif fit.by_rules or provenance.segment is not None:
            # The plain fit has copied the mistakes of a segment or a rule, so it cannot show them.
            confusions = fit.first()
        else:
            stage = super().start(plain)
            assert isinstance(stage.noise, ClassNoise)
            if stage.noise.belief < LEAST_BELIEF:
                return stage
            plain, confusions = stage.fit, self._heard(stage.fit, fit.first(stage.noise.transition))
        return self._stage(self._recalibrated(plain, confusions), confusions)

    def _heard(self, fit: Fit, confusions: Confusions) -> Confusions:
        """The confusions, refitted with what the calibrated scores say of each row."""
        if self.confusion_fit.by_rules:
            return confusions
        return self.confusion_fit.refined(confusions, log_softmax(fit.scores))

    def _recalibrated(self, fit: Fit, confusions: Confusions) -> Fit:
        """The scores get the gain and the bias under which the answers are likeliest."""
        targets, c = self.targets, self.targets.n_classes
        most = max(MOST_CELLS // c, LEAST_ROWS)
        rows = spread_out(np.flatnonzero(targets.used), most, fit.scores[:, 0])
        logits, weights = log_softmax(fit.scores[rows]), targets.weights[rows]
        centre = logits.mean(axis=0) * self.learner.columns.intercept
        bias_deviation = BIAS_DEVIATION if self.learner.columns.intercept else 1e-9
        found, _ = Adjustment(
            logits,
            (logits - centre)[:, :, None],
            SourceNoise(confusions).log_likelihoods(targets.take(rows)),
            weights / weights.mean(),
            np.append(GAIN_DEVIATION, np.full(c, bias_deviation)),
        ).maximise()
        gain = max(1 + found[0], LEAST_SCORE_GAIN)
        bias: Floats = found[1:] + (1 - gain) * centre
        bias -= bias.mean()
        fit = fit.mapped(gain * np.eye(fit.scores.shape[1]), np.diff(bias) if c == 2 else bias)
        # A looser fit always predicts rules better, since they are functions of the features.
        is_calibrated = self.confusion_fit.by_rules or 1 / LEAST_STRETCH <= gain <= LEAST_STRETCH
        return replace(fit, settled=fit.settled or is_calibrated)

    def _stage(self, fit: Fit, confusions: Confusions) -> Stage:
        targets, noise = self.targets, SourceNoise(confusions, self.learner.options.n_threads or 1)
        weights = targets.weights[targets.used]
        surprises = noise.surprises(fit.scores, targets)[targets.used]
        return Stage(fit, noise, surprises * weights / weights.mean())

    def stage(self, fit: Fit, before: Stage) -> Stage:
        if not isinstance(before.noise, SourceNoise):
            return super().stage(fit, before)
        fit = self._recalibrated(fit, before.noise.confusions)
        stage = self._stage(fit, self._heard(fit, before.noise.confusions))
        # The confusions creep on for ever, by gains that are sure but too small to matter.
        if 0 < np.mean(before.surprises - stage.surprises) < LEAST_GAIN:
            return stage._replace(surprises=before.surprises)
        return stage

    def evidence(self, stage: Stage, threshold: float) -> Evidence:
        # Every row counts through its likelihoods, so none needs to be trusted outright.
        return super().evidence(stage, threshold * (not isinstance(stage.noise, SourceNoise)))

    def candidates(
        self, plain: Fit, start: Stage, pace: Callable[[Stage], Stage]
    ) -> tuple[Fit, Stage]:
        if not isinstance(start.noise, SourceNoise):
            return super().candidates(plain, start, pace)
        return plain, pace(start)

    def final_noise(self, fit: Fit, paced: Stage) -> Any:
        if not isinstance(paced.noise, SourceNoise):
            return super().final_noise(fit, paced)
        return replace(paced.noise, confusions=self._heard(fit, paced.noise.confusions))


def class_steps(learner: Learner, priors: Priors) -> Steps:
    """Options that need one transition matrix judge the majority as if it were one source."""
    options, provenance = learner.options, learner.targets.provenance
    known = (provenance.answers, provenance.segment, provenance.confidence)
    smoothed = isinstance(options.loss, SoftmaxLoss) and options.loss.smoothing
    forward = options.is_calibrated and options.correction in ("auto", "forward") and not smoothed
    if forward and priors.transition is None and any(each is not None for each in known):
        return SourceSteps(learner, learner.targets)
    return ClassSteps(learner, learner.targets, priors.transition)
