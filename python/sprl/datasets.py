"""The paper's two generators, and seeded ways to make labels wrong."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from sprl._base.scalars import check_choice, check_count, check_number
from sprl._base.types import Array, Flags, Floats, Positions
from sprl._data import frames, labels, rows
from sprl._data.features import is_sparse, read_features

__all__ = ["Dataset", "corrupt", "make_classification", "make_regression"]

CLASS_NOISES = ("symmetric", "pair", "instance")
NUMBER_NOISES = ("uniform", "shuffled", "shifted", "units")


@dataclass(frozen=True)
class Dataset:
    """A generated problem. `y` is as observed; `y_true` and `coef` are what it hides."""

    X: Floats
    y: Array
    clean_idx: Positions
    y_true: Array
    coef: Floats

    @property
    def wrong(self) -> Flags:
        return self.y != self.y_true


def make_regression(
    n_clean: int = 100,
    n_noisy: int = 5000,
    n_features: int = 200,
    rate: float = 0.3,
    *,
    seed: int = 0,
) -> Dataset:
    """y = x.coef + 0.1 e, with uniform corruption of a share `rate` of the noisy rows."""
    rng, X, coef, clean_idx = _draw(n_clean, n_noisy, n_features, seed)
    y = X @ coef + 0.1 * rng.standard_normal(len(X))
    return Dataset(X, corrupt(y, "uniform", rate, clean_idx, seed=rng), clean_idx, y, coef)


def make_classification(
    n_clean: int = 100,
    n_noisy: int = 5000,
    n_features: int = 200,
    rate: float = 0.3,
    *,
    seed: int = 0,
) -> Dataset:
    """y = sign(x.coef), as -1 or +1, with a share `rate` of the noisy rows flipped."""
    rng, X, coef, clean_idx = _draw(n_clean, n_noisy, n_features, seed)
    y = np.where(X @ coef > 0, 1, -1)
    return Dataset(X, corrupt(y, "symmetric", rate, clean_idx, seed=rng), clean_idx, y, coef)


def _draw(
    n_clean: int, n_noisy: int, n_features: int, seed: int
) -> tuple[np.random.Generator, Floats, Floats, Positions]:
    n_rows = check_count("n_clean", n_clean, 0) + check_count("n_noisy", n_noisy, 0)
    rng = np.random.default_rng(seed)
    coef = rng.standard_normal(check_count("n_features", n_features, 1))
    X = rng.standard_normal((n_rows, n_features))
    return rng, X, coef / np.linalg.norm(coef), np.sort(rng.choice(n_rows, n_clean, replace=False))


def corrupt(
    y: Any,
    noise: Any,
    rate: float | None = None,
    clean_idx: Any = None,
    *,
    X: Any = None,
    seed: int | np.random.Generator = 0,
) -> Array:
    """A copy of `y` with a share `rate` of the rows outside `clean_idx` corrupted.

    For classes, `noise` is "symmetric" (any other class), "pair" (the next class), "instance"
    (which rows flip, and to what, depends on `X`), or a transition matrix, which takes no `rate`.
    For numbers it is "uniform" (plus a draw from U(-5m, 5m), m = max |y|), "shuffled" (another
    row's label), "shifted" (plus three standard deviations) or "units" (times 1,000).
    """
    column = labels.read_column("y", y)
    if column.missing.any():
        raise ValueError(f"y has a missing label at row {column.missing.argmax()}.")
    n_rows, rng = len(column.missing), np.random.default_rng(seed)
    clean_rows = rows.read_clean_rows(clean_idx, n_rows, frames.Origin.of(X, y))
    noisy = np.delete(np.arange(n_rows), clean_rows)
    if isinstance(noise, str):
        check_choice("noise", noise, CLASS_NOISES + NUMBER_NOISES)
        count = round(check_number("rate", rate, at_least=0, at_most=1) * len(noisy))
        hit = rng.choice(noisy, count, replace=False)
        if noise in NUMBER_NOISES:
            return _corrupt_numbers(labels.as_numbers("y", column, noise), noise, hit, rng)
    elif rate is not None:
        raise ValueError("A transition matrix sets its own rates: leave rate out.")

    classes = labels.find_classes(column.present)
    labels.check_classes(classes)
    codes, n_classes = labels.encode("y", column.present, classes), len(classes)
    if not isinstance(noise, str):
        bounds = rows.read_transition_matrix("noise", noise, classes).cumsum(axis=1)[:, :-1]
        codes[noisy] = (rng.random((len(noisy), 1)) >= bounds[codes[noisy]]).sum(axis=1)
    elif noise == "instance":
        appeal = _appeal_of_wrong_classes(X, codes, n_classes, rng)
        hit = noisy[np.argsort(-appeal[noisy].max(axis=1))[:count]]
        codes[hit] = appeal[hit].argmax(axis=1)
    else:
        step = 1 if noise == "pair" else rng.integers(1, n_classes, count)
        codes[hit] = (codes[hit] + step) % n_classes
    return classes[codes]


def _corrupt_numbers(y: Floats, noise: str, hit: Positions, rng: np.random.Generator) -> Floats:
    corrupted = y.copy()
    if noise == "uniform":
        corrupted[hit] += rng.uniform(-5, 5, len(hit)) * np.abs(y).max()
    elif noise == "shuffled":
        corrupted[hit] = y[np.roll(hit, 1)]
    elif noise == "shifted":
        corrupted[hit] += 3 * y.std()
    else:
        corrupted[hit] *= 1000
    return corrupted


def _appeal_of_wrong_classes(
    X: Any, codes: Array, n_classes: int, rng: np.random.Generator
) -> Floats:
    """A random linear function of x for each true and given class, plus Gumbel noise."""
    if X is None:
        raise ValueError('noise="instance" needs X.')
    features = read_features(X)
    features.check_cells()
    data = features.data
    rows.check_length("y", len(codes), data.shape[0])
    spread = np.ones(data.shape[1]) if is_sparse(data) else data.std(axis=0)
    spread[spread == 0] = 1
    appeal = rng.gumbel(size=(len(codes), n_classes))
    for true_class in range(n_classes):
        members = np.flatnonzero(codes == true_class)
        scores = data[members] @ (rng.standard_normal((len(spread), n_classes)) / spread[:, None])
        appeal[members] += (scores - scores.mean(axis=0)) / np.maximum(scores.std(axis=0), 1e-300)
        appeal[members, true_class] = -np.inf
    return appeal
