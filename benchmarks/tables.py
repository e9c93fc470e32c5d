"""`sprl.fit_table` on raw tables: its error beside tuned peers, its time, and how it grows.

Error is measured with no wrong labels, beside a default LightGBM and a tuned linear model. Time is
that of a whole call, beside cleanlab's CleanLearning around a default LightGBM. The peers are given
encoded columns, and their time excludes the encoding.
"""

from __future__ import annotations

import resource
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import pandas as pd
import public_data
from scipy.stats import sem
from timing import CORES, best_time, duration, print_machine, print_table

import sprl
from sprl._base.types import Array
from sprl.datasets import corrupt

TABLES = {
    "classification": ["adult", "satimage", "spambase", "nhanes_diabetes"],
    "regression": [
        "abalone",
        "bandgap_dft",
        "california_housing",
        "diamonds",
        "hotel_rates",
        "seoul_tmax_forecast",
    ],
}
N_VERIFIED = 100
GROWTH_ROWS = 40_000, 400_000


class Split:
    """A table's features and true labels, with a random 30% of the rows held out."""

    def __init__(self, folder: Path, name: str, task: str, seed: int) -> None:
        table = public_data.read(folder, name).sample(frac=1, random_state=seed, ignore_index=True)
        self.task, self.y = task, table["label"].to_numpy()
        if task == "classification":
            self.y = np.unique(self.y, return_inverse=True)[1]
        self.features = table.drop(columns=["label", "noisy_label", "split"], errors="ignore")
        self.train, self.test = slice(int(0.7 * len(table))), slice(int(0.7 * len(table)), None)

    def error(self, predicted: Array) -> float:
        """The test error rate, or the test RMSE in deviations of the target."""
        truth = self.y[self.test]
        if self.task == "classification":
            return float(np.mean(predicted != truth))
        return float(np.sqrt(np.mean((predicted - truth) ** 2)) / truth.std())

    def labelled(self, y: Array) -> pd.DataFrame:
        checked = pd.Series(self.y[:N_VERIFIED], dtype=object)
        return self.features[self.train].assign(label=y, checked=checked)

    def codes(self) -> Array:
        words = self.features.select_dtypes(exclude="number")
        coded = {name: pd.factorize(column, sort=True)[0] for name, column in words.items()}
        return self.features.assign(**coded).to_numpy(float)

    def one_hot(self) -> Array:
        table = pd.get_dummies(self.features, dtype=float)
        return table.fillna(table.median()).to_numpy(float)

    def lightgbm(self, n_jobs: int = CORES) -> Any:
        from lightgbm import LGBMClassifier, LGBMRegressor

        kind = LGBMClassifier if self.task == "classification" else LGBMRegressor
        return kind(verbose=-1, n_jobs=n_jobs)


def fit_table(table: pd.DataFrame, task: Any) -> sprl.Model:
    return sprl.fit_table(table, "label", verified="checked", task=task)


def errors(split: Split) -> list[float]:
    """Of sprl, LightGBM and a tuned linear model."""
    from harm import tuned_fit

    train, test, codes, one_hot = split.train, split.test, split.codes(), split.one_hot()
    y = split.y[train]
    predictions = [
        fit_table(split.labelled(y), split.task).predict(split.features[test]),
        split.lightgbm().fit(codes[train], y).predict(codes[test]),
        tuned_fit(split.task, one_hot[train], y).predict(one_hot[test]),
    ]
    return [split.error(each) for each in predictions]


def seconds(split: Split, wrong: float) -> tuple[float, float, bool]:
    """Of sprl and of cleanlab, and whether sprl kept trees."""
    from cleanlab import classification
    from cleanlab.regression import learn

    is_classes, X = split.task == "classification", split.codes()[split.train]
    noise = "symmetric" if is_classes else "shuffled"
    y = corrupt(split.y[split.train], noise, wrong)
    ours, model = best_time(partial(fit_table, split.labelled(y), split.task), most=3)

    # cleanlab gets LightGBM's better thread count, and starts no processes, which would slow it.
    trees = min(
        (split.lightgbm(n_jobs) for n_jobs in {1, CORES}),
        key=lambda trees: best_time(partial(trees.fit, X, y), budget=0.3)[0],
    )
    if is_classes:
        peer = partial(classification.CleanLearning, find_label_issues_kwargs={"n_jobs": 1})
    else:
        peer = learn.CleanLearning
    theirs, _ = best_time(lambda: peer(trees, seed=0).fit(X, y), most=3)
    return ours, theirs, "trees" in repr(model)


def made_up(n_rows: int, task: str) -> pd.DataFrame:
    """Ten numbers and a category, which interact, with a fifth of the labels wrong."""
    rng = np.random.default_rng(0)
    X, shop = rng.standard_normal((n_rows, 10), np.float32), rng.integers(20, size=n_rows)
    truth = X[:, 0] * X[:, 1] + X[:, 2] * (shop % 3) + 0.3 * rng.normal(size=n_rows)
    truth, noise = (truth > 0, "symmetric") if task == "classification" else (truth, "shuffled")
    table = pd.DataFrame(X).add_prefix("x").assign(shop=pd.Categorical(shop))
    checked = pd.Series(truth[:N_VERIFIED], dtype=float)
    return table.assign(label=1.0 * corrupt(truth, noise, 0.2), checked=checked)


def cost(n_rows: int, task: str) -> tuple[float, float]:
    """In a new process: a fit's seconds, and the megabytes that it adds to the peak."""
    fit_table(made_up(1000, task), task)
    table = made_up(n_rows, task)
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    fit_table(table, task)
    elapsed = time.perf_counter() - start
    return elapsed, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def growth() -> Iterator[list[Any]]:
    # A forked child's peak starts at its parent's size, so children come from a small server.
    with ProcessPoolExecutor(1, get_context("forkserver"), max_tasks_per_child=1) as pool:
        for task in TABLES:
            small, large = (pool.submit(cost, n_rows, task).result() for n_rows in GROWTH_ROWS)
            times = duration(small[0]), duration(large[0]), f"{large[0] / small[0]:.1f}x"
            sizes = f"{small[1]:.0f} MB", f"{large[1]:.0f} MB", f"{large[1] / small[1]:.1f}x"
            yield [task, *times, *sizes]


def main() -> None:
    parser = public_data.parser(__doc__, required=True)
    parser.add_argument("--only", choices=["error", "time", "growth"])
    parser.add_argument("--splits", type=int, default=5, help="errors are means over so many")
    parser.add_argument("--wrong", type=float, default=0.2, help="the share in the timed fits")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    tables = [(name, task) for task, names in TABLES.items() for name in names]
    ratios = []

    def error_rows() -> Iterator[list[Any]]:
        for name, task in tables:
            splits = (Split(args.data, name, task, seed) for seed in range(args.splits))
            found = np.array([errors(split) for split in splits])
            means = found.mean(axis=0)
            lags = found[:, 0] - found[:, 1 + means[1:].argmin()]
            yield [name, *means, f"{lags.mean():+.4f} ± {sem(lags):.4f}"]

    def time_rows() -> Iterator[list[Any]]:
        for name, task in tables:
            ours, theirs, has_trees = seconds(Split(args.data, name, task, 0), args.wrong)
            ratios.append(theirs / ours)
            kept = "trees" if has_trees else "linear"
            yield [name, kept, duration(ours), duration(theirs), f"{ratios[-1]:.1f}x"]

    print_machine()
    if args.only in (None, "error"):
        header = ["table", "sprl", "LightGBM", "tuned linear", "behind the better by"]
        title = f"Test error with no wrong labels: mean of {args.splits} splits ± standard error"
        print_table(title, header, error_rows())
    if args.only in (None, "time"):
        header = ["table", "model", "sprl", "cleanlab", "quicker by"]
        print_table(f"Time with {args.wrong:.0%} of the labels wrong", header, time_rows())
        print(f"\nAt least {min(ratios):.1f}x, and {geometric_mean(ratios):.1f}x in the mean.")
    if args.only in (None, "growth"):
        header = ["task", "time", "then", "growth", "memory", "then", "growth"]
        print_table("From {:,} rows to {:,}".format(*GROWTH_ROWS), header, growth())


if __name__ == "__main__":
    main()
