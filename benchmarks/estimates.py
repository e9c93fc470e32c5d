"""How often the intervals of `model.estimate` cover the truth, and their width beside ppi_py's.

Each draw takes other training, verified and test rows from the data set, and fits again. With one
split for all draws, the gap that chance leaves between its two halves would count against every
interval for the model's error on new rows.
"""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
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
COLUMNS += ["width / ppi_py's", "width / the sample's alone", "ppi_py covers", "refused"]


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
    rest = np.delete(given, verified)
    low, high = np.ravel(ppi_mean_ci(truth[verified], given[verified], rest, alpha=1 - LEVEL))
    return {
        "ppi": high - low,
        "ppi covers": float(low <= truth.mean() <= high),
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


def given_labels(model: sprl.Model) -> pd.Series:
    """Of all rows, before any was verified. Of several, this is the majority or the mean."""
    audit = model._audit
    given, missing = audit.given.copy(), audit.missing.copy()
    before = audit.checked.before
    given[audit.clean], missing[audit.clean] = before.given, before.missing
    return pd.Series(given if model.classes is None else model.classes[given]).mask(missing)


class Trial(NamedTuple):
    """One fit, with what its estimates are compared to."""

    model: sprl.Model
    truths: dict[str, tuple[Any, float]]  # Each quantity's true value, and that value's margin.
    peers: list[dict[str, float]]  # The widths for each class's share, or for the mean.


def trial(table: AuditTable, verified: Array, **options: Any) -> Trial:
    model, classes = table.fit(verified, **options), np.unique(table.truth)
    values, guesses = (as_columns(table, y, classes) for y in (table.truth, given_labels(model)))
    main = "share" if table.has_classes else "mean"
    truths = {main: (values.mean(axis=0), 0.0), "error": error_on_test_rows(table, model)}
    if table.is_right_or_wrong:
        truths["noise_rate"] = true_noise_rate(table, model), 0.0
    peers = [peer_widths(*pair, verified) for pair in zip(values.T, guesses.T, strict=True)]
    return Trial(model, truths, peers)


def trials(args: argparse.Namespace, name: str, draw: int) -> dict[int, Trial]:
    """One for each number of verified rows."""
    table, found = audit_tables.load(args.data, name, args.rows, seed=draw), {}
    with encoding_once():
        for n_verified in args.verified:
            rng = np.random.default_rng([n_verified, draw])
            verified = rng.choice(len(table.truth), n_verified, replace=False)
            found[n_verified] = trial(table, verified, learner=args.learner, n_threads=1)
    return found


def records(trial: Trial) -> Iterator[dict[str, Any]]:
    """One for each quantity and class."""
    for quantity, (truth, margin) in trial.truths.items():
        try:
            found = trial.model.estimate(quantity, level=LEVEL)
        except ValueError:
            yield {"quantity": quantity, "refused": True}
            continue
        middle, low, high = (found[name].to_numpy() for name in ("estimate", "low", "high"))
        reach = np.hypot(np.where(truth < middle, middle - low, high - middle), margin)
        covers = np.abs(truth - middle) <= reach + 1e-12
        for k, width in enumerate(high - low):
            record = {"quantity": quantity, "refused": False, "column": k, "covers": covers[k]}
            if quantity in ("share", "mean"):
                record |= {"width": width} | trial.peers[k]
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
        main["ppi covers"].mean(),
        found["refused"].mean(),
    ]


@contextmanager
def encoding_once() -> Iterator[None]:
    """The encoding never depends on the labels' values, so the fits of one table can share it."""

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


def summaries(args: argparse.Namespace, name: str) -> dict[int, list[float]]:
    """For each number of verified rows."""
    found: dict[int, list[Any]] = {n_verified: [] for n_verified in args.verified}
    for draw in range(args.first, args.first + args.draws):
        for n_verified, each in trials(args, name, draw).items():
            found[n_verified] += records(each)
    return {n_verified: summary(pd.DataFrame(each)) for n_verified, each in found.items()}


def main() -> None:
    parser = audit_tables.parser(__doc__, most_rows=2000)
    parser.add_argument("--first", type=int, default=200, help="earlier draws served for tuning")
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--verified", type=int, nargs="+", default=[100, 300])
    parser.add_argument("--learner", default="linear")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    tables = {name: summaries(args, name) for name in audit_tables.TASKS if args.only in name}
    for n_verified in args.verified:
        results = pd.DataFrame({name: each[n_verified] for name, each in tables.items()}).T
        results = pd.concat([results, results.agg(["mean", "min", "max"])])
        title = f"Coverage and width with {n_verified} verified rows"
        print_table(title, ["table", *COLUMNS], map(list, results.itertuples()))


if __name__ == "__main__":
    main()
