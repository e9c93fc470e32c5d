"""Raw public tables whose true labels are known, for simulating the people who check labels."""

from __future__ import annotations

import argparse
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import public_data

import sprl
from sprl._base.types import Array
from sprl.datasets import corrupt

# The data set, its noise and that noise's rate. "real" is the data set's own.
CLASSES = """
politeness_gpt4o real, stance_gpt4o real, youtube_rules real, sms_rules real, trec_rules real,
labelme_workers real, polarity_workers real, nhanes_diabetes real, adult none,
adult symmetric 30, adult one-way 50, adult symmetric 80 segment, satimage pair 45,
spambase symmetric 30"""
NUMBERS = """
sst_phrases_gpt4o real, movie_ratings_workers real, bandgap_dft real, seoul_tmax_forecast real,
diamonds shuffled 40, diamonds units 10, hotel_rates none, hotel_rates zeroed 40,
hotel_rates shifted 80 segment, california_housing uniform 70"""
TASKS = {
    name.strip(): task
    for task, names in (("classification", CLASSES), ("regression", NUMBERS))
    for name in names.split(",")
}
TRAINING_SHARE = 0.75
SEGMENTS = {
    "adult": "occupation in ['Sales', 'Craft-repair']",
    "hotel_rates": "market_segment == 'direct'",
}


@dataclass(frozen=True)
class AuditTable:
    name: str
    features: pd.DataFrame
    sources: pd.DataFrame  # the label columns
    truth: Array
    test_features: pd.DataFrame
    test_truth: Array

    @property
    def has_classes(self) -> bool:
        return TASKS[self.name] == "classification"

    @property
    def is_real(self) -> bool:
        return self.name.endswith("real")

    @property
    def is_right_or_wrong(self) -> bool:
        """Real numeric labels are nearly all a little off, so they have no true noise rate."""
        return self.has_classes or not self.is_real

    def fit(self, verified: Array, reviewed: Array | None = None, **options: Any) -> sprl.Model:
        """With the true labels of the rows at those positions."""
        truth, labels = pd.Series(self.truth), list(self.sources)
        table = pd.concat([self.features, self.sources], axis=1)
        table = table.assign(verified=truth.iloc[verified])
        if reviewed is not None and len(reviewed):
            table, options["reviewed"] = table.assign(reviewed=truth.iloc[reviewed]), "reviewed"
        label = labels if len(labels) > 1 else labels[0]
        return sprl.fit_table(table, label, verified="verified", task=TASKS[self.name], **options)

    def test_losses(self, model: sprl.Model) -> Array:
        """Whether each test row's class is wrong, or else its squared error."""
        predicted = model.predict(self.test_features)
        if self.has_classes:
            return predicted != self.test_truth
        return (predicted - self.test_truth) ** 2

    def test_error(self, model: sprl.Model) -> float:
        """The error rate, or the RMSE in standard deviations of the true labels."""
        loss = self.test_losses(model).mean()
        return float(loss if self.has_classes else np.sqrt(loss / self.test_truth.var()))

    @cached_property
    def given(self) -> pd.Series:
        """The label that sprl judges, which is the majority or the mean if there are several."""
        model = self.fit(np.empty(0, int), learner="linear")
        return model.issues(len(self.truth))["given"].reindex(self.features.index)


def parser(description: str | None, most_rows: int) -> argparse.ArgumentParser:
    arguments = public_data.parser(description, required=True)
    arguments.add_argument("--only", default="", help="tables whose name contains this")
    arguments.add_argument("--rows", type=int, default=most_rows, help="the most rows of a table")
    return arguments


_read = lru_cache(maxsize=1)(public_data.read)


def load(folder: Path, name: str, most_rows: int, seed: int = 0) -> AuditTable:
    """The test rows come from the published training split too, so that they are like the rest."""
    dataset, noise, *details = name.split()
    table = _read(folder, dataset).sample(frac=1, random_state=seed)
    table = table[table["split"] == "train"] if "split" in table else table
    n_rows = min(most_rows, int(TRAINING_SHARE * len(table)))
    train, test = table[:n_rows].reset_index(drop=True), table[n_rows : n_rows + most_rows]
    truth, sources = train["label"].to_numpy(), train.filter(regex="^source_")
    notes = ["label", "noisy_label", "noisy_confidence", "split", *sources]
    if noise == "real":
        sources = sources.dropna(axis=1, how="all") if sources.shape[1] else train[["noisy_label"]]
    else:
        given = _corrupted(truth, noise, int(details[0]) / 100) if details else truth
        inside = train.eval(SEGMENTS[dataset]) if "segment" in details else True
        sources = pd.DataFrame({"noisy_label": np.where(inside, given, truth)})
    features, test_features = (each.drop(columns=notes, errors="ignore") for each in (train, test))
    return AuditTable(name, features, sources, truth, test_features, test["label"].to_numpy())


def _corrupted(truth: Array, noise: str, rate: float) -> Array:
    if noise == "one-way":
        return corrupt(truth, [[1, 0], [rate, 1 - rate]])
    if noise == "zeroed":
        return np.where(np.random.default_rng(0).random(len(truth)) < rate, 0, truth)
    return corrupt(truth, noise, rate)
