"""How often the intervals of `model.estimate` cover the truth, and their width beside ppi_py's.

Each draw verifies other random rows of the same table, and fits again.
"""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import audit_tables
import numpy as np
import pandas as pd
from audit_tables import AuditTable
from ppi_py import classical_mean_ci, ppi_mean_ci
from scipy.stats import norm, sem
from timing import print_table

import sprl
from sprl._base.types import Array
from sprl._data.columns.encoder import TableEncoder

LEVEL = 0.95
COLUMNS = ["shares or mean", "worst class", "noise rate", "error"]
COLUMNS += ["width / ppi_py's", "width / the sample's alone", "refused"]


def as_columns(table: AuditTable, labels: Array | pd.Series, classes: Array) -> Array:
    """Values whose means are wanted: the numbers, or an indicator of each class.

    A missing label gets the mean of the others.
    """
    labels = pd.Series(labels)
    values = pd.DataFrame({k: labels == k for k in classes} if table.has_classes else labels)
    values = values.astype(float).mask(labels.isna(), axis=0)
    return values.fillna(values.mean()).to_numpy()


def peer_widths(truth: Array, given: Array, verified: Array) -> dict[str, float]:
    """ppi_py's, with power tuning on the given labels, and from the verified rows alone."""
    ppi = ppi_mean_ci(truth[verified], given[verified], np.delete(given, verified), alpha=1 - LEVEL)
    return {
        "ppi": np.ptp(ppi),
        "plain": np.ptp(classical_mean_ci(truth[verified], alpha=1 - LEVEL)),
    }


def true_noise_rate(table: AuditTable, model: sprl.Model) -> float:
    """Among the unverified rows that have a label, which may be the majority of several."""
    noisy = model.issues(len(table.truth))
    return float(np.mean(noisy["given"] != table.truth[noisy["row"]]))


def error_on_test_rows(table: AuditTable, model: sprl.Model) -> tuple[float, float]:
    """The error rate or the RMSE, and the margin within which the test rows show it."""
    losses = table.test_losses(model)
    mean, margin = losses.mean(), norm.ppf((1 + LEVEL) / 2) * sem(losses * 1.0)
    return (mean, margin) if table.has_classes else (mean**0.5, margin / (2 * mean**0.5))


def records(table: AuditTable, n_verified: int, n_draws: int, **options: Any) -> Iterator[Any]:
    """One for each draw, quantity and class."""
    classes, main = np.unique(table.truth), "share" if table.has_classes else "mean"
    true_values, guesses = (as_columns(table, y, classes) for y in (table.truth, table.given))
    for draw in range(n_draws):
        rng = np.random.default_rng([n_verified, draw])
        verified = rng.choice(len(table.truth), n_verified, replace=False)
        model = table.fit(verified, **options)
        truths = {main: (true_values.mean(axis=0), 0.0), "error": error_on_test_rows(table, model)}
        if table.is_right_or_wrong:
            truths["noise_rate"] = true_noise_rate(table, model), 0.0
        for quantity, (truth, margin) in truths.items():
            try:
                found = model.estimate(quantity, level=LEVEL)
            except ValueError:
                yield {"quantity": quantity, "refused": True}
                continue
            middle, low, high = (found[name].to_numpy() for name in ("estimate", "low", "high"))
            reach = np.hypot(np.where(truth < middle, middle - low, high - middle), margin)
            covers = np.abs(truth - middle) <= reach + 1e-12
            for k, width in enumerate(high - low):
                record = {"quantity": quantity, "refused": False, "column": k, "covers": covers[k]}
                if quantity == main:
                    record |= {"width": width} | peer_widths(
                        true_values[:, k], guesses[:, k], verified
                    )
                yield record


def summary(found: pd.DataFrame) -> list[float]:
    """The `COLUMNS` for one table and one number of verified rows."""
    answered = found[~found["refused"]].astype({"covers": float})
    coverage = answered.groupby(["quantity", "column"])["covers"].mean().groupby("quantity").min()
    main = answered[answered["quantity"].isin(["share", "mean"])]
    return [
        main["covers"].mean(),
        *(coverage.get(quantity, np.nan) for quantity in ("share", "noise_rate", "error")),
        *(main["width"].mean() / main[peer].mean() for peer in ("ppi", "plain")),
        found["refused"].mean(),
    ]


@contextmanager
def encoding_once() -> Iterator[None]:
    """The encoding never depends on the labels' values, so the draws of one table can share it."""

    def first_result(function: Callable[..., Any]) -> Callable[..., Any]:
        results = []

        def remembered(*args: Any, **options: Any) -> Any:
            if not results:
                results.append(function(*args, **options))
            return results[0]

        return remembered

    fit, encode = first_result(TableEncoder.fit), first_result(TableEncoder.encode)
    with patch.multiple(TableEncoder, fit=fit, encode=encode):
        yield


def lines(args: argparse.Namespace, n_verified: int) -> Iterator[list[Any]]:
    results = pd.DataFrame(columns=COLUMNS, dtype=float)
    for name in filter(lambda name: args.only in name, audit_tables.TASKS):
        table = audit_tables.load(args.data, name, args.rows)
        with encoding_once():
            found = records(table, n_verified, args.draws, learner=args.learner, n_threads=1)
            results.loc[name] = summary(pd.DataFrame(found))
        yield [name, *results.loc[name]]
    yield from map(list, results.agg(["mean", "min", "max"]).itertuples())


def main() -> None:
    parser = audit_tables.parser(__doc__, most_rows=2000)
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--verified", type=int, nargs="+", default=[100, 300])
    parser.add_argument("--learner", default="linear")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for n_verified in args.verified:
        title = f"Coverage and width with {n_verified} verified rows"
        print_table(title, ["table", *COLUMNS], lines(args, n_verified))


if __name__ == "__main__":
    main()
