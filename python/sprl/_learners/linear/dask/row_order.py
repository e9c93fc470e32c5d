"""Checks that pandas indexes, cut into any blocks, list their labels in the same order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sprl._data.frames import Origin

MODULUS = 2**64


class IndexDigest(NamedTuple):
    """Sums over the hashes h_i of an index's labels, modulo 2^64."""

    length: int
    labels: int  # the sum of h_i, which ignores their order
    order: int  # the sum of i h_i


def index_digest(data: Any) -> IndexDigest | None:
    """None if `data` has no pandas index."""
    if (index := Origin.of(data, None).index) is None:
        return None
    from pandas.util import hash_pandas_object

    hashes = hash_pandas_object(index).to_numpy()
    positions = np.arange(len(hashes), dtype=np.uint64)
    return IndexDigest(len(hashes), int(hashes.sum()), int(hashes @ positions))


def check_same_order(
    name: str, pieces: Sequence[IndexDigest | None], blocks: Sequence[IndexDigest | None]
) -> None:
    """Refuse a column that has the index labels of X's `blocks`, but in another order."""
    column, table = _joined(pieces), _joined(blocks)
    if column and table and column.labels == table.labels and column.order != table.order:
        raise ValueError(
            f"{name} has the same index as X, but in another order: dd.from_pandas, for one, sorts "
            f"by the index. Take X and {name} from one Dask frame, or pass {name}'s values as an "
            "array to match by position."
        )


def _joined(digests: Sequence[IndexDigest | None]) -> IndexDigest | None:
    length = labels = order = 0
    for digest in digests:
        if digest is None:
            return None
        order += digest.order + length * digest.labels
        labels += digest.labels
        length += digest.length
    return IndexDigest(length, labels % MODULUS, order % MODULUS)
