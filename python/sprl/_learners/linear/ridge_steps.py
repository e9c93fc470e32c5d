"""Ridge fits on chosen rows, with held-out residuals and the penalty that they call for."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from sprl._base import core
from sprl._base.progress import Tick
from sprl._base.types import Flags, Floats, Positions
from sprl._learners.linear.engine import Engine, Outcome, Run
from sprl._learners.linear.held_out import HeldOut
from sprl._method.plan import penalised, strength_is_free

TOLERANCE = 1e-5


@dataclass(frozen=True)
class RidgeFit:
    weights: Floats
    mask: Flags
    seen: Floats  # residuals
    held_out: Floats  # residuals, as if each row had been left out
    strength: float  # the penalty to use next
    freedom: float = 0.0
    echo: float = 0.0  # the share of the kept rows that only repeat the fit that chose them

    def optimism(self) -> Floats:
        return np.where(self.mask, self.held_out - self.seen, 0)


class RidgeSteps:
    """Held-out residuals are exact for the `judges`. Other rows share one mean leverage."""

    def __init__(
        self, engine: Engine, judges: Positions, anchor: Floats | None, tick: Tick
    ) -> None:
        self.engine, self.judges, self.anchor, self.tick = engine, judges, anchor, tick
        self.options = engine.options
        self.centre: Floats | None = anchor  # what theta pulls towards
        weights = engine.targets.weights
        self.unit = engine.row_size() * weights[weights > 0].mean()  # a natural strength
        self._unseeing: core.Solver | None = None

    def run(self, strength: float, start: Floats | None = None) -> Run:
        options = penalised(self.options, self.anchor, strength)
        if self.centre is None:
            options = replace(options, theta=0.0)
        return Run(options, start, self.centre, tolerance=TOLERANCE)

    def solve(self, mask: Flags, strength: float) -> core.Solver:
        run = self.run(strength)
        solver = self.engine.solver(run)
        solver.solve(self.engine.targets.weights * mask, run.penalty())
        self.tick()
        return solver

    def next_strength(self, solver: core.Solver, n_rows: int, freedom: float) -> float:
        """MacKay's update: the variance of the noise over that of the coefficients."""
        noise = solver.total_loss / max(n_rows - self.engine.units.intercept - freedom, 1e-3)
        pulled = self.anchor is not None and self.options.theta is None
        coef = (solver.coefs - self.anchor if pulled else solver.coefs)[:-1]  # type: ignore[operator]
        low, high, size = 1e-9 * self.unit, 1e3 * n_rows * self.unit, float(np.vdot(coef, coef))
        return min(max(noise * freedom / size, low), high) if size > 0 else high

    def settle(self, mask: Flags, strength: float, precision: float) -> float:
        """The strength at which MacKay's update moves by less than a factor exp(precision)."""
        n_rows = int(np.count_nonzero(mask))
        for _ in range(30 if strength_is_free(self.options, self.anchor) else 0):
            solver = self.solve(mask, strength)
            last, strength = (
                strength,
                self.next_strength(solver, n_rows, solver.normal.degrees_of_freedom()),
            )
            if abs(math.log(strength / last)) < precision:
                break
        return strength

    def at(self, weights: Floats) -> RidgeFit:
        """Given weights, as if they had been fitted to the clean rows."""
        seen = self.engine.y - self.engine.design.scores(weights)[:, 0]
        return RidgeFit(weights, self.engine.targets.clean, seen, seen.copy(), self.unit)

    def constant(self, value: float) -> RidgeFit:
        weights, seen = np.zeros((self.engine.design.n_features + 1, 1)), self.engine.y - value
        weights[-1] = value
        return RidgeFit(weights, self.engine.targets.clean, seen, seen, self.unit)

    def execute(self, run: Run) -> tuple[Outcome, RidgeFit]:
        outcome = self.engine.run(run, self.tick)
        return outcome, self._describe(run, outcome.selected & (self.engine.targets.weights > 0))

    def fit(self, mask: Flags, strength: float) -> RidgeFit:
        self.solve(mask, strength)
        return self._describe(self.run(strength), mask)

    def _describe(self, run: Run, mask: Flags) -> RidgeFit:
        """The fit that the engine's solver has just made."""
        engine, judges = self.engine, self.judges
        run = replace(run, start=None)
        solver, row_weights = engine.solver(run), engine.targets.weights * mask
        weights, n_rows = solver.coefs, max(int(np.count_nonzero(row_weights)), 1)
        freedom = solver.normal.degrees_of_freedom()
        seen = engine.y - engine.design.scores(weights)[:, 0]
        leverage = min((freedom + engine.units.intercept) / n_rows, 0.99)
        held_out = seen * (1 + leverage / (1 - leverage) * (row_weights > 0))
        if engine.design.uses_gram:
            leverages = row_weights[judges] * solver.normal.variances(judges)
            held_out[judges] = seen[judges] / np.maximum(1 - leverages, 1e-12)
        elif 0 < len(judges) <= n_rows / 2:  # one more solve, without any of them
            self._unseeing = unseeing = self._unseeing or core.RidgeSolver(
                engine.design, engine.loss(run)
            )
            unseeing.tolerance, row_weights[judges] = TOLERANCE, 0
            unseeing.solve(row_weights, run.penalty())
            held_out[judges] = engine.y[judges] - engine.design.scores(unseeing.coefs, judges)[:, 0]
        elif len(judges):
            held_out[judges] = (engine.y - HeldOut(engine).scores(run, row_weights)[0][:, 0])[
                judges
            ]
        return RidgeFit(
            weights, mask, seen, held_out, self.next_strength(solver, n_rows, freedom), freedom
        )
