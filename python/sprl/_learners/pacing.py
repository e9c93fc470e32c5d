"""Runs the core's loop, and records what it did."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sprl._base import core
from sprl._base.errors import ConvergenceWarning, warn
from sprl._base.progress import Tick
from sprl._base.types import Array, Floats
from sprl._data.options import Options

MISSED_TOLERANCE = "The last solve missed its tolerance. Try standardize=True or a larger alpha."


@dataclass(frozen=True, eq=False)
class History:
    """One entry a pass: J after it, the threshold that chose its rows, and their number."""

    objective: Floats
    threshold: Floats
    n_selected: Array


def warn_of_passes(options: Options) -> None:
    warn(f"The fit had not settled after max_iter={options.max_iter} passes.", ConvergenceWarning)


def pace(model: core.PacedModel, options: Options, tick: Tick) -> tuple[History, bool]:
    """Algorithm 1 from where `model` stands. Returns its history and whether it converged."""
    schedule = {
        name: getattr(options, name)
        for name in ("lambda_init", "lambda_max", "mu", "tol", "max_iter")
    }
    summary = core.pace(model, core.Options(**schedule), tick)
    if summary.out_of_passes:
        warn_of_passes(options)
    elif not summary.converged:
        warn(MISSED_TOLERANCE, ConvergenceWarning)
    arrays = (np.array(v) for v in (summary.objective, summary.threshold, summary.n_selected))
    return History(*arrays), summary.converged


def solve_once(
    solver: core.Solver, weights: Floats, penalty: core.Penalty, tick: Tick
) -> tuple[History, bool]:
    """The same for rows that are already chosen, which spares the loop its copies of them."""
    if not (converged := solver.solve(weights, penalty)):
        warn(MISSED_TOLERANCE, ConvergenceWarning)
    tick()
    entry = solver.total_loss + penalty.value(solver.coefs), np.inf, np.count_nonzero(weights)
    return History(*(np.array([value]) for value in entry)), converged
