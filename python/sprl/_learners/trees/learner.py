"""Trees as a learner. They memorise, so scores are held out by folds."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from sprl._base.types import Floats
from sprl._data.copies import find_copies, joined
from sprl._data.folds import assign_folds
from sprl._data.labels import count_scores
from sprl._data.options import Options
from sprl._learners.interface import Fit, Member
from sprl._learners.linear.learner import LinearLearner
from sprl._learners.trees.boosting import SETTINGS, bin_folds, boost
from sprl._learners.trees.objective import Objective
from sprl._noise.interface import Evidence

FOLDS = 3
CAT = True
KEEP = 1.0


class TreeLearner:
    """Each fit adds trees to the one before it, and the first to a linear fit.

    So the trees learn only what the linear model missed, and a later round only what has changed.
    """

    def __init__(self, linear: LinearLearner, matrix: Any, categorical: tuple[int, ...]) -> None:
        self.linear, self.columns = linear, linear.columns
        self.targets, self.options = targets, options = linear.targets, linear.options
        seed = options.seed or 0
        self.settings = SETTINGS | {
            "num_class": count_scores(targets.classes),
            "seed": seed % 2**31,
        }
        groups = joined(targets.groups, find_copies(linear.engine.design))
        folds = assign_folds(targets, groups, FOLDS, seed)
        self.folds = bin_folds(
            matrix, categorical if CAT else (), targets.used, folds, self.settings
        )

    def options_of(self, fit: Fit) -> Options:
        return self.linear.options_of(fit)

    def expanded(self, weights: Floats) -> Floats:
        return self.linear.expanded(weights)

    def fit(self, evidence: Evidence, previous: Fit | None = None, loosen: bool = False) -> Fit:
        start = replace(previous or self.linear.fit(evidence), settled=True)
        if not self.folds or not evidence.weights.any():
            return start
        if not start.members and KEEP != 1:
            start = start.mapped(
                KEEP * np.eye(start.scores.shape[1]), (1 - KEEP) * start.scores.mean(axis=0)
            )
        objective = Objective.of(self.options, self.targets.n_classes, evidence, start.scores)
        starts = [_as_seen_by(fold, start) for fold in range(len(self.folds))]
        may_decline = bool(start.members) or self.options.learner == "auto"
        trees = boost(self.folds, objective, starts, self.settings, self.linear.tick, may_decline)
        if trees is None:
            return start
        member = Member(trees, objective.unit * np.eye(start.scores.shape[1]))
        held_out = replace(start.held_out, scores=start.scores + objective.unit * trees.held_out)
        return replace(start, held_out=held_out, members=(*start.members, member))


def _as_seen_by(fold: int, fit: Fit) -> Floats:
    """The fit's scores, with only that fold's trees. The other folds' have seen its rows."""
    scores = fit.scores
    for trees, mixing in fit.members:
        scores = scores + (trees.by_fold[fold] - trees.held_out) @ mixing
    return scores
