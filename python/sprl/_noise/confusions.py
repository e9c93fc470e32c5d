"""How likely each source's answers are under each true class.

A person or a model has a confusion matrix, which is shrunk to that of all sources. A rule gives one
class or nothing, so what it tells lies in whether it fires, and its silence is evidence too.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sprl._base import core
from sprl._base.types import Array, Flags, Floats
from sprl._data.provenance import SourceAnswers
from sprl._data.targets import Targets
from sprl._noise.statistics import logit, sigmoid

MOST_CELLS = 2e7  # Of all the confusion matrices together.
CONFIDENCE_LEVELS = 3
PRIOR_RIGHT, PRIOR_WRONG = 4.0, 1.0  # Imagined answers of all sources, shared among the classes.
SKILL_ROWS = 4.0  # A source's rate of mistakes is shrunk to the common one by this many answers.
SHAPE_ROWS = 10.0  # The same for each line of its matrix.
RULE_ROWS = 10.0  # The same for the classes on which a rule fires.
# Rules that look at the same words agree whether they are right or not. So however often a rule
# fires on unverified rows, those count as only this many.
RULE_NOISY_ROWS = 4.0
RULE_SURPRISE = 1e-3  # The chance, at most, that a person would always have given one class.
MOST_COVERAGE = 0.95  # So that no rule's silence excludes a class.
ANSWERS_PER_CLASS = 200  # These show a line of a matrix to within a few points.
SETTLED = 1e-3  # A smaller change in every chance of an answer ends the iteration.
MOST_ITERATIONS = 30


def given_labels(targets: Targets) -> tuple[Array, Flags]:
    """Each row's label before any verification, and whether that is known."""
    known = ~targets.missing & ~targets.clean
    if (answers := targets.provenance.answers) is not None:
        known &= answers.counts > 0
    if targets.original is None:
        return targets.y, known
    paired = targets.clean & ~np.isnan(targets.original)
    return np.where(paired, targets.original, targets.y).astype(targets.y.dtype), known | paired


def answers_of(targets: Targets) -> SourceAnswers:
    return targets.provenance.answers or SourceAnswers.of_one(*given_labels(targets))


def overlap(answers: SourceAnswers | None) -> bool:
    """Whether enough rows have several answers for the sources to check each other."""
    if answers is None:
        return False
    return bool(20 * np.count_nonzero(answers.counts > 1) > np.count_nonzero(answers.counts))


def rows_for_sources(answers: SourceAnswers, n_classes: int) -> int:
    """How many rows a sample needs to show the matrix or the line of the average source."""
    per_row = max(len(answers.values), 1) / max(int(np.count_nonzero(answers.counts)), 1)
    return int(ANSWERS_PER_CLASS * max(n_classes, 2) * answers.n_sources / per_row)


def find_rules(answers: SourceAnswers, n_classes: int) -> Flags:
    """The sources that only ever give one class, where that is no accident."""
    cells = answers.sources * np.intp(n_classes) + answers.values.astype(np.intp)
    said = np.bincount(cells, minlength=answers.n_sources * n_classes).reshape(-1, n_classes)
    totals, one_class = said.sum(axis=1), np.count_nonzero(said, axis=1) == 1
    # Such a source's own answers must not make its class look common.
    shares = np.minimum(said.sum(axis=0) / max(said.sum(), 1), 0.8)
    clear = one_class & (shares[said.argmax(axis=1)] ** totals < RULE_SURPRISE)
    clear &= totals < MOST_COVERAGE * len(answers.counts)
    # Among rules, a source that fires too rarely to tell is one more of them.
    return one_class if 2 * totals[clear].sum() > totals.sum() else clear


@dataclass(frozen=True, eq=False)
class Channels:
    """A source has its own matrix in each segment and at each level of confidence."""

    n_sources: int
    n_parts: int = 1  # The segments, and the rest of the table.
    confidence_cuts: Floats | None = None

    @property
    def n_levels(self) -> int:
        """The last is for a confidence that is missing."""
        return 1 if self.confidence_cuts is None else len(self.confidence_cuts) + 2

    def answers(self, targets: Targets) -> SourceAnswers:
        """With channels in the place of sources."""
        answers, provenance = answers_of(targets), targets.provenance
        if self.n_parts == self.n_levels == 1:
            return answers
        contexts = np.zeros(len(targets.y), np.int32)
        if self.n_parts > 1 and provenance.segment is not None:
            contexts += provenance.segment
        if self.confidence_cuts is not None and provenance.confidence is not None:
            levels = np.searchsorted(self.confidence_cuts, provenance.confidence)
            levels[np.isnan(provenance.confidence)] = self.n_levels - 1
            contexts += self.n_parts * levels.astype(np.int32)
        channels = answers.sources + self.n_sources * np.repeat(contexts, answers.counts)
        n_channels = self.n_sources * self.n_parts * self.n_levels
        return replace(answers, sources=channels, n_sources=n_channels)


@dataclass(frozen=True, eq=False)
class Confusions:
    channels: Channels
    table: Floats  # Line channel * classes + answer has that answer's log-likelihoods.
    silence: Floats  # The log-likelihoods of a row with no answer, to which each answer adds.

    def log_likelihoods(self, targets: Targets, n_threads: int = 1) -> Floats:
        arrays = self.channels.answers(targets).arrays
        sums = core.add_log_likelihoods(*arrays, self.table, n_threads)
        sums += self.silence
        return sums


class ConfusionFit:
    """Estimates the confusions of one set of answers, by expectation and maximisation."""

    def __init__(self, targets: Targets, n_threads: int = 1) -> None:
        self.targets, self.n_threads, self.c = targets, n_threads, targets.n_classes
        c, answers = self.c, answers_of(targets)
        if answers.n_sources * c * c > MOST_CELLS:
            raise ValueError(
                f"{answers.n_sources:,} label columns and {c:,} classes are too many: columns "
                f"times classes squared may be at most {MOST_CELLS:,.0f}. Pass fewer columns, or "
                "one with their majority."
            )
        self.rules = find_rules(answers, c)
        self.channels = _channels(targets, answers, by_context=not self.rules.any())
        self.answers = self.channels.answers(targets)
        self.rules = np.resize(self.rules, self.answers.n_sources)
        self.by_rules = bool(2 * self.rules[self.answers.sources].sum() > len(answers.sources))

        # A reviewed row was picked for its labels, so it counts beside the unverified rows.
        weights = targets.weights / targets.weights[targets.used].mean()
        self.noisy_weights = weights * ~targets.clean
        self.sampled, self.reviewed = (
            self._counts_of(np.flatnonzero(rows), weights)
            for rows in (targets.sampled, targets.clean & ~targets.sampled)
        )
        row_weights = np.where(targets.missing, 1.0, weights)
        cells = self.answers.sources * np.intp(c) + self.answers.values.astype(np.intp)
        said = np.bincount(cells, np.repeat(row_weights, answers.counts), len(self.rules) * c)
        self.said = said.reshape(-1, c) / row_weights.sum()  # each answer's share of the rows
        if targets.sampled.any() and not targets.missing.any():
            # A large fit's pilot has no unlabelled rows, but its random sample shows their share.
            self.said *= max(np.mean(answers.counts[targets.sampled] > 0), 1e-3)

        known = np.bincount(targets.y[targets.sampled], weights[targets.sampled], c)
        voted = self.said.sum(axis=0) / max(self.said.sum(), 1e-300)
        shares = known + c * (voted + 1 / c) / 2
        self.shares = shares / shares.sum()

    def _counts_of(self, rows: Array, weights: Floats) -> Floats:
        """Of the answers on clean rows: channels by answers by true classes."""
        answers, counts = self.answers[rows], np.zeros((len(self.rules), self.c, self.c))
        own = rows[answers.rows]
        cells = answers.sources, answers.values.astype(np.intp), self.targets.y[own]
        np.add.at(counts, cells, weights[own])
        return counts

    def first(self, transition: Floats | None = None) -> Confusions:
        """Every source has this transition matrix, or else is as good as on the verified rows."""
        if transition is None:
            return self._maximised(np.zeros_like(self.sampled))
        table = np.tile(np.log(transition.T + 1e-9), (len(self.rules), 1))
        return Confusions(self.channels, table, np.zeros(self.c))

    def refined(self, confusions: Confusions, log_priors: Floats | None) -> Confusions:
        """`log_priors` are what the features say of each row's class, if they are to be heard."""
        priors = np.log(self.shares)[None] if log_priors is None else log_priors
        for _ in range(MOST_ITERATIONS):
            counts = core.expected_counts(
                *self.answers.arrays,
                confusions.table,
                priors + confusions.silence if confusions.silence.any() else priors,
                self.noisy_weights,
                self.n_threads,
            )
            before, confusions = confusions, self._maximised(counts[:-1])
            if log_priors is None and not self.by_rules:
                shares = counts[-1] + self.shares * (self.c + self.targets.sampled.sum())
                priors = np.log(shares / shares.sum())[None]
            if np.abs(sigmoid(confusions.table) - sigmoid(before.table)).max() < SETTLED:
                break
        return confusions

    def _maximised(self, expected: Floats) -> Confusions:
        unsampled = expected.reshape(self.sampled.shape) + self.reviewed
        table, silence, people = np.zeros_like(unsampled), np.zeros(self.c), ~self.rules
        if people.any():
            counts = (self.sampled + unsampled)[people]
            table[people] = np.log(_shrunk(counts, self.said[people].any(axis=0)))
        if self.channels.n_levels > 1:
            table += _log_level_shares(counts, self.channels.n_levels)
        if self.rules.any():
            coverage = self._coverage(unsampled)
            table[self.rules], silence = logit(coverage)[:, None], np.log1p(-coverage).sum(axis=0)
        return Confusions(self.channels, table.reshape(-1, self.c), silence)

    def _coverage(self, unsampled: Floats) -> Floats:
        """The chance that each rule fires on each true class, by Bayes' rule."""
        said, shares = self.said[self.rules], self.shares
        own = np.eye(self.c)[said.argmax(axis=1)]
        verified, noisy = (each[self.rules].sum(axis=1) for each in (self.sampled, unsampled))
        noisy *= RULE_NOISY_ROWS / (RULE_NOISY_ROWS + noisy.sum(axis=1, keepdims=True))

        # A typical rule is sure of a share `skill` of its rows, and the rest are as any others.
        fired = verified.sum(axis=1)
        votes = 1 / (RULE_ROWS + fired)  # Each rule has about one, however often it fires.
        by_chance = own @ shares * fired
        beyond_chance = votes @ ((verified * own).sum(axis=1) - by_chance)
        skill = np.clip((beyond_chance + 0.7) / (votes @ (fired - by_chance) + 1), 0.05, 0.99)
        counts = verified + noisy + RULE_ROWS * (skill * own + (1 - skill) * shares)
        classes = counts / counts.sum(axis=1, keepdims=True)
        return np.minimum(said.sum(axis=1, keepdims=True) * classes / shares, MOST_COVERAGE)


def _channels(targets: Targets, answers: SourceAnswers, by_context: bool) -> Channels:
    segment, confidence = targets.provenance.segment, targets.provenance.confidence
    channels = Channels(answers.n_sources)
    if segment is not None:
        channels = replace(channels, n_parts=int(segment.max()) + 1)
    if confidence is not None and not overlap(answers) and not np.isnan(confidence).all():
        quantiles = np.arange(1, CONFIDENCE_LEVELS) / CONFIDENCE_LEVELS
        cuts = np.nanquantile(confidence, quantiles, method="lower")
        # If very many rows share the top value, it is a level of its own.
        cuts = np.unique(np.minimum(cuts, np.nextafter(np.nanmax(confidence), -np.inf)))
        channels = replace(channels, confidence_cuts=cuts)
    n_cells = answers.n_sources * channels.n_parts * channels.n_levels * targets.n_classes**2
    return channels if by_context and n_cells <= MOST_CELLS else Channels(answers.n_sources)


def _shrunk(counts: Floats, is_given: Flags) -> Floats:
    """P(answer | true class) for each channel. `is_given` marks the classes that any gives."""
    c = counts.shape[1]
    right = np.eye(c, dtype=bool)
    prior = np.where(right, PRIOR_RIGHT, PRIOR_WRONG / (c - 1)) / c
    pooled = counts.sum(axis=0) + prior * np.where(is_given, 1, 1e-6)[:, None]
    pooled /= pooled.sum(axis=0)
    pooled_rates = (pooled * ~right).sum(axis=0)

    # Each channel has the pooled matrix, with the odds of a mistake moved by its own skill.
    by_class = counts.sum(axis=1)
    totals, common = by_class.sum(axis=1), np.average(pooled_rates, weights=by_class.sum(0) + 1e-9)
    n_wrong = totals - np.einsum("skk->s", counts)
    found, expected = (
        (wrong + SKILL_ROWS * common) / (totals + SKILL_ROWS)
        for wrong in (n_wrong, by_class @ pooled_rates)
    )
    rates = sigmoid(logit(pooled_rates) + (logit(found) - logit(expected))[:, None])[:, None]
    own = np.where(right, 1 - rates, rates * pooled / pooled_rates)
    return (counts + SHAPE_ROWS * own) / (by_class[:, None] + SHAPE_ROWS) + 1e-12


def _log_level_shares(counts: Floats, n_levels: int) -> Floats:
    """log P(level of confidence | true class), in the layout of `counts`."""
    totals = counts.sum(axis=1).reshape(n_levels, -1, counts.shape[2])
    overall = totals.sum(axis=2, keepdims=True) + 1
    totals = totals + SHAPE_ROWS * overall / overall.sum(axis=0)
    return np.log(totals / totals.sum(axis=0)).reshape(len(counts), 1, -1)
