"""How far one column of X tells which labels a noise model doubts.

A step or a bend that the learner cannot follow leaves residuals that look like wrong labels. But
those gather in one range of a column, and chance mistakes do not.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from sprl._base.types import Floats, Positions

MOST_ROWS, MOST_COLUMNS = 600, 256
TELLING_SHARE = 0.1  # Of the doubts' variance. Mistakes at random rarely reach a quarter of it.

FeaturesOf = Callable[[Positions], Floats]


class Dependence:
    """Of the doubts of some noisy rows on each column, and on its distance from its mean."""

    def __init__(self, rows: Positions, features_of: FeaturesOf | None) -> None:
        self.probed = slice(0, len(rows), len(rows) // MOST_ROWS + 1)
        self.rows, self.terms = rows[self.probed].copy(), None
        if features_of is not None and len(rows):
            columns = _standardised(features_of(self.rows))
            self.terms = np.hstack([columns, _standardised(np.abs(columns))])

    def explained(self, doubts: Floats) -> Floats:
        """From 0 to 1, for each column of `doubts`, which has a line for each of `self.rows`."""
        if self.terms is None:
            return np.zeros(doubts.shape[1])
        shares = ((self.terms.T @ _standardised(doubts)) ** 2).max(axis=0)
        by_chance = 2 * math.log(self.terms.shape[1]) / len(self.rows)
        return ((shares - by_chance) / TELLING_SHARE).clip(0, 1)


def _standardised(table: Floats) -> Floats:
    """Columns of mean 0 and length 1, whose dot products are then correlations."""
    centred = table - table.mean(axis=0)
    centred /= np.sqrt(np.einsum("ij,ij->j", centred, centred) + 1e-12)
    return centred
