"""The bare call on public data: test error, the audit's quality, and time, beside the peers."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import peers
import public_data
from cases import TASKS, Case, build
from sklearn.metrics import average_precision_score
from threadpoolctl import threadpool_limits
from timing import best_time, duration, peer_time, print_machine, print_table

import sprl
from sprl._base.types import Array

OUTLIERS = {"phones": "15-20; 14 and 21 in part", "stackloss": "1, 3, 4, 21", "hbk": "1-10"}


def fit(case: Case, **options: Any) -> sprl.Model:
    return sprl.fit(case.X, case.y, case.clean, task=case.task, **options)


def calibration_error(chances: Array, wrong: Array) -> float:
    """The mean gap between stated chance and observed share, over ten bins."""
    return float(
        np.abs(np.bincount((chances * 9.999).astype(int), chances - wrong)).sum() / len(wrong)
    )


def against_peers(data: Path, task: str, seed: int, audits: list[list[Any]]) -> Iterator[list[Any]]:
    excess, ratios = [], []
    for name in (name for name in TASKS if TASKS[name] == task):
        case = build(data, name, task, seed)
        ours, model = best_time(partial(fit, case), 0.5)
        theirs, cleanlab = peer_time(partial(peers.Cleanlab, case.X, case.y, task), 0.5)
        tuned = partial(peers.tuned, case.X, task=task)
        models = tuned(case.y_true), model, tuned(case.y, rows=case.clean), tuned(case.y), cleanlab
        errors = np.array([case.error(each) for each in models])
        excess.append(np.maximum(errors - errors[0], 0))
        ratios.append(theirs / ours)
        yield [name, *errors, duration(ours), f"{ratios[-1]:.0f}x"]

        noisy, wrong = ~case.clean, case.y != case.y_true
        if task == "classification" and wrong.any():
            suspicions = model.issue_probability, cleanlab.suspicion()
            precisions = [average_precision_score(wrong[noisy], each[noisy]) for each in suspicions]
            informed = fit(case, original_y=case.y_original)
            rates = wrong[noisy].mean(), model.noise_rate, informed.noise_rate
            gap = calibration_error(model.issue_probability[noisy], wrong[noisy])
            audits.append([name, *precisions, *rates, gap])
    yield [
        "**mean excess**",
        *np.mean(excess, axis=0),
        "",
        f"**{np.exp(np.log(ratios).mean()):.0f}x**",
    ]


def by_clean_rows(data: Path) -> Iterator[list[Any]]:
    """Pairs of data and noise that are not among the cases above."""
    names = {
        "regression": [
            "abalone uniform 50",
            "california_housing units 40",
            "seoul_tmax_forecast shuffled 60",
        ],
        "classification": ["satimage instance 30", "spambase symmetric 40", "trec_weak pair 30"],
    }
    for n_clean in (0, 5, 20, 100, 500, 2000):
        row: list[Any] = [n_clean]
        for task, each in names.items():
            errors = []
            for case in (
                build(data, name, task, seed, n_clean) for name in each for seed in (50, 51, 52)
            ):
                plain = [sprl.baselines.all_rows] + [sprl.baselines.clean_only] * (n_clean > 0)
                rivals = [case.error(f(case.X, case.y, case.clean, task=task)) for f in plain]
                errors.append([case.error(fit(case)), min(rivals)])
            row += list(np.mean(errors, axis=0))
        yield row


def outliers(data: Path) -> Iterator[list[str]]:
    for name, known in OUTLIERS.items():
        table = public_data.read(data, name)
        model = sprl.fit(public_data.features_of(table), table["label"], task="regression")
        yield [name, known, ", ".join(map(str, sorted(model.issues()["row"] + 1)))]


def main() -> None:
    parser = public_data.parser(__doc__, required=True)
    parts = ["regression", "classification", "clean-rows", "outliers"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--seed", type=int, default=100)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    threadpool_limits(1)  # for the untimed peers, which two BLAS libraries at once slow down
    print_machine()
    audits: list[list[Any]] = []
    header = [
        "case",
        "true labels",
        "sprl",
        "clean only",
        "all rows",
        "cleanlab",
        "sprl's time",
        "quicker than cleanlab",
    ]
    for task in parts[:2]:
        if task in args.only:
            print_table(task.title(), header, against_peers(args.data, task, args.seed, audits))
    if audits:
        header = [
            "case",
            "precision",
            "cleanlab's",
            "noise rate",
            "estimate",
            "with original_y",
            "calibration error",
        ]
        print_table("Finding wrong labels", header, audits)
    if "clean-rows" in args.only:
        header = [
            "clean rows",
            "regression",
            "better baseline",
            "classification",
            "better baseline",
        ]
        print_table("Other clean sets", header, by_clean_rows(args.data))
    if "outliers" in args.only:
        print_table("No clean rows", ["data", "known outliers", "issues()"], outliers(args.data))


if __name__ == "__main__":
    main()
