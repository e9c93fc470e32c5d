"""The noise model for classes whose answers differ by source, segment or confidence."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sprl._base.types import Floats
from sprl._data.targets import Targets
from sprl._noise.calibration import certainty, log_softmax, log_sum_exp
from sprl._noise.confusions import Confusions
from sprl._noise.interface import Evidence, HeldOut, Verdict, as_doubt
from sprl._noise.statistics import sampling_priorities, softmax


@dataclass(frozen=True, eq=False)
class SourceNoise:
    """The scores are logits of the true class, and the answers are independent given that class."""

    confusions: Confusions
    n_threads: int = 1
    belief: float = 1.0

    def log_likelihoods(self, targets: Targets) -> Floats:
        """Of a clean row's true class, and of any other row's answers."""
        logs = self.confusions.log_likelihoods(targets, self.n_threads)
        logs[targets.clean] = certainty(targets.y[targets.clean], targets.n_classes)
        return logs

    def surprises(self, scores: Floats, targets: Targets) -> Floats:
        return -log_sum_exp(log_softmax(scores) + self.log_likelihoods(targets))

    def posterior(self, held_out: HeldOut, targets: Targets) -> Floats:
        """The chance of each true class."""
        return softmax(log_softmax(held_out.scores) + self.log_likelihoods(targets))

    def chances(self, held_out: HeldOut, targets: Targets) -> Floats:
        return chances_of_wrong(self.posterior(held_out, targets), targets)

    def evidence(self, held_out: HeldOut, targets: Targets, threshold: float) -> Evidence:
        trusted = targets.clean
        if threshold > 0:
            trusted = trusted | (as_doubt(self.chances(held_out, targets)) < threshold)
        likelihoods = softmax(self.confusions.log_likelihoods(targets, self.n_threads)).T
        columns = np.arange(len(targets.y), dtype=np.int32)
        return Evidence(targets.y, targets.weights, trusted & targets.used, likelihoods, columns)

    def verdict(self, held_out: HeldOut, targets: Targets) -> Verdict:
        return verdict_of(self.posterior(held_out, targets), held_out, targets)


def chances_of_wrong(posterior: Floats, targets: Targets) -> Floats:
    chances = (1 - posterior[np.arange(len(posterior)), targets.y]).clip(0, 1)
    chances[targets.clean] = 0
    return chances


def verdict_of(posterior: Floats, held_out: HeldOut, targets: Targets) -> Verdict:
    """A label gives way only if it is more likely wrong than right, and another is likelier."""
    probability, labelled = chances_of_wrong(posterior, targets), np.flatnonzero(~targets.missing)
    likeliest = posterior.argmax(axis=1).astype(np.int32)
    best = np.where(targets.clean, targets.y, likeliest)
    others = posterior.copy()
    others[labelled, targets.y[labelled]] = -1
    uncertainty = (1 - (softmax(held_out.scores) ** 2).sum(axis=1)).clip(0, 1)
    priority = sampling_priorities(uncertainty**2, (targets.y + uncertainty) / targets.n_classes)
    suggested = others.argmax(axis=1).astype(np.int32)
    return Verdict(probability, suggested, as_doubt(probability), priority, best)
