"""Labels from several sources, models and measurements: how good `labels()` is, and how quick.

With --data, public tables with real noise are compared with their peers, which all get the same 100
verified rows. The timings use made-up votes, and need no data.
"""

from __future__ import annotations

import resource
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import audit_tables
import numpy as np
import pandas as pd
import public_data
from audit_tables import AuditTable
from cleanlab.filter import find_label_issues
from cleanlab.multiannotator import get_label_quality_multiannotator
from crowdkit.aggregation import DawidSkene
from review import encoded
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import KFold, cross_val_predict
from timing import best_time, duration, print_machine, print_table

import sprl
from sprl._base.types import Array
from sprl._data.options import default_threads
from sprl._data.provenance import Provenance, SourceAnswers
from sprl._data.targets import Targets
from sprl._noise.confusions import ConfusionFit

N_VERIFIED, MOST_ROWS = 100, 6000
N_SOURCES, ANSWERS_A_ROW, N_CLASSES = 100, 5, 4
PEER_ROWS, LARGE_ROWS = 100_000, 1_000_000
PEERS = ["majority or mean", "Dawid-Skene", "cleanlab"]


def dawid_skene(rows: Array, sources: Array, labels: Array, known: pd.Series) -> pd.Series:
    """crowd-kit's, at its defaults."""
    answers = pd.DataFrame({"task": rows, "worker": sources, "label": labels})
    return DawidSkene().fit_predict(answers, known[known.index.isin(rows)])


def peer_labels(table: AuditTable, verified: Array) -> dict[str, Array]:
    """A linear model of the features fills in the rows that no source answered."""
    X, truth = encoded(table.features), pd.Series(table.truth)
    if not table.has_classes:
        means = truth.iloc[verified].combine_first(table.sources.mean(axis=1))
        model = RidgeCV(np.logspace(-1, 4, 6)).fit(X[means.notna().to_numpy()], means.dropna())
        return {PEERS[0]: np.where(means.isna(), model.predict(X), means)}

    classes = pd.Index(np.unique(truth))
    answers = table.sources.apply(classes.get_indexer).replace(-1, np.nan)
    known = pd.Series(classes.get_indexer(truth)).iloc[verified]
    votes = known.combine_first(answers.mode(axis=1)[0])
    rows, y = votes.dropna().index.to_numpy(), votes.dropna().to_numpy(int)
    model, folds = LogisticRegression(max_iter=500), KFold(5, shuffle=True, random_state=0)
    chances = cross_val_predict(model, X[rows], y, cv=folds, method="predict_proba")
    found = {PEERS[0]: votes}
    if answers.shape[1] == 1:
        flagged = find_label_issues(y, chances, n_jobs=1)
        found["cleanlab"] = pd.Series(np.where(flagged, chances.argmax(axis=1), y), rows)
    else:
        cells = np.nonzero(answers.notna())
        found["Dawid-Skene"] = dawid_skene(*cells, answers.to_numpy()[cells], known)
        answered = answers.iloc[rows].notna().any(axis=1).to_numpy()
        crowd = answers.iloc[rows[answered]].dropna(axis=1, how="all")
        crowdlab = get_label_quality_multiannotator(crowd, chances[answered], verbose=False)
        found["cleanlab"] = crowdlab["label_quality"]["consensus_label"]
    guesses = pd.Series(model.fit(X[rows], y).predict(X))
    filled = {name: each.combine_first(guesses).to_numpy(int) for name, each in found.items()}
    return {name: classes.to_numpy()[codes] for name, codes in filled.items()}


def label_errors(table: AuditTable, seed: int) -> dict[str, float]:
    """On the unverified rows: the error rate, or the RMSE in deviations of the true labels."""
    order = np.random.default_rng(seed).permutation(len(table.truth))
    verified, rest = order[:N_VERIFIED], order[N_VERIFIED:]
    found = {"sprl": table.fit(verified).labels(), **peer_labels(table, verified)}
    truth = table.truth[rest]
    if table.has_classes:
        return {name: np.mean(each[rest] != truth) for name, each in found.items()}
    return {
        name: np.sqrt(np.mean((x[rest] - truth) ** 2) / truth.var()) for name, x in found.items()
    }


def accuracy_rows(folder: Any, n_seeds: int) -> Iterator[list[Any]]:
    for name in audit_tables.TASKS:
        if name.endswith("real"):
            table = audit_tables.load(folder, name, MOST_ROWS)
            errors = pd.DataFrame([label_errors(table, seed) for seed in range(n_seeds)]).mean()
            cells = [errors.get(method, "") for method in ("sprl", *PEERS)]
            yield [name.split()[0], table.sources.shape[1], *cells]


class Votes:
    """Each row has a few weak features, and answers from a few of many sources."""

    def __init__(self, n_rows: int, n_sources: int = N_SOURCES) -> None:
        rng = np.random.default_rng(0)
        self.X = rng.standard_normal((n_rows, N_CLASSES), np.float32)
        self.truth = (self.X + rng.gumbel(size=self.X.shape)).argmax(axis=1)
        # One source from each equal block of them, so that none answers a row twice.
        block = n_sources // ANSWERS_A_ROW
        picks = rng.integers(block, size=(n_rows, ANSWERS_A_ROW), dtype=np.int32)
        self.sources = (picks + block * np.arange(ANSWERS_A_ROW, dtype=np.int32)).ravel()
        self.rows, self.n_sources = np.repeat(np.arange(n_rows), ANSWERS_A_ROW), n_sources
        wrong = rng.random(len(self.rows)) < rng.uniform(0.05, 0.7, n_sources)[self.sources]
        shifts = wrong * rng.integers(1, N_CLASSES, len(wrong))
        self.labels = (self.truth[self.rows] + shifts) % N_CLASSES
        self.known = pd.Series(self.truth[:N_VERIFIED])

    def table(self) -> pd.DataFrame:
        """With sparse columns, so that the table itself takes memory only for the answers."""
        columns: dict[str, Any] = {f"x{k}": each for k, each in enumerate(self.X.T)}
        for source in range(self.n_sources):
            cells, own = np.full(len(self.truth), np.nan, np.float32), self.sources == source
            cells[self.rows[own]] = self.labels[own]
            columns[f"source {source}"] = pd.arrays.SparseArray(cells)
        return pd.DataFrame(columns | {"checked": self.known.reindex(range(len(self.truth)))})

    def by_fit_table(self, table: pd.DataFrame) -> Array:
        sources = list(table.filter(like="source"))
        return sprl.fit_table(table, sources, verified="checked", learner="linear").labels()

    def by_sources_alone(self) -> Array:
        """The part of the fit that does what Dawid-Skene does, without the features."""
        n_rows, threads = len(self.truth), default_threads()
        starts, clean = np.arange(n_rows + 1) * ANSWERS_A_ROW, np.arange(n_rows) < N_VERIFIED
        answers = SourceAnswers(starts, self.sources, self.labels * 1.0, self.n_sources)
        y, nothing = (self.truth * clean).astype(np.int32), np.zeros(n_rows, bool)
        known = y, np.arange(N_CLASSES), nothing, clean, np.ones(n_rows)
        targets = Targets(*known, provenance=Provenance(answers))
        fit = ConfusionFit(targets, threads)
        return fit.refined(fit.first(), None).log_likelihoods(targets, threads).argmax(axis=1)

    def by_dawid_skene(self) -> Array:
        return dawid_skene(self.rows, self.sources, self.labels, self.known).sort_index().to_numpy()


def speed_rows() -> Iterator[list[Any]]:
    votes = Votes(PEER_ROWS)
    table = votes.table()
    runs = {
        "crowd-kit's Dawid-Skene": best_time(votes.by_dawid_skene),
        "sprl's model of the sources": best_time(votes.by_sources_alone),
        "`fit_table` and `labels()`": best_time(lambda: votes.by_fit_table(table), budget=3),
    }
    peer, _ = next(iter(runs.values()))
    for name, (seconds, labels) in runs.items():
        yield [name, duration(seconds), f"{peer / seconds:.1f}x", np.mean(labels != votes.truth)]


def cost(table: pd.DataFrame) -> tuple[float, float, Array]:
    """In a new process: the seconds, the megabytes added to the peak, and the labels."""
    small = Votes(2000)
    small.by_fit_table(small.table())
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    labels = small.by_fit_table(table)
    elapsed = time.perf_counter() - start
    return elapsed, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024, labels


def growth_rows() -> Iterator[list[Any]]:
    # A forked child's peak starts at its parent's size, so children come from a small server.
    with ProcessPoolExecutor(1, get_context("forkserver"), max_tasks_per_child=1) as pool:
        for n_rows, n_sources in (250_000, 100), (250_000, 400), (LARGE_ROWS, 100):
            votes = Votes(n_rows, n_sources)
            seconds, megabytes, labels = pool.submit(cost, votes.table()).result()
            sizes = f"{n_rows:,}", n_sources, f"{len(votes.rows):,}"
            yield [*sizes, duration(seconds), f"{megabytes:.0f} MB", np.mean(labels != votes.truth)]


def main() -> None:
    parser = public_data.parser(__doc__)
    parser.add_argument("--only", choices=["accuracy", "speed", "growth"])
    parser.add_argument("--seeds", type=int, default=1, help="errors are means over so many")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    print_machine()
    if args.data and args.only in (None, "accuracy"):
        header = ["table", "sources", "sprl", *PEERS]
        print_table("Error of the final labels", header, accuracy_rows(args.data, args.seeds))
    if args.only in (None, "speed"):
        title = f"{PEER_ROWS:,} rows, {N_SOURCES} sources, {ANSWERS_A_ROW} answers a row"
        print_table(title, ["method", "time", "quicker", "wrong labels"], speed_rows())
    if args.only in (None, "growth"):
        header = ["rows", "sources", "answers", "time", "added memory", "wrong labels"]
        print_table("Growth of `fit_table` and `labels()`", header, growth_rows())


if __name__ == "__main__":
    main()
