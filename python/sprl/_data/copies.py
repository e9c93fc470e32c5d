"""Rows that are copies of each other. A fit that has seen one has seen them all."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from sprl._base import core
from sprl._base.types import Array, Floats, Positions

# Rows can also be equal by chance, such as those of one category, and those must teach each other.
# The signs of that are very many equal rows, or rows that say very little.
MOST_COPIES = 20
LEAST_CELLS = 3


@lru_cache(maxsize=1)
def _direction(n_features: int) -> Floats:
    return np.random.default_rng(0).uniform(1, 2, (n_features + 1, 1))


def find_copies(design: core.Design) -> Positions | None:
    """A number for each row, which its copies share, or None if there are no copies."""
    # Equal rows have equal projections, to rounding, and other rows almost surely do not.
    keys = design.scores(_direction(design.n_features))[:, 0]
    copies = equal_keys(keys, 1e-13)
    if copies is None:
        return None
    repeated = np.flatnonzero(np.bincount(copies)[copies] > 1)
    shift, gain, *_ = design.coordinates
    some = design.gather(repeated[:: len(repeated) // 16 + 1])
    cells = np.count_nonzero(~np.isclose(some, -shift * gain, atol=0), axis=1)  # Of the user's X.
    return copies if np.median(cells) >= min(LEAST_CELLS, design.n_features) else None


def equal_keys(keys: Array, tolerance: float = 0) -> Positions | None:
    """The same, for one key a row."""
    ordered = np.sort(keys)
    differs = np.diff(ordered) > tolerance * np.abs(ordered[1:])
    if differs.all():
        return None
    order, runs = np.argsort(keys), np.append(0, np.cumsum(differs))
    lengths = np.bincount(runs)
    differs |= lengths[runs[1:]] > MOST_COPIES
    numbers = np.empty(len(keys), np.intp)
    numbers[order] = np.append(0, np.cumsum(differs))
    return None if differs.all() else numbers


def joined(groups: Positions | None, copies: Positions | None) -> Positions | None:
    """The smallest groups that keep both kinds together."""
    if groups is None or copies is None:
        return copies if groups is None else groups
    merged, last = groups, None
    while not np.array_equal(merged, last):  # type: ignore[arg-type]
        last = merged
        for sets in (copies, groups):
            least = np.full(sets.max() + 1, merged.max())
            np.minimum.at(least, sets, merged)
            merged = least[sets]
    return merged
