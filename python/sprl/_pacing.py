"""Runs the core's loop, and records what it did."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sprl import _core
from sprl._errors import ConvergenceWarning, warn
from sprl._options import Options
from sprl._progress import Tick
from sprl._types import Array, Floats


@dataclass(frozen=True, eq=False)
class History:
    """One entry a pass: J after it, the threshold that chose its rows, and their number."""

    objective: Floats
    threshold: Floats
    n_selected: Array


def pace(model: _core.PacedModel, options: Options, tick: Tick) -> tuple[History, bool]:
    """Algorithm 1 from where `model` stands. Returns its history and whether it converged."""
    schedule = {
        name: getattr(options, name)
        for name in ("lambda_init", "lambda_max", "mu", "tol", "max_iter")
    }
    summary = _core.pace(model, _core.Options(**schedule), tick)
    if summary.out_of_passes:
        warn(
            f"The fit had not settled after max_iter={options.max_iter} passes.", ConvergenceWarning
        )
    elif not summary.converged:
        warn(
            "The last solve missed its tolerance. Try standardize=True or a larger alpha.",
            ConvergenceWarning,
        )
    arrays = (np.array(v) for v in (summary.objective, summary.threshold, summary.n_selected))
    return History(*arrays), summary.converged
