"""What the method asks of a learner, and the fits that it gets back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from sprl._base.types import Floats, Positions
from sprl._data.options import Options
from sprl._data.targets import Targets
from sprl._noise.interface import Evidence, HeldOut
from sprl._noise.statistics import mapped_scores


class Predictor(Protocol):
    def scores(self, X: Any) -> Floats:
        """One line a row: a prediction, the log-odds of the second class, or one score a class."""


class Member(NamedTuple):
    """A model that is not linear. Its scores, times `mixing`, are a term of a fit."""

    model: Any  # Its `predictor()` is called once the member is known to be needed.
    mixing: Floats


@dataclass(frozen=True)
class Fit:
    """The sum of a linear model and any members, with its held-out scores."""

    weights: Floats  # One line for each of the learner's features, then one for the intercept.
    held_out: HeldOut
    members: tuple[Member, ...] = ()
    state: Any = None  # The learner needs this to go on from here.
    settled: bool = True  # Another round on the same evidence would change nothing.

    @property
    def scores(self) -> Floats:
        return self.held_out.scores

    def mapped(self, mixing: Floats, bias: Floats | float = 0.0) -> Fit:
        """The fit whose scores are scores @ mixing + bias."""
        weights = self.weights @ mixing
        weights[-1] += bias
        scores = mapped_scores(self.scores, mixing, bias)
        members = tuple(Member(model, own @ mixing) for model, own in self.members)
        held_out = replace(self.held_out, scores=scores)
        return replace(self, weights=weights, held_out=held_out, members=members)


def summed(fits: Sequence[Fit]) -> Fit:
    """The fit whose scores are the sum of theirs. All else is the first one's."""
    weights, scores = fits[0].weights, fits[0].scores
    for fit in fits[1:]:
        weights, scores = weights + fit.weights, scores + fit.scores
    members: dict[int, Member] = {}  # A model that is in several fits is one member of their sum.
    for model, mixing in (member for fit in fits for member in fit.members):
        known = members.get(id(model))
        members[id(model)] = Member(model, mixing if known is None else known.mixing + mixing)
    held_out = replace(fits[0].held_out, scores=scores)
    return replace(fits[0], weights=weights, held_out=held_out, members=tuple(members.values()))


class Columns(Protocol):
    """The numeric features on which a linear term can be fitted. There may be none."""

    @property
    def intercept(self) -> bool: ...

    @property
    def n_features(self) -> int: ...

    @property
    def row_size(self) -> float:
        """The mean squared length of a row."""

    def rows(self, positions: Positions, as_given: bool = False) -> Any:
        """A few rows, as an array or a CSR matrix.

        With `as_given` they have X's own columns, even if the learner works with others.
        """

    def scores(self, weights: Floats, squared: bool = False) -> Floats:
        """Of all rows. With `squared`, the features are squared first."""


@dataclass(frozen=True)
class NoColumns:
    n_rows: int
    intercept: bool = True
    n_features: int = 0
    row_size: float = 1.0

    def rows(self, positions: Positions, as_given: bool = False) -> Floats:
        return np.empty((len(positions), 0))

    def scores(self, weights: Floats, squared: bool = False) -> Floats:
        return np.repeat(weights, self.n_rows, axis=0)


class Learner(Protocol):
    targets: Targets
    options: Options

    @property
    def columns(self) -> Columns: ...

    def fit(self, evidence: Evidence, previous: Fit | None = None, loosen: bool = False) -> Fit:
        """Fit the evidence, going on from `previous`. With `loosen`, retune how closely."""

    def options_of(self, fit: Fit) -> Options:
        """The user's options, with any that `fit` calibrated."""

    def expanded(self, weights: Floats) -> Floats:
        """Weights on `columns`, as weights on X's own columns."""
