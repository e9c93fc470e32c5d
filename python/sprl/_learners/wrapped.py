"""Paces any scikit-learn model. Such models memorise, so a row's loss is always out of fold."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from sprl._base import core
from sprl._base.progress import Tick
from sprl._base.types import Array, Flags, Floats, Positions
from sprl._data.folds import deal
from sprl._data.labels import count_scores
from sprl._data.options import LINEAR_OPTIONS, Options
from sprl._data.problem import Problem
from sprl._learners.linear.clean_ridge import CleanRidge
from sprl._learners.linear.engine import surprises
from sprl._learners.pacing import History, pace
from sprl._method.plan import scheduled
from sprl._noise.classes import KEEP_BELOW, ClassNoise
from sprl._noise.numbers import LEAST_JUDGES, NumberNoise, squared, typical_size
from sprl._noise.statistics import DEVIATIONS_PER_MEDIAN, normalised, widened
from sprl._results.model import Model

FOLDS = 3
MOST_ROUNDS = 6
CUT = 3.0  # the threshold, in deviations of right labels' residuals
LEAST_CHANCE = 1e-4  # trees report chances of exactly 0


@dataclass(frozen=True)
class EstimatorPredictor:
    estimator: Any
    classes: Array | None
    mixing: Floats | None = None
    bias: Floats | float = 0.0

    def scores(self, X: Any) -> Floats:
        scores = self._own_scores(X)
        if not np.isfinite(scores).all():
            raise ValueError("estimator predicted NaN or infinity.")
        return scores if self.mixing is None else scores @ self.mixing + self.bias

    def _own_scores(self, X: Any) -> Floats:
        estimator, classes = self.estimator, self.classes
        if classes is None:
            return np.asarray(estimator.predict(X), np.float64).reshape(-1, 1)
        if hasattr(estimator, "predict_proba"):
            known = np.log(np.asarray(estimator.predict_proba(X), np.float64) + LEAST_CHANCE)
        elif hasattr(estimator, "decision_function"):
            known = np.asarray(estimator.decision_function(X), np.float64)
            known = np.column_stack([-known, known]) / 2 if known.ndim == 1 else known
        else:
            known = 1.0 * (estimator.predict(X)[:, None] == estimator.classes_)
        # A class that the fit did not see scores below all that it did.
        scores = np.repeat(known.min(axis=1, keepdims=True) - 5, len(classes), axis=1)
        scores[:, np.searchsorted(classes, estimator.classes_)] = known
        return scores[:, 1:] - scores[:, :1] if len(classes) == 2 else scores


class EstimatorModel(Model):
    @property
    def estimator(self) -> Any:
        """A clone of the given estimator, fitted on the selected rows."""
        assert isinstance(self._predictor, EstimatorPredictor)
        return self._predictor.estimator


@dataclass(frozen=True)
class _Round:
    mask: Flags
    scores: Floats
    noise: ClassNoise | None
    error: float  # of the held-out scores; it ranks the rounds


class _CrossFitted(core.PacedModel):
    def __init__(self, problem: Problem, tick: Tick) -> None:
        super().__init__()
        self.problem, self.targets, self.tick = problem, problem.targets, tick
        self.used = self.targets.weights > 0
        self.clean = self.targets.clean & self.used
        self.judged = self.clean.sum() >= LEAST_JUDGES
        if self.used.sum() < 2 * FOLDS:
            raise ValueError(f"Pacing an estimator needs at least {2 * FOLDS} labelled rows.")
        kinds = (
            self.clean * 1.0 if self.targets.classes is None else 2 * self.targets.y + self.clean
        )
        self.folds = deal(np.flatnonzero(self.used), kinds, FOLDS, problem.options.seed)
        self.mask = self.used
        self.round: _Round

    def fit(self, rows: Positions) -> EstimatorPredictor:
        classes, y, weights = self.targets.classes, self.targets.y[rows], self.targets.weights[rows]
        model = clone(self.problem.estimator)
        unseeded = [
            k for k, v in model.get_params().items() if k.endswith("random_state") and v is None
        ]
        model.set_params(**dict.fromkeys(unseeded, self.problem.options.seed))
        extra = {_weight_name(model): weights} if (weights != 1).any() else {}
        model.fit(self.problem.take_rows(rows), y if classes is None else classes[y], **extra)
        self.tick()
        return EstimatorPredictor(model, classes)

    def cross_fit(self, mask: Flags, transition: Floats | None = None) -> _Round:
        targets, given = self.targets, self.problem.priors.transition
        scores = np.zeros((len(mask), count_scores(targets.classes)))
        for fold in self.folds:
            training = mask.copy()
            training[fold] = False
            if not training.any():
                raise ValueError("No row was admitted: every loss is above lambda_max. Raise it.")
            scores[fold] = self.fit(np.flatnonzero(training)).scores(self.problem.take_rows(fold))
        if targets.classes is None:
            sizes = np.abs(targets.y - scores[:, 0])
            error = (
                math.hypot(*sizes[self.clean]) / math.sqrt(self.clean.sum())
                if self.judged
                else DEVIATIONS_PER_MEDIAN * np.median(sizes[self.used])
            )
            return _Round(mask, scores, None, max(float(error), 1e-6 * typical_size(targets.y)))
        noise = ClassNoise.estimate(scores, targets, transition)
        if given is not None:
            noise = replace(noise, transition=given)
        losses = surprises(noise.recalibrated(scores), targets, noise.transition)
        return _Round(mask, scores, noise, float(targets.weights @ losses))

    def start(self) -> _Round:
        """All rows; for numbers, the better of the plausible rows and the clean ones."""
        if self.targets.classes is not None:
            return self.cross_fit(self.used)
        known = self.targets.y[self.clean if self.judged else self.used]
        median = np.median(known)
        reach = (
            3 * np.abs(known - median).max() if self.judged else 10 * typical_size(known - median)
        )
        masks = [self.used & (np.abs(self.targets.y - median) <= reach) | self.clean]
        masks += [self.clean] * bool(self.clean.sum() >= 4 * FOLDS)
        return min(map(self.cross_fit, masks), key=lambda each: each.error)

    def losses(self) -> Floats:
        scores, noise = self.round.scores, self.round.noise
        if noise is None:
            return squared(self.targets.y - scores[:, 0])
        if self.problem.options.lambda_max is None:
            return noise.doubts(scores, self.targets)
        return surprises(scores, self.targets, None)

    def select(self, threshold: float) -> int:
        self.mask = self.used & (self.losses() < threshold) | self.clean
        return int(self.mask.sum())

    def refit(self) -> bool:
        if not np.array_equal(self.mask, self.round.mask):
            noise = self.round.noise
            self.round = self.cross_fit(self.mask, noise.transition if noise else None)
        return True

    def objective(self, threshold: float) -> float:
        reward = 0 if math.isinf(threshold) else threshold * ~self.clean
        return float(self.targets.weights[self.mask] @ (self.losses() - reward)[self.mask])

    def run(self) -> tuple[Options, History, bool]:
        """One run of the loop, at a cap taken from the latest held-out losses."""
        cap = (
            KEEP_BELOW
            if self.round.noise
            else (widened(CUT, self.clean.sum() if self.judged else 1e6) * self.round.error) ** 2
        )
        options = scheduled(self.problem.options, cap, 1, math.inf)
        return options, *pace(self, options, lambda: None)


def _weight_name(model: Any) -> str:
    """A Pipeline's weights go to its last step."""
    if not isinstance(model, Pipeline) or get_config()["enable_metadata_routing"]:
        return "sample_weight"
    name, last = model.steps[-1]
    return f"{name}__{_weight_name(last)}"


def fit_estimator(problem: Problem, tick: Tick) -> Model:
    paced = _CrossFitted(problem.weighted_by_class(), tick)
    targets = paced.targets
    paced.round = paced.cross_fit(paced.used) if problem.options.unpaced else paced.start()

    best = None
    for _ in range(MOST_ROUNDS if problem.options.lambda_max is None else 1):
        last, run = best, paced.run()
        if best is None or paced.round.error < best[0].error:
            best = paced.round, *run
        if last and paced.round.error > 0.99 * last[0].error:
            break
    assert best is not None
    chosen, options, history, converged = best

    predictor, scores = paced.fit(np.flatnonzero(chosen.mask)), chosen.scores
    if len(others := np.flatnonzero(~paced.used)):
        scores[others] = predictor.scores(problem.take_rows(others))
    noise: ClassNoise | NumberNoise | None = chosen.noise
    if chosen.noise and options.refit:
        predictor = replace(predictor, mixing=chosen.noise.mixing, bias=chosen.noise.bias)
    elif not chosen.noise and options.refit and paced.judged:
        clean = paced.clean
        ridge = CleanRidge(
            np.zeros((clean.sum(), 1)), targets.weights[clean], True, 1e-6 * chosen.error
        )
        ways = ridge.corrections(targets.y[clean], scores[clean, 0], refit=True)
        blend = normalised(ways.log_evidence)
        gain, shift = blend @ ways.gain, blend @ ways.shift
        predictor, scores = (
            replace(predictor, mixing=np.array([[gain]]), bias=shift),
            gain * scores + shift,
        )
    audit = (noise or NumberNoise.estimate(scores, targets)).audit(scores, targets)

    params = {
        k: v for k, v in options.in_effect().items() if k == "loss" or k not in LINEAR_OPTIONS
    }
    params |= {"estimator": problem.estimator, "correction": False}
    transition = chosen.noise.transition if chosen.noise else None
    audit = replace(audit, origin=problem.origin)
    return EstimatorModel(
        targets.classes, chosen.mask, history, converged, params, transition, predictor, audit
    )
