"""The review loop: correct the 100 most suspect labels, fit again, and repeat.

It starts from 100 random verified rows. The peer ranks by cleanlab's label quality, from a tuned
and cross-validated logistic regression, and also fits again after each round.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any

import audit_tables
import numpy as np
import pandas as pd
from audit_tables import AuditTable
from cleanlab.rank import get_label_quality_scores
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from timing import print_table

from sprl._base.types import Array

N_VERIFIED = BATCH = 100
COMPARED_ROUNDS = 3


def rounds(table: AuditTable, verified: Array, n_rounds: int, **options: Any) -> Iterator[Any]:
    """The state before each round and after the last, and what the next round finds."""
    reviewed = np.empty(0, int)
    for _ in range(n_rounds + 1):
        model = table.fit(verified, reviewed, **options)
        left = model.issues(len(table.truth))
        wrong = (left["given"] != table.truth[left["row"]]).to_numpy()
        yield {
            "test error": table.test_error(model),
            "true rate": wrong.mean(),
            "noise_rate": model.noise_rate,
            "expected": left["probability"][:BATCH].sum(),
            "found": wrong[:BATCH].sum(),
        }
        reviewed = np.union1d(reviewed, left["row"][:BATCH])


def encoded(features: pd.DataFrame) -> Any:
    if "text" in features:
        vectorizer = TfidfVectorizer(min_df=2, ngram_range=(1, 2), sublinear_tf=True)
        return vectorizer.fit_transform(features["text"].fillna(""))
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    return make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")), remainder=OneHotEncoder()
    ).fit_transform(features)


def cleanlab_finds(table: AuditTable, verified: Array) -> int:
    checked, given = np.isin(np.arange(len(table.truth)), verified), table.given
    rows = np.flatnonzero(given.notna() | checked)
    classes, truth = np.unique(table.truth[rows], return_inverse=True)
    X, checked = encoded(table.features)[rows], checked[rows]
    y = np.where(checked, truth, pd.Index(classes).get_indexer(given.iloc[rows]))
    folds, n_wrong = KFold(5, shuffle=True, random_state=0), np.sum(y != truth)
    grid = {"C": np.logspace(-3, 2, 6)}
    search = GridSearchCV(LogisticRegression(max_iter=300), grid, cv=3, scoring="neg_log_loss")
    peer = search.fit(X, y).best_estimator_
    for _ in range(COMPARED_ROUNDS):
        chances = cross_val_predict(peer, X, y, cv=folds, method="predict_proba")
        quality = get_label_quality_scores(np.unique(y, return_inverse=True)[1], chances)
        batch = np.argsort(np.where(checked, np.inf, quality))[:BATCH]
        y[batch], checked[batch] = truth[batch], True
    return int(n_wrong - np.sum(y != truth))


def summary(table: AuditTable, seed: int, n_rounds: int, **options: Any) -> dict[str, float]:
    verified = np.random.default_rng(seed).choice(len(table.truth), N_VERIFIED, replace=False)
    run = pd.DataFrame(rounds(table, verified, n_rounds, **options))
    line = {"test error, first": run["test error"].iloc[0], "last": run["test error"].iloc[-1]}
    if table.is_right_or_wrong:
        line["noise_rate is off by"] = (run["noise_rate"] - run["true rate"]).abs().mean()
        line["expected finds are off by"] = (run["expected"] - run["found"]).abs().mean()
    if table.is_real and table.has_classes:
        line["300 reviews find"] = run["found"][:COMPARED_ROUNDS].sum()
        line["cleanlab's"] = cleanlab_finds(table, verified)
    return line


def main() -> None:
    parser = audit_tables.parser(__doc__, most_rows=6000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--learner", default="auto")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    lines = {}
    for name in filter(lambda name: args.only in name, audit_tables.TASKS):
        table = audit_tables.load(args.data, name, args.rows)
        runs = [
            summary(table, seed, args.rounds, learner=args.learner, n_threads=1)
            for seed in range(args.seeds)
        ]
        lines[name] = pd.DataFrame(runs).mean().to_dict()
    results = pd.DataFrame(list(lines.values()), index=list(lines))
    if "cleanlab's" in results:
        results["ratio"] = results["300 reviews find"] / results["cleanlab's"]
    results.loc["mean"] = results.mean()
    print_table(f"{args.rounds} rounds", ["table", *results], map(list, results.itertuples()))


if __name__ == "__main__":
    main()
