"""Every method of sprl.torch, on a network that is wide enough to memorise wrong labels."""

from __future__ import annotations

import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import public_data
import torch
from public_data import Split
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler
from timing import CORES, duration, print_machine, print_table
from torch import nn

import sprl.torch
from sprl._base.types import Array
from sprl.datasets import corrupt
from sprl.torch.methods import METHODS

N_ROWS, N_CLEAN, RATE = 1000, 100, 0.4
WIDTH, EPOCHS, BATCH_SIZE, SEEDS = 256, 50, 64, (0, 1, 2)
BARE = "bare loop"
CASES = [
    ("digits", "symmetric"),
    ("digits", "pair"),
    ("satimage", "symmetric"),
    ("satimage", "pair"),
    ("labelme_mturk", "real"),
]


def problem(folder: Path, name: str, noise: str, seed: int) -> tuple[Split, Any]:
    """N_ROWS standardised rows with their observed labels, and the positions of the clean ones."""
    if name == "digits":
        X, X_test, y, y_test = train_test_split(
            *load_digits(return_X_y=True), train_size=N_ROWS, random_state=0
        )
        data = Split(X, y, X_test, y_test)
    else:
        data = public_data.load(folder, name)
    rows = np.random.default_rng(seed).permutation(len(data.y))[:N_ROWS]
    y, clean = data.y[rows], np.arange(N_CLEAN)
    if noise == "real":
        observed = np.concatenate([y[clean], data.y_observed[rows[N_CLEAN:]]])
    else:
        observed = corrupt(y, noise, RATE, clean, seed=seed)
    scale = StandardScaler().fit(data.X[rows]).transform
    X, X_test = (scale(part).astype(np.float32) for part in (data.X[rows], data.X_test))
    return Split(X, y, X_test, data.y_test, observed), clean


def network(data: Split) -> nn.Module:
    return nn.Sequential(
        nn.Linear(data.X.shape[1], WIDTH),
        nn.ReLU(),
        nn.Linear(WIDTH, WIDTH),
        nn.ReLU(),
        nn.Linear(WIDTH, len(np.unique(data.y))),
    )


def bare_loop(module: nn.Module, data: Split) -> Array:
    """Plain training without the library, and so without a survey. Returns the test predictions."""
    classes, labels = np.unique(data.y_observed, return_inverse=True)
    X, y = torch.tensor(data.X), torch.tensor(labels)
    optimizer = torch.optim.Adam(module.parameters(), fused=True)
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(y)).split(BATCH_SIZE):
            optimizer.zero_grad()
            nn.functional.cross_entropy(module(X[rows]), y[rows]).backward()
            optimizer.step()
    return classes[module(torch.tensor(data.X_test)).argmax(1).numpy()]


def trial(folder: Path, method: Any, name: str, noise: str, seed: int) -> tuple[float, float]:
    """Test accuracy in percent after the last epoch, and the seconds to fit and predict."""
    data, clean = problem(folder, name, noise, seed)
    torch.manual_seed(seed)
    module, second = network(data), network(data)
    start = time.perf_counter()
    if method == BARE:
        predicted = bare_loop(module, data)
    else:
        options = {"epochs": EPOCHS, "batch_size": BATCH_SIZE, "seed": seed, "progress": False}
        model = sprl.torch.fit(
            module, data.X, data.y_observed, clean, method=method, second_module=second, **options
        )
        predicted = model.predict(data.X_test)
    return 100 * np.mean(predicted == data.y_test), time.perf_counter() - start


def audit(folder: Path, name: str, noise: str, seed: int) -> list[float]:
    """How well the default method finds wrong labels, and its work relative to the bare loop's."""
    data, clean = problem(folder, name, noise, seed)
    torch.manual_seed(seed)
    module, work = network(data), []
    # A backward pass counts as two forward ones.
    module.register_forward_hook(lambda _, x, z: work.append(len(z) * (1 + 2 * z.requires_grad)))
    options = {"epochs": EPOCHS, "batch_size": BATCH_SIZE, "seed": seed, "progress": False}
    model = sprl.torch.fit(module, data.X, data.y_observed, clean, **options)
    wrong = (data.y != data.y_observed)[N_CLEAN:]
    auc = roc_auc_score(wrong, model.issue_probability[N_CLEAN:])
    return [wrong.mean(), model.noise_rate, auc, sum(work) / (3 * EPOCHS * len(data.y))]


def audits(folder: Path, cases: list[tuple[str, str]]) -> Iterator[list[Any]]:
    torch.set_num_threads(1)
    for case in cases:
        yield [", ".join(case), *np.mean([audit(folder, *case, seed) for seed in SEEDS], axis=0)]


def start_worker() -> None:
    """One thread, and a small fit so that PyTorch's lazy imports fall outside the timings."""
    torch.set_num_threads(1)
    sprl.torch.fit(nn.Linear(4, 2), np.eye(4), [0, 1, 0, 1], [0, 1], epochs=2, progress=False)


def table(folder: Path, cases: list[tuple[str, str]], processes: int) -> Iterator[list[str]]:
    with ProcessPoolExecutor(processes, get_context("spawn"), start_worker) as pool:
        pending = {
            method: [
                [pool.submit(trial, folder, method, *case, s) for s in SEEDS] for case in cases
            ]
            for method in dict.fromkeys([BARE, "plain", *METHODS])
        }
        bare = None
        for method, trials in pending.items():
            results = np.array([[each.result() for each in case] for case in trials])
            accuracy, epoch = results[..., 0], results[..., 1].mean() / EPOCHS
            bare = bare or epoch
            cells = [f"{case.mean():.1f} ± {case.std(ddof=1):.1f}" for case in accuracy]
            times = duration(epoch), f"{epoch / bare:.1f}x"
            yield [
                method if method == BARE else f"`{method}`",
                *cells,
                f"{accuracy.mean():.1f}",
                *times,
            ]


def main() -> None:
    parser = public_data.parser(__doc__)
    parser.add_argument("--processes", type=int, default=CORES, help="each has one thread")
    arguments = parser.parse_args()
    cases = [case for case in CASES if arguments.data or case[0] == "digits"]
    print_machine()
    print_table(
        "Test accuracy after the last epoch (%)",
        ["method", *(", ".join(case) for case in cases), "mean", "time an epoch", "against bare"],
        table(arguments.data, cases, arguments.processes),
    )
    print_table(
        "The survey and the work of sprl",
        ["case", "share of wrong labels", "`noise_rate`", "ROC AUC", "work against bare"],
        audits(arguments.data, cases),
    )


if __name__ == "__main__":
    main()
