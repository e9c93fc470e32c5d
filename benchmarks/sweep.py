"""Every public call, on many shapes and containers, beside the quickest peer for the same job."""

from __future__ import annotations

import argparse
import pickle
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import peers
import polars as pl
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge
from solver import extra_memory_in_fresh_process
from threadpoolctl import threadpool_limits
from timing import CORES, best_time, duration, peer_time, print_machine, print_table

import sprl
from sprl._base import core
from sprl._base.types import Array
from sprl.datasets import corrupt

CLEAN = np.arange(100)
# Rows, features, classes (0 for numbers) and the share of cells stored.
SHAPES = [
    (200, 5, 0, 1),
    (3_000, 30, 0, 1),
    (40_000, 300, 0, 1),
    (200_000, 50, 0, 1),
    (3_000_000, 12, 0, 1),
    (400, 8_000, 0, 1),
    (100_000, 30_000, 0, 0.001),
    (200, 5, 2, 1),
    (3_000, 30, 3, 1),
    (40_000, 300, 2, 1),
    (2_000_000, 20, 2, 1),
    (100_000, 40, 10, 1),
    (15_000, 64, 100, 1),
    (400, 8_000, 4, 1),
    (100_000, 30_000, 2, 0.001),
    (20_000, 10_000, 20, 0.003),
]
CONTAINERS: dict[str, Callable[[Array], Any]] = {
    "float64": lambda X: X,
    "float32": lambda X: X.astype(np.float32),
    "Fortran": np.asfortranarray,
    "pandas": lambda X: pd.DataFrame(X).add_prefix("x"),
    "Polars": pl.DataFrame,
    "CSR": sparse.csr_array,
}


def generate(n: int, p: int, n_classes: int, density: float = 1) -> tuple[Any, Array]:
    """Correlated columns of unequal scale, or Zipf-distributed words. 30% of labels are wrong."""
    rng = np.random.default_rng(n + p)
    weights = rng.normal(size=(p, max(n_classes, 1)))
    if density < 1:
        length = int(p * density)
        words = (p ** rng.random(n * length)).astype(np.int32) - 1
        X = sparse.csr_array(
            (np.full(n * length, length**-0.5), words, np.arange(n + 1, dtype=np.int32) * length),
            (n, p),
        )
        X.sum_duplicates()
        scores = X @ weights
    else:
        X = rng.standard_normal((n, p)) + rng.standard_normal((n, 3)) @ rng.normal(size=(3, p))
        scores = X @ weights
        X *= 10 ** rng.uniform(-1, 2, p)
    scores = (scores - scores.mean(axis=0)) / scores.std() + 0.2 * rng.standard_normal(scores.shape)
    if n_classes:
        return X, corrupt(scores.argmax(axis=1), "symmetric", 0.3, CLEAN)
    return X, corrupt(scores[:, 0], "uniform", 0.3, CLEAN)


def fits() -> Iterator[list[str]]:
    for n, p, n_classes, density in SHAPES:
        X, y = generate(n, p, n_classes, density)
        task = "classification" if n_classes else "regression"
        ours = best_time(partial(sprl.fit, X, y, CLEAN, task=task))[0]
        calls = (partial(peer, X, y, task) for peer in (peers.quick_robust, peers.plain))
        yield [
            f"{n:,} x {p:,}{' sparse' * (density < 1)}",
            str(n_classes or ""),
            duration(ours),
            *(f"{peer_time(call, 0.5)[0] / ours:.1f}x" for call in calls),
        ]


def containers() -> Iterator[list[str]]:
    numbers, classes = (
        ([hold(X) for hold in CONTAINERS.values()], y)
        for X, y in (generate(50_000, 60, 0), generate(50_000, 60, 4))
    )
    preset = {"preset": "paper", "standardize": True}
    for name, (tables, y), options in [
        ("squared", numbers, {}),
        ("squared, preset", numbers, preset),
        *((loss, classes, {"loss": loss}) for loss in ("logistic", "gce", "hinge")),
        *((f"{loss}, preset", classes, {"loss": loss, **preset}) for loss in ("logistic", "hinge")),
    ]:
        calls = (partial(sprl.fit, table, y, CLEAN, **options) for table in tables)
        yield [f"fit: {name}", *(duration(best_time(call, 0.3)[0]) for call in calls)]
    for name, (tables, y), peer in [
        ("numbers", numbers, Ridge()),
        ("classes", classes, LogisticRegression(max_iter=5)),
    ]:
        row = [f"predict {name} (scikit-learn's time / sprl's)"]
        for table in tables:
            ours = best_time(partial(sprl.fit(table, y, CLEAN).predict, table), 0.2)[0]
            theirs = peer_time(partial(peer.fit(table, y).predict, table), 0.2)[0]
            row.append(f"{duration(ours)} ({theirs / ours:.1f}x)")
        yield row


def other_calls(path: Path) -> Iterator[list[str]]:
    for n, n_classes in [(500, 0), (1_000_000, 0), (1_000_000, 3)]:
        X, y = generate(n, 30, n_classes)
        fit, mask = partial(sprl.fit, X, y, CLEAN), np.arange(n) < len(CLEAN)
        seconds, model = best_time(fit)
        estimator = sprl.SPRLClassifier() if n_classes else sprl.SPRLRegressor()
        first_audit = min(best_time(partial(fit().issues, 100), most=1)[0] for _ in range(3))
        calls = [
            model.issues,
            model.next_to_verify,
            partial(sprl.evaluate, X, y, CLEAN),
            partial(estimator.fit, X, y, mask),
            partial(model.save, path),
            partial(sprl.load, path),
            partial(pickle.dumps, model),
        ]
        times = [first_audit, *(best_time(call, 0.5)[0] for call in calls)]
        yield [
            f"{n:,} x 30, {model.task}",
            duration(seconds),
            *(f"{t / seconds:.2f}" for t in times),
        ]


def kernels() -> Iterator[list[str]]:
    """One Gram matrix and one product with a vector, beside NumPy's BLAS on the same X."""
    for n, p in [(1_000_000, 50), (200_000, 250), (30_000, 1_000)]:
        X = np.random.default_rng(0).standard_normal((n, p))
        design, w = core.Design(core.dense(X), CORES), np.ones((p + 1, 1))
        pairs = [
            (lambda d=design, n=n: core.NormalMatrix(d).reweight(np.ones(n)), lambda X=X: X.T @ X),
            (partial(design.scores, w), partial(np.matmul, X, w[1:, 0])),
        ]
        yield [
            f"{n:,} x {p:,}",
            *(f"{peer_time(blas)[0] / best_time(own)[0]:.0%}" for own, blas in pairs),
        ]


def growth() -> Iterator[list[str]]:
    for name, n_classes, options in [
        ("squared, preset", 0, {"preset": "paper", "standardize": True}),
        ("squared", 0, {}),
        ("logistic", 2, {}),
    ]:
        X, y = generate(2_000_000, 100, n_classes)
        with threadpool_limits(1):
            small, alone, large = (
                best_time(partial(sprl.fit, X[:n], y[:n], CLEAN, n_threads=threads, **options), 2)[
                    0
                ]
                for n, threads in [(200_000, CORES), (None, 1), (None, CORES)]
            )
        memory = [
            n * extra_memory_in_fresh_process(n, 100, n_classes > 0, options.get("preset"))
            for n in (200_000, 2_000_000)
        ]
        yield [
            name,
            f"{alone / large:.2f}x",
            f"{large / small:.1f}x",
            f"{memory[1] / memory[0]:.1f}x",
        ]


def imports() -> Iterator[list[str]]:
    for module in ("numpy", "sprl"):
        yield [
            module,
            duration(
                best_time(
                    partial(subprocess.check_call, [sys.executable, "-c", f"import {module}"]), 2
                )[0]
            ),
        ]


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        calls = [
            "first issues(100)",
            "issues()",
            "next_to_verify",
            "evaluate",
            "estimator",
            "save",
            "load",
            "pickle",
        ]
        tables = {
            "fits": (
                [
                    "rows x features",
                    "classes",
                    "sprl",
                    "quicker than the robust peer",
                    "than one plain fit",
                ],
                fits(),
            ),
            "containers": (["50,000 x 60", *CONTAINERS], containers()),
            "calls": (["time / the fit's", "fit", *calls], other_calls(Path(scratch) / "model")),
            "kernels": (["rows x features", "Gram rate / BLAS's", "bandwidth / BLAS's"], kernels()),
            "growth": (
                [
                    "2,000,000 x 100",
                    f"gain from {CORES} threads",
                    "time / a tenth's",
                    "memory / a tenth's",
                ],
                growth(),
            ),
            "imports": (["python -c 'import ...'", "time"], imports()),
        }
        parser = argparse.ArgumentParser(description=__doc__)
        parser.add_argument("--only", nargs="+", choices=tables, default=tables)
        warnings.simplefilter("ignore")
        print_machine()
        for name in parser.parse_args().only:
            print_table(name.title(), *tables[name])


if __name__ == "__main__":
    main()
