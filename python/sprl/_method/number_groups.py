"""Groups of rows that a mask has shut out, because no row in use could teach their coefficient."""

from __future__ import annotations

import numpy as np

from sprl._base.types import Flags, Floats
from sprl._method.number_judges import Judges

LEAST_ROWS = 8
MOST_GROUPS = 32
SHUT_OUT = 0.5  # of the share of all rows that is kept
TRIED_QUANTILES = np.linspace(0.05, 0.95, 13)


class Groups:
    """A group is the rows that carry a column's weight, such as those of one category."""

    def __init__(self, judges: Judges) -> None:
        self.judges, self.design = judges, judges.engine.design
        self.sums, self.squares = self.design.measure(1.0 * judges.used)[:-1].T

    def _shut_out(self, kept: Flags, share: float) -> Floats:
        """One line for each such group: its column, scaled so that a flag is 1."""
        rejected = np.flatnonzero(self.judges.used & ~kept)
        lost = self.design.measure(np.ones(len(rejected)), rejected)[:-1, 1]
        heights = self.sums / (self.squares + 1e-300)
        sizes, shares = self.sums * heights, 1 - lost / (self.squares + 1e-300)
        # Among many columns, some lose rows by chance.
        clear = sizes * (share - shares) ** 2 > 2 * np.log(len(sizes)) * share * (1 - share)
        columns = np.flatnonzero(clear & (sizes > LEAST_ROWS - 0.5) & (shares < SHUT_OUT * share))
        columns = columns[np.argsort(-sizes[columns])[:MOST_GROUPS]]
        picks = np.zeros((self.design.n_features + 1, len(columns)))
        picks[columns, np.arange(len(columns))] = heights[columns]
        return self.design.scores(picks).T if len(columns) else picks.T

    def readmitted(self, residuals: Floats, radius: float) -> Flags:
        """Rejected rows that one more coefficient would explain.

        That coefficient makes the group's residuals most like those of all rows. It must bring
        all the group's clean rows, and many others, within `radius`, and push few out to where no
        other residuals lie. No label is taken that lies far beyond those in use.
        """
        judges, kept = self.judges, self.judges.mask(residuals, radius)
        found, share = np.zeros_like(kept), kept.sum() / judges.used.sum()
        if not kept.any() or len(groups := self._shut_out(kept, share)) == 0:
            return found
        distances, usual = np.abs(judges.engine.y - judges.median), np.sort(residuals[judges.used])
        believable = distances < 2 * distances[kept].max()
        for column in groups:
            rows = np.flatnonzero((column > 0.5) & judges.used & believable)
            if len(rows) < LEAST_ROWS:
                continue
            tried = np.quantile(residuals[rows] / column[rows], TRIED_QUANTILES)
            left = residuals[rows] - tried[:, None] * column[rows]
            alike = usual.searchsorted(left + radius / 2) - usual.searchsorted(left - radius / 2)
            best = np.log1p(alike).sum(axis=1).argmax()
            agree = np.abs(left[best]) < radius
            evicted = kept[rows] & ~agree
            unexplained = np.count_nonzero(alike[best, evicted] < evicted.sum())
            contested = unexplained >= max(LEAST_ROWS, agree.sum() / 4)
            if (
                agree.mean() > SHUT_OUT * share
                and agree[judges.clean[rows]].all()
                and not contested
            ):
                found[rows[agree]] = True
        return found & ~kept
