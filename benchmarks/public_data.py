"""Reads public data sets from a folder that the user supplies. docs/benchmarks.md names them."""

from __future__ import annotations

import argparse
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer

from sprl._base.types import Array


@dataclass(frozen=True)
class Split:
    X: Any
    y: Array  # the true labels
    X_test: Any
    y_test: Array
    y_observed: Array | None = None  # real noisy labels, where the data set has them


def parser(description: str | None, *, required: bool = False) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument(
        "--data", type=Path, required=required, help="a folder that holds NAME/data.csv.gz"
    )
    return arguments


def read(folder: Path, name: str) -> pd.DataFrame:
    return pd.read_csv(folder / name / "data.csv.gz", float_precision="round_trip")


def features_of(table: pd.DataFrame) -> Array:
    notes = ["label", "noisy_label", "majority_label", "split"]
    return np.ascontiguousarray(table.drop(columns=notes, errors="ignore"), dtype=float)


@cache
def load(folder: Path, name: str) -> Split:
    """The published split if there is one, else 30% held out. Text becomes TF-IDF."""
    table = read(folder, name)
    if "split" in table:
        train, test = table[table["split"] == "train"], table[table["split"] == "test"]
    else:
        test = table.sample(frac=0.3, random_state=0)
        train = table.drop(test.index)
    observed = None
    if "noisy_label" in table:
        train = train.dropna(subset="noisy_label")
        observed = train["noisy_label"].to_numpy().astype(train["label"].to_numpy().dtype)
    if "text" in table:
        vectorizer = TfidfVectorizer(sublinear_tf=True, min_df=2, max_features=20_000)
        X = vectorizer.fit_transform(train["text"])
        X_test = vectorizer.transform(test["text"])
    else:
        X, X_test = features_of(train), features_of(test)
    y, y_test = train["label"].to_numpy(), test["label"].to_numpy()
    if name == "blogfeedback":  # comment counts
        y, y_test = np.log1p(y), np.log1p(y_test)
    return Split(X, y, X_test, y_test, observed)
