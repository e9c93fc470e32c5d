"""Cuts X and the columns that go with it into checked blocks on the workers."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import dask
import dask.array as da
import numpy as np

from sprl._base.types import Array, Positions, Task
from sprl._data import labels, rows
from sprl._data.features import is_dask, read_features
from sprl._data.frames import Origin
from sprl._data.labels import Column
from sprl._data.targets import (
    build_targets,
    check_original_length,
    check_some_label,
    choose_classes,
    required,
    with_reviewed,
)
from sprl._learners.linear.dask.block import Block
from sprl._learners.linear.dask.cluster import blocks_of, compute, later, merged
from sprl._learners.linear.dask.row_order import check_same_order, index_digest


@dataclass(frozen=True)
class Shards:
    blocks: list[Any]  # lazy Blocks, none of them empty
    lengths: list[int]
    n_features: int
    n_stored: float
    sparse: bool
    names: tuple[Any, ...] | None
    classes: Array | None


def read_shards(
    X: Any,
    y: Any,
    clean_idx: Any,
    reviewed_idx: Any,
    task: Task | None,
    sample_weight: Any,
    original_y: Any,
    classes: Array | None = None,
) -> Shards:
    """`classes` are given only where y may lack some of them."""
    uniform = np.isscalar(sample_weight)
    given = {"y": required(y), "original_y": original_y}
    given["sample_weight"] = None if uniform else sample_weight
    chosen = {"clean_idx": clean_idx, "reviewed_idx": reviewed_idx}
    given |= {name: data for name, data in chosen.items() if is_dask(data)}
    given = {name: data for name, data in given.items() if data is not None}
    tables, pieces = _load(X, given, chosen)
    shapes, sizes, distinct, flagged = compute(
        [later(_describe, table) for table in tables],
        {name: [later(_length, piece) for piece in each] for name, each in pieces.items()},
        merged(_distinct, pieces["y"]),
        {name: [later(_flagged, p, name=name) for p in pieces.get(name, [])] for name in chosen},
    )
    lengths = [shape[0] for shape in shapes]
    n_rows, (_, n_features, _, sparse, names) = (
        sum(lengths),
        max(shapes, key=lambda shape: shape[0]),
    )
    if any(shape[0] and (shape[1], shape[4]) != (n_features, names) for shape in shapes):
        raise ValueError("Every block of X must have the same columns.")
    check_some_label(distinct, n_rows)

    for name, each in flagged.items():
        if each:
            starts = np.cumsum([0, *sizes[name]])
            if all(is_mask for is_mask, _ in each):
                rows.check_length(f"{name}, a mask,", starts[-1], n_rows)
            else:
                del pieces[name]
            spans = zip(each, starts, strict=False)
            chosen[name] = np.concatenate([found + start * mask for (mask, found), start in spans])
    sampled, reviewed = (rows.read_clean_rows(each, n_rows, Origin()) for each in chosen.values())
    clean_rows, _ = with_reviewed(sampled, reviewed)
    originals = None
    if "original_y" in pieces and sum(sizes["original_y"]) != n_rows:  # one for each clean row
        check_original_length(sum(sizes["original_y"]), n_rows, len(clean_rows))
        originals = compute(
            later(_cut, *pieces.pop("original_y"), skip=0, length=len(clean_rows), first_row=0)
        )[0]
    for name in pieces:
        rows.check_length(name, sum(sizes[name]), n_rows)

    classes = choose_classes(distinct, task) if classes is None else classes
    blocks, first = [], 0
    for table, length in zip(tables, lengths, strict=True):
        if length:
            columns = {
                name: _aligned(each, sizes[name], first, length) for name, each in pieces.items()
            }
            inside = np.flatnonzero((clean_rows >= first) & (clean_rows < first + length))
            inside = inside[np.argsort(clean_rows[inside])]
            original = (
                columns.get("original_y")
                if originals is None
                else later(Column.take, self=originals, rows=inside)
            )
            weights = sample_weight if uniform else columns.get("sample_weight")
            lazy = table, columns["y"], weights, original, *map(columns.get, chosen)
            own = [each[(each >= first) & (each < first + length)] for each in (sampled, reviewed)]
            fixed = {"sampled": own[0] - first, "classes": classes}
            fixed["reviewed"] = None if reviewed_idx is None else own[1] - first
            blocks.append(later(_build, *lazy, **fixed))
        first += length
    n_stored = sum(shape[2] for shape in shapes)
    return Shards(
        list(dask.persist(*blocks)),
        [n for n in lengths if n],
        n_features,
        n_stored,
        sparse,
        names,
        classes,
    )


def _load(
    X: Any, given: dict[str, Any], chosen: dict[str, Any]
) -> tuple[list[Any], dict[str, list[Any]]]:
    """X's blocks and the pieces of each column, persisted, once their indexes are seen to agree."""
    lazy = {name: blocks_of(data, alone=False) for name, data in given.items() if is_dask(data)}
    blocks = blocks_of(X, alone=not lazy)
    pieces = {
        name: [later(_read_piece, block, name=name) for block in lazy[name]]
        if name in lazy
        else [dask.delayed(_Opaque(labels.read_column(name, data)), pure=False).column]
        for name, data in given.items()
    }
    indexed = {} if isinstance(X, da.Array) else {"X": blocks, **lazy}
    digests = {name: [later(index_digest, each) for each in indexed[name]] for name in indexed}
    # Persisting everything at once lets X and y share the work of loading them.
    tables, pieces, digests = dask.persist(
        [later(_read_table, block) for block in blocks], pieces, digests
    )
    if indexed:
        (digests,) = compute(digests)
        for name, data in {**given, **chosen}.items():
            column = digests[name] if name in lazy else [index_digest(data)]
            check_same_order(name, column, digests["X"])
    return tables, pieces


class _Opaque:
    """Keeps Dask from taking a dataclass apart."""

    def __init__(self, column: Column) -> None:
        self.column = column


def _read_piece(data: Any, name: str) -> Column:
    return labels.read_column(name, data)


def _read_table(X: Any) -> tuple[Any, ...]:
    features = read_features(X)
    matrix = features.matrix
    shape = matrix.n_rows, matrix.n_features, matrix.n_stored, matrix.sparse, features.names
    return features.data, Origin.of(X, None), shape


def _describe(table: tuple[Any, ...]) -> Any:
    return table[2]


def _length(column: Column) -> int:
    return len(column.missing)


def _flagged(column: Column, name: str) -> tuple[bool, Array]:
    """Whether a piece of a set of rows is a mask, and the positions that it stands for."""
    if column.missing.any():
        raise ValueError(f"{name} has a missing value.")
    is_mask = column.present.dtype == bool
    return is_mask, np.flatnonzero(column.present) if is_mask else column.present


def _distinct(*columns: Column) -> Column:
    """Enough of the distinct finite labels to tell the task, and to refuse too many classes."""
    most, values = labels.MOST_CLASSES + 1, []
    for column in columns:
        present = column.present
        if len(present):
            head = labels.find_classes(present[: 4 * most])
            values.append((head if len(head) >= most else labels.find_classes(present))[:most])
    found = labels.find_classes(np.concatenate(values))[:most] if values else np.empty(0)
    found = found[np.isfinite(found)] if found.dtype.kind == "f" else found
    return Column(found, np.zeros(len(found), bool), any(column.categorical for column in columns))


def _aligned(pieces: list[Any], sizes: list[int], first: int, length: int) -> Any:
    ends = np.cumsum(sizes)
    low, high = np.searchsorted(ends, [first + 1, first + length])
    skip = first - (ends[low] - sizes[low])
    return later(_cut, *pieces[low : high + 1], skip=skip, length=length, first_row=first)


def _cut(*pieces: Column, skip: int, length: int, first_row: int) -> Column:
    column = pieces[0]
    if len(pieces) > 1:
        present = np.concatenate([p.present for p in pieces if len(p.present)] or [column.present])
        column = Column(present, np.concatenate([piece.missing for piece in pieces]))
    return replace(column.take(slice(skip, skip + length)), first_row=first_row)


def _build(
    table: tuple[Any, ...],
    y: Column,
    sample_weight: Column | float | None,
    original_y: Column | None,
    clean_mask: Column | None,
    reviewed_mask: Column | None,
    sampled: Positions,
    reviewed: Positions | None,
    classes: Array | None,
) -> Block:
    if clean_mask is not None:  # A lost block of a shuffled frame comes back in another order.
        sampled = np.flatnonzero(clean_mask.present)
    if reviewed_mask is not None:
        reviewed = np.flatnonzero(reviewed_mask.present)
    clean_rows, picked = with_reviewed(sampled, sampled[:0] if reviewed is None else reviewed)
    data, origin, shape = table
    labels.check_finite("y", y)
    targets = build_targets(y, np.sort(clean_rows), classes, sample_weight, original_y)
    if reviewed is not None:
        targets = replace(targets, reviewed=np.isin(np.arange(len(y.missing)), picked))
    return Block(data, targets, origin, shape[4], y.first_row)
