"""A whole robust fit beside the fastest plain one, which trusts every label and tunes nothing.

Each library runs in a process of its own, since their thread pools disturb one another.
"""

from __future__ import annotations

import argparse
import multiprocessing
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from timing import best_time, duration, peer_time, print_machine, print_table

CLEAN = np.arange(100)
# Rows, features, classes (0 for numbers) and the type of a cell.
SHAPES = [
    (5_000, 200, 2, "float64"),
    (40_000, 300, 2, "float64"),
    (400_000, 50, 2, "float64"),
    (50_000, 384, 10, "float32"),
    (15_000, 64, 100, "float64"),
    (6_000, 1_536, 4, "float32"),
    (10_000, 4_096, 2, "float32"),
    (5_000, 200, 0, "float64"),
    (200_000, 50, 0, "float64"),
    (40_000, 300, 0, "float64"),
    (1_000_000, 100, 0, "float64"),
]
Shape = tuple[int, int, int, str]


def generate(n: int, p: int, n_classes: int, dtype: str) -> tuple[Any, Any]:
    """Correlated columns with a falling spectrum, as embeddings have. 30% of labels are wrong."""
    from sprl.datasets import corrupt

    rng, rank = np.random.default_rng(n + p), min(p, 64)
    factors = rng.standard_normal((n, rank), dtype) / np.arange(1, rank + 1, dtype=dtype) ** 0.5
    X = factors @ rng.standard_normal((rank, p), dtype) / 2
    X += rng.standard_normal((n, p), dtype) / 2
    scores = X @ (X[: 4 * rank].T @ rng.normal(size=(4 * rank, max(n_classes, 1)))).astype(dtype)
    scores = (scores - scores.mean(axis=0)) / scores.std(axis=0)
    scores = scores + 0.2 * rng.standard_normal(scores.shape)
    if n_classes:
        return X, corrupt(scores.argmax(axis=1), "symmetric", 0.3, CLEAN)
    return X, corrupt(scores[:, 0], "uniform", 0.3, CLEAN)


def scikit_learn(n_features: int, n_classes: int) -> list[Any]:
    from sklearn.linear_model import LogisticRegression, Ridge

    if not n_classes:
        return [Ridge(copy_X=True)]
    solvers = ["lbfgs"] + ["newton-cholesky"] * (n_features * n_classes <= 600)
    return [LogisticRegression(solver=solver) for solver in solvers]


def intelex(n_features: int, n_classes: int) -> list[Any]:
    from sklearnex.linear_model import LogisticRegression, Ridge

    return [LogisticRegression() if n_classes else Ridge()]


def glum(n_features: int, n_classes: int) -> list[Any]:
    from glum import GeneralizedLinearRegressor

    family = {0: "normal", 2: "binomial"}.get(n_classes)
    fits = family is not None and n_features <= 1000
    return [GeneralizedLinearRegressor(family=family, alpha=1e-4)] * fits


def time_peer(models: Callable[[int, int], list[Any]], shape: Shape) -> float:
    X, y = generate(*shape)
    times = [peer_time(partial(model.fit, X, y), 0.6)[0] for model in models(*shape[1:3])]
    return min(times, default=np.inf)


def time_sprl(shape: Shape, **options: Any) -> float:
    import sprl

    warnings.simplefilter("ignore")
    task = "classification" if shape[2] else "regression"
    return best_time(partial(sprl.fit, *generate(*shape), CLEAN, task=task, **options))[0]


def alone(function: Callable[..., float], *args: Any, **options: Any) -> float:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, args, options)


def rows(shapes: list[Shape]) -> Iterator[list[str]]:
    peers = {"scikit-learn": scikit_learn, "scikit-learn-intelex": intelex, "glum": glum}
    for shape in shapes:
        n, p, n_classes, dtype = shape
        theirs, name = min((alone(time_peer, peer, shape), name) for name, peer in peers.items())
        ours = alone(time_sprl, shape)
        preset = "" if n_classes else f"{theirs / alone(time_sprl, shape, preset='paper'):.1f}x"
        size = f"{n:,} x {p:,}{' float32' * (dtype == 'float32')}"
        times = [f"{duration(theirs)} ({name})", duration(ours), f"{theirs / ours:.1f}x", preset]
        yield [size, str(n_classes or "numbers"), *times]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", type=int, nargs="+", default=range(len(SHAPES)))
    header = ["rows x features", "classes", "fastest plain fit", "sprl", "speed", "preset's speed"]
    print_machine()
    print_table("Plain fits", header, rows([SHAPES[i] for i in parser.parse_args().only]))
