"""The options of a fit, checked. None means: calibrate it from the data."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from sprl._base.scalars import check_choice, check_count, check_flag, check_number
from sprl._base.types import Task
from sprl.losses import SOFTMAX_LOSSES, Logistic, SoftmaxLoss

Loss = Literal["squared", "hinge"] | SoftmaxLoss
MOST_THREADS = 1024
LINEAR_OPTIONS = ("loss", "preset", "alpha", "theta", "fit_intercept", "standardize")

PAPER = {
    "alpha": 1.0,
    "theta": 1.0,
    "lambda_init": 0.1,
    "mu": 1.1,
    "tol": 1e-4,
    "fit_intercept": False,
    "standardize": False,
    "correction": False,
    "refit": False,
}
PAPER_CAPS = {"regression": 1.0, "classification": 3.5}


@dataclass(frozen=True)
class Options:
    task: Task | None = None
    loss: Loss | None = None
    preset: Literal["paper"] | None = None
    alpha: float | None = None
    theta: float | None = None
    lambda_init: float | None = None
    lambda_max: float | None = None
    mu: float | None = None
    tol: float | None = None
    max_iter: int | None = None
    fit_intercept: bool | None = None
    standardize: bool | None = None
    correction: Literal["auto", "forward", "backward", False] | None = None
    refit: Literal["auto", False] | None = None
    n_threads: int | None = None
    seed: int | None = None
    progress: bool | None = None
    learner: Literal["linear", "trees", "auto"] | None = None

    @classmethod
    def read(cls, **given: Any) -> Options:
        if unknown := given.keys() - _CHECKS.keys():
            raise TypeError(f"{min(unknown)!r} is not an option of sprl.fit.")
        options = cls(
            **{k: _CHECKS[k](k, value) for k, value in given.items() if value is not None}
        )
        if options.loss is None:
            return options
        task: Task = "regression" if options.loss == "squared" else "classification"
        if options.task not in (None, task):
            raise ValueError(f"loss={given['loss']!r} is for {task}, but task={options.task!r}.")
        return replace(options, task=task)

    def otherwise(self, **values: Any) -> Options:
        """These options, with `values` in place of those that are unset."""
        unset = {k: v for k, v in values.items() if getattr(self, k) is None}
        return replace(self, **unset) if unset else self

    def completed(self, task: Task, *, sparse: bool, has_transition: bool = False) -> Options:
        """With everything filled in that does not depend on the values in X and y."""
        options = self.otherwise(task=task, n_threads=default_threads(), seed=0, max_iter=1000)
        if task == "regression":
            options = options.otherwise(loss="squared")
        if has_transition:
            options = options.otherwise(correction="auto")
        if self.preset == "paper":
            options = options.otherwise(loss="hinge", lambda_max=PAPER_CAPS[task], **PAPER)
        options = options.otherwise(
            loss=Logistic(),
            fit_intercept=True,
            standardize=not sparse,
            correction="auto",
            refit="auto",
        )
        if options.correction in ("forward", "backward") and isinstance(options.loss, str):
            raise ValueError(
                f"correction={options.correction!r} needs a loss on class probabilities, such as "
                f'"logistic", not loss={options.loss!r}.'
            )
        if options.loss == "hinge" and options.alpha == 0:
            raise ValueError(
                "alpha must be above 0 for hinge loss, whose minimum is not unique at 0."
            )
        return options

    @property
    def unpaced(self) -> bool:
        return self.lambda_max == math.inf

    @property
    def is_calibrated(self) -> bool:
        """Whether the method sets the threshold. If not, the fit is Algorithm 1 as written."""
        return self.lambda_max is None and self.lambda_init is None

    @property
    def shifts_odds(self) -> bool:
        """The defaults weight true classes, by shifting the odds. Other fits weight labels."""
        return bool(self.is_calibrated and self.fit_intercept and self.loss != "hinge")

    def in_effect(self) -> dict[str, Any]:
        values = {k: float(v) if isinstance(v, float) else v for k, v in vars(self).items()}
        del values["progress"]
        if isinstance(self.loss, SoftmaxLoss) and self.loss == type(self.loss)():
            values["loss"] = self.loss.name
        return values


def default_threads() -> int:
    """The cores that this process may use, or OMP_NUM_THREADS if that is fewer."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cores, int(limit) or cores) if limit.isdecimal() else cores


def _check_loss(name: str, loss: Any) -> Any:
    if isinstance(loss, SoftmaxLoss):
        return loss
    check_choice(name, loss, ("squared", "hinge", *SOFTMAX_LOSSES))
    return SOFTMAX_LOSSES[loss]() if loss in SOFTMAX_LOSSES else loss


_CHECKS: dict[str, Any] = {
    "task": partial(check_choice, choices=("regression", "classification")),
    "loss": _check_loss,
    "preset": partial(check_choice, choices=("paper",)),
    "alpha": partial(check_number, at_least=0),
    "theta": partial(check_number, at_least=0),
    "lambda_init": partial(check_number, above=0),
    "lambda_max": partial(check_number, above=0, at_most=math.inf),
    "mu": partial(check_number, at_least=1),
    "tol": partial(check_number, at_least=0, at_most=math.inf),
    "max_iter": partial(check_count, at_least=1, at_most=2**62),
    "fit_intercept": check_flag,
    "standardize": check_flag,
    "correction": partial(check_choice, choices=("auto", "forward", "backward", False)),
    "refit": partial(check_choice, choices=("auto", False)),
    "n_threads": partial(check_count, at_least=1, at_most=MOST_THREADS),
    "seed": partial(check_count, at_least=0),
    "progress": check_flag,
    "learner": partial(check_choice, choices=("linear", "trees", "auto")),
}
