"""The method's steps for numbers."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from sprl._base.types import Flags, Floats, Positions
from sprl._data.targets import Targets
from sprl._learners.interface import Columns, Fit, Learner
from sprl._method.alternation import Candidates, Stack, Stage, few_features, own_clean_only
from sprl._method.clean_ridge import CleanRidge
from sprl._method.stack_numbers import dominant_rows, stack
from sprl._noise.interface import Evidence, HeldOut
from sprl._noise.mixture import LEAST_SCALE, LEAST_VERIFIED
from sprl._noise.numbers import LabelScale, NumberNoise, NumberNoiseFit
from sprl._noise.statistics import spread_out

LEAST_RIDGE_ROWS = 3
MOST_RIDGE_ROWS = 1000  # Where both rows and columns are more, their eigenvectors cost too much.


class NumberSteps:
    # The mixture recalibrates the scores, so its likelihood is blind to their bias.
    keeps_best_round = False

    def __init__(self, learner: Learner, targets: Targets) -> None:
        self.learner, self.targets = learner, targets
        self.scale = LabelScale.of(targets)
        self.plausible = ~self.scale.is_absurd(targets.y)
        self._ridge: tuple[Positions, CleanRidge] | None = None

    def with_targets(self, targets: Targets) -> NumberSteps:
        return self if targets is self.targets else NumberSteps(self.learner, targets)

    @cached_property
    def noise_fit(self) -> NumberNoiseFit:
        n_threads = self.learner.options.n_threads or 1
        return NumberNoiseFit(self.targets, self.scale, n_threads, few_features(self.learner))

    def verified_ridge(self, right: Flags) -> tuple[Positions, CleanRidge] | None:
        """The random verified rows among `right`, and ridge regression on them."""
        columns, rows = self.learner.columns, np.flatnonzero(self.targets.sampled & right)
        if columns.n_features > MOST_RIDGE_ROWS:
            rows = spread_out(rows, MOST_RIDGE_ROWS, self.targets.y)
        if len(rows) < LEAST_RIDGE_ROWS:
            return None
        if self._ridge is None or not np.array_equal(rows, self._ridge[0]):
            weights, tiny = self.targets.weights[rows], LEAST_SCALE * self.scale.spread
            self._ridge = rows, CleanRidge(columns.rows(rows), weights, columns.intercept, tiny)
        return self._ridge

    def clean_only(self, right: Flags) -> Fit:
        """With too few verified rows, this is a typical label."""
        columns = self.learner.columns
        if (found := self.verified_ridge(right)) is None or len(found[0]) < LEAST_VERIFIED:
            constant = np.zeros((columns.n_features + 1, 1))
            constant[-1] = self.scale.centre * columns.intercept
            return Fit(constant, HeldOut(np.full((len(right), 1), constant[-1])))
        rows, ridge = found
        weights, residuals, precisions = ridge.alone(self.targets.y[rows])
        scores = columns.scores(weights)
        scores[rows, 0] = self.targets.y[rows] - residuals
        return Fit(
            weights, HeldOut(scores, _squared_distances(columns, ridge.mean, 1 / precisions))
        )

    def first_fit(self) -> Fit:
        return self.learner.fit(Evidence.at_face_value(self.targets, self.plausible))

    def ordinary(self) -> Stage:
        return self.stage(self.learner.fit(Evidence.at_face_value(self.targets)))

    def calibrated(self, fit: Fit, like: Stage | None) -> Fit:
        return fit

    def start(self, plain: Fit) -> Stage:
        """Wrong numbers can ruin the plain fit, so the rounds start from the verified rows."""
        stage = self.stage(self.clean_only(self.plausible))
        self.noise_fit.forget()  # So uncertain a fit shows the noise only roughly.
        return stage

    def stage(self, fit: Fit, before: Stage | None = None) -> Stage:
        return Stage(fit, *self.noise_fit.estimate(fit.held_out))

    def evidence(self, stage: Stage, threshold: float) -> Evidence:
        return stage.noise.evidence(stage.fit.held_out, self.targets, threshold)

    def candidates(
        self, plain: Fit, start: Stage, pace: Callable[[Stage], Stage]
    ) -> tuple[Fit, Stage]:
        return plain, pace(start)

    def stack(self, candidates: Candidates) -> Stack:
        paced = candidates.paced
        right = 1 - paced.noise.chances(paced.fit.held_out, self.targets)
        judges = right > 0.5
        judges[dominant_rows(self.targets, paced.fit)] = False
        found = self.verified_ridge(judges) if self.learner.options.refit else None
        if found is None:
            return Stack(paced.fit, 0, 1)
        fits = [paced.fit]
        if self.learner.options.is_calibrated:
            fits += [candidates.plain, *own_clean_only(self.learner, self.targets, right > 0.5)]
        return stack(self.learner, self.targets, fits, right, *found)

    def final_noise(self, fit: Fit, paced: Stage) -> NumberNoise:
        return self.noise_fit.estimate(fit.held_out)[0]


def _squared_distances(columns: Columns, centre: Floats, weights: Floats) -> Floats:
    """Each row's sum of weights * (x - centre)^2, expanded so that sparse rows stay sparse."""
    squares = columns.scores(np.append(weights, 0)[:, None], squared=True)
    rest = columns.scores(np.append(-2 * weights * centre, weights @ centre**2)[:, None])
    return np.maximum(squares + rest, 0)[:, 0]
