"""Which rows are worth verifying next, and what pacing a non-linear estimator gains."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import public_data
from cases import TASKS, Case, build
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from timing import print_table

import sprl

BUDGET = 100
SEEDS = {"regression": 20, "classification": 5}  # the smaller gain needs more to show


def fit(case: Case, **options: Any) -> sprl.Model:
    return sprl.fit(case.X, case.y, case.clean, task=case.task, **options)


def after_verifying(case: Case, rows: Any) -> float:
    clean = case.clean | np.isin(np.arange(len(case.y)), rows)
    return case.error(fit(replace(case, clean=clean, y=np.where(clean, case.y_true, case.y))))


def verification(data: Path) -> Iterator[list[Any]]:
    for task in ("regression", "classification"):
        errors = []
        for name in (name for name in TASKS if TASKS[name] == task):
            for seed in range(SEEDS[task]):
                case = build(data, name, task, seed)
                model, rng = fit(case), np.random.default_rng(seed)
                chosen = (
                    rng.choice(np.flatnonzero(~case.clean), BUDGET, replace=False),
                    model.issues(BUDGET)["row"],
                    model.next_to_verify(BUDGET),
                )
                errors.append(
                    [case.error(model), *(after_verifying(case, rows) for rows in chosen)]
                )
        gains = np.subtract(*np.transpose(errors)[[1, 3]])
        spread = gains.std() / np.sqrt(len(gains))
        yield [
            task,
            *(f"{e:.4f}" for e in np.mean(errors, axis=0)),
            f"{gains.mean():.4f} ± {spread:.4f}",
        ]


def boosting(data: Path) -> Iterator[list[Any]]:
    trees = {
        "regression": HistGradientBoostingRegressor(random_state=0),
        "classification": HistGradientBoostingClassifier(random_state=0),
    }
    for name in (
        "california_housing uniform 70",
        "california_housing shuffled 50",
        "spambase one-way 60",
        "satimage pair 45",
    ):
        case = build(data, name, TASKS[name], seed=0)
        model = trees[case.task]
        yield [
            name,
            case.error(fit(case)),
            case.error(clone(model).fit(case.X[case.clean], case.y[case.clean])),
            case.error(clone(model).fit(case.X, case.y)),
            case.error(fit(case, estimator=model)),
            case.error(clone(model).fit(case.X, case.y_true)),
        ]


def main() -> None:
    data = public_data.parser(__doc__, required=True).parse_args().data
    warnings.simplefilter("ignore", sprl.SPRLWarning)
    header = ["task", "before", "random rows", "issues()", "next_to_verify()", "gain over random"]
    print_table(f"Mean test error after verifying {BUDGET} more rows", header, verification(data))
    header = [
        "case",
        "linear sprl",
        "trees, clean only",
        "trees, all rows",
        "paced trees",
        "trees, true labels",
    ]
    print_table("Gradient boosting: test error", header, boosting(data))


if __name__ == "__main__":
    main()
