"""Every call on raw tables: by kind of column, by frame library, and on few and many rows."""

from __future__ import annotations

import argparse
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from timing import best_time, duration, print_machine, print_table

import sprl
from sprl.datasets import corrupt

LIBRARIES: dict[str, Callable[[pd.DataFrame], Any]] = {
    "pandas": lambda table: table,
    "Polars": pl.from_pandas,
    "Arrow": pa.table,
}
KINDS = ["numbers", "numbers as text", "categories", "dates as text", "free text", "vectors"]
fit = partial(sprl.fit_table, label="label", verified="checked")


def columns_of(kind: str, signal: np.ndarray, rng: np.random.Generator) -> dict[str, Any]:
    """Four columns that follow the signal, or one of text or of vectors."""
    n, blurred = len(signal), [signal + rng.normal(size=len(signal)) for _ in range(4)]
    if kind == "free text":
        words = np.char.add("w", (2000 ** rng.random((n, 12))).astype(int).astype(str))
        words[:, 0] = np.where(blurred[0] > 0, "good", "poor")
        return {kind: [" ".join(line) for line in words.tolist()]}
    if kind == "vectors":
        return {kind: list(rng.standard_normal((n, 64), np.float32) + signal[:, None] / 4)}
    written = {
        "numbers": lambda x: x,
        "numbers as text": lambda x: x.round(3).astype(str),
        "categories": lambda x: np.char.add("level ", (5 * x).astype(int).astype(str)),
        "dates as text": lambda x: (np.datetime64("2020-01-01") + (99 * x).astype(int)).astype(str),
    }[kind]
    return {f"{kind} {i}": written(x) for i, x in enumerate(blurred)}


def generate(n: int, kinds: list[str]) -> pd.DataFrame:
    """Three classes, with 20% of the labels wrong and 200 verified."""
    rng = np.random.default_rng(n)
    signal = rng.normal(size=n)
    truth = np.array(["low", "middle", "high"])[np.searchsorted([-0.5, 0.5], signal)]
    table = pd.DataFrame({k: v for kind in kinds for k, v in columns_of(kind, signal, rng).items()})
    checked = pd.Series(truth).where(np.arange(n) < 200)
    return table.assign(label=corrupt(truth, "symmetric", 0.2), checked=checked)


def by_kind(n: int) -> Iterator[list[str]]:
    for kind in KINDS:
        fit(generate(1000, [kind]), learner="linear")  # The first call also imports libraries.
        table = generate(n, [kind])
        calls = (partial(fit, hold(table), learner="linear") for hold in LIBRARIES.values())
        yield [kind, *(duration(best_time(call, 0.4)[0]) for call in calls)]


def times_of_calls(n: int, folder: Path) -> dict[str, float]:
    table = generate(n, ["numbers", "categories"])
    seconds, model = best_time(partial(fit, table))
    first_calls = {
        "issues": model.issues,
        "labels": model.labels,
        "estimate": partial(model.estimate, "share"),
        "patterns": model.patterns,
    }
    calls = {
        "predict, one row": partial(model.predict, table[:1]),
        "predict, all rows": partial(model.predict, table),
        "audit, all rows": partial(model.audit, table),
        "report": partial(model.report, folder / "report.html", table=table),
        "save": partial(model.save, folder / "model"),
        "load": partial(sprl.load, folder / "model"),
    }
    first = {name: best_time(call, most=1)[0] for name, call in first_calls.items()}
    return (
        {"fit_table": seconds} | first | {k: best_time(call, 0.3)[0] for k, call in calls.items()}
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000, 1_000_000])
    sizes = parser.parse_args().rows
    warnings.simplefilter("ignore")
    print_machine()
    print_table("A linear fit_table on 100,000 rows", ["columns", *LIBRARIES], by_kind(100_000))
    with tempfile.TemporaryDirectory() as folder:
        times = [times_of_calls(n, Path(folder)) for n in sizes]
    lines = ([name, *(duration(each[name]) for each in times)] for name in times[0])
    print_table("Each call", ["call", *(f"{n:,} rows" for n in sizes)], lines)


if __name__ == "__main__":
    main()
