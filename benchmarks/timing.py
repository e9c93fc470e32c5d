"""Measuring and printing, for every benchmark."""

from __future__ import annotations

import os
import platform
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from threadpoolctl import threadpool_limits

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def best_time(call: Callable[[], Any], budget: float = 1.0, most: int = 15) -> tuple[float, Any]:
    """The least seconds of up to `most` calls within about `budget` seconds, and the result."""
    time.sleep(0.15)  # BLAS threads keep spinning for a while after their last task
    times: list[float] = []
    while sum(times) < budget and len(times) < most:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def peer_time(call: Callable[[], Any], budget: float = 1.0) -> tuple[float, Any]:
    """`best_time` at the peer's better BLAS thread count: one, or every core."""
    runs = []
    for threads in {1, CORES}:
        with threadpool_limits(threads), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            runs.append(best_time(call, budget / 2))
    return min(runs, key=lambda run: run[0])


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Markdown, printed as the rows arrive."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        cells = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)


def print_machine() -> None:
    print(f"{platform.machine()}, {CORES} cores, Python {platform.python_version()}")
