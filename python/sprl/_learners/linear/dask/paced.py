"""The model under the loop, when its rows are on other machines."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from sprl._base import core
from sprl._base.types import Floats
from sprl._learners.linear.dask.block import Block, Choice, Job
from sprl._learners.linear.dask.teams import Teams

HINGE_TOLERANCE = 1e-6  # beside the rounding of its corner, more would be wasted


class DistributedModel(core.PacedModel):
    """Each call is a round of tasks. Squared loss with a Gram matrix needs one round a pass."""

    def __init__(self, teams: Teams, job: Job, start: Floats, total_weight: float) -> None:
        super().__init__()
        self.teams, self.job, self.total_weight = teams, job, total_weight
        self.weights, self.penalty = start, job.run.penalty()
        self.direct = job.uses_gram and job.run.options.loss == "squared"
        self.reference = start  # where the blocks keep their residual sums
        no_rows = core.Design(core.dense(np.empty((0, len(start) - 1))), job.n_threads)
        job.units.impose(no_rows)
        no_rows.uses_gram = job.uses_gram
        self.normal = core.NormalMatrix(no_rows)
        self.choice = Choice(0, start, math.inf)
        self.sums: Any = None
        self.loss, self.changed, self.solved = 0.0, True, False

    def _sum_normal(self) -> int:
        at = self.reference if self.direct else None
        count, self.noisy_weight, sums, *self.residuals = self.teams.total(
            Block.normal_sums, job=self.job, choice=self.choice, at=at
        )
        self.changed, self.sums = not np.array_equal(sums, self.sums), sums
        return int(count)

    def select(self, threshold: float) -> int:
        self.choice = Choice(self.choice.key + 1, self.weights, threshold)
        return self._sum_normal()

    def _solve_directly(self) -> None:
        """One Newton step from the reference point."""
        loss, slope = self.residuals
        if not math.isfinite(loss):
            raise ValueError("y is too large: its squared errors overflow")
        options = self.job.run.options
        self.normal.factor((options.alpha or 0) + (options.theta or 0))
        step = self.normal.precondition(slope - self.penalty.half_gradient(self.reference))
        self.weights = self.reference + step
        self.loss = max(loss - float(np.vdot(step, 2 * slope - self.sums @ step)), 0.0)

    def refit(self) -> bool:
        if not self.changed:
            return self.solved
        self.normal.sums = self.sums
        if self.direct:
            self._solve_directly()
            if self.loss + self.penalty.value(self.weights) < 1e-5 * self.residuals[0]:
                self.reference = self.weights  # the step cancelled most digits: take it again
                self._sum_normal()
                self._solve_directly()
            self.solved = True
            return True

        def evaluate(at: Floats, sample: bool = False) -> Any:
            fixed = {"job": self.job, "choice": self.choice, "at": at, "sample": sample}
            return self.teams.total(Block.loss_sums, **fixed)

        run = self.job.run
        tolerance = max(run.tolerance, HINGE_TOLERANCE * (run.options.loss == "hinge"))
        sample = partial(evaluate, sample=True) if self.job.uses_sample else None
        self.weights, self.loss, self.solved = core.minimise(
            evaluate, self.penalty, self.normal, self.total_weight, tolerance, self.weights, sample
        )
        return self.solved

    def objective(self, threshold: float) -> float:
        mask_term = 0 if math.isinf(threshold) else -threshold * self.noisy_weight
        return float(self.loss + self.penalty.value(self.weights) + mask_term)
