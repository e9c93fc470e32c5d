"""The few graph shapes that a distributed fit uses."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np

FAN_IN = 32


def later(function: Callable[..., Any], *lazy: Any, **fixed: Any) -> Any:
    """A task on the values of `lazy`. Dask does not look inside `fixed`, which would be slow."""
    return dask.delayed(_call, pure=False)(partial(function, **fixed), *lazy)


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


def merged(merge: Callable[..., Any], values: Sequence[Any]) -> Any:
    """merge(*values), as a tree, so that no task holds many of them."""
    return later(merge, *few(merge, values))


def few(merge: Callable[..., Any], values: Sequence[Any]) -> Sequence[Any]:
    while len(values) > FAN_IN:
        values = [later(merge, *values[at : at + FAN_IN]) for at in range(0, len(values), FAN_IN)]
    return values


def compute(*values: Any) -> tuple[Any, ...]:
    return dask.compute(*values, optimize_graph=False)


def futures_in(values: Sequence[Any]) -> list[Any]:
    """The results on a cluster that lazy `values` depend on: none under a local scheduler."""
    distributed = sys.modules.get("distributed")
    return distributed.futures_of(values) if distributed else []


def add(*terms: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(map(sum, zip(*terms, strict=True)))


def blocks_of(collection: Any, *, alone: bool = True) -> list[Any]:
    """An array, frame or series as one lazy value for each range of rows.

    A frame is optimised only if it is used `alone`. The optimiser would give each selection of
    columns its own copy of a merge or shuffle, and those copies order the rows differently.
    """
    if not isinstance(collection, da.Array):
        return list(collection.to_delayed(optimize_graph=alone))
    grid = collection.to_delayed()
    if grid.ndim == 1 or grid.shape[1:] == (1,):
        return list(grid.ravel())
    return [later(_side_by_side, *line.ravel()) for line in grid]


def _side_by_side(*pieces: Any) -> Any:
    return da.core.concatenate_lookup.dispatch(type(pieces[0]))(pieces, axis=1)


def stacked(blocks: Sequence[Any], lengths: Sequence[float], like: Any) -> Any:
    """A Dask array from lazy blocks, each with the dtype and trailing shape of the array `like`."""
    shapes = [(length, *like.shape[1:]) for length in lengths]
    meta = np.empty((0,) * like.ndim, like.dtype)
    return da.concatenate(
        [da.from_delayed(b, s, meta=meta) for b, s in zip(blocks, shapes, strict=True)]
    )
