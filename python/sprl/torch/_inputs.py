"""X, fetched a batch at a time and made ready for the module."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, IterableDataset

from sprl._base.types import Positions
from sprl._data import frames
from sprl._data.features import is_sparse
from sprl.torch._arrays import Arrays
from sprl.torch._batches import Tensors, map_tensors, on_host, parts_of
from sprl.torch._items import Collate, Items

ROWS_A_CHECK = 4096


class Inputs:
    """X stays where it is. Each batch moves to `module`'s device, in its floating type."""

    def __init__(
        self, X: Any, module: nn.Module, collate_fn: Collate | None = None, num_workers: int = 0
    ) -> None:
        weights = next(w for w in module.parameters() if w.is_floating_point())
        self.device, self._dtype = weights.device, weights.dtype
        self._takes_ids = any(
            isinstance(m, nn.Embedding | nn.EmbeddingBag) for m in module.modules()
        )
        self.source = _source(X, collate_fn)
        self.names: tuple[Any, ...] | None = self.source.names
        self._num_workers = num_workers if isinstance(self.source, Items) else 0
        # Seeds the workers anew in each pass, without a draw from the user's generator.
        self._generator = torch.Generator().manual_seed(torch.initial_seed())
        if isinstance(self.source, Arrays):
            self._check_finite()

    def __len__(self) -> int:
        return len(self.source)

    def chunks(self, size: int, rows: Positions | None = None) -> list[Positions]:
        rows = np.arange(len(self)) if rows is None else rows
        return [rows[i : i + size] for i in range(0, len(rows), size)]

    def take(self, rows: Positions) -> Tensors:
        return self._for_module(self.source[rows])

    def batches(self, chunks: Sequence[Positions]) -> Iterator[Tensors]:
        """The inputs of each chunk of rows, in order. Workers, if any, read ahead."""
        if self._num_workers == 0 or len(chunks) == 1:
            return map(self.take, chunks)
        assert isinstance(self.source, Items)
        loader = DataLoader(
            self.source,
            batch_size=None,
            sampler=chunks,
            num_workers=self._num_workers,
            collate_fn=_unchanged,
            generator=self._generator,
        )
        return map(self._for_module, loader)

    def _for_module(self, x: Tensors) -> Tensors:
        """A lone tensor of integers holds amounts, such as pixels, unless the module has an
        embedding. Among several inputs, integers and booleans are ids, lengths or masks.
        """
        if isinstance(x, Tensor):
            ids = self._takes_ids and not x.is_floating_point()
            return x.to(self.device, torch.long if ids else self._dtype)
        return map_tensors(self._one_of_several, x)

    def _one_of_several(self, part: Tensor) -> Tensor:
        if part.is_floating_point():
            return part.to(self.device, self._dtype)
        return part.to(self.device, torch.bool if part.dtype == torch.bool else torch.long)

    def _check_finite(self) -> None:
        for rows in self.chunks(ROWS_A_CHECK):
            for part in parts_of(self.take(rows)):
                finite = part.isfinite().reshape(len(rows), -1).all(1)
                if not finite.all():
                    raise ValueError(
                        f"X has a NaN, an infinity or a value too large for {self._dtype} at row "
                        f"{rows[~on_host(finite)][0]}."
                    )


def _source(X: Any, collate_fn: Collate | None) -> Arrays | Items:
    if isinstance(X, DataLoader | IterableDataset):
        raise TypeError("X must give rows by position: pass a Dataset, not a loader or stream.")
    if isinstance(X, tuple) and X and (np.isscalar(X[0]) or isinstance(X[0], tuple | list)):
        X = list(X)  # These are rows, and not the module's several inputs.
    if isinstance(X, Mapping | tuple | Tensor) or is_sparse(X):
        return Arrays(X)
    if hasattr(X, "__array__") or frames.library_of(X):
        is_column = collate_fn is not None and np.ndim(X) == 1  # of texts, say
        return Items(np.asarray(X).tolist(), collate_fn) if is_column else Arrays(X)
    if isinstance(X, list) and collate_fn is None and (not X or _is_numbers(X[0])):
        return Arrays(X)
    if not hasattr(X, "__getitem__"):
        raise TypeError(f"X must be an array or a map-style dataset, not {type(X).__name__}.")
    return Items(X, collate_fn)


def _is_numbers(item: Any) -> bool:
    """Whether an item of a list is a row of a table, and not a pair such as (x, label)."""
    if isinstance(item, tuple | list) and item:
        # In a pair, only x has a length.
        is_even = hasattr(item[0], "__len__") == hasattr(item[-1], "__len__")
        return is_even and _is_numbers(item[0]) and _is_numbers(item[-1])
    return isinstance(item, np.ndarray | Real)


def _unchanged(batch: Tensors) -> Tensors:
    return batch
