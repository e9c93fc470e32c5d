"""The losses and corrections under three kinds of noise, and the cost of a pass with each."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import public_data
from cases import build
from timing import best_time, duration, print_table

import sprl
from sprl import _core
from sprl._engine import compile_loss
from sprl.losses import GCE, SCE, Logistic, SoftmaxMAE

DATASETS = ("satimage", "spambase", "labelme_mturk", "agnews_crowd")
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


def errors(data: Path) -> Iterator[list[Any]]:
    groups = [
        [
            build(data, f"{name} {noise}", "classification", seed)
            for name in DATASETS
            for seed in range(3)
        ]
        for noise in NOISES
    ]
    for name, options in METHODS.items():
        means = [
            np.mean([c.error(sprl.fit(c.X, c.y, c.clean, **options)) for c in group])
            for group in groups
        ]
        yield [name, *means, np.mean(means)]


def pass_times() -> Iterator[list[str]]:
    rng, n = np.random.default_rng(0), 100_000
    design = _core.Design(_core.dense(rng.normal(size=(n, 50))), 1)
    for c in (2, 10):
        y, w = rng.integers(c, size=n, dtype=np.int32), rng.normal(size=(51, c if c > 2 else 1)) / 7
        times = []
        for loss in LOSSES.values():
            solver = _core.SmoothSolver(design, compile_loss(loss, y, c, np.zeros(n, bool)))
            times.append(best_time(partial(solver.evaluate, np.ones(n), w))[0])
        yield [str(c), duration(times[0]), *(f"{each / times[0]:.2f}x" for each in times[1:])]


def main() -> None:
    data = public_data.parser(__doc__).parse_args().data
    print_table("One pass over 100,000 x 50, on one thread", ["classes", *LOSSES], pass_times())
    if data:
        print_table("Mean test error", ["method", *(f"{n}%" for n in NOISES), "mean"], errors(data))


if __name__ == "__main__":
    main()
