"""Seeded random problems that cross the kinds of data on which a robust fit could do harm."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets

from sprl._base.types import Array
from sprl.datasets import corrupt

Random = np.random.Generator
Source = Callable[[Random, int], tuple[Array, Array]]  # draws about so many rows, in random order
TEST_ROWS = 3000


@dataclass(frozen=True)
class Problem:
    description: str
    task: str
    X: Array
    y: Array
    clean_idx: Array
    n_wrong: int
    X_test: Array
    y_test: Array

    def error(self, predicted: Array) -> float:
        """The test error rate, or the test RMSE in deviations of the target."""
        if self.task == "classification":
            return float(np.mean(predicted != self.y_test))
        return float(np.sqrt(np.mean((predicted - self.y_test) ** 2)) / self.y_test.std())


def features(rng: Random, n: int) -> tuple[Array, Array]:
    """Correlated columns, and a linear signal of unit variance in them."""
    p = rng.choice([3, 8, 20, 60])
    X = rng.normal(size=(n, p)) + rng.uniform(0, 1) * rng.normal(size=(n, 1))
    signal = X @ rng.normal(size=p)
    return X, signal / signal.std()


def categories(rng: Random, n: int) -> tuple[Array, Array]:
    """Numbers beside a one-hot category whose rarest levels are seen once or never."""
    X, signal = features(rng, n)
    levels = np.minimum(rng.zipf(1.6, n), 80) - 1
    signal += rng.normal(size=80)[levels]
    return np.column_stack([X, np.eye(80)[levels]]), signal / signal.std()


def curved(rng: Random, n: int) -> tuple[Array, Array]:
    X, signal = features(rng, n)
    bend = [X[:, 0] * X[:, 1], X[:, 0] ** 2, np.sin(2 * X[:, 0]), 1.0 * (X[:, 1] > 1)]
    chosen = bend[rng.integers(len(bend))]
    signal += rng.uniform(0.5, 2) * (chosen - chosen.mean()) / chosen.std()
    return X, signal / signal.std()


def blobs(
    rng: Random, n: int, counts: list[int], rarest: float = 1, gaps: tuple[float, float] = (1.5, 4)
) -> tuple[Array, Array]:
    n_classes, p = rng.choice(counts), rng.choice([8, 20, 50])
    shares = np.geomspace(1, rarest, n_classes)
    y = rng.choice(n_classes, n, p=shares / shares.sum())
    centres = rng.normal(size=(n_classes, p)) * rng.uniform(*gaps) / np.sqrt(p)
    return centres[y] + rng.normal(size=(n, p)), y


def cut(rng: Random, n: int, draw: Source) -> tuple[Array, Array]:
    """Classes as ranges of a blurred signal."""
    X, signal = draw(rng, n)
    signal += rng.choice([0, 0.2, 0.6]) * rng.normal(size=n)
    edges = [[0.5], [0.8], [0.33, 0.67]][rng.integers(3)]
    return X, np.searchsorted(np.quantile(signal, edges), signal)


def blurred(rng: Random, n: int, draw: Source, noises: list[float]) -> tuple[Array, Array]:
    X, signal = draw(rng, n)
    return X, 5 + signal + rng.choice(noises) * rng.normal(size=n)


def uneven(rng: Random, n: int, kind: str) -> tuple[Array, Array]:
    """Amounts whose spread grows with their mean."""
    X, signal = features(rng, n)
    mean = np.exp(rng.uniform(0.3, 0.8) * signal)
    if kind == "counts":
        return X, 1.0 * rng.poisson(rng.choice([0.5, 3, 20]) * mean)
    if kind == "skewed":
        return X, mean * rng.lognormal(0, rng.uniform(0.3, 0.9), n)
    if kind == "mostly zero":
        return X, (rng.random(n) < rng.uniform(0.04, 0.3) * mean) * rng.gamma(2, 500, n)
    return X, 5 + signal + 0.4 * mean * rng.normal(size=n)


def sampled(rng: Random, n: int, load: Callable[[], tuple[Array, Array]]) -> tuple[Array, Array]:
    X, y = load()
    rows = rng.permutation(len(y))[:n]
    return X[rows], y[rows]


@cache
def public_table(folder: Path) -> tuple[Array, Array]:
    table = pd.read_csv(folder / "data.csv.gz", low_memory=False)
    y = table.pop("label").to_numpy()
    table = table.drop(columns=["noisy_label", "majority_label", "split"], errors="ignore")
    usable = [c for c in table if table[c].dtype.kind in "if" or table[c].nunique() < 50]
    table = pd.get_dummies(table[usable], dtype=float)
    return table.fillna(table.median()).to_numpy(float), y


def bundled(name: str) -> Source:
    return partial(sampled, load=partial(getattr(datasets, f"load_{name}"), return_X_y=True))


SOURCES: dict[str, dict[str, Source]] = {
    "classification": {
        "overlapping": partial(blobs, counts=[2, 3, 5, 10]),
        "many classes": partial(blobs, counts=[30, 60, 100], gaps=(4, 8)),
        "rare class": partial(blobs, counts=[2, 4, 8], rarest=0.02, gaps=(2.5, 5)),
        "weak features": partial(blobs, counts=[2, 3], gaps=(0, 0.8)),
        "linear": partial(cut, draw=features),
        "non-linear": partial(cut, draw=curved),
        "categories": partial(cut, draw=categories),
        "digits": bundled("digits"),
        "breast cancer": bundled("breast_cancer"),
    },
    "regression": {
        "linear": partial(blurred, draw=features, noises=[0.1, 0.5, 1]),
        "weak features": partial(blurred, draw=features, noises=[3, 10]),
        "non-linear": partial(blurred, draw=curved, noises=[0.1, 0.5]),
        "categories": partial(blurred, draw=categories, noises=[0.1, 0.5]),
        **{k: partial(uneven, kind=k) for k in ("counts", "skewed", "mostly zero", "fanning")},
        "diabetes": bundled("diabetes"),
    },
}
PUBLIC = {
    "classification": ["adult", "spambase", "satimage", "nhanes_diabetes"],
    "regression": ["abalone", "california_housing", "diamonds", "hotel_rates"],
}
NOISES = {
    "classification": ["symmetric", "symmetric", "pair", "instance"],
    "regression": ["uniform", "shuffled", "shifted", "units"],
}
TWISTS = ["sentinels", "duplicates", "wrong verified", "lowest verified", "oldest verified"]


def draw_problem(seed: int, data: Path | None = None) -> Problem:
    """With `data`, a folder of public tables, those are among the sources."""
    rng = np.random.default_rng(seed)
    task = list(SOURCES)[seed % 2]
    sources = SOURCES[task] | {
        name: partial(sampled, load=partial(public_table, data / name))
        for name in (PUBLIC[task] if data else [])
    }
    kind = rng.choice(list(sources))
    n = rng.choice([500, 1500, 4000])
    X, truth = sources[kind](rng, n + TEST_ROWS)
    if task == "classification":
        truth = np.unique(truth, return_inverse=True)[1]
    n = min(n, len(truth) // 2)
    X, X_test, truth, y_test = X[:n].copy(), X[n:], truth[:n], truth[n:]

    n_clean = min(rng.choice([0, 3, 10, 30, 100, 100, 300]), n // 2)
    rate, noise = rng.choice([0, 0, 0.05, 0.1, 0.2, 0.3]), rng.choice(NOISES[task])
    twist = rng.choice(TWISTS) if rng.random() < 0.3 else ""
    clean_idx = np.arange(n_clean)
    if twist == "lowest verified":
        clean_idx = np.argsort(truth, kind="stable")[:n_clean]
    if twist == "oldest verified":  # The first column stands for time.
        clean_idx = np.argsort(X[:, 0], kind="stable")[:n_clean]
    y = corrupt(truth, noise, rate, clean_idx, X=X, seed=rng)
    if twist == "wrong verified" and n_clean >= 30:
        few = clean_idx[: n_clean // 30]
        y[few] = corrupt(truth, NOISES[task][0], 1, seed=rng)[few]
    if twist == "sentinels":
        X[rng.choice(n, 5, replace=False), rng.integers(X.shape[1])] = 999_999
    n_wrong = int(np.sum(y != truth))
    if twist == "duplicates":
        rows = np.concatenate([np.arange(n), rng.integers(n_clean, n, n)])
        X, y = X[rows], y[rows]

    mistakes = f"{rate:.0%} {noise}" if rate else "none wrong"
    facts = [kind, f"{len(y)} x {X.shape[1]}", f"{n_clean} verified", mistakes, twist]
    return Problem(", ".join(filter(None, facts)), task, X, y, clean_idx, n_wrong, X_test, y_test)
