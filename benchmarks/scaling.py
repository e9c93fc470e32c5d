"""Data beyond one process: a Dask cluster, and a memory map larger than the memory allowed."""

from __future__ import annotations

import argparse
import mmap
import os
import pickle
import resource
import tempfile
import threading
import time
import tracemalloc
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import dask
import dask.array as da
import numpy as np
from distributed import Client, wait
from timing import best_time, duration, print_machine, print_table

import sprl
from sprl._base.types import Array
from sprl._learners.linear.dask.teams import Teams
from sprl.datasets import corrupt

P, CLEAN = 100, np.arange(100)
COEF = np.random.default_rng(0).normal(size=P) / np.sqrt(P)
BLOCK_ROWS = 320_000  # 256 MB


def features(block: int) -> Array:
    return np.random.default_rng(block).standard_normal((BLOCK_ROWS, P))


def labels(X: Array, task: str) -> Array:
    scores = X @ COEF + 0.1 * np.random.default_rng(0).standard_normal(len(X))
    if task == "regression":
        return corrupt(scores, "uniform", 0.3, CLEAN)
    return corrupt(1 * (scores > 0), "symmetric", 0.3, CLEAN)


def lazy_data(n_blocks: int) -> tuple[Any, dict[str, Any]]:
    blocks = [dask.delayed(features)(block) for block in range(n_blocks)]
    X = da.concatenate([da.from_delayed(block, (BLOCK_ROWS, P), float) for block in blocks])
    tasks = {"regression": float, "classification": int}
    y = {task: X.map_blocks(labels, task, drop_axis=1, dtype=kind) for task, kind in tasks.items()}
    X, y = dask.persist(X, y)
    wait([X, *y.values()])
    return X, y


def dask_array_loop(X: Any, y: Any) -> Array:
    """Algorithm 1 with the paper's constants, in Dask array operations."""
    X_clean, y_clean = dask.compute(X[CLEAN], y[CLEAN])
    w = anchor = np.linalg.solve(X_clean.T @ X_clean + np.eye(P), X_clean.T @ y_clean)
    clean, threshold, previous = da.arange(len(y), chunks=y.chunks) < len(CLEAN), 0.1, np.inf
    while True:
        mask = clean | ((y - X @ w) ** 2 < threshold)
        kept = X * mask[:, None]
        sums = kept.T @ X, kept.T @ y, (y**2 * mask).sum(), mask.sum()
        gram, moment, squares, count = dask.compute(*sums)
        w = np.linalg.solve(gram + 2 * np.eye(P), moment + anchor)
        threshold = min(1.1 * threshold, 1)
        loss = squares - 2 * w @ moment + w @ gram @ w
        objective = loss + w @ w + (w - anchor) @ (w - anchor) - threshold * (count - len(CLEAN))
        if threshold == 1 and abs(objective - previous) < 1e-4:
            return w
        previous = objective


FITS: dict[str, tuple[str, dict[str, Any]]] = {
    "squared, defaults": ("regression", {}),
    "squared, preset": ("regression", {"preset": "paper"}),
    "logistic, defaults": ("classification", {}),
    "hinge, defaults": ("classification", {"loss": "hinge"}),
    "logistic, no pacing": (
        "classification",
        {"preset": "paper", "loss": "logistic", "lambda_max": np.inf, "theta": 0},
    ),
}


def traffic(fit: Any) -> tuple[int, int, int]:
    """A fit's rounds of sums, the bytes of the largest, and the client's peak allocation."""
    sizes, total = [0], Teams.total

    def counting(*arguments: Any, **fixed: Any) -> Any:
        sizes.append(len(pickle.dumps(result := total(*arguments, **fixed))))
        return result

    Teams.total = counting
    tracemalloc.start()
    fit()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    Teams.total = total
    return len(sizes) - 1, max(sizes), peak


def cluster_tables(n_blocks: int) -> None:
    from dask_glm.algorithms import lbfgs

    X_local = np.concatenate([features(block) for block in range(n_blocks)])
    local = {}
    for name, (task, options) in FITS.items():
        y_local = np.concatenate([labels(X, task) for X in np.split(X_local, n_blocks)])
        local[name] = best_time(
            partial(sprl.fit, X_local, y_local, CLEAN, n_threads=2, **options), 3
        )
    del X_local

    with Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ):
        X, y = lazy_data(n_blocks)
        times, rows = {}, []
        for name, (task, options) in FITS.items():
            fit = partial(sprl.fit, X, y[task], CLEAN, **options)
            times[name] = seconds, model = best_time(fit, 5)
            rounds, size, _ = traffic(fit)
            gap = np.linalg.norm(model.coef - local[name][1].coef) / np.linalg.norm(model.coef)
            ratio = f"{seconds / local[name][0]:.1f}x"
            rows.append(
                [name, duration(seconds), ratio, f"{gap:.0e}", rounds, f"{size / 1e3:.0f} kB"]
            )
        header = [
            "fit",
            "two workers",
            "time / local",
            "coef's distance from local",
            "rounds",
            "largest sum",
        ]
        print_table(
            f"{X.shape[0]:,} x {P} ({X.nbytes / 1e9:.1f} GB) in {n_blocks} blocks", header, rows
        )

        rivals = {
            "squared, preset": (
                "the loop in Dask array operations",
                partial(dask_array_loop, X, y["regression"]),
            ),
            "logistic, no pacing": (
                "dask-glm's L-BFGS",
                partial(lbfgs, X, y["classification"], regularizer="l2", lamduh=2),
            ),
        }
        rows = []
        for name, (rival, call) in rivals.items():
            seconds, coef = best_time(call)
            np.testing.assert_allclose(coef, times[name][1].coef, atol=1e-4)
            rows.append([name, rival, f"{seconds / times[name][0]:.1f}x"])
        print_table("Beside other Dask code", ["fit", "rival", "speed-up"], rows)

        rows = []
        for n in (BLOCK_ROWS * max(n_blocks // 4, 1), len(X)):
            peak = traffic(partial(sprl.fit, X[:n], y["regression"][:n], CLEAN))[2]
            rows.append([f"{n:,}", f"{peak / 1e6:.1f} MB"])
        print_table("The client's peak allocation", ["rows", "peak"], rows)


def own_figure(file: str, name: str) -> int:
    return int(Path("/proc/self", file).read_text().partition(f"{name}:")[2].split()[0])


def limit_cache(file: BinaryIO, mapping: mmap.mmap, most_bytes: float) -> None:
    """Evict the file from memory whenever more of it is resident, as a short machine would."""
    others = own_figure("status", "RssFile")
    while not file.closed:
        if 1024 * (own_figure("status", "RssFile") - others) > most_bytes:
            mapping.madvise(mmap.MADV_DONTNEED)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        time.sleep(0.02)


def mapped_rows(n_blocks: int, folder: Path | None) -> Iterator[list[str]]:
    """Allocations are capped at 40% of the file's size, and its cached pages at 10%. Linux only."""
    with tempfile.TemporaryFile(dir=folder) as file:
        y = {task: np.empty((n_blocks, BLOCK_ROWS)) for task in ("regression", "classification")}
        for block in range(n_blocks):
            (X := features(block)).tofile(file)
            for task, table in y.items():
                table[block] = labels(X, task)
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        X = np.memmap(file, float, "r", shape=(n_blocks * BLOCK_ROWS, P))
        resource.setrlimit(resource.RLIMIT_DATA, (int(0.4 * X.nbytes), resource.RLIM_INFINITY))
        threading.Thread(
            target=limit_cache, args=(file, X.base, 0.1 * X.nbytes), daemon=True
        ).start()
        for name, (task, options) in FITS.items():
            before = own_figure("io", "read_bytes")
            fit = partial(sprl.fit, X, y[task].ravel(), CLEAN, **options)
            seconds, coef = best_time(lambda fit=fit: fit().coef, most=1)
            passes = (own_figure("io", "read_bytes") - before) / X.nbytes
            error = np.linalg.norm(coef / np.linalg.norm(coef) - COEF / np.linalg.norm(COEF))
            yield [name, duration(seconds), f"{passes:.1f}", f"{error:.4f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["dask", "memory-map"])
    parser.add_argument("--blocks", type=int, default=8, help="of 256 MB each")
    parser.add_argument("--folder", type=Path, help="on a disk, for the mapped file")
    args = parser.parse_args()
    print_machine()
    if args.part == "dask":
        cluster_tables(args.blocks)
    else:
        header = ["fit", "time", "bytes read from disk / file", "error in coef's direction"]
        print_table("A memory map", header, mapped_rows(args.blocks, args.folder))


if __name__ == "__main__":
    main()
