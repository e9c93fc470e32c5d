"""The covariance of very many columns, as a few leading directions and a model of the rest."""

from __future__ import annotations

import numpy as np

from sprl._base import core
from sprl._base.types import Floats, Positions

RANK = 64
SAMPLE_ROWS = 1500  # These find the leading directions.
PAIRED_ROWS = 128  # The pairs of these show how unevenly the other directions vary.
EXPONENTS = np.linspace(0, 6, 25)  # Of the power laws that the other eigenvalues may follow.


def give_spectrum(design: core.Design, rows: Positions, intercept: bool) -> None:
    """That of `rows`, by a randomised range finder (Halko et al. 2011). It reads X twice."""
    sample = _thinned(rows, SAMPLE_ROWS)
    directions, mean = _leading_directions(design, sample, intercept)

    # One product gives each centred row's coordinates along the directions and along the mean.
    both = np.column_stack([directions, mean])
    products = design.scores(np.vstack([both, -mean @ both]))
    along = products[:, :-1]
    squared_lengths = design.scores(np.append(np.ones(len(mean)), 0)[:, None], squared=True)[:, 0]
    squared_lengths -= 2 * products[:, -1] + mean @ mean

    leading, rotation = np.linalg.eigh(along[rows].T @ along[rows] / len(rows))
    directions, along = directions @ rotation, along @ rotation
    squares = along**2
    rest = np.maximum(squared_lengths - squares.sum(axis=1), 1e-12 * squared_lengths + 1e-100)

    paired = _thinned(rows, PAIRED_ROWS)
    remainders = design.gather(paired) - mean - along[paired] @ directions.T
    tail = _power_law(remainders, float(rest[rows].mean()))
    design.set_spectrum(
        directions, np.append(leading.clip(0), tail), np.column_stack([squares, rest])
    )


def _thinned(rows: Positions, most: int) -> Positions:
    return rows[:: (len(rows) - 1) // most + 1].copy()


def _leading_directions(
    design: core.Design, rows: Positions, intercept: bool
) -> tuple[Floats, Floats]:
    """An orthonormal basis near the rows' principal components, and the rows' mean."""
    mixtures = np.random.default_rng(0).standard_normal((len(rows), RANK))
    mixtures -= mixtures.mean(axis=0) * intercept
    along = design.scores(design.accumulate(mixtures, rows), rows)
    along -= along.mean(axis=0) * intercept
    along /= np.abs(along).max() + 1e-300
    mean = design.accumulate(np.full((len(rows), 1), intercept / len(rows)), rows)[:-1, 0]
    return np.linalg.qr(design.accumulate(along, rows)[:-1])[0], mean


def _power_law(remainders: Floats, total: float) -> Floats:
    """The other eigenvalues, with this total, and with the sum of squares that the rows show.

    That sum is the mean squared dot product of two different rows.
    """
    n_rows, n_features = remainders.shape
    squares = (remainders @ remainders.T / total) ** 2
    mean_square = (squares.sum() - squares.trace()) / max(n_rows * (n_rows - 1), 1)
    # Both sides of the match are in units of the total.
    ranks = np.arange(RANK, n_features) / RANK
    laws = ranks ** -EXPONENTS[:, None]
    concentrations = (laws**2).sum(axis=1) / laws.sum(axis=1) ** 2
    law = ranks ** -np.interp(mean_square, concentrations, EXPONENTS)
    return law * (total / law.sum())
