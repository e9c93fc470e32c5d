"""What a model says of its training labels."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from sprl._base.scalars import check_count
from sprl._base.types import Array, Floats, Positions
from sprl._results.audit import Audit, Tally


class Reviewing(ABC):
    classes: Array | None

    @property
    @abstractmethod
    def _audit(self) -> Audit: ...

    @property
    def issue_probability(self) -> Floats:
        """For each training row, the chance that its label is wrong: 0 if clean, 1 if missing."""
        return self._audit.probability

    @property
    def noise_rate(self) -> float:
        """The estimated share of wrong labels among the noisy rows that have one."""
        return self._tally().noise_rate

    def issues(self, n: int | None = None) -> Any:
        """The rows whose labels are more likely wrong than right, or the `n` most suspect rows.

        Worst first, with columns `row` (the position), `given`, `suggested` and `probability`: a
        frame of the library that X or y came from, or else a NumPy record array. Rows with
        no label are not listed.
        """
        return self._shortlist(
            Audit.most_suspect, None if n is None else check_count("n", n, 0)
        ).table(self.classes)

    def next_to_verify(self, n: int = 10) -> Positions:
        """The positions of the `n` noisy rows whose true labels should improve the model most."""
        return self._shortlist(Audit.most_useful, check_count("n", n, 0)).positions

    def _shortlist(self, choose: Callable[[Audit, int | None], Audit], n: int | None) -> Audit:
        return choose(self._audit, n)

    def _tally(self) -> Tally:
        return self._audit.tally()

    def _facts(self) -> list[tuple[str, str]]:
        tally = self._tally()
        rows = f"{tally.clean:,} clean, {tally.judged:,} noisy"
        if tally.missing:
            rows += f", {tally.missing:,} with no label"
        wrong = f"about {tally.noise_rate:.0%} of the noisy rows; issues() lists {tally.suspect:,}"
        return [("rows", rows), ("wrong labels", wrong)]
