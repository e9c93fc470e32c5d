"""One block of rows on a worker, and the sums that it gives."""

from __future__ import annotations

import threading
from dataclasses import dataclass, replace
from typing import Any

from dask.sizeof import sizeof

from sprl._base import core
from sprl._base.types import Flags, Floats
from sprl._data.features import Features, read_features
from sprl._data.frames import Origin
from sprl._data.targets import Targets
from sprl._learners.linear.engine import Engine, Run
from sprl._learners.linear.units import Units

HINGE_ROUNDING = 0.1


@dataclass(frozen=True)
class Job:
    """A run, and what a block must know of the whole to take part in it."""

    key: str
    run: Run
    units: Units
    uses_gram: bool
    uses_sample: bool
    n_threads: int
    class_weights: Floats | None


@dataclass(frozen=True)
class Choice:
    """The rows whose loss at `weights` is below `threshold`."""

    key: int
    weights: Floats
    threshold: float


class Block:
    """Every method is a pure function of its arguments.

    The core's state from the last call (mask, screen and Gram matrix) is only a cache, which makes
    the next call cheap. A block that is moved or recomputed rebuilds it.
    """

    def __init__(
        self, data: Any, targets: Targets, origin: Origin, names: Any, first_row: int
    ) -> None:
        self.data, self.targets, self.origin = data, targets, origin
        self.names, self.first_row = names, first_row
        self._lock = threading.Lock()
        self._cache: _Cache | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Block, (self.data, self.targets, self.origin, self.names, self.first_row)

    def __sizeof__(self) -> int:
        return int(sizeof(self.data)) + 80 * len(self.targets.y)

    def features(self) -> Features:
        return replace(
            read_features(self.data, for_fit=False, first_row=self.first_row), names=self.names
        )

    def design(self, units: Units | None = None, n_threads: int = 1) -> core.Design:
        design = core.Design(self.features().matrix, n_threads)
        if units is not None:
            units.impose(design)
        return design

    def adjusted(self, class_weights: Floats | None) -> Targets:
        targets = self.targets
        return targets if class_weights is None else targets.weighted_by_class(class_weights)

    def _select(self, job: Job, choice: Choice) -> _Cache:
        cache = self._cache
        if cache is None or cache.key != job.key:
            cache = self._cache = _Cache(self, job)
        if cache.choice != choice.key:
            cache.choice, cache.sample, cache.selector.coefs = None, None, choice.weights
            with cache.engine.features.naming_cells():
                cache.n_selected = cache.model.select(choice.threshold)
            cache.choice = choice.key
        return cache

    def normal_sums(self, job: Job, choice: Choice, at: Floats | None) -> tuple[Any, ...]:
        """The chosen rows' count, noisy weight, normal sums, and residual sums `at` w."""
        with self._lock:
            cache = self._select(job, choice)
            weights, model = cache.model.row_weights, cache.model
            residuals: tuple[Any, ...]
            if at is None:
                normal, residuals = cache.selector.normal, ()
                normal.reweight(cache.sample_weights() if job.uses_sample else weights)
            else:
                ridge = cache.engine.solver(replace(job.run, start=at), cache.evidence)
                assert isinstance(ridge, core.RidgeSolver)
                normal, residuals = ridge.normal, ridge.residual_sums(weights)
            return cache.n_selected, -model.mask_term(1), normal.sums, *residuals

    def loss_sums(self, job: Job, choice: Choice, at: Floats, sample: bool) -> tuple[Any, ...]:
        with self._lock:
            cache = self._select(job, choice)
            weights = cache.sample_weights() if sample else cache.model.row_weights
            return cache.selector.evaluate(weights, at)

    def selected(self, job: Job, choice: Choice) -> Flags:
        with self._lock:
            return self._select(job, choice).model.selected


class _Cache:
    def __init__(self, block: Block, job: Job) -> None:
        options = replace(job.run.options, n_threads=job.n_threads)
        targets = block.adjusted(job.class_weights)
        self.key, self.engine = job.key, Engine(block.features(), targets, options, job.units)
        self.engine.design.uses_gram = job.uses_gram
        self.evidence = self.engine.evidence(job.run)
        loss = self.engine.loss(options, self.evidence, HINGE_ROUNDING)
        self.selector = core.SmoothSolver(self.engine.design, loss)
        self.model = self.engine.mask(job.run, self.evidence, self.selector)
        self.choice: int | None = None
        self.sample: Floats | None = None
        self.n_selected = 0

    def sample_weights(self) -> Floats:
        if self.sample is None:
            self.sample = core.sample_weights(self.model.row_weights)
        return self.sample
