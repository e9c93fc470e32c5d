"""The method: alternate a learner and a noise model, then stack the candidates."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from sprl._base.types import Flags, Floats, Positions
from sprl._data.options import Options
from sprl._data.targets import Targets
from sprl._learners.interface import Columns, Fit, Learner
from sprl._learners.linear.engine import Outcome, Run
from sprl._learners.pacing import History, warn_of_passes
from sprl._noise import sampling
from sprl._noise.dependence import MOST_COLUMNS, FeaturesOf
from sprl._noise.interface import KEEP_BELOW, Evidence, Noise
from sprl._noise.statistics import is_clearly_positive

GROWTH = 1.6  # Of the threshold, in a round.
FIRST_THRESHOLD = KEEP_BELOW / GROWTH**3
LEAST_RELATIVE_RISE = 0.003  # Less than this changes next to no prediction.
NEGLIGIBLE = 0.02  # A candidate with less belief or a smaller share is not worth its time.
LEAST_RISE = 0.5  # In nats. The noise model can creep on for hundreds of rounds by less.
LEAST_ROWS_ALONE = 50  # Fewer rows cannot both fit and judge a flexible model.


class Stage(NamedTuple):
    """A fit, the noise that its held-out scores reveal, and -log P(label | x) under both."""

    fit: Fit
    noise: Noise
    surprises: Floats


class Round(NamedTuple):
    objective: float
    threshold: float
    n_selected: int


@dataclass(frozen=True)
class Candidates:
    plain: Fit  # Of all rows, at face value.
    paced: Stage
    rounds: tuple[Round, ...]
    converged: bool = True
    # At a given threshold, the paced fit is this run of Algorithm 1 as written.
    run: Run | None = None
    outcome: Outcome | None = None


class Stack(NamedTuple):
    fit: Fit
    plain_share: float
    paced_share: float


class Steps(Protocol):
    """The steps of the method that differ between classes and numbers."""

    @property
    def keeps_best_round(self) -> bool:
        """Otherwise the last round stands."""

    @property
    def learner(self) -> Learner: ...

    @property
    def targets(self) -> Targets: ...

    def with_targets(self, targets: Targets) -> Steps: ...

    def first_fit(self) -> Fit:
        """The plain fit, perhaps not yet tuned."""

    def ordinary(self) -> Stage:
        """The tuned fit of all rows, whatever their labels."""

    def calibrated(self, fit: Fit, like: Stage | None) -> Fit:
        """With its scores calibrated under that stage's noise, or as if the labels were right."""

    def start(self, plain: Fit) -> Stage: ...

    def stage(self, fit: Fit, before: Stage) -> Stage: ...

    def evidence(self, stage: Stage, threshold: float) -> Evidence: ...

    def candidates(self, plain: Fit, start: Stage, pace: Any) -> tuple[Fit, Stage]:
        """The finished plain and paced fits. `pace` runs the rounds from a stage."""

    def stack(self, candidates: Candidates) -> Stack: ...

    def final_noise(self, fit: Fit, paced: Stage) -> Noise: ...


def find_candidates(steps: Steps) -> tuple[Steps, Candidates]:
    """The steps come back knowing whether the verified rows can be a random sample."""
    plain = steps.first_fit()
    targets = doubting_the_sample(steps.learner, plain)
    steps = steps.with_targets(targets)
    return steps, candidates_from(steps, plain, steps.start(plain))


def candidates_from(steps: Steps, plain: Fit, start: Stage) -> Candidates:
    """Run the rounds from `start`."""
    loop = _Loop()
    plain, paced = steps.candidates(plain, start, lambda stage: loop.run(steps, stage))
    return Candidates(plain, paced, tuple(loop.rounds), loop.converged)


class _Loop:
    def __init__(self) -> None:
        self.rounds: list[Round] = []
        self.converged = True

    def run(self, steps: Steps, stage: Stage) -> Stage:
        """Admit rows under a growing threshold and refit, while the held-out likelihood rises."""
        options, threshold, best = steps.learner.options, FIRST_THRESHOLD, stage
        for number in range(options.max_iter or 1):
            evidence = steps.evidence(stage, threshold)
            fit = steps.learner.fit(evidence, stage.fit, loosen=number > 0)
            before, stage = stage, steps.stage(fit, stage)
            if stage.surprises.sum() < best.surprises.sum() or not steps.keeps_best_round:
                best = stage
                self.rounds.append(_round(stage.surprises, threshold, evidence.trusted))
            gains = before.surprises - stage.surprises
            rising = (
                _is_worth_it(gains, stage) if options.tol is None else gains.sum() > options.tol
            )
            if number > 0 and not rising:
                return best
            threshold = min(threshold * (options.mu or GROWTH), KEEP_BELOW)
        self.converged = False
        warn_of_passes(options)
        return best


def _is_worth_it(gains: Floats, stage: Stage) -> bool:
    """Whether a round's gain in log-likelihood is neither chance nor too small to matter."""
    least = LEAST_RISE + LEAST_RELATIVE_RISE * min(abs(stage.surprises.sum()), len(gains))
    return gains.sum() > least and is_clearly_positive(gains)


def _round(surprises: Floats, threshold: float, selected: Any) -> Round:
    """Its objective is SPRL's J, with the held-out likelihood for the loss."""
    n_selected = int(np.count_nonzero(selected))
    return Round(surprises.mean() * len(selected) - threshold * n_selected, threshold, n_selected)


def in_effect(options: Options) -> Options:
    schedule = {"lambda_init": FIRST_THRESHOLD, "lambda_max": KEEP_BELOW, "mu": GROWTH}
    return options.otherwise(**schedule, tol=np.inf)


def history(candidates: Candidates, selected: Any) -> History:
    """The last entry is the verdict on the stacked model, at the threshold's cap."""
    rounds = [*candidates.rounds, _round(candidates.paced.surprises, KEEP_BELOW, selected)]
    return History(*map(np.array, zip(*rounds, strict=True)))


def own_clean_only(learner: Learner, targets: Targets, right: Flags) -> list[Fit]:
    """A learner's fit of the verified rows, where no columns allow a linear one."""
    rows = targets.sampled & right
    if learner.columns.n_features or rows.sum() < LEAST_ROWS_ALONE:
        return []
    return [learner.fit(Evidence.at_face_value(targets, rows))]


def few_features(learner: Learner) -> FeaturesOf | None:
    """What gives the features of some rows, if a single column can mean something."""
    columns = learner.columns
    are_few = 0 < columns.n_features < min(MOST_COLUMNS, len(learner.targets.y))
    return partial(_dense_rows, columns) if are_few else None


def _dense_rows(columns: Columns, positions: Positions) -> Floats:
    rows = columns.rows(positions)
    return rows if isinstance(rows, np.ndarray) else rows.toarray()


def doubting_the_sample(learner: Learner, plain: Fit) -> Targets:
    """The targets, with the verified rows marked as reviewed if they are no random sample."""
    targets = learner.targets
    if sampling.was_picked(targets, plain.scores, partial(learner.columns.rows, as_given=True)):
        return replace(targets, reviewed=targets.clean)
    return targets
