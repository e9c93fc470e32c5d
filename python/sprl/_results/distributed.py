"""A model whose values for each row stay on the workers."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cached_property, partial
from operator import attrgetter
from typing import Any

import numpy as np

from sprl._learners.linear.dask.cluster import add, compute, futures_in, later, merged, stacked
from sprl._results.audit import Audit, Checked, Tally
from sprl._results.model import Model


class DistributedResult(Model):
    """`selected` and `issue_probability` are Dask arrays. Saving or plotting gathers them."""

    _audits: list[Any]  # one lazy Audit a block

    @classmethod
    def of(cls, model: Model, audits: list[Any]) -> DistributedResult:
        result = cls(**{**vars(model), "_verdict": lambda: _gather(audits)})
        result._audits = audits
        return result

    def _live_audits(self) -> list[Any]:
        _check_connected(self._audits)
        return self._audits

    @property
    def issue_probability(self) -> Any:
        blocks = [later(attrgetter("probability"), audit) for audit in self._live_audits()]
        return stacked(blocks, self.selected.chunks[0], np.empty(0))  # type: ignore[attr-defined]

    def _reduced(self, function: Callable[[Audit], Any], merge: Callable[..., Any]) -> Any:
        """merge(*(function(audit) for each block's audit)), on the workers."""
        return compute(merged(merge, [later(function, audit) for audit in self._live_audits()]))[0]

    def _shortlist(self, choose: Callable[[Audit, int | None], Audit], n: int | None) -> Audit:
        return self._reduced(partial(choose, n=n), partial(_best, choose=choose, n=n))  # type: ignore[call-arg]

    def _summed(self, function: Callable[[Audit], tuple[Any, ...]]) -> tuple[Any, ...]:
        return self._reduced(function, add)

    def _checked(self) -> Checked | None:
        return self._reduced(attrgetter("checked"), Checked.joined)

    def _library(self) -> str | None:
        return compute(later(attrgetter("origin.library"), self._live_audits()[0]))[0]

    @cached_property
    def _counts(self) -> Tally:
        return Tally(*self._summed(Audit.tally))

    def _tally(self) -> Tally:
        return self._counts

    @cached_property
    def _known_facts(self) -> list[tuple[str, str]]:
        return super()._facts()

    def _facts(self) -> list[tuple[str, str]]:
        if "_known_facts" in vars(self) or _is_connected(self._audits):
            return self._known_facts
        return [("rows", f"{len(self.selected):,}, on a Dask cluster whose client has closed")]

    def save(self, path: str | os.PathLike[str]) -> None:
        _check_connected(self._audits)
        super().save(path)

    def __reduce_ex__(self, protocol: Any) -> Any:
        _check_connected(self._audits)
        return super().__reduce_ex__(protocol)


def _is_connected(audits: list[Any]) -> bool:
    return all(future.client.status == "running" for future in futures_in(audits))


def _check_connected(audits: list[Any]) -> None:
    if not _is_connected(audits):
        raise RuntimeError(
            "This model's values for each row were on a Dask cluster, whose client has closed. It "
            "still predicts, and has its coef and intercept. To keep all of it, call "
            "model.save(path) before the client closes, and sprl.load(path) afterwards."
        )


def _gather(audits: list[Any]) -> Audit:
    _check_connected(audits)
    return compute(later(_join, *audits))[0]


def _join(*audits: Audit) -> Audit:
    return Audit.joined(audits)


def _best(*audits: Audit, choose: Callable[[Audit, int | None], Audit], n: int | None) -> Audit:
    return choose(Audit.joined(audits), n)
