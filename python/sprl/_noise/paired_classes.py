"""The last word on classes: a noise model's verdict, corrected by the rows that were checked.

Real mistakes are seldom independent of the features and of each other, as a noise model assumes.
A small logistic fit of the true class on the scores and the answers repairs that. It is conditional
on both, so it may use rows that were picked by looking at them.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from sprl._base.types import Array, Flags, Floats
from sprl._data.provenance import SourceAnswers
from sprl._data.targets import Targets
from sprl._noise.calibration import Adjustment, certainty, log_softmax
from sprl._noise.classes import ClassNoise
from sprl._noise.confidence import quantiles_of, ranks
from sprl._noise.confusions import given_labels
from sprl._noise.interface import Evidence, HeldOut, Noise, Verdict
from sprl._noise.sampling import FALSE_ALARMS
from sprl._noise.sources import SourceNoise, chances_of_wrong, verdict_of
from sprl._noise.statistics import sigmoid, softmax, spread_out

LEAST_PAIRS = 10
MOST_CELLS = 1e6  # Of rows times classes. That is enough for a model this small.
LEAST_CHANCE = 1e-9
# The prior deviations of the changes: to the weight of the scores and that of the answers, to the
# log-odds of the given label overall, by its confidence and in a segment, and to each class's bias.
DEVIATIONS = (0.5, 0.3, 1.0, 0.7, 1.0)
BIAS_DEVIATION = 0.5
# A source that answered on this many checked rows has a weight of its own, which allows for sources
# that copy each other. Only the busiest few do.
LEAST_SOURCE_ROWS, MOST_SOURCES, SOURCE_DEVIATION = 40, 12, 1.0


def posterior_of(noise: Noise, held_out: HeldOut, targets: Targets) -> Floats:
    """The chance of each true class, under any noise model for classes."""
    if isinstance(noise, SourceNoise | PairedClassNoise):
        return noise.posterior(held_out, targets)
    assert isinstance(noise, ClassNoise)
    posterior, rows = softmax(noise.recalibrated(held_out.scores)), np.flatnonzero(~targets.missing)
    wrong, y = noise.chances(held_out, targets)[rows], targets.y[rows]
    others = posterior[rows] * (noise.transition.T[y] + 1e-12) + 1e-300
    others[np.arange(len(rows)), y] = 0
    posterior[rows] = others * (wrong / others.sum(axis=1))[:, None]
    posterior[rows, y] = 1 - wrong
    return posterior


def overall_transition(noise: Noise, held_out: HeldOut, targets: Targets) -> Floats:
    """[i, j] is the expected share of the rows of true class i whose given label is j."""
    given, known = given_labels(targets)
    weighted = posterior_of(noise, held_out, targets).T * (targets.weights * known)
    counts = np.array([np.bincount(given, each, targets.n_classes) for each in weighted])
    counts = counts + LEAST_CHANCE * np.eye(targets.n_classes)
    return counts / counts.sum(axis=1, keepdims=True)


def unverified(targets: Targets) -> Targets:
    """With the old labels back on the clean rows."""
    y, known = given_labels(targets)
    nothing = np.zeros(len(y), bool)
    return replace(targets, y=y, missing=~known, clean=nothing, original=None, reviewed=None)


@dataclass(frozen=True, eq=False)
class PairedClassNoise:
    base: ClassNoise | SourceNoise
    coefficients: Floats  # One for each of `DEVIATIONS`, and then for each of `sources`.
    bias: Floats
    confidence_quantiles: Floats | None = None
    sources: tuple[int, ...] = ()

    @classmethod
    def estimate(
        cls, base: ClassNoise | SourceNoise, held_out: HeldOut, targets: Targets
    ) -> PairedClassNoise | ClassNoise | SourceNoise:
        """The change counts as far as the checked rows favour it over leaving `base` as it is."""
        checked = targets.clean & targets.used
        if targets.provenance.answers is None:
            checked &= given_labels(targets)[1]
        if checked.sum() < LEAST_PAIRS or _lack_a_class(targets, checked):
            return base
        c, quantiles = targets.n_classes, quantiles_of(targets.provenance.confidence)
        rows = spread_out(np.flatnonzero(checked), int(MOST_CELLS / c), held_out.scores[:, 0])
        sources = _busiest(targets.provenance[rows].answers)
        noise = cls(base, np.zeros(0), np.zeros(c), quantiles, sources)
        start, terms = noise._terms(held_out.take(rows), unverified(targets.take(rows)))
        weights = targets.weights[rows] / targets.weights[rows].mean()
        deviations = np.array(
            [*DEVIATIONS, *[SOURCE_DEVIATION] * len(sources), *[BIAS_DEVIATION] * c]
        )
        truth = certainty(targets.y[rows], c)
        found, log_factor = Adjustment(
            start, np.dstack(list(terms)), truth, weights, deviations
        ).maximise()
        found *= sigmoid(np.array(log_factor))
        return replace(noise, coefficients=found[:-c], bias=found[-c:])

    @property
    def belief(self) -> float:
        return self.base.belief

    def _terms(self, held_out: HeldOut, targets: Targets) -> tuple[Floats, Iterator[Array]]:
        """The base's log-posterior, and what each coefficient multiplies: rows by classes."""
        start = np.log(posterior_of(self.base, held_out, targets) + LEAST_CHANCE)
        scores = np.log(softmax(held_out.scores) + LEAST_CHANCE)
        given = (targets.y[:, None] == np.arange(targets.n_classes)) & ~targets.missing[:, None]
        segment = targets.provenance.segment
        inside = np.zeros(len(start), bool) if segment is None else segment > 0
        by_row = ranks(targets.provenance.confidence, self.confidence_quantiles, len(start)), inside
        terms = [scores, start - scores, given, *(given * each[:, None] for each in by_row)]
        return start.copy(), chain(terms, (_said(targets, source) for source in self.sources))

    def posterior(self, held_out: HeldOut, targets: Targets) -> Floats:
        logits, terms = self._terms(held_out, targets)
        for coefficient, term in zip(self.coefficients, terms, strict=True):
            logits += coefficient * term
        logits += self.bias
        logits[targets.clean] = certainty(targets.y[targets.clean], targets.n_classes)
        return np.exp(log_softmax(logits))

    def chances(self, held_out: HeldOut, targets: Targets) -> Floats:
        return chances_of_wrong(self.posterior(held_out, targets), targets)

    def evidence(self, held_out: HeldOut, targets: Targets, threshold: float) -> Evidence:
        return self.base.evidence(held_out, targets, threshold)

    def verdict(self, held_out: HeldOut, targets: Targets) -> Verdict:
        return verdict_of(self.posterior(held_out, targets), held_out, targets)


def _lack_a_class(targets: Targets, checked: Flags) -> bool:
    """Rows that were picked by their true class would teach that no row has another."""
    given = targets.y[targets.used & ~targets.clean]
    shares = np.bincount(given, minlength=targets.n_classes) / max(len(given), 1)
    shares[targets.y[checked]] = 0
    # Even if half of a class's labels are wrong, some of its rows should have been checked.
    return bool(shares.max() * checked.sum() / 2 > -math.log(FALSE_ALARMS))


def _busiest(answers: SourceAnswers | None) -> tuple[int, ...]:
    if answers is None:
        return ()
    counts = np.bincount(answers.sources)
    order = np.argsort(-counts, kind="stable")[:MOST_SOURCES]
    return tuple(order[counts[order] >= LEAST_SOURCE_ROWS].tolist())


def _said(targets: Targets, source: int) -> Array:
    """Rows by classes: whether the source gave that class."""
    answers, said = targets.provenance.answers, np.zeros((len(targets.y), targets.n_classes), bool)
    assert answers is not None
    own = np.flatnonzero(answers.sources == source)
    rows = np.searchsorted(answers.starts, own, "right") - 1
    said[rows, answers.values[own].astype(np.intp)] = True
    return said


def with_pairs(noise: Noise, held_out: HeldOut, targets: Targets) -> Noise:
    if targets.original is None or not isinstance(noise, ClassNoise | SourceNoise):
        return noise
    return PairedClassNoise.estimate(noise, held_out, targets)
