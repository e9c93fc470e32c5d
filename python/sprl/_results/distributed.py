"""A model whose values for each row stay on the workers."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from operator import attrgetter
from typing import Any

import numpy as np

from sprl._learners.linear.dask.cluster import add, compute, later, merged, stacked
from sprl._results.audit import Audit, Tally
from sprl._results.model import Model


class DistributedResult(Model):
    """`selected` and `issue_probability` are Dask arrays. Saving or plotting gathers them."""

    _audits: list[Any]  # one lazy Audit a block

    @classmethod
    def of(cls, model: Model, audits: list[Any]) -> DistributedResult:
        result = cls(**{**vars(model), "_verdict": lambda: compute(later(_join, *audits))[0]})
        result._audits = audits
        return result

    @property
    def issue_probability(self) -> Any:
        blocks = [later(attrgetter("probability"), audit) for audit in self._audits]
        return stacked(blocks, self.selected.chunks[0], np.empty(0))  # type: ignore[attr-defined]

    def _shortlist(self, choose: Callable[[Audit, int | None], Audit], n: int | None) -> Audit:
        best = partial(_best, choose=choose, n=n)
        return compute(merged(best, [later(choose, audit, n=n) for audit in self._audits]))[0]

    @cached_property
    def _counts(self) -> Tally:
        return Tally(
            *compute(merged(add, [later(Audit.tally, audit) for audit in self._audits]))[0]
        )

    def _tally(self) -> Tally:
        return self._counts


def _join(*audits: Audit) -> Audit:
    return Audit.joined(audits)


def _best(*audits: Audit, choose: Callable[[Audit, int | None], Audit], n: int | None) -> Audit:
    return choose(Audit.joined(audits), n)
