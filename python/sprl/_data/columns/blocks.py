"""The encoded form of one column, and how those of a table are set side by side."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from sprl._base.types import Array, Positions
from sprl._data.views import Views

# Up to this width, a dense matrix costs at most 1 kB a row, and its fit is the quicker one.
MOST_DENSE_COLUMNS = 256
# CSR takes two numbers for each entry, and its products are slower, so it must skip most cells.
MOST_SPARSE_SHARE = 0.25


@dataclass(frozen=True)
class OneHot:
    codes: Positions  # -1 gives a line of zeros
    width: int


@dataclass(frozen=True)
class Block:
    """A piece is an array of one column or several. For `linear` it may also be OneHot or CSR."""

    linear: Sequence[Any]
    trees: Sequence[Array] = ()
    categorical: bool = False  # whether `trees` is one column of category codes


def _width(piece: Any) -> int:
    if isinstance(piece, OneHot):
        return piece.width
    return 1 if piece.ndim == 1 else piece.shape[1]


def suits_sparse(blocks: Sequence[Block]) -> bool:
    pieces = [piece for block in blocks for piece in block.linear]
    if any(map(sparse.issparse, pieces)):
        return True
    width = sum(map(_width, pieces))
    stored = sum(1 if isinstance(piece, OneHot) else _width(piece) for piece in pieces)
    return width > MOST_DENSE_COLUMNS and stored < MOST_SPARSE_SHARE * width


def assemble(blocks: Sequence[Block], n_rows: int, as_sparse: bool) -> Views:
    linear = [piece for block in blocks for piece in block.linear]
    trees = [piece for block in blocks for piece in block.trees]
    starts = np.cumsum([0] + [sum(map(_width, block.trees)) for block in blocks]).tolist()
    return Views(
        _sparse(linear, n_rows) if as_sparse else _dense(linear, n_rows, np.float32),
        _dense(trees, n_rows, np.result_type(*{each.dtype for each in trees})) if trees else None,
        tuple(start for start, block in zip(starts, blocks, strict=False) if block.categorical),
    )


def _dense(pieces: Sequence[Any], n_rows: int, dtype: Any) -> Array:
    matrix, start = np.zeros((n_rows, sum(map(_width, pieces))), dtype, order="F"), 0
    for piece in pieces:
        width = _width(piece)
        if isinstance(piece, OneHot):
            rows = np.flatnonzero(piece.codes >= 0)
            matrix[rows, start + piece.codes[rows]] = 1
        else:
            matrix[:, start : start + width] = piece.reshape(n_rows, width)
        start += width
    return matrix


def _sparse(pieces: Sequence[Any], n_rows: int) -> Any:
    """Apart from text, each row has the same number of entries, so CSR needs no sorting."""
    texts = [piece for piece in pieces if sparse.issparse(piece)]
    values, columns, start = [], [], 0
    for piece in (piece for piece in pieces if not sparse.issparse(piece)):
        width = _width(piece)
        if isinstance(piece, OneHot):
            values.append(piece.codes >= 0)
            columns.append(start + np.maximum(piece.codes, 0))
        else:
            values.append(piece)
            columns.append(np.broadcast_to(np.arange(start, start + width), (n_rows, width)))
        start += width
    if values:
        data, indices = _dense(values, n_rows, np.float32), _dense(columns, n_rows, np.int32)
        row_starts = np.arange(n_rows + 1) * data.shape[1]
        rest = sparse.csr_matrix((data.ravel(), indices.ravel(), row_starts), (n_rows, start))
        rest.eliminate_zeros()
        texts.insert(0, rest)
    return texts[0] if len(texts) == 1 else sparse.hstack(texts, format="csr")
