"""The losses and corrections under three kinds of noise, and the cost of a pass with each."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import public_data
from cases import build
from timing import best_time, duration, print_table

import sprl
from sprl._base import core
from sprl._base.types import Array
from sprl._learners.linear.engine import compile_loss
from sprl.losses import GCE, SCE, Logistic, SoftmaxMAE

DATASETS = ("satimage", "spambase", "labelme_mturk", "agnews_crowd", "imdb")
NOISES = ("symmetric 40", "pair 30", "instance 30")
LOSSES = {
    "logistic": Logistic(),
    "label smoothing 0.1": Logistic(smoothing=0.1),
    "softmax_mae": SoftmaxMAE(),
    "gce": GCE(),
    "sce": SCE(),
}
ALONE = {"lambda_max": math.inf, "refit": False, "correction": False}
METHODS: dict[str, dict[str, Any]] = {
    **{f"{name} alone": {**ALONE, "loss": loss} for name, loss in LOSSES.items()},
    **{
        f"{name} correction alone": {**ALONE, "correction": name}
        for name in ("forward", "backward")
    },
    **{f"defaults with {name}": {"loss": name} for name in ("hinge", "gce", "sce")},
    "**defaults**": {},
}


def errors(data: Path) -> dict[str, Array]:
    """Each method's mean over three seeds, by data set and noise."""
    found = {name: np.zeros((len(DATASETS), len(NOISES))) for name in METHODS}
    for (i, dataset), (j, noise), seed in product(enumerate(DATASETS), enumerate(NOISES), range(3)):
        case = build(data, f"{dataset} {noise}", "classification", seed)
        for name, options in METHODS.items():
            found[name][i, j] += case.error(sprl.fit(case.X, case.y, case.clean, **options)) / 3
    return found


def pass_times() -> Iterator[list[str]]:
    rng, n = np.random.default_rng(0), 100_000
    design = core.Design(core.dense(rng.normal(size=(n, 50))), 1)
    for c in (2, 10):
        y, w = rng.integers(c, size=n, dtype=np.int32), rng.normal(size=(51, c if c > 2 else 1)) / 7
        times = []
        for loss in LOSSES.values():
            solver = core.SmoothSolver(design, compile_loss(loss, y, c, np.zeros(n, bool)))
            times.append(best_time(partial(solver.evaluate, np.ones(n), w))[0])
        yield [str(c), duration(times[0]), *(f"{each / times[0]:.2f}x" for each in times[1:])]


def main() -> None:
    data = public_data.parser(__doc__).parse_args().data
    print_table("One pass over 100,000 x 50, on one thread", ["classes", *LOSSES], pass_times())
    if data:
        header = ["method", *(f"{noise}%" for noise in NOISES), "mean", *DATASETS]
        rows = ([k, *e.mean(axis=0), e.mean(), *e.mean(axis=1)] for k, e in errors(data).items())
        print_table("Mean test error, by noise and by data set", header, rows)


if __name__ == "__main__":
    main()
