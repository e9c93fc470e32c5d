"""The method's steps for classes."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sprl._base.types import Floats
from sprl._data.targets import Targets
from sprl._learners.interface import Fit, Learner
from sprl._learners.linear.learner import LinearLearner
from sprl._method.alternation import (
    NEGLIGIBLE,
    Candidates,
    Stack,
    Stage,
    few_features,
    own_clean_only,
)
from sprl._method.stack_classes import TEMPERATURE, averaged, blended, refit
from sprl._noise.classes import ClassNoise
from sprl._noise.dependence import Dependence
from sprl._noise.interface import KEEP_BELOW, Evidence
from sprl._noise.statistics import is_clearly_positive, sigmoid

LEAST_STRETCH = 1.3  # If calibration stretches or shrinks the scores by less, the penalty is right.
MOST_TUNING_ROUNDS = 12
AMPLE_ROWS = 50  # With so many rows for each coefficient, the corrected loss is as good as any.
LOOSER, TIGHTER = 1 / 4, 8.0  # These multiply the penalty of a fit with fewer rows than that.
MOST_SURPRISE = 3.0  # In nats beyond a blind guess. One odd row must not decide between two fits.
LEAST_CONFIRMED = 60  # So many right labels in a row put the noise under 5%, at 95% confidence.


@dataclass(frozen=True)
class ClassSteps:
    keeps_best_round = True
    learner: Learner
    targets: Targets
    transition: Floats | None = None  # The user's, if they know it.

    def with_targets(self, targets: Targets) -> ClassSteps:
        return replace(self, targets=targets)

    @property
    def refits(self) -> bool:
        options = self.learner.options
        return bool(options.refit) and (options.loss != "hinge" or options.is_calibrated)

    @cached_property
    def _dependence(self) -> Dependence:
        noisy = np.flatnonzero(self.targets.used & ~self.targets.clean)
        return Dependence(noisy, few_features(self.learner))

    def _estimate(self, fit: Fit, transition: Floats | None, **how: Any) -> ClassNoise:
        how.setdefault("fit_transition", self.transition is None)
        learner = self.learner
        settings: dict[str, Any] = {
            "intercept": learner.columns.intercept,
            "n_threads": learner.options.n_threads or 1,
            "dependence": self._dependence,
        }
        return ClassNoise.estimate(fit.scores, self.targets, transition, **how, **settings)

    def _calibrated(self, fit: Fit, noise: ClassNoise) -> Stage:
        """The noise model's calibration moves into the fit."""
        # A fit that is already as confident as its held-out scores allow would only overfit.
        contrasts = noise.mixing - noise.mixing.mean(axis=0) * (len(noise.mixing) > 1)
        stretch = np.linalg.norm(contrasts) / max(len(contrasts) - 1, 1) ** 0.5
        is_calibrated = 1 / LEAST_STRETCH <= stretch <= LEAST_STRETCH
        fit = replace(fit.mapped(noise.mixing, noise.bias), settled=fit.settled or is_calibrated)
        noise = replace(noise, mixing=np.eye(len(noise.mixing)), bias=0 * noise.bias)
        weights = self.targets.weights[self.targets.used]
        surprises = noise.surprises(fit.scores, self.targets)[self.targets.used]
        surprises = np.minimum(surprises, math.log(self.targets.n_classes) + MOST_SURPRISE)
        return Stage(fit, noise, surprises * weights / weights.mean())

    def first_fit(self) -> Fit:
        return self.learner.fit(Evidence.at_face_value(self.targets))

    def ordinary(self) -> Stage:
        return self.tuned(self.first_fit(), to_the_end=True)

    def calibrated(self, fit: Fit, like: Stage | None) -> Fit:
        return (self.trusting(fit) if like is None else self.stage(fit, like)).fit

    def start(self, plain: Fit) -> Stage:
        noise = self._estimate(plain, self.transition)
        stage = self._calibrated(plain, noise)
        # A full map between the classes is fitted to the very labels that score it (Akaike 1974).
        n_parameters = np.count_nonzero(noise.mixing) - len(noise.mixing)
        return stage._replace(surprises=stage.surprises + n_parameters / len(stage.surprises))

    def stage(self, fit: Fit, before: Stage) -> Stage:
        return self._calibrated(fit, self._estimate(fit, _noise(before).transition, weigh=False))

    def evidence(self, stage: Stage, threshold: float) -> Evidence:
        if self.learner.options.correction:
            return stage.noise.evidence(stage.fit.held_out, self.targets, threshold)
        trusted = stage.noise.evidence(stage.fit.held_out, self.targets, KEEP_BELOW).trusted
        return Evidence.at_face_value(self.targets, trusted)

    def trusting(self, fit: Fit) -> Stage:
        """The fit, calibrated as if every label were right."""
        identity = np.eye(self.targets.n_classes)
        return self._calibrated(fit, self._estimate(fit, identity, fit_transition=False))

    def tuned(self, plain: Fit, to_the_end: bool = False) -> Stage:
        """Change the plain fit's penalty while its held-out likelihood clearly rises.

        With `to_the_end`, go on while it does not fall by a nat, until no calibration is needed.
        """
        best, evidence = self.trusting(plain), Evidence.at_face_value(self.targets)
        for _ in range(MOST_TUNING_ROUNDS):
            if best.fit.settled:
                break
            stage = self.trusting(self.learner.fit(evidence, best.fit, loosen=True))
            gains = best.surprises - stage.surprises
            if to_the_end and gains.sum() > -1:
                best = stage
                continue
            best = stage if gains.sum() > 0 else best
            if not is_clearly_positive(gains):
                break
        return best

    def candidates(
        self, plain: Fit, start: Stage, pace: Callable[[Stage], Stage]
    ) -> tuple[Fit, Stage]:
        paced = start
        noisy = self.targets.used & ~self.targets.clean
        if noisy.any() and start.noise.belief > NEGLIGIBLE / 2:
            paced = pace(start)
            if self._needs_weighing(start):
                how = {"fit_transition": False, "fit_scores": False, "weigh": True}
                noise = self._estimate(paced.fit, _noise(paced).transition, **how)
                paced = self._calibrated(paced.fit, noise)
        else:
            paced = paced._replace(noise=replace(_noise(paced), belief=0.0))
        if min(start.noise.belief, paced.noise.belief) >= 1 - NEGLIGIBLE:
            return plain, self._on_kept_rows(paced)
        tuned = self.tuned(plain)
        # A fit that has gone astray makes right labels look wrong. It then predicts them worse
        # than the plain fit does, so what it shows is no evidence.
        if is_clearly_positive(paced.surprises - tuned.surprises):
            belief = min(start.noise.belief, paced.noise.belief)
            paced = paced._replace(noise=replace(_noise(paced), belief=belief))
        return self._with_tighter(tuned), self._on_kept_rows(paced)

    def _scarce_learner(self, fit: Fit) -> LinearLearner | None:
        """The learner, if it is linear and has so few rows that its penalty matters."""
        learner = self.learner
        if not isinstance(learner, LinearLearner) or not learner.options.is_calibrated:
            return None
        return learner if self.targets.used.sum() < AMPLE_ROWS * fit.weights.size else None

    def _with_tighter(self, plain: Stage) -> Fit:
        """The plain fit, averaged by likelihood with one under a stronger penalty.

        Doubtful labels can hardly tell the two apart, and then the stronger one varies less.
        """
        learner = self._scarce_learner(plain.fit)
        if learner is None or not plain.fit.settled:
            return plain.fit
        if plain.fit.state.strength < learner.first_strength:  # The labels asked for a weaker one.
            return plain.fit
        evidence = Evidence.at_face_value(self.targets)
        tighter = self.trusting(learner.fit_penalised(evidence, plain.fit, TIGHTER))
        log_odds = (plain.surprises - tighter.surprises).sum() / TEMPERATURE
        return blended(self.targets, plain.fit, tighter.fit, float(sigmoid(log_odds)))

    def _on_kept_rows(self, paced: Stage) -> Stage:
        """The last round of a linear fit with few rows for its size leaves the doubted rows out.

        The loss of the rest is convex, so it bears a weaker penalty than the corrected loss does.
        """
        learner, noise = self._scarce_learner(paced.fit), _noise(paced)
        if learner is None or not learner.options.correction or noise.belief <= NEGLIGIBLE:
            return paced
        kept = noise.evidence(paced.fit.held_out, self.targets, KEEP_BELOW).trusted
        fit = learner.fit_penalised(Evidence.at_face_value(self.targets, kept), paced.fit, LOOSER)
        calibration = self._estimate(fit, noise.transition, fit_transition=False)
        return paced._replace(fit=fit.mapped(calibration.mixing, calibration.bias))

    def _needs_weighing(self, stage: Stage) -> bool:
        """Whether estimated noise is still in doubt, or old labels can correct its rate."""
        in_doubt = stage.noise.belief <= 1 - NEGLIGIBLE**2
        return self.transition is None and (in_doubt or self.targets.original is not None)

    def stack(self, candidates: Candidates) -> Stack:
        belief = candidates.paced.noise.belief if candidates.run is None else 1
        belief = round(belief) if min(belief, 1 - belief) < NEGLIGIBLE else belief
        fit = blended(self.targets, candidates.paced.fit, candidates.plain, 1 - belief)
        has_noisy_rows = (self.targets.used & ~self.targets.clean).any()
        if self.refits and has_noisy_rows and not _all_confirmed(self.targets):
            may_forget = self.learner.options.is_calibrated
            for alone in own_clean_only(self.learner, self.targets, self.targets.used & may_forget):
                only_verified = self.with_targets(
                    self.targets.without(np.flatnonzero(~self.targets.sampled))
                )
                fit = averaged(self.targets, fit, only_verified.trusting(alone).fit)
            fit = refit(self.learner, self.targets, fit, may_forget=may_forget)
        return Stack(fit, 1 - belief, belief)

    def final_noise(self, fit: Fit, paced: Stage) -> ClassNoise:
        noise = self._estimate(
            fit,
            _noise(paced).transition,
            fit_scores=not self.learner.options.is_calibrated,
            weigh=self._needs_weighing(paced),
        )
        # A learner copies some mistakes, so each estimate errs low. The larger is nearer the truth.
        both = replace(noise, belief=max(noise.belief, paced.noise.belief)), _noise(paced)
        larger = min(both, key=lambda each: each.believed_transition().trace())
        return replace(noise, transition=larger.transition, belief=larger.belief)


def _all_confirmed(targets: Targets) -> bool:
    """Whether a fair sample's old labels were all right. A refit on it would only add variance."""
    if targets.original is None:
        return False
    rows = targets.sampled & ~np.isnan(targets.original)
    return bool(rows.sum() >= LEAST_CONFIRMED and (targets.original == targets.y)[rows].all())


def _noise(stage: Stage) -> ClassNoise:
    assert isinstance(stage.noise, ClassNoise)
    return stage.noise
