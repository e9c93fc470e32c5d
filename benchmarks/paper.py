"""Figures 1 and 2 and Tables 2 and 3 of Zhang et al. (2020), over five seeds."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import peers
import public_data
from cases import Case, build
from matplotlib import pyplot as plt
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.metrics import f1_score, mean_absolute_error
from threadpoolctl import threadpool_limits
from timing import CORES, print_table

import sprl
from sprl import baselines
from sprl._base.types import Array
from sprl.datasets import corrupt, make_classification, make_regression

SEEDS = range(5)
CLEAN_SETS = 50  # LR-CL varies too much between clean sets for five to fix a ratio to it
PERCENTS = (10, 30, 50, 70, 90)
TABLE_3 = [(200, 100, 5000), (400, 100, 5000), (200, 200, 5000), (200, 200, 10_000)]
Scores = dict[str, Any]  # by method


def fit_all(X: Any, y: Array, clean: Array, task: str) -> dict[str, Any]:
    prefix = "LR" if task == "regression" else "SVM"
    methods = {f"{prefix}-CL": baselines.clean_only, f"{prefix}-AL": baselines.all_rows}
    methods |= {"RoLR": baselines.rolr} if task == "classification" else {}
    methods |= {
        "WSL": baselines.wsl,
        "SPL": baselines.spl,
        "SPRL-W": baselines.sprl_w,
        "SPRL": sprl.fit,
    }
    models = {
        name: f(X, y, clean, task=task, preset="paper", n_threads=1) for name, f in methods.items()
    }
    return {**models, "defaults": sprl.fit(X, y, clean, task=task, n_threads=1)}


def figure_1(n_features: int, percent: int, seed: int) -> Scores:
    data = make_regression(100, 5000, n_features, percent / 100, seed=seed)
    coefs = {k: m.coef for k, m in fit_all(data.X, data.y, data.clean_idx, "regression").items()}
    coefs["right rows only"] = Ridge().fit(data.X[~data.wrong], data.y[~data.wrong]).coef_
    return {name: np.linalg.norm(coef - data.coef) for name, coef in coefs.items()}


def references(case: Case) -> dict[str, Any]:
    constant = DummyRegressor(strategy="median").fit(case.X[case.clean], case.y[case.clean])
    return {
        "tuned LR-CL": peers.tuned(case.X, case.y, "regression", case.clean),
        "constant": constant,
    }


def mae(case: Case, model: Any) -> float:
    return mean_absolute_error(case.y_test, model.predict(case.X_test))


def table_2(data: Path, percent: int, seed: int) -> Scores:
    case = build(data, f"blogfeedback uniform {percent}", "regression", seed)
    models = fit_all(case.X, case.y, case.clean, "regression") | references(case)
    return {k: [mae(case, m), case.error(m) * case.y_test.std()] for k, m in models.items()}


def clean_set_errors(data: Path, seed: int) -> tuple[float, ...]:
    """Table 2's mean MAE for one clean set: the tuned LR-CL's, the constant's and the defaults'."""
    cases = [build(data, f"blogfeedback uniform {each}", "regression", seed) for each in PERCENTS]
    defaults = [mae(c, sprl.fit(c.X, c.y, c.clean, n_threads=1)) for c in cases]
    return *(mae(cases[0], model) for model in references(cases[0]).values()), np.mean(defaults)


def show_clean_sets(pool: Any, data: Path) -> None:
    errors = np.array(list(pool.map(partial(clean_set_errors, data), range(CLEAN_SETS))))
    fives, means = errors.reshape(-1, len(SEEDS), 3).mean(axis=1), errors.mean(axis=0)
    rows = []
    for column, name in enumerate(("constant", "defaults"), 1):
        ratio, by_five = means[column] / means[0], fives[:, column] / fives[:, 0]
        spread = np.std(errors[:, column] - ratio * errors[:, 0]) / means[0] / CLEAN_SETS**0.5
        span = f"{by_five.min():.3f} to {by_five.max():.3f}"
        rows.append([name, by_five[0], f"{ratio:.3f} ± {spread:.3f}", span])
    header = ["method", "the five seeds above", f"{CLEAN_SETS} seeds", "each five of those"]
    print_table("Table 2, mean MAE / the tuned LR-CL's", header, rows)


def table_3(shape: tuple[int, int, int], percent: int, seed: int) -> Scores:
    n_features, n_clean, n_noisy = shape
    data = make_classification(n_clean, n_noisy, n_features, percent / 100, seed=seed)
    X_test = np.random.default_rng([seed, 1]).standard_normal((10_000, n_features))
    models = fit_all(data.X, data.y, data.clean_idx, "classification")
    return {k: f1_score(X_test @ data.coef > 0, m.predict(X_test) > 0) for k, m in models.items()}


def figure_2(data: Path, percent: int, seed: int) -> Scores:
    imdb = public_data.load(data, "imdb")
    rows, clean = np.random.default_rng(seed).permutation(len(imdb.y))[:12_000], np.arange(2000)
    y = corrupt(imdb.y[rows], "symmetric", percent / 100, clean, seed=seed)
    models = fit_all(imdb.X[rows], y, clean, "classification")
    return {name: f1_score(imdb.y_test, m.predict(imdb.X_test)) for name, m in models.items()}


def quieten() -> None:
    threadpool_limits(1)
    warnings.simplefilter("ignore")


def averaged(
    pool: Any, experiment: Callable[[int, int], Scores], percents: Any
) -> dict[str, Array]:
    """Each method's mean over the seeds, at each share of corruption."""
    runs = [[pool.submit(experiment, percent, seed) for seed in SEEDS] for percent in percents]
    scores = [[run.result() for run in each] for each in runs]
    return {k: np.mean([[s[k] for s in each] for each in scores], axis=1) for k in scores[0][0]}


def show(title: str, percents: Any, means: dict[str, Array]) -> None:
    header = ["method", *(f"{percent}%" for percent in percents), "mean"]
    print_table(title, header, ([name, *row, row.mean()] for name, row in means.items()))


def draw_figure_1(pool: Any, path: Path) -> None:
    figure, axes = plt.subplots(1, 2, figsize=(10, 3.8), sharey=True, layout="constrained")
    percents = range(10, 100, 10)
    for ax, n_features in zip(axes, (200, 400), strict=True):
        means = averaged(pool, partial(figure_1, n_features), percents)
        for name, errors in means.items():
            style = {"defaults": "k-o", "right rows only": "k:"}.get(name, ".-")
            ax.semilogy(percents, errors, style, label=name, markersize=4)
        ax.set(title=f"{n_features} features", xlabel="corrupted labels (%)")
        ratios = {name: means[name] / means["right rows only"] for name in ("SPRL", "defaults")}
        show(
            f"Figure 1, {n_features} features: error / that of the right rows only",
            percents,
            ratios,
        )
    axes[0].set_ylabel("coefficient error")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=90)


def draw_figure_2(means: dict[str, Array], path: Path) -> None:
    figure, axes = plt.subplots(1, 2, figsize=(10, 3), sharey=True, layout="constrained")
    for column, (ax, percent) in enumerate(zip(axes, (10, 50), strict=True)):
        colors = ["black" if name == "defaults" else "tab:blue" for name in means]
        bars = ax.barh(list(means), [row[column] for row in means.values()], color=colors)
        ax.bar_label(bars, fmt="%.3f", padding=3)
        ax.set(title=f"{percent}% corrupted", xlabel="F1", xlim=(0, 1))
    axes[0].invert_yaxis()
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = public_data.parser(__doc__)
    parser.add_argument(
        "--figures", type=Path, default=Path(__file__).parents[1] / "docs" / "figures"
    )
    args = parser.parse_args()
    args.figures.mkdir(exist_ok=True)
    with ProcessPoolExecutor(CORES, initializer=quieten) as pool:
        draw_figure_1(pool, args.figures / "figure-1.png")
        if args.data:
            means = averaged(pool, partial(table_2, args.data), PERCENTS)
            for column, metric in enumerate(("MAE", "RMSE")):
                show(f"Table 2, {metric}", PERCENTS, {k: v[:, column] for k, v in means.items()})
            show_clean_sets(pool, args.data)
            draw_figure_2(
                averaged(pool, partial(figure_2, args.data), (10, 50)),
                args.figures / "figure-2.png",
            )
        cells = [averaged(pool, partial(table_3, shape), (10, 20, 30, 40)) for shape in TABLE_3]
        header = ["features, clean, noisy", *(", ".join(map(str, shape)) for shape in TABLE_3)]
        rows = ([k, *(" ".join(f"{f1:.3f}"[1:] for f1 in c[k]) for c in cells)] for k in cells[0])
        print_table("Table 3, F1 at 10, 20, 30 and 40% flipped", header, rows)


if __name__ == "__main__":
    main()
