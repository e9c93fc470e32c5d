"""Trees as a learner. They memorise, so scores are held out by folds."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from sprl._base.types import Floats
from sprl._data.copies import find_copies, joined
from sprl._data.folds import assign_folds
from sprl._data.labels import count_scores
from sprl._data.options import Options
from sprl._learners.interface import Fit, Member, summed
from sprl._learners.linear.learner import LinearLearner
from sprl._learners.trees.bins import bin_folds
from sprl._learners.trees.boosting import SETTINGS, boost, explained_by_a_tree
from sprl._learners.trees.library import on_new_thread
from sprl._learners.trees.objective import Objective
from sprl._noise.interface import Evidence

# A booster of a small table needs most of its rows. Half of a large one is enough, at a third of
# the cost, and there LightGBM's own threads repay their overhead.
LARGE_ROWS = 20_000
FOLDS_IF_SMALL, FOLDS_IF_LARGE = 4, 2
# A row that the linear model is sure of has no slope for trees to follow, so they start from this
# share of its logits.
LOGIT_SHARE = 0.6
# A few extreme numbers can be most of the squared error, so they need leaves of their own.
LEAST_LEAF_ROWS = {"classification": 20, "regression": 8}
SHARES = (0.25, 0.5, 1.0)  # Of the boosted model, in its blend with the linear one.
LEAST_CHANGE = 0.05  # Evidence that moves the slopes by less of their squared size is not new.
MOST_RUNS = 4  # By then the evidence changes only as one set of trees differs from the next.


class TreeLearner:
    """Boosts trees on top of one linear fit, `base`, so that they learn only what it missed.

    Trees cannot unlearn a wrong label, so each run starts again from `base`. Evidence that is much
    like that of an earlier run gets that run's fit, which ends the method's rounds.
    """

    def __init__(
        self, linear: LinearLearner, base: Fit, matrix: Any, categorical: tuple[int, ...]
    ) -> None:
        self.linear, self.columns, self.base = linear, linear.columns, base
        self.targets, self.options = targets, options = linear.targets, linear.options
        seed, is_large = options.seed or 0, targets.used.sum() >= LARGE_ROWS
        self.settings = SETTINGS | {
            "num_class": count_scores(targets.classes),
            "min_data_in_leaf": LEAST_LEAF_ROWS[targets.task],
            "num_threads": options.n_threads if is_large else 1,
            "seed": seed % 2**31,
        }
        groups = joined(targets.groups, find_copies(linear.engine.design))
        folds = assign_folds(targets, groups, FOLDS_IF_LARGE if is_large else FOLDS_IF_SMALL, seed)
        self.folds = on_new_thread(
            lambda: bin_folds(matrix, categorical, targets.used, folds, self.settings)
        )
        self.runs: list[tuple[Objective, Fit]] = []

    def options_of(self, fit: Fit) -> Options:
        return self.linear.options_of(fit)

    def expanded(self, weights: Floats) -> Floats:
        return self.linear.expanded(weights)

    def fit(self, evidence: Evidence, previous: Fit | None = None, loosen: bool = False) -> Fit:
        if not self.folds or not evidence.weights.any():
            return replace(self.base, settled=True)
        if evidence.likelihoods is not None:
            # Rows are admitted for agreeing with the last fit. Trees would chase that agreement for
            # many rounds, and gain little over the corrected loss of every noisy row.
            evidence = replace(evidence, trusted=evidence.trusted & self.targets.clean)
        objective = Objective.of(self.linear.engine, evidence, self.base.scores)
        if self.runs:
            changes = [_change(old, objective, fit) for old, fit in self.runs]
            is_spent = self.options.is_calibrated and len(self.runs) >= MOST_RUNS
            if min(changes) < LEAST_CHANGE or is_spent:
                return self.runs[np.argmin(changes)][1]
        fit = replace(self._blended(objective, self._boosted(objective)), settled=True)
        self.runs.append((objective, fit))
        return fit

    def _boosted(self, objective: Objective) -> Fit:
        identity = np.eye(self.base.scores.shape[1])
        centre = np.average(self.base.scores, axis=0, weights=objective.evidence.weights)
        share = self._start_share((self.base.scores - centre) / objective.unit)
        start = self.base.mapped(share * identity, (1 - share) * centre)
        trees, added = boost(self.folds, objective, start.scores, self.settings, self.linear.tick)
        held_out = replace(start.held_out, scores=start.scores + objective.unit * added)
        member = Member(trees, objective.unit * identity)
        return replace(start, held_out=held_out, members=(member,))

    def _start_share(self, centred: Floats) -> float:
        """The share of the linear model's scores that boosting starts from.

        Trees cannot undo what a line predicts for a row with an extreme cell. So for numbers they
        relearn as much of the line as they can follow, which is little of a sum of many columns.
        Their steps are rough, so they relearn no more than the size of the line's own error, which
        is the unit of `centred`.
        """
        if self.targets.classes is not None:
            return LOGIT_SHARE
        followed = explained_by_a_tree(self.folds[0], centred[:, 0], self.settings) ** 2
        return 1 - min(followed, 1 / (float(centred.std()) + 1e-300))

    def _blended(self, objective: Objective, boosted: Fit) -> Fit:
        """The blend with the least held-out loss. "auto" keeps trees only if they clearly help."""
        base, loss = self.base, objective.on_all(self.base.scores)
        step = (boosted.scores - base.scores) / objective.unit
        share = min(SHARES, key=lambda share: loss.values(share * step).sum())
        gains = loss.values(0.0) - loss.values(share * step)
        if self.options.learner == "auto" and gains.sum() <= math.sqrt(gains @ gains):
            return base
        identity = np.eye(step.shape[1])
        return summed([boosted.mapped(share * identity), base.mapped((1 - share) * identity)])


def _change(old: Objective, new: Objective, fit: Fit) -> float:
    """How far the rows' slopes at `fit` move, as a share of their squared size."""
    before, after = (each.unit * each.on_all(fit.scores).derivatives(0.0)[0] for each in (old, new))
    return float(np.sum((after - before) ** 2)) / (float(np.sum(after**2)) + 1e-300)
