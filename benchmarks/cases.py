"""Noisy-label problems on public data."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import public_data

from sprl._base.types import Array
from sprl.datasets import corrupt

# Data set, noise and its rate. "real" is the data set's own.
REGRESSION = """
blogfeedback uniform 30, blogfeedback uniform 90, blogfeedback shuffled 50,
california_housing none, california_housing uniform 70, california_housing shuffled 50,
california_housing zeroed 60, abalone shuffled 30, abalone shifted 60, abalone units 20,
movie_ratings_mturk real, seoul_tmax_forecast real"""
CLASSIFICATION = """
imdb symmetric 30, imdb one-way 50, spambase none, spambase symmetric 30, spambase one-way 60,
spambase symmetric 70, satimage symmetric 60, satimage pair 45, sentiment_polarity_mturk real,
labelme_mturk real, agnews_crowd real, hausa_news real, trec_weak real"""
TASKS = {
    name.strip(): task
    for task, names in (("regression", REGRESSION), ("classification", CLASSIFICATION))
    for name in names.split(",")
}


@dataclass(frozen=True)
class Case:
    task: str
    X: Any
    y: Array
    clean: Array
    y_true: Array
    y_original: Array  # before the clean rows were verified
    X_test: Any
    y_test: Array

    def error(self, model: Any) -> float:
        """The test error rate, or RMSE in standard deviations of the target."""
        predicted = model.predict(self.X_test)
        if self.task == "classification":
            return float(np.mean(predicted != self.y_test))
        return float(np.sqrt(np.mean((predicted - self.y_test) ** 2) / self.y_test.var()))


def build(folder: Path, name: str, task: str, seed: int, n_clean: int = 100) -> Case:
    dataset, noise, *percent = name.split()
    split, rng = public_data.load(folder, dataset), np.random.default_rng(seed)
    order = rng.permutation(len(split.y))  # some files are sorted by label
    X, y, y_test = split.X[order], split.y[order], split.y_test
    observed = y if split.y_observed is None else split.y_observed[order]
    if task == "classification":
        classes = np.unique(y)
        y, y_test, observed = (np.searchsorted(classes, labels) for labels in (y, y_test, observed))

    rate = int(percent[0]) / 100 if percent else 0.0
    if noise == "zeroed":
        observed = y * (rng.random(len(y)) >= rate)
    elif noise == "one-way":
        observed = corrupt(y, [[1, 0], [rate, 1 - rate]], seed=rng)
    elif noise != "real":
        observed = corrupt(y, noise, rate, X=X, seed=rng) if rate else y
    clean = np.arange(len(y)) % (len(y) // max(n_clean, 1)) == 0
    clean &= clean.cumsum() <= n_clean
    return Case(task, X, np.where(clean, y, observed), clean, y, observed, split.X_test, y_test)
