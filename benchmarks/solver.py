"""The solver under the paper's preset: speed, memory and digits, beside plain alternatives."""

from __future__ import annotations

import json
import multiprocessing
import resource
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import public_data
import python_loops
from scipy import sparse
from sklearn.linear_model import Ridge
from timing import best_time, duration, peer_time, print_machine, print_table

import sprl
from sprl._base.types import Array
from sprl.datasets import corrupt, make_classification, make_regression

paper = partial(sprl.fit, preset="paper")
Case = tuple[str, Any, Array, Array]  # a name, X, y and the clean mask

DENSE = [(1_000, 20), (5_000, 200), (10_000, 400), (200_000, 50), (100_000, 200), (1_000_000, 100)]


def generated(make: Any, n: int, p: int) -> Case:
    data = make(100, n - 100, p)
    return f"{n:,} x {p:,}", data.X, data.y, np.isin(np.arange(n), data.clean_idx)


def corrupted(name: str, X: Any, y: Array, noise: str) -> Case:
    clean = np.random.default_rng(0).permutation(len(y)) < 100
    return f"{name}, {X.shape[0]:,} x {X.shape[1]:,}", X, corrupt(y, noise, 0.3, clean), clean


def sparse_cases(data: Path | None) -> Iterator[Case]:
    rng = np.random.default_rng(0)
    X = sparse.random(30_000, 10_000, density=0.003, format="csr", random_state=rng) / 3
    yield corrupted("sparse", X, np.where(X @ rng.normal(size=10_000) > 0, 1, -1), "symmetric")
    if data:
        imdb = public_data.load(data, "imdb")
        yield corrupted("IMDB", imdb.X, 2 * imdb.y - 1, "symmetric")


def dense_rows(data: Path | None) -> Iterator[list[str]]:
    def cases() -> Iterator[Case]:
        yield from (generated(make_regression, *shape) for shape in DENSE)
        if data:
            blog = public_data.load(data, "blogfeedback")
            yield corrupted("BlogFeedback", blog.X, blog.y, "uniform")

    loops = [python_loops.python_lists, python_loops.numpy_refit, python_loops.numpy_updated_gram]
    for name, X, y, clean in cases():
        ours, model = best_time(partial(paper, X, y, clean))
        row = [name, duration(ours)]
        for loop in loops:
            if loop is python_loops.python_lists and X.size > 20_000:
                row.append("")
                continue
            theirs, run = peer_time(partial(loop, X, y, clean))
            np.testing.assert_array_equal(model.selected, run.selected)
            np.testing.assert_allclose(model.decision_function(X), X @ run.coef, atol=1e-6)
            row.append(f"{theirs / ours:.1f}x")
        yield [*row, f"{ours / peer_time(partial(Ridge().fit, X, y))[0]:.2f}"]


def against_loop(cases: list[Case], loop: Any, **options: Any) -> Iterator[list[str]]:
    for name, X, y, clean in cases:
        ours, model = best_time(partial(paper, X, y, clean, **options), budget=2)
        # These peers use no BLAS threads, except Ridge on dense X.
        measure = peer_time if loop is python_loops.around_ridge else best_time
        (theirs, run), (lazy, _) = (measure(partial(loop, X, y, clean, b)) for b in (False, True))
        yield [
            name,
            duration(ours),
            f"{theirs / ours:.1f}x",
            f"{lazy / ours:.1f}x",
            f"{model.history.objective[-1]:,.2f}",
            f"{run.objective:,.2f}",
            f"{np.mean(model.selected == run.selected):.2%}",
        ]


def extra_memory(n: int, p: int, classes: bool, preset: str | None) -> float:
    """The rise in peak resident memory during a fit, as a share of X. Needs Linux."""
    data = (make_classification if classes else make_regression)(100, n - 100, p)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    sprl.fit(data.X, data.y, data.clean_idx, preset=preset)
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return (1024 * int(peak) - before) / data.X.nbytes


def extra_memory_in_fresh_process(*arguments: Any) -> float:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return fresh.submit(extra_memory, *arguments).result()


def memory_rows() -> Iterator[list[str]]:
    for preset in ("paper", None):
        share = extra_memory_in_fresh_process(1_000_000, 100, False, preset)
        yield [preset or "defaults", f"{share:.1%}"]


def digit_rows(data: Path) -> Iterator[list[str]]:
    for name, degree in (("longley", 1), ("norris", 1), ("pontius", 2)):
        table = public_data.read(data, f"nist_{name}")
        X = np.hstack([public_data.features_of(table) ** (k + 1) for k in range(degree)])
        certified = json.loads((data / f"nist_{name}" / "certified.json").read_text())["estimate"]
        options = {"loss": "squared", "alpha": 0, "theta": 0, "fit_intercept": True}
        model = paper(X, table["label"], np.ones(len(X), bool), **options)
        error = np.abs(np.array([model.intercept, *model.coef]) / certified - 1).max()
        yield [name.title(), f"{-np.log10(max(error, 1e-15)):.1f}"]


def main() -> None:
    parser = public_data.parser(__doc__)
    parts = ["squared", "iterative", "hinge", "sparse-hinge", "memory", "digits"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    args = parser.parse_args()
    warnings.simplefilter("ignore")  # LinearSVC runs out of iterations
    print_machine()
    beside = [
        "rows x features",
        "sprl",
        "speed-up",
        "over the lazy loop",
        "sprl's J",
        "the loop's J",
        "same mask",
    ]
    if "squared" in args.only:
        header = ["Python lists", "NumPy, refit", "NumPy, updated Gram", "time / one Ridge.fit"]
        print_table("Squared loss", ["rows x features", "sprl", *header], dense_rows(args.data))
    if "iterative" in args.only:
        cases = [generated(make_regression, 1_000, 5_000), *sparse_cases(args.data)]
        rows = against_loop(cases, python_loops.around_ridge, loss="squared")
        print_table("Squared loss, wide or sparse, beside a loop around Ridge", beside, rows)
    if "hinge" in args.only:
        shapes = [(5_000, 200), (5_000, 400), (10_000, 200), (30_000, 50)]
        cases = [generated(make_classification, *shape) for shape in shapes]
        cases.append(generated(partial(make_classification, rate=0.25), 8_000, 170))
        rows = against_loop(cases, python_loops.around_linear_svc, theta=0)
        print_table("Hinge loss, beside a loop around LinearSVC", beside, rows)
    if "sparse-hinge" in args.only:
        rows = against_loop(list(sparse_cases(args.data)), python_loops.around_linear_svc, theta=0)
        print_table("Hinge loss, sparse, beside a loop around LinearSVC", beside, rows)
    if "memory" in args.only:
        print_table("Memory at 1,000,000 x 100", ["fit", "beyond the inputs / X"], memory_rows())
    if "digits" in args.only and args.data:
        print_table("NIST certified values", ["data", "correct digits"], digit_rows(args.data))


if __name__ == "__main__":
    main()
